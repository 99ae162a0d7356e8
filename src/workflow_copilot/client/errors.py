"""A refused call, with its details unpacked."""

import contextlib
from typing import cast

import grpc
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2

DOMAIN = "workflow-copilot"

# How a lost connection shows, directly or through a proxy that resets the stream.
_DROPS = (grpc.StatusCode.CANCELLED, grpc.StatusCode.INTERNAL, grpc.StatusCode.UNKNOWN)


class CallError(Exception):
    def __init__(self, error: grpc.aio.AioRpcError) -> None:
        super().__init__(error.details())
        self.code: grpc.StatusCode = error.code()
        self.reason = ""
        """An ErrorReason without its prefix, such as "STALE_VERSION". Empty if the service itself did not answer."""
        self.metadata: dict[str, str] = {}
        self.retry_after: float | None = None
        """Seconds, if the same call is worth making again."""

        packed = cast(bytes, (error.trailing_metadata() or {}).get("grpc-status-details-bin", b""))
        with contextlib.suppress(DecodeError):  # A proxy may put anything there.
            for detail in status_pb2.Status.FromString(packed).details:
                if detail.Unpack(info := error_details_pb2.ErrorInfo()) and info.domain == DOMAIN:
                    self.reason, self.metadata = info.reason, dict(info.metadata)
                elif detail.Unpack(retry := error_details_pb2.RetryInfo()):
                    self.retry_after = retry.retry_delay.ToTimedelta().total_seconds()

    @property
    def transient(self) -> bool:
        """The connection, the replica or its database failed. The call may have taken effect all the same."""
        return self.code == grpc.StatusCode.UNAVAILABLE or (self.code in _DROPS and not self.reason)
