"""A refused call, with its details unpacked."""

import grpc
from google.rpc import error_details_pb2, status_pb2


class CallError(Exception):
    def __init__(self, error: grpc.aio.AioRpcError) -> None:
        super().__init__(error.details())
        self.code: grpc.StatusCode = error.code()
        self.reason = ""
        """An ErrorReason without its prefix, such as "STALE_VERSION". Empty if the service itself did not answer."""
        self.metadata: dict[str, str] = {}
        self.retry_after: float | None = None

        packed = (error.trailing_metadata() or {}).get("grpc-status-details-bin", b"")
        for detail in status_pb2.Status.FromString(packed).details:
            if detail.Unpack(info := error_details_pb2.ErrorInfo()):
                self.reason, self.metadata = info.reason, dict(info.metadata)
            elif detail.Unpack(retry := error_details_pb2.RetryInfo()):
                self.retry_after = retry.retry_delay.ToTimedelta().total_seconds()
