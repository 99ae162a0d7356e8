"""Groups again, once, the runs of the incidents that an earlier release made with other fingerprints.

An old incident goes on, under its id, as the incident of the run that it was explained from, since its explanation and
its chat are about that run. Its runs of other causes get incidents of their own. Of several that come to one cause, one
with a chat goes on and the others are deleted, though their chats stay. A cause is muted if any of its runs was muted.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from workflow_copilot.incidents import grouping
from workflow_copilot.resources import Resources
from workflow_copilot.runs import causes, repository, task_steps
from workflow_copilot.runs.record import MAX_ID_CHARS, failed_block
from workflow_copilot.store import Tx, incidents, organizations, outcomes, regrouping, runs, workflows
from workflow_copilot.store.database import is_outage
from workflow_copilot.store.event_log import Author
from workflow_copilot.store.incidents import MUTED, OPEN, RESOLVED
from workflow_copilot.store.paging import LAST
from workflow_copilot.telemetry import log
from workflow_copilot.text import clip
from workflow_copilot.v1.activity_pb2 import BlockRun, Incident, IncidentKind, Run

PAUSE_SECONDS = 60
"""How often `serve` looks for old incidents. During a rolling upgrade, the old replicas still make some."""
BATCH_RUNS = 200
BATCH_BYTES = 8 << 20

_STATES_BY_PRECEDENCE = (MUTED, OPEN, RESOLVED)


class _Key(NamedTuple):
    fingerprint: str
    block_label: str


@dataclass
class _Group:
    """The runs of one cause."""

    run_ids: list[str] = field(default_factory=list)
    sources: dict[str, Incident] = field(default_factory=dict)
    """The incidents that those runs were in, as they were, by id."""
    candidates: list[str] = field(default_factory=list)
    """The ids of those that may go on as this cause's incident."""


async def regroup(resources: Resources, organization: str | None = None) -> None:
    """Regroup the old incidents of one organization, or of all. An error in one workflow holds up no other."""
    for owner, workflow_id in await resources.database.read_committed(regrouping.list_workflows, organization):
        try:
            keys: dict[str, _Key] = {}
            while unread := await resources.database.write(_regroup_workflow, owner, workflow_id, keys):
                keys |= await _read_keys(resources, owner, unread)
            await grouping.rewrite_due(resources, workflow_id)
        except Exception as error:
            if is_outage(error):
                raise
            log.warning("incidents could not be regrouped", workflow_id=workflow_id, exc_info=error)


async def _read_keys(resources: Resources, organization: str, run_ids: list[str]) -> dict[str, _Key]:
    keys: dict[str, _Key] = {}
    owner, start = await resources.database.read(organizations.get, organization), 0
    while batch := run_ids[start : start + BATCH_RUNS]:
        found = await resources.database.read(runs.read_for_replay, organization, batch, BATCH_BYTES)
        start += len(found)
        bodies = {run_id: run.body for run_id, run in zip(batch, found, strict=False) if run}
        for run_id, key in (await resources.workers.run(_keys_of, bodies)).items():
            if key is None:
                folded, _ = await repository.prepare(resources, owner, Run.FromString(bodies[run_id]))
                key = await resources.workers.run(_key_of, folded)
            keys[run_id] = key
    return keys


def _keys_of(bodies: dict[str, bytes]) -> dict[str, _Key | None]:
    """Compute each run's key. None is for a run that was stored with the random labels of a task's steps."""
    parsed = ((run_id, Run.FromString(body)) for run_id, body in bodies.items())
    return {run_id: None if task_steps.may_have_steps(run) else _key_of(run) for run_id, run in parsed}


def _key_of(run: Run) -> _Key:
    return _Key(causes.fingerprint_of(run), (failed_block(run) or BlockRun()).label)


async def _regroup_workflow(tx: Tx, organization: str, workflow_id: str, keys: dict[str, _Key]) -> list[str]:
    """Regroup a workflow's old incidents, or else return the ids of the runs whose keys are needed first."""
    await workflows.latest_version(tx, organization, workflow_id, lock=True)
    ids = await regrouping.lock_fingerprints(tx, workflow_id)
    old_ids = await regrouping.list_runs(tx, workflow_id)
    if unread := [run_id for run_id in old_ids if run_id not in keys]:
        return unread

    before = {one: (await incidents.get(tx, organization, one)).incident for one in ids.values()}
    groups: dict[_Key, _Group] = defaultdict(_Group)
    for run_id, incident_id in old_ids.items():
        groups[keys[run_id]].run_ids.append(run_id)
        groups[keys[run_id]].sources[incident_id] = before[incident_id]
    latest_runs = {incident_id: run_id for run_id, incident_id in old_ids.items()}
    for incident_id, latest in latest_runs.items():
        explained = before[incident_id].explained_run_id
        groups[keys[explained if old_ids.get(explained) == incident_id else latest]].candidates.append(incident_id)
    for key, group in groups.items():
        if newer := ids.get(key.fingerprint):  # The cause has struck again since the upgrade.
            group.run_ids += [outcome.run_id for outcome in await outcomes.latest_failures(tx, newer, LAST)]
            group.sources[newer] = before[newer]
            group.candidates.append(newer)

    kept = {await _gather(tx, organization, workflow_id, key, group): key for key, group in groups.items()}
    for emptied in sorted({one for group in groups.values() for one in group.candidates} - set(kept)):
        await incidents.forget_failed_run(tx, organization, emptied, "", Author())
    for incident_id, key in kept.items():
        await regrouping.set_fingerprint(tx, incident_id, key.fingerprint)
    return []


async def _gather(tx: Tx, organization: str, workflow_id: str, key: _Key, group: _Group) -> str:
    """Put the runs of one cause in one incident, and return its id."""
    if group.candidates:
        chosen = max(group.candidates, key=lambda one: group.sources[one].chat_id)  # The latest chat, if any.
        row = await incidents.get(tx, organization, chosen)
    else:
        new = Incident(workflow_id=workflow_id, kind=IncidentKind.INCIDENT_KIND_FAILED)
        row = await incidents.create(tx, organization, key.fingerprint, new)
    incident, failed = row.incident, row.incident.failed_version
    source = min(group.sources.values(), key=lambda one: _STATES_BY_PRECEDENCE.index(one.state))
    if incident.state != source.state:
        await incidents.set_state(tx, row, source.state, Author(), source.resolving_run_id)
        if source.state == RESOLVED:
            incident.resolve_time.CopyFrom(source.resolve_time)
            row.explain_time = None
    incident.failed_block_label = clip(key.block_label, MAX_ID_CHARS)
    latest = await regrouping.move_runs(tx, organization, group.run_ids, incident.incident_id)
    row.last_time, failed.workflow_version, failed.engine_version = latest
    await incidents.log_update(tx, row)
    await incidents.save(tx, row)
    await incidents.set_rewrite_due(tx, incident.incident_id, True)
    await incidents.request_review(tx, incident.incident_id)
    return incident.incident_id
