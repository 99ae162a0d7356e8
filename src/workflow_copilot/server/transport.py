"""Opens the server's ports: gRPC with its HTTP/2 options and TLS, and Prometheus metrics."""

import contextlib
import socket
import ssl
from collections.abc import Iterator

import grpc
from prometheus_client import start_http_server

from workflow_copilot.settings import Settings, SettingsError, read_setting_file, split_address


def options(settings: Settings) -> list[tuple[str, int]]:
    # gRPC's limit is well above our own, so that an oversized field gets an answer that names it.
    largest_request = 4 * max(settings.max_run_bytes, 2 * settings.max_workflow_bytes)
    largest_request = max(largest_request, settings.max_attachment_bytes * 3 // 2)
    return [
        ("grpc.so_reuseport", 0),  # Otherwise a second server on this port would quietly take half of the calls.
        ("grpc.max_receive_message_length", min(largest_request, 2**31 - 1)),
        ("grpc.http2.bdp_probe", 0),  # Otherwise gRPC would buffer megabytes of a request before its call is admitted.
        ("grpc.keepalive_time_ms", int(settings.keepalive_seconds * 1000)),
        ("grpc.keepalive_timeout_ms", 20_000),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.http2.min_ping_interval_without_data_ms", 5000),  # How often clients may ping.
        ("grpc.max_connection_age_ms", int(settings.max_connection_age_seconds * 1000)),
        # gRPC's defaults cancel calls when a burst outruns the event loop. `limits` refuses them with a reason.
        ("grpc.server.max_pending_requests", settings.max_open_calls),
        ("grpc.server.max_pending_requests_hard_limit", min(2 * settings.max_open_calls + 1000, 2**31 - 1)),
    ]


def listen(server: grpc.aio.Server, settings: Settings) -> str:
    """Bind the server to --listen. Returns the address, with the port that was chosen if the setting says 0."""
    credentials = _credentials(settings)
    try:
        # Try the port first, since on a failure gRPC would print its own lines and give no cause.
        host, port = split_address(settings.listen)
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
        if credentials:
            port = server.add_secure_port(settings.listen, credentials)
        else:
            port = server.add_insecure_port(settings.listen)
    except (OSError, RuntimeError) as error:
        raise SettingsError(f"cannot listen on {settings.listen}: {error}") from None
    return f"{settings.listen.rpartition(':')[0]}:{port}"


def _credentials(settings: Settings) -> grpc.ServerCredentials | None:
    if not (settings.tls_cert and settings.tls_key):
        return None
    pair = read_setting_file(settings.tls_key), read_setting_file(settings.tls_cert)
    authority = read_setting_file(settings.tls_client_ca) if settings.tls_client_ca else None
    try:
        trial = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        trial.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
        if settings.tls_client_ca:
            trial.load_verify_locations(settings.tls_client_ca)
    except ssl.SSLError as error:
        raise SettingsError(f"the --tls-* files are not a matching certificate and key in PEM: {error}") from None
    return grpc.ssl_server_credentials([pair], authority, require_client_auth=authority is not None)


@contextlib.contextmanager
def serve_metrics(settings: Settings) -> Iterator[None]:
    if not settings.metrics_listen:
        yield
        return
    host, port = split_address(settings.metrics_listen)
    try:
        server, _ = start_http_server(port, host)
    except OSError as error:
        raise SettingsError(f"cannot serve metrics on {settings.metrics_listen}: {error}") from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
