"""Assembles the service, starts it, and shuts it down gracefully."""

import contextlib
import gc
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from workflow_copilot import encryption, revocation
from workflow_copilot.background import retention
from workflow_copilot.background.supervisor import Loop, supervise
from workflow_copilot.browser import chromium
from workflow_copilot.errors import draining
from workflow_copilot.incidents import grouping, review
from workflow_copilot.llm.connection import connect_model
from workflow_copilot.resources import Resources
from workflow_copilot.revocation import RevocationWatch
from workflow_copilot.runs import scratch
from workflow_copilot.server import event_log, transport
from workflow_copilot.server.admin import AdminService
from workflow_copilot.server.event_log import EventService
from workflow_copilot.server.job_modules import JOB_MODULES
from workflow_copilot.server.rpc import Dispatcher
from workflow_copilot.server.servicers.account import AccountService
from workflow_copilot.server.servicers.conversion import ConversionService
from workflow_copilot.server.servicers.workflows import WorkflowService
from workflow_copilot.server.standard_services import PROBE_SECONDS, Health, reflection_handlers
from workflow_copilot.settings import Settings, SettingsError, is_loopback
from workflow_copilot.store import open_database, organizations
from workflow_copilot.telemetry import log
from workflow_copilot.v1 import (
    account_pb2,
    admin_pb2,
    conversion_pb2,
    event_pb2,
    workflow_pb2,
)
from workflow_copilot.workers.fairness import Tenants
from workflow_copilot.workers.pool import Workers, container_memory_limit


@dataclass(frozen=True)
class Serving:
    """A running service, and the address on which it listens."""

    address: str
    resources: Resources


@contextlib.asynccontextmanager
async def serve(
    settings: Settings, take_over: bool = True, own_key: str = "", warm: bool = True, with_turns: bool = True
) -> AsyncIterator[Serving]:
    """Run the service during the `async with`, then shut it down. Raises SettingsError if it cannot start.

    A command that embeds the service passes the other arguments. With `take_over` false, it takes over no turns and
    runs no background jobs, so it can share a database with a real replica. `own_key` is accepted as an API key of the
    default organization, and calls with no key are then rejected. With `warm` false, the model's client, the
    agent and the workers are loaded by the first call that needs them. With `with_turns` false, it has no
    CopilotService and no ActivityService.
    """
    async with contextlib.AsyncExitStack() as stack:
        resources = await _open_resources(settings, take_over, warm, stack)
        await _require_authentication(resources)
        revocations = RevocationWatch(resources.database)
        turn_services = None
        if with_turns:
            from workflow_copilot.server.turn_services import TurnServices

            turn_services = TurnServices(resources, revocations, warm, stack)
        events = EventService(resources.database, revocations)
        servicers: dict[Any, object] = {
            **(turn_services.servicers if turn_services else {}),
            workflow_pb2: WorkflowService(resources),
            account_pb2: AccountService(resources),
            admin_pb2: AdminService(resources, settings.skyvern_key_folder),
            event_pb2: events,
            conversion_pb2: ConversionService(resources),
        }

        server = grpc.aio.server(options=transport.options(settings))
        dispatcher, names = Dispatcher(resources, revocations, own_key), []
        for module, servicer in servicers.items():
            (service,) = module.DESCRIPTOR.services_by_name.values()
            server.add_generic_rpc_handlers([dispatcher.bind(service, servicer)])
            names.append(service.full_name)
        status = Health(resources.database, names)
        health_pb2_grpc.add_HealthServicer_to_server(status.servicer, server)
        server.add_generic_rpc_handlers(reflection_handlers([*names, health.SERVICE_NAME]))
        address = transport.listen(server, settings)
        stack.enter_context(transport.serve_metrics(settings))

        # These are undone from the bottom up, which is the order of a drain.
        if take_over:
            sweep = Loop(
                "scratch_cleanup", partial(scratch.sweep, resources), scratch.SWEEP_SECONDS, shutdown_seconds=3
            )
            await stack.enter_async_context(supervise(sweep))
        await stack.enter_async_context(supervise(Loop("revocations", revocations.check, revocation.POLL_SECONDS)))
        await status.start()
        await server.start()
        # A command's own service has one client, which has gone by then.
        stack.push_async_callback(dispatcher.drain.stop, server, settings.drain_seconds, expects_calls=not own_key)
        if turn_services:
            await turn_services.start_turns(take_over)
        stack.callback(events.close, draining())
        stack.push_async_callback(status.set_ready, False)
        if turn_services:
            await turn_services.start_jobs(take_over)
        await stack.enter_async_context(supervise(*_upkeep_loops(resources, status, events)))

        log.info("serving", address=address, model=settings.model if resources.model else None)
        yield Serving(address, resources)
        log.info("draining")


def tune_garbage_collector() -> None:
    """Make Python's garbage collector, which stalls every stream, run less. Call this once the server has started."""
    gc.freeze()  # Modules and their classes stay for good, so no collection need walk them.
    gc.set_threshold(20_000)  # At the default of 700, a burst of new turns is walked again and again.
    gc.enable()


def _upkeep_loops(resources: Resources, status: Health, events: EventService) -> list[Loop]:
    """List the loops for health, the event log and retention."""
    seconds = retention.pause_seconds(resources.settings)
    return [
        Loop("health", status.probe_database, PROBE_SECONDS),
        Loop("event_streams", events.poll, event_log.POLL_SECONDS),
        Loop("event_numbers", events.number_events, event_log.IDLE_POLL_SECONDS),
        Loop("retention", partial(retention.erase_expired, resources), seconds),
        Loop("incident_reviews", partial(review.review_due, resources), review.POLL_SECONDS),
        Loop("incident_rewrites", partial(grouping.rewrite_due, resources), seconds),
    ]


async def _open_resources(
    settings: Settings, take_over: bool, warm: bool, stack: contextlib.AsyncExitStack
) -> Resources:
    if model := connect_model(settings, at_once=warm):
        stack.push_async_callback(model.close)
    database = await open_database(
        settings.database,
        settings.database_connections,
        settings.lease_seconds,
        direct_url=settings.database_direct_url,
    )
    stack.push_async_callback(database.close)
    if take_over:
        await database.begin_serving()
    await encryption.encrypt_stored_keys(database, settings, is_service=take_over)
    tenants = Tenants()
    memory_limit = settings.memory_limit_bytes or container_memory_limit()
    if memory_limit and not chromium.why_unavailable():
        memory_limit = max(memory_limit - chromium.RESERVED_BYTES, 1)
    workers = Workers(settings.workers, settings.max_job_seconds, tenants, JOB_MODULES, memory_limit)
    stack.push_async_callback(workers.close)
    if warm:
        await workers.start()
    resources = Resources(settings, database, workers, model, tenants)
    stack.push_async_callback(resources.http.aclose)
    return resources


async def _require_authentication(resources: Resources) -> None:
    """Refuse to start if the service would be open to the network with no authentication."""
    settings = resources.settings
    if (
        is_loopback(settings.listen)
        or settings.allow_unauthenticated
        or settings.organization_header
        or settings.operator_key
    ):
        return
    if not settings.tls_client_ca and not await resources.database.read(organizations.any_key_was_created):
        raise SettingsError(
            f"refusing to listen on {settings.listen} with no authentication: "
            "run `workflow-copilot keys create`, set an operator's key, or pass --allow-unauthenticated"
        )
