"""Wires CopilotService and ActivityService, which run turns, explain runs and manage incidents, with their loops.

They are apart from `app` because the commands that only move workflows to and from Skyvern start without them.
"""

import contextlib
import importlib
from functools import partial
from typing import Any

from workflow_copilot.background import scheduler
from workflow_copilot.background.supervisor import Loop, supervise
from workflow_copilot.catalog import sending
from workflow_copilot.copilot.service import Turns
from workflow_copilot.incidents import regrouping
from workflow_copilot.incidents.service import LAG_SECONDS, Incidents
from workflow_copilot.resources import Resources
from workflow_copilot.revocation import RevocationWatch
from workflow_copilot.runs.explain.explainer import Explainer
from workflow_copilot.server.servicers.activity import ActivityService
from workflow_copilot.server.servicers.copilot import CopilotService
from workflow_copilot.v1 import activity_pb2, copilot_pb2


class TurnServices:
    """The two servicers and what they share. All that they start is stopped by `stack`. For `warm`, see `app.serve`."""

    def __init__(
        self, resources: Resources, revocations: RevocationWatch, warm: bool, stack: contextlib.AsyncExitStack
    ) -> None:
        if warm:
            importlib.import_module("workflow_copilot.copilot.agent.loop")
        self._resources, self._stack = resources, stack
        explainer = Explainer(resources)
        stack.push_async_callback(explainer.close)
        turns = Turns(resources, revocations)
        self._runner = turns.runner
        self._incidents = Incidents(resources, explainer, turns)
        self.servicers: dict[Any, object] = {
            copilot_pb2: CopilotService(resources, turns),
            activity_pb2: ActivityService(resources, explainer, self._incidents),
        }

    async def start_turns(self, take_over: bool) -> None:
        """Start the loops that store turns' events, renew their leases, and listen to other replicas."""
        runner, database = self._runner, self._resources.database
        await runner.start(take_over)
        loops = [
            Loop("turn_events", runner.writer.write_due, None, runner.writer.wake),
            Loop("turn_leases", runner.poll, runner.poll_seconds, runner.poll_now, starts_at_once=True),
            Loop("notifications", partial(database.listen, runner.on_hint), 0.5, starts_at_once=True),
        ]
        await self._stack.enter_async_context(supervise(*loops))
        self._stack.push_async_callback(runner.drain)

    async def start_jobs(self, take_over: bool) -> None:
        """Start the loops that run only under `serve`. In a command's own service, a job runs only when called for."""
        resources, incidents = self._resources, self._incidents
        self._stack.push_async_callback(incidents.scheduler.close)
        if not take_over:
            return
        lag_seconds, wake = min(LAG_SECONDS, resources.settings.sync_interval_seconds), incidents.scheduler.wake
        loops = [
            Loop("jobs", incidents.start_due_jobs, scheduler.POLL_SECONDS, wake, starts_at_once=True),
            Loop("regrouping", partial(regrouping.regroup, resources), regrouping.PAUSE_SECONDS, starts_at_once=True),
            Loop("sync_lag", incidents.measure_sync_lag, lag_seconds, starts_at_once=True),
            Loop("lost_sends", partial(sending.settle_lost_sends, resources), sending.SETTLE_EVERY_SECONDS),
        ]
        await self._stack.enter_async_context(supervise(*loops))
