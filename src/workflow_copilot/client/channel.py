"""The connection: retries, keepalive and the headers that every call carries."""

import re
from importlib.resources import files
from typing import Any

import grpc

_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|\[::1\]):\d+")


def open_channel(
    address: str, headers: dict[str, str], credentials: grpc.ChannelCredentials | None
) -> grpc.aio.Channel:
    options = [
        ("grpc.service_config", files(__package__).joinpath("service_config.json").read_text()),
        ("grpc.keepalive_time_ms", 10_000),  # Finds out that a replica has frozen.
        ("grpc.keepalive_timeout_ms", 10_000),
        ("grpc.http2.ping_timeout_ms", 10_000),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.initial_reconnect_backoff_ms", 200),
        ("grpc.max_reconnect_backoff_ms", 2000),
        ("grpc.max_receive_message_length", 64 << 20),  # The operator may have raised the limits.
        ("grpc.enable_http_proxy", not _LOOPBACK.fullmatch(address)),  # gRPC would send even loopback to $https_proxy.
    ]
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"{name} goes into a header, so it must be printable ASCII")
    given = [(name, value) for name, value in headers.items() if value]
    interceptors: list[Any] = [_UnaryHeaders(given), _StreamHeaders(given)] if given else []
    if credentials:
        return grpc.aio.secure_channel(address, credentials, options, interceptors=interceptors)
    return grpc.aio.insecure_channel(address, options, interceptors=interceptors)


class _Headers:
    def __init__(self, headers: list[tuple[str, str]]) -> None:
        self._headers = headers

    async def _intercept(self, continuation: Any, client_call_details: Any, request: Any) -> Any:
        """A header that the call names itself wins."""
        own = list(client_call_details.metadata or ())
        ours = [(name, value) for name, value in self._headers if name not in dict(own)]
        return await continuation(client_call_details._replace(metadata=grpc.aio.Metadata(*ours, *own)), request)


# gRPC gives each interceptor only one role.
class _UnaryHeaders(_Headers, grpc.aio.UnaryUnaryClientInterceptor):
    intercept_unary_unary = _Headers._intercept


class _StreamHeaders(_Headers, grpc.aio.UnaryStreamClientInterceptor):
    intercept_unary_stream = _Headers._intercept
