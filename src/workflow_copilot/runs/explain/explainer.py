"""Finds a run's status in the cheapest way that there is: stored, by rule, and only then by model."""

from functools import partial
from typing import NamedTuple

from workflow_copilot import telemetry
from workflow_copilot.resources import Resources
from workflow_copilot.runs import repository
from workflow_copilot.runs.explain.facts import from_facts
from workflow_copilot.runs.explain.rules import Rules
from workflow_copilot.runs.explain.single_flight import Once
from workflow_copilot.runs.explain.summary import Summarizer
from workflow_copilot.runs.record import ENDED, pack
from workflow_copilot.store import activity_statuses, runs
from workflow_copilot.store.activity_statuses import Key
from workflow_copilot.store.organizations import Organization
from workflow_copilot.v1.activity_pb2 import ActivityStatus, FallbackReason, Run


class Explanation(NamedTuple):
    status: ActivityStatus
    cached: bool = False


class Explainer:
    def __init__(
        self,
        resources: Resources,
    ) -> None:
        """Raises SettingsError if the operator's rules are faulty."""
        self._resources = resources
        self._database = resources.database
        self._rules = Rules(resources.settings.activity_rules_file)
        self._summarizer = Summarizer(resources)
        self._once = Once(resources.database, resources.settings.lease_seconds)

    async def close(self) -> None:
        await self._once.close()

    async def explain_stored(
        self, organization: Organization, run_id: str, *, force: bool = False, fail_fast: bool = False
    ) -> Explanation:
        """Explain a run by its id. `force` ignores a stored status; `fail_fast` skips a model that was just down."""
        header = await repository.find(self._resources, organization, run_id, whole=False)
        if known := await self._from_header(Key(organization.name, header.content_hash), header.run, force):
            return known
        # By now it may have been recorded again, or explained by another call, so this starts from the top.
        whole = await repository.find(self._resources, organization, run_id, whole=True)
        return await self._from_whole(
            organization, Key(organization.name, whole.content_hash), whole.run, force, fail_fast
        )

    async def explain_given(self, organization: Organization, given: Run, *, force: bool) -> Explanation:
        packed = await self._resources.workers.run(pack, given, self._resources.settings.max_run_bytes)
        key, run = Key(organization.name, packed.content_hash), Run.FromString(packed.body)
        if run.workflow_id:
            await self._database.read(runs.require_workflow, organization.name, run)
        if stored := (await self._database.read(activity_statuses.get, key)).status:
            run.activity_status.CopyFrom(stored)
        return await self._from_whole(organization, key, run, force)

    async def _from_header(self, key: Key, run: Run, force: bool) -> Explanation | None:
        if run.status not in ENDED:
            return Explanation(from_facts(run, FallbackReason.FALLBACK_REASON_RUN_NOT_ENDED))
        if run.HasField("activity_status") and not force:
            return Explanation(run.activity_status, cached=True)
        if rule := self._rules.match(run):
            status = rule.explain(run)
            await self._database.write(activity_statuses.put, key, run, status)
            telemetry.log.info("run explained by rule", rule=rule.name)
            telemetry.CALLS_SAVED.labels(rule.name).inc()
            return Explanation(status)
        return None

    async def _from_whole(
        self, organization: Organization, key: Key, run: Run, force: bool, fail_fast: bool = False
    ) -> Explanation:
        if known := await self._from_header(key, run, force):
            return known
        work = partial(self._summarizer.summarize, organization, run, fail_fast)
        return Explanation(await self._once.do(key, run, work, force=force))
