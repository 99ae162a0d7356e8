"""Serves ConversionService. A worker process builds each whole response, with a function of `conversion_jobs`."""

from collections.abc import Awaitable
from typing import TypeVar

from workflow_copilot.caller import Caller
from workflow_copilot.errors import ServiceError
from workflow_copilot.resources import Resources
from workflow_copilot.server import conversion_jobs as jobs
from workflow_copilot.v1 import conversion_pb2 as pb
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.workers.pool import CapExceeded
from workflow_copilot.workflow.simulation import dry_run

T = TypeVar("T")


class ConversionService:
    def __init__(self, resources: Resources) -> None:
        self._workers = resources.workers
        self._limits = resources.settings.limits
        self._run_code = resources.settings.simulate_code

    async def ConvertYaml(self, request: pb.ConvertYamlRequest, caller: Caller) -> pb.ConvertYamlResponse:
        return await _within_caps(self._workers.run(jobs.convert_yaml, request, self._limits))

    async def ExportYaml(self, request: pb.ExportYamlRequest, caller: Caller) -> pb.ExportYamlResponse:
        return await _within_caps(self._workers.run(jobs.export_yaml, request, self._limits))

    async def EditYaml(self, request: pb.EditYamlRequest, caller: Caller) -> pb.EditYamlResponse:
        return await _within_caps(self._workers.run(jobs.edit_yaml, request, self._limits))

    async def DiffYaml(self, request: pb.DiffYamlRequest, caller: Caller) -> pb.DiffYamlResponse:
        return await _within_caps(self._workers.run(jobs.diff_yaml, request, self._limits))

    async def DryRun(self, request: pb.DryRunRequest, caller: Caller) -> pb.DryRunResponse:
        return await _within_caps(
            self._workers.run_capped(
                jobs.dry_run_yaml,
                request,
                self._limits,
                self._run_code,
                seconds=dry_run.SECONDS,
                memory_bytes=dry_run.MEMORY_BYTES,
            )
        )


async def _within_caps(work: Awaitable[T]) -> T:
    """Await a worker's job. If it exceeds its time or memory cap, raise LIMIT_EXCEEDED for the `yaml` field."""
    try:
        return await work
    except CapExceeded as error:
        reason = ErrorReason.ERROR_REASON_LIMIT_EXCEEDED
        raise ServiceError(
            reason, f"Work on this workflow was stopped: {error}", field="yaml", limit=error.cap
        ) from None
