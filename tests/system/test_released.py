"""Every frozen release's databases open whole with today's code, and all that it offered is still there."""

import contextlib
import json
import re
import sqlite3
from importlib.metadata import version
from unittest.mock import AsyncMock

import pytest

from tests.released import dumps, surface
from tests.released.answers import ask, without_additions
from tests.support.calls import eventually, refused
from tests.support.paths import RELEASED, ROOT
from tests.support.service import NOWHERE
from tests.support.skyvern import KEY, FakeRun, FakeSkyvern, Reading
from tests.support.terminal import piped
from tests.support.turns import DONE, set_wait, waiting
from workflow_copilot.copilot.checkpoint import Checkpoint
from workflow_copilot.incidents.service import Incidents
from workflow_copilot.testing import Step

pytestmark = pytest.mark.slow

RELEASES = sorted(path.parent for path in RELEASED.glob("*/surface.json"))
CHANGELOG = ROOT / "CHANGELOG.md"
FOR_EVER = {"event_retention_hours": 2_000_000, "event_log_retention_days": 2_000_000}


@pytest.fixture(autouse=True)
def no_due_fixes(monkeypatch):
    """A fix that waited for the next day is due by now. Its turn would change rows, and take the model's steps."""
    monkeypatch.setattr(Incidents, "start_due_jobs", AsyncMock())


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
async def frozen(release, database_url, monkeypatch):
    """Loads the release's database, and gives the facts about it."""
    monkeypatch.setenv("SKYVERN_API_KEY", KEY)
    name = database_url.partition(":")[0]
    await dumps.load(database_url, (release / f"{name}.sql").read_text(encoding="utf-8"))
    facts = json.loads((release / f"{name}.json").read_text(encoding="utf-8"))
    monkeypatch.setenv("WORKFLOW_COPILOT_ENCRYPTION_KEY", facts.get("encryption_key", ""))
    return facts


def test_there_is_a_frozen_release():
    assert RELEASES


def _listed_breaks():
    """The lines of the changelog's `breaks` blocks: each names a part of the surface, and a line that it has lost."""
    blocks = re.findall(r"(?ms)^```breaks\n(.*?)^```", CHANGELOG.read_text(encoding="utf-8"))
    return [tuple(line.split(": ", 1)) for block in blocks for line in block.splitlines()]


@pytest.mark.parametrize("part", surface.PARTS)
def test_what_programs_depend_on_is_still_there_but_for_the_breaks_that_the_changelog_lists(part):
    surfaces = (json.loads((release / "surface.json").read_text(encoding="utf-8")) for release in RELEASES)
    lost = {line for released in surfaces for line in released.get(part, [])} - set(surface.PARTS[part]())
    assert lost == {line for name, line in _listed_breaks() if name == part}


def test_the_changelog_has_this_version_and_lists_only_real_parts():
    assert f"\n## {version('workflow-copilot')}\n" in CHANGELOG.read_text(encoding="utf-8")
    assert {name for name, _ in _listed_breaks()} <= surface.PARTS.keys()


def _without_running_draft(answer):
    """The first release left it empty."""
    for name in ("turn", "latest_turn"):
        if name in answer and answer[name]["state"] == "TURN_STATE_RUNNING":
            answer[name]["draft_yaml"] = ""
    return answer


def _drop_upgrade_events(page, released_cursor):
    """Old incidents are grouped and reviewed again after an upgrade, which the log goes on to tell."""
    assert page["cursor"] == page["events"][-1]["sequence"]
    while int(page["events"][-1]["sequence"]) > int(released_cursor):
        assert "incident_updated" in page["events"].pop()
    page["cursor"] = page["events"][-1]["sequence"]


async def test_everything_reads_back(frozen, start, database_url, model):
    # With no answer from the model or from Skyvern, the running turn stays as it was.
    model.script = lambda _: Step(fault="stall")
    service = await start(database_url, skyvern_url=NOWHERE, **FOR_EVER)
    for asked in frozen["answers"]:
        released = asked["answer"]
        today = await ask(service, frozen["keys"][asked["key"]], asked["method"], asked["request"], len(released))
        if asked["method"] == "EventService.StreamEvents":
            _drop_upgrade_events(today[-1], released[-1]["cursor"])
        assert without_additions(_without_running_draft(today), released) == _without_running_draft(released), (
            asked["method"],
            asked["request"],
        )


async def test_its_runs_can_be_replayed_or_say_why_not(frozen, start, database_url, model):
    model.script = lambda _: Step(fault="stall")
    service, key = await start(database_url, skyvern_url=NOWHERE, **FOR_EVER), frozen["keys"]["full"]
    runs = (await ask(service, key, "ActivityService.ListRuns", {}))["runs"]
    ended = {
        run["run_id"]: run["workflow_id"] for run in runs if run.get("workflow_id") and not run.get("copilot_test")
    }
    replayed = []
    for workflow_id in set(ended.values()):
        request = {"workflow_id": workflow_id, "workflow_yaml": frozen["yaml"]}
        replayed += (await ask(service, key, "ActivityService.ReplayRuns", request))["report"]["runs"]
    assert {run["run_id"] for run in replayed} == ended.keys() != set()
    assert all(run["reason"] for run in replayed if run["verdict"] == "REPLAY_VERDICT_UNKNOWN")


def test_checkpoints_keep_every_field(release):
    """A changed prompt starts the conversation afresh, so finishing a turn does not show this."""
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.executescript((release / "sqlite.sql").read_text(encoding="utf-8"))
        bodies = [body for (body,) in database.execute("SELECT body FROM checkpoints")]
    assert len(bodies) >= 3
    for body in bodies:
        released = json.loads(body)
        assert without_additions(json.loads(Checkpoint.decode(body).encode()), released) == released


async def test_keys_and_settings_hold(frozen, start, database_url):
    keys, organizations = [
        (await piped(name, "list", "--database", database_url)).out.splitlines() for name in ("keys", "organizations")
    ]
    assert keys == frozen["listings"]["keys list"].splitlines()
    released = list(map(json.loads, frozen["listings"]["organizations list"].splitlines()))
    assert without_additions(list(map(json.loads, organizations)), released) == released

    service = await start(database_url, **FOR_EVER)
    with refused("UNAUTHENTICATED", "UNAUTHENTICATED"):
        await ask(service, frozen["keys"]["revoked"], "WorkflowService.ListWorkflows", {})
    with refused("PERMISSION_DENIED", "SCOPE_DENIED"):
        await ask(service, frozen["keys"]["convert"], "WorkflowService.ListWorkflows", {})


async def test_each_turn_can_be_finished(frozen, start, database_url, model):
    async def call(method, **request):
        return await ask(service, frozen["keys"]["full"], f"CopilotService.{method}", request)

    async def accepted_text(events):
        proposal_id = events[-1]["completed"]["proposal"]["proposal_id"]
        return (await call("AcceptProposal", proposal_id=proposal_id))["workflow"]["yaml"]

    turns = {name: turn["turn_id"] for name, turn in frozen["turns"].items()}
    with FakeSkyvern() as skyvern:
        scratch = skyvern.save({"workflow_definition": {"blocks": []}}, frozen["test_run"]["skyvern_workflow_id"])
        skyvern.runs[frozen["test_run"]["run_id"]] = FakeRun({"workflow_id": scratch}, [Reading("completed")])
        model.play(DONE)
        service = await start(database_url, skyvern_url=skyvern.url, **FOR_EVER)
        assert await accepted_text(await call("WatchTurn", turn_id=turns["running"])) == waiting(9, frozen["yaml"])
        await eventually(lambda: not skyvern.live)
        assert not skyvern.sent("POST /v1/run/workflows")

    model.play(DONE)
    assert await accepted_text(await call("RetryTurn", turn_id=turns["failed"])) == waiting(8, frozen["yaml"])

    model.play(set_wait(7), DONE)
    events = await call("ResumeTurn", turn_id=turns["paused"], action="USER_ACTION_CONTINUE")
    assert await accepted_text(events) == waiting(7, frozen["yaml"])
    assert "Use a positive number" in json.dumps(model.requests[-1])
    assert frozen["secret"] not in json.dumps(model.requests)

    # The same request again finds its turn, whose proposal still waits.
    events = await call("SendMessage", **frozen["turns"]["pending"]["request"])
    assert events[-1]["turn_id"] == turns["pending"]
    assert "wait_sec: 13" in await accepted_text(events)
