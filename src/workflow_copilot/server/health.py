"""gRPC health. "liveness" is up while the process is; every other name follows the database and the drain."""

import asyncio
from collections.abc import Iterable

from grpc_health.v1 import health
from grpc_health.v1.health_pb2 import HealthCheckResponse

from workflow_copilot.store import Database
from workflow_copilot.store.database import unavailable

PROBE_SECONDS = 1
PROBE_TIMEOUT_SECONDS = 3


class Health:
    def __init__(self, database: Database, service_names: Iterable[str]) -> None:
        self.servicer = health.aio.HealthServicer()
        self._database = database
        self._names = ["", "readiness", *service_names]
        self._ready: bool | None = None

    async def start(self) -> None:
        await self.servicer.set("liveness", HealthCheckResponse.SERVING)
        await self.set_ready(True)

    async def set_ready(self, ready: bool) -> None:
        if ready != self._ready:
            self._ready = ready
            for name in self._names:
                await self.servicer.set(name, HealthCheckResponse.SERVING if ready else HealthCheckResponse.NOT_SERVING)

    async def probe_database(self) -> None:
        """Report the replica as ready only if the database answers a query in time."""
        try:
            async with asyncio.timeout(PROBE_TIMEOUT_SECONDS):
                await self._database.read(lambda tx: tx.one("SELECT 1"))
        except Exception as error:
            await self.set_ready(False)
            if isinstance(error, TimeoutError):
                raise unavailable() from error
            raise
        await self.set_ready(True)
