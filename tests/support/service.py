"""The real service, in this process or as a child process."""

import asyncio
import json
import os
import signal
import sys
import tempfile
from pathlib import Path

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.support.calls import eventually
from tests.support.ports import free_port
from workflow_copilot.settings import flag
from workflow_copilot.v1 import (
    account_pb2_grpc,
    activity_pb2_grpc,
    admin_pb2_grpc,
    conversion_pb2_grpc,
    copilot_pb2_grpc,
    event_pb2_grpc,
    workflow_pb2_grpc,
)

COMMAND = [sys.executable, "-m", "workflow_copilot"]
OURS = ("ANTHROPIC_", "WORKFLOW_COPILOT_", "SKYVERN_", "OTEL_", "AWS_", "GOOGLE_", "CLOUD_ML_")
NOWHERE = "http://127.0.0.1:9"


def environment(model_url=NOWHERE, **more):
    """Return a child process's environment: no inherited credentials, settings or proxy, and a model on loopback."""
    kept = {name: value for name, value in os.environ.items() if not is_cleared(name)}
    return {**kept, "ANTHROPIC_BASE_URL": model_url, "ANTHROPIC_API_KEY": "dummy", **more}


def is_cleared(name):
    return name.startswith(OURS) or name.lower() in ("http_proxy", "https_proxy", "all_proxy")


class Stubs:
    """Plain generated stubs with gRPC's default limits, and no retries that could hide a fault."""

    def __init__(self, address):
        self.address = address
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.initial_reconnect_backoff_ms", 100)]
        self.channel = grpc.aio.insecure_channel(address, [*options, ("grpc.max_reconnect_backoff_ms", 200)])
        self.copilot = copilot_pb2_grpc.CopilotServiceStub(self.channel)
        self.workflows = workflow_pb2_grpc.WorkflowServiceStub(self.channel)
        self.conversion = conversion_pb2_grpc.ConversionServiceStub(self.channel)
        self.activity = activity_pb2_grpc.ActivityServiceStub(self.channel)
        self.account = account_pb2_grpc.AccountServiceStub(self.channel)
        self.admin = admin_pb2_grpc.AdminServiceStub(self.channel)
        self.events = event_pb2_grpc.EventServiceStub(self.channel)

    async def health(self, name=""):
        """Return whether the service is SERVING, or None if nothing answers."""
        try:
            answer = await health_pb2_grpc.HealthStub(self.channel).Check(
                health_pb2.HealthCheckRequest(service=name), timeout=2
            )
        except grpc.aio.AioRpcError:
            return None
        return answer.status == health_pb2.HealthCheckResponse.SERVING


class Process(Stubs):
    """`workflow-copilot serve`. Use it with `async with`; after `kill` or `stop`, `start` runs it again."""

    def __init__(self, database, model_url=NOWHERE, env=None, command=COMMAND, **settings):
        super().__init__(settings.pop("listen", None) or f"127.0.0.1:{free_port()}")
        flags = [flag(name) if value is True else f"{flag(name)}={value}" for name, value in settings.items()]
        self._command = [*command, "serve", "--listen", self.address, "--database", database, *flags]
        self._environment = environment(model_url, **(env or {}))
        self._scratch = tempfile.TemporaryDirectory()
        self.log_path = Path(self._scratch.name, "log")
        self.child = None

    async def __aenter__(self):
        try:
            await self.start()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_):
        await self.kill()
        await self.channel.close()
        self._scratch.cleanup()

    async def start(self):
        with self.log_path.open("ab") as log:
            self.child = await asyncio.create_subprocess_exec(*self._command, env=self._environment, stderr=log)

        async def is_up():
            assert self.child.returncode is None, self.log_path.read_text()
            return await self.health()

        await eventually(is_up, seconds=60)

    async def kill(self):
        return await self._end(signal.SIGKILL)

    async def stop(self):
        return await self._end(signal.SIGTERM)

    async def _end(self, number):
        if self.child.returncode is None:
            self.child.send_signal(number)
        return await self.child.wait()

    def freeze(self):
        self.child.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.child.send_signal(signal.SIGCONT)

    def logs(self):
        return [json.loads(line) for line in self.log_path.read_text().splitlines()]
