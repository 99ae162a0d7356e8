"""A service that a noisy and a calm organization share."""

import asyncio
import contextlib

from tests.support import jobs
from tests.support.turns import WORKFLOW
from workflow_copilot.v1.conversion_pb2 import ConvertYamlRequest
from workflow_copilot.v1.workflow_pb2 import ListWorkflowsRequest
from workflow_copilot.workers import fairness

NOISY, CALM = [("x-org", "noisy")], [("x-org", "calm")]


async def start_shared(start, **settings):
    """Start a service that both organizations have called."""
    service = await start(organization_header="x-org", **settings)
    for metadata in (NOISY, CALM):
        await service.workflows.ListWorkflows(ListWorkflowsRequest(), metadata=metadata)
    return service


@contextlib.asynccontextmanager
async def spinning(folder):
    """Yield a function that gives an organization endless jobs, and returns one that counts those that have started."""
    tasks = []

    async def job(service, organization, file):
        fairness.set_tenant(organization)
        await service.resources.workers.run(jobs.spin, str(file))

    def add(service, organization, count):
        files = [folder / f"{organization}-{number}" for number in range(count)]
        tasks.extend(asyncio.create_task(job(service, organization, file)) for file in files)
        return lambda: sum(file.exists() for file in files)

    try:
        yield add
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def convert(service, metadata, text=WORKFLOW):
    return service.conversion.ConvertYaml(ConvertYamlRequest(yaml=text), metadata=metadata)
