"""A line for each RPC. They are called in this order, so a line may use an earlier answer, and deletions come last."""

import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks.calls.scene import Scene, first_label, reworded
from tests.support.reruns import INVOICES, states
from tests.support.turns import set_field
from workflow_copilot.testing import Step
from workflow_copilot.v1.activity_pb2 import FIX_STATE_WAITING
from workflow_copilot.v1.cases_pb2 import CASE_VERDICT_PASSED
from workflow_copilot.v1.conversion_pb2 import DRY_RUN_OUTCOME_COMPLETED
from workflow_copilot.v1.workflow_pb2 import PUBLISH_OUTCOME_UPDATED

PAGE = {"page_size": 200}
BAD_EDIT = set_field("no_such_block", "title", "New")
OUTAGE = Step(status=500, retry_after=0)


@dataclass(frozen=True)
class Rpc:
    name: str
    large: str
    """What is large in the large input, with the fields of `Scale` in braces. It is empty if nothing can be."""
    limits: tuple[float, ...]
    """The most times the reference that it may take on the small input, and on the large one."""
    request: Callable[[Scene], Any]
    """Gives the request's fields. They, or any one of them, may have to be awaited, which is not timed."""
    is_success: Callable[[Any], object] = lambda answer: True
    """What the answer must show. An error status always fails."""

    async def milliseconds(self, scene: Scene) -> float:
        fields = {name: await _awaited(value) for name, value in (await _awaited(self.request(scene))).items()}
        began = time.perf_counter()
        answer = await scene.call(self.name, **fields)
        taken = (time.perf_counter() - began) * 1000
        if not self.is_success(answer):
            raise RuntimeError(f"{self.name} went wrong: {str(answer)[:2000]}")
        return taken


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _rename(scene: Scene) -> dict[str, Any]:
    text = scene.text()
    return {"yaml": text, "edits": [{"rename_block": {"label": first_label(text), "new_label": "renamed"}}]}


def _sync(scene: Scene) -> dict[str, Any]:
    scene.add_runs(scene.scale.new_runs)
    return {}


async def _update(scene: Scene) -> dict[str, Any]:
    return await scene.base(scene.big) | {"yaml": reworded(scene.big.yaml)}


async def _restore(scene: Scene) -> dict[str, Any]:
    return await scene.base(scene.big) | {"version": 1}


async def _link(scene: Scene) -> dict[str, Any]:
    await scene.call("DeleteWorkflow", **await scene.base(imported := scene.answers["ImportWorkflow"].workflow))
    created = await scene.call("CreateWorkflow", yaml=imported.yaml)
    return {"workflow_id": created.workflow.workflow_id} | _in_skyvern(imported)


async def _publish(scene: Scene) -> dict[str, Any]:
    linked = scene.answers["LinkWorkflow"].workflow
    await scene.call("UpdateWorkflow", **await scene.base(linked), yaml=reworded(linked.yaml))
    return _of(linked)


def _of(workflow: Any) -> dict[str, Any]:
    return {"workflow_id": workflow.workflow_id}


def _in_skyvern(workflow: Any) -> dict[str, Any]:
    return {"skyvern_workflow_id": workflow.skyvern_link.skyvern_workflow_id}


def _completed(event: Any) -> bool:
    return event.HasField("completed")


BLOCKS, RUNS, LONG_RUN = "{blocks} blocks", "{runs} runs", "a run of {blocks} blocks"
LINES = [
    Rpc("ConvertYaml", BLOCKS, (25, 120), lambda s: {"yaml": s.text()}, lambda a: a.valid),
    Rpc(
        "ExportYaml",
        BLOCKS,
        (25, 150),
        lambda s: {"definition_json": s.answers["ConvertYaml"].definition_json},
        lambda a: a.valid,
    ),
    Rpc("EditYaml", BLOCKS, (25, 150), _rename, lambda a: a.valid and a.changes),
    Rpc(
        "DiffYaml",
        BLOCKS,
        (25, 120),
        lambda s: {"before_yaml": (text := s.text()), "after_yaml": reworded(text)},
        lambda a: a.changes,
    ),
    Rpc(
        "DryRun",
        BLOCKS,
        (25, 100),
        lambda s: {"yaml": s.chain_text()},
        lambda a: a.outcome == DRY_RUN_OUTCOME_COMPLETED,
    ),
    # Workflows
    Rpc(
        "ListWorkflows",
        "{workflows} workflows, never listed",
        (25, 150),
        lambda s: PAGE,
        lambda a: a.workflows[0].title,
    ),
    Rpc("CreateWorkflow", BLOCKS, (25, 25), lambda s: {"yaml": s.text()}),
    Rpc("GetWorkflow", BLOCKS, (25, 25), lambda s: _of(s.big)),
    Rpc("UpdateWorkflow", BLOCKS, (25, 25), _update),
    Rpc("RestoreWorkflowVersion", BLOCKS, (25, 25), _restore),
    Rpc("ListWorkflowVersions", "{versions} versions", (25, 25), lambda s: _of(s.busy) | PAGE, lambda a: a.versions),
    Rpc(
        "UpdateCases",
        "{cases} cases",
        (25, 200),
        lambda s: _of(s.busy) | {"yaml": s.cases()},
        lambda a: a.results and all(result.verdict == CASE_VERDICT_PASSED for result in a.results),
    ),
    Rpc("GetCases", "{cases} cases", (25, 25), lambda s: _of(s.busy), lambda a: a.cases.yaml),
    # Skyvern
    Rpc(
        "ListSkyvernWorkflows", "{workflows} workflows", (25, 80), lambda s: {"with_yaml": True}, lambda a: a.workflows
    ),
    Rpc("GetSkyvernWorkflow", BLOCKS, (25, 80), lambda s: _in_skyvern(s.big), lambda a: a.workflow.yaml),
    Rpc("ImportWorkflow", BLOCKS, (25, 80), lambda s: {"skyvern_workflow_id": s.in_skyvern()}),
    Rpc("LinkWorkflow", BLOCKS, (25, 100), _link),
    Rpc("PublishWorkflow", BLOCKS, (25, 300), _publish, lambda a: a.outcome == PUBLISH_OUTCOME_UPDATED),
    Rpc(
        "RollBackWorkflow",
        BLOCKS,
        (25, 400),
        lambda s: _of(s.answers["LinkWorkflow"].workflow),
        lambda a: a.publish.outcome == PUBLISH_OUTCOME_UPDATED,
    ),
    Rpc(
        "ListReleases", "{releases} releases of {blocks} blocks", (25, 800), lambda s: _of(s.big), lambda a: a.releases
    ),
    # Chats
    Rpc(
        "SendMessage",
        "a file of {passwords} passwords",
        (50, 1000),
        lambda s: {"message": "Use these", "chat_id": s.chat_id, "attachments": [s.passwords()]},
        _completed,
    ),
    Rpc("GetChatHistory", "{turns} turns", (25, 25), lambda s: {"chat_id": s.chat_id} | PAGE, lambda a: a.messages),
    Rpc("UpdateChat", "{turns} turns", (25, 25), lambda s: {"chat_id": s.chat_id, "title": s.word()}),
    Rpc("ListChats", "{incidents} chats", (25, 25), lambda s: PAGE, lambda a: a.chats),
    Rpc("RetryTurn", BLOCKS, (25, 25), lambda s: {"turn_id": s.ended_turn(*[OUTAGE] * 4)}, _completed),
    Rpc(
        "ResumeTurn",
        BLOCKS,
        (25, 25),
        lambda s: {"turn_id": s.ended_turn(*[BAD_EDIT] * 3), "action": "USER_ACTION_CONTINUE"},
        _completed,
    ),
    Rpc("SteerTurn", BLOCKS, (25, 25), lambda s: {"turn_id": s.running_turn(), "message": "Be brief"}),
    Rpc("CancelTurn", BLOCKS, (25, 25), lambda s: {"turn_id": s.answers["SteerTurn"].message.turn_id}),
    Rpc("GetProposal", BLOCKS, (25, 25), lambda s: {"proposal_id": s.proposal()}),
    Rpc("WatchTurn", BLOCKS, (25, 25), lambda s: {"turn_id": s.answers["SendMessage"].turn_id}, _completed),
    Rpc("GetTurn", BLOCKS, (25, 25), lambda s: {"turn_id": s.answers["SendMessage"].turn_id, "include_steps": True}),
    Rpc("AcceptProposal", BLOCKS, (25, 25), lambda s: {"proposal_id": s.answers["GetProposal"].proposal.proposal_id}),
    Rpc("RejectProposal", BLOCKS, (25, 25), lambda s: {"proposal_id": s.proposal()}),
    Rpc("GetCaller", "", (25,), lambda s: {}),
    # Runs and incidents
    Rpc("RecordRun", LONG_RUN, (25, 50), lambda s: {"run": s.long_run()}),
    Rpc("GetRun", LONG_RUN, (25, 25), lambda s: {"run_id": s.long_run_id}, lambda a: a.run.blocks),
    Rpc("GenerateActivityStatus", LONG_RUN, (25, 50), lambda s: {"run_id": s.long_run_id, "force": True}),
    Rpc("ListRuns", RUNS, (25, 25), lambda s: _of(s.busy) | PAGE, lambda a: a.runs),
    Rpc(
        "ReplayRuns",
        "{runs} runs, {cases} cases",
        (25, 200),
        lambda s: _of(s.busy) | {"workflow_yaml": INVOICES.replace("label: confirm", f"label: {s.word()}")},
        lambda a: a.report.same_count,
    ),
    Rpc("GetCosts", RUNS, (25, 50), lambda s: _of(s.busy), lambda a: a.report.run_count),
    Rpc(
        "BackfillActivityStatuses",
        "{new_runs} runs",
        (25, 80),
        lambda s: _of(s.busy) | {"max_runs": s.scale.new_runs},
        lambda a: a.done and not a.failed,
    ),
    Rpc(
        "ListIncidents",
        "{incidents} incidents with fixes",
        (25, 25),
        lambda s: PAGE,
        lambda a: any(incident.fix_state == FIX_STATE_WAITING for incident in a.incidents),
    ),
    Rpc("GetIncident", RUNS, (25, 25), lambda s: {"incident_id": s.incident_id}, lambda a: a.incident.run_count),
    Rpc(
        "RerunIncident",
        f"a dry run, {RUNS}",
        (25, 500),
        lambda s: {"incident_id": s.incident_id, "validate_only": True},
        lambda a: set(states(a.reruns)) == {"READY"},
    ),
    Rpc("UpdateIncident", RUNS, (25, 25), lambda s: {"incident_id": s.incident_id, "state": "INCIDENT_STATE_MUTED"}),
    Rpc("SyncRuns", "{new_runs} new runs", (25, 400), _sync, lambda a: a.run_count and not a.problems),
    Rpc("StreamEvents", "all that happened", (25, 40), lambda s: {}, lambda a: a.cursor),
    # The operator's
    Rpc("ListOrganizations", "", (25,), lambda s: {}, lambda a: a.organizations),
    Rpc("GetOrganization", "", (25,), lambda s: {"organization": s.name}),
    Rpc("UpdateOrganization", "", (25,), lambda s: {"organization": s.name, "settings": {"extra_rules": s.word()}}),
    Rpc("ListUsage", "", (25,), lambda s: {"organization": s.name}, lambda a: a.days),
    Rpc("CreateKey", "{keys} keys", (25, 25), lambda s: {"organization": s.name}),
    Rpc("ListKeys", "{keys} keys", (25, 25), lambda s: {"organization": s.name} | PAGE, lambda a: a.keys),
    Rpc("RevokeKey", "{keys} keys", (25, 25), lambda s: {"key": s.answers["CreateKey"].secret}),
    # Deletions
    Rpc("DeleteRun", RUNS, (25, 25), lambda s: {"run_id": s.answers["GetIncident"].incident.sample_run_ids[0]}),
    Rpc("DeleteChat", "{turns} turns", (25, 25), lambda s: {"chat_id": s.chat_id}),
    Rpc("DeleteWorkflow", RUNS, (25, 250), lambda s: s.base(s.busy)),
    Rpc("DeleteOrganization", "{workflows} workflows", (600, 800), lambda s: {"organization": s.name}),
]
