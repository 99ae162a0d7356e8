"""Uses a release as its users would, and writes down what it stored and answered. `make freeze` runs this."""

import asyncio
import base64
import json
import os
import sys
import tempfile
from pathlib import Path

import grpc

from tests.released import dumps, surface
from tests.released.answers import ask
from tests.support import page_cases, portal, reruns
from tests.support import skyvern as fake
from tests.support.account import TEMPLATE, failing
from tests.support.calls import eventually, refused
from tests.support.postgres import Postgres
from tests.support.runs import NO_CREDITS, verdict
from tests.support.service import NOWHERE, Process, is_cleared
from tests.support.terminal import piped
from tests.support.turns import DONE, WORKFLOW, call, send, set_wait, waiting, watch
from workflow_copilot.testing import ScriptedModel, Step, ToolUse
from workflow_copilot.workflow import load

SECRET = "q7Zk29xWm4Lp8Rt5Vb1N"
GUARDED = f"""{WORKFLOW}\
    - block_type: http_request
      label: post
      url: https://api.example/größe
      headers:
        Authorization: 'Bearer {SECRET}'
"""
PASSED = fake.Reading("completed", [fake.entry("pause"), fake.entry("open")])
ORGANIZATIONS = [
    "default --extra-rules Be-brief. --daily-token-quota 50000000",
    f"acme --model claude-opus-5-6 --effort high --no-activity-status --max-concurrent-turns 3 --skyvern-url {NOWHERE}",
    f"mounted --skyvern-url {NOWHERE} --skyvern-key-file /run/secrets/skyvern",
]
ENVIRONMENT = {"SKYVERN_API_KEY": fake.KEY, "WORKFLOW_COPILOT_ENCRYPTION_KEY": "frozen-" * 5}
LISTINGS = ["keys list", "organizations list"]


def thinking(*steps):
    """One reply that thinks, speaks, and makes the tool calls of all these steps."""
    return Step(thinking="Let me see.", text="On it.", tools=[tool for step in steps for tool in step.tools])


class Recorder:
    def __init__(self, database, service, model, skyvern):
        self.database, self.service, self.model, self.skyvern = database, service, model, skyvern
        self.keys, self.turns, self.answers = {}, {}, []

    async def command(self, line):
        result = await piped(*line.split(), "--database", self.database, **ENVIRONMENT)
        assert result.code == 0, result.err
        return result.out

    async def call(self, method, key="full", events=None, **request):
        return await ask(self.service, self.keys[key], method, request, events)

    async def keep(self, method, key="full", events=None, **request):
        answer = await self.call(method, key, events, **request)
        self.answers.append({"method": method, "key": key, "request": request, "answer": answer})
        return answer

    async def turn(self, name, *steps, message="Wait longer", events=None, **request):
        """Run a turn, and return its last event."""
        self.model.play(*steps)
        if not {"chat_id", "workflow_id"} & request.keys():
            request["workflow_yaml"] = GUARDED
        request |= {"message": message, "request_id": name}
        last = (await self.call("CopilotService.SendMessage", events=events, **request))[-1]
        self.turns[name] = {"turn_id": last["turn_id"], "chat_id": last["chat_id"], "request": request}
        return last

    async def store_access(self):
        owners = {"full": "default", "edit": "acme", "convert": "acme", "revoked": "default"}
        for name, organization in owners.items():
            scope = "full" if name == "revoked" else name
            line = f"keys create --organization {organization} --scope {scope} --name {name}"
            self.keys[name] = (await self.command(line)).strip()
        await self.command(f"keys revoke {self.keys['revoked']}")
        await self.command("keys create --organization acme --scope read --name expiring --expires 2999-01-01")
        for settings in ORGANIZATIONS:
            await self.command(f"organizations set {settings}")

    async def store_workflows(self):
        await self.call("WorkflowService.CreateWorkflow", "edit", yaml="not: [a workflow", external_id="theirs")
        created = await self.call("WorkflowService.CreateWorkflow", yaml=WORKFLOW, external_id="report", note="First")
        ours = {"workflow_id": created["workflow"]["workflow_id"]}
        await self.call("WorkflowService.UpdateWorkflow", yaml=waiting(6), base_version=1, **ours)
        await self.call("WorkflowService.RestoreWorkflowVersion", version=1, base_version=2, **ours)
        await self.call("WorkflowService.PublishWorkflow", **ours)
        await self.call("WorkflowService.UpdateCases", yaml="cases: [{name: it completes}]", **ours)
        blocks = [{"block_type": "wait", "label": "pause", "wait_sec": 5}]
        theirs = self.skyvern.save({"title": "Theirs", "workflow_definition": {"parameters": [], "blocks": blocks}})
        await self.call("WorkflowService.ImportWorkflow", skyvern_workflow_id=theirs)
        await self.call("ActivityService.GetRun", run_id=self.skyvern.add_run(theirs, PASSED))
        return ours

    async def store_pages(self):
        theirs = self.skyvern.save(load(portal.WORKFLOW))
        imported = await self.call("WorkflowService.ImportWorkflow", skyvern_workflow_id=theirs)
        await self.call("ActivityService.GetRun", run_id=portal.portal_run().add_to(self.skyvern, theirs))
        await self.call("ActivityService.GetCosts", workflow_id=imported["workflow"]["workflow_id"])
        pages = {"name": page_cases.NAME, "content": base64.b64encode(page_cases.pages().content).decode()}
        cases = {"yaml": f"cases: [{{name: on pages, pages: {page_cases.NAME}}}]", "pages": [pages]}
        await self.call("WorkflowService.UpdateCases", workflow_id=imported["workflow"]["workflow_id"], **cases)
        search = call("read_pages", query="Amount")
        await self.turn("about pages", search, DONE, workflow_id=imported["workflow"]["workflow_id"])

    async def store_unsettled_send(self):
        """Publish while Skyvern fails, so that what became of the send is not known yet."""
        created = await self.call("WorkflowService.CreateWorkflow", yaml=waiting(3), external_id="unsettled")
        self.skyvern.faults.append(fake.Fault("POST /v1/workflows", times=1))
        with refused("UNAVAILABLE", "SKYVERN_UNAVAILABLE"):
            await self.call("WorkflowService.PublishWorkflow", workflow_id=created["workflow"]["workflow_id"])

    async def store_runs(self, ours):
        self.model.play(verdict())
        for run_id, error in {"by-rule": NO_CREDITS, "by-model": "The table was empty"}.items():
            failed = {"status": "RUN_STATUS_FAILED"}
            block = {"label": "pause", "block_type": "wait", "failure_reason": error, "output": "[]", **failed}
            run = {"run_id": run_id, "error": error, "blocks": [block], "inputs_json": '{"month": "May"}', **failed}
            await self.call("ActivityService.RecordRun", run={**run, **ours, "page_html": "<a>Next</a>"})
            await self.call("ActivityService.GenerateActivityStatus", run_id=run_id)
        block = {"label": "open", "output": '{"total": 12}', "status": "RUN_STATUS_COMPLETED"}
        run = {"run_id": "completed", "blocks": [block], "status": "RUN_STATUS_COMPLETED"}
        await self.call("ActivityService.RecordRun", run={**run, **ours})
        await self.call("ActivityService.RecordRun", run={"run_id": "deleted", "status": "RUN_STATUS_FAILED"})
        await self.call("ActivityService.DeleteRun", run_id="deleted")
        self.skyvern.add_run(self.skyvern.live[-1], fake.Reading("running"))
        self.skyvern.add_run(self.skyvern.live[-1], failing(TEMPLATE))
        await self.command("organizations set default --draft-fixes --daily-fix-limit 1")
        self.model.play(DONE)
        await self.call("ActivityService.SyncRuns", explain=True)

        async def is_drafted():
            return "FIX_STATE_NOT_PROPOSED" in json.dumps(await self.call("ActivityService.ListIncidents"))

        await eventually(is_drafted)

    async def store_rerun(self):
        theirs = self.skyvern.save(load(reruns.INVOICES))
        await self.call("WorkflowService.ImportWorkflow", skyvern_workflow_id=theirs)
        run_id = self.skyvern.add_run(theirs, reruns.went("A-1", "read"), parameters={"order": "A-1"})
        incident_id = (await self.call("ActivityService.GetRun", run_id=run_id))["run"]["incident_id"]
        self.skyvern.outcomes = [[reruns.went("A-1")]]
        for _ in range(2):  # The second call stores the new run.
            await self.call("ActivityService.RerunIncident", incident_id=incident_id)
        await self.call("ActivityService.SyncRuns", explain=True)

    async def store_ended_turns(self, ours):
        async def propose(name, seconds, **request):
            last = await self.turn(
                name, thinking(set_wait(seconds), call("keep_notes", notes="Slow site")), DONE, **request
            )
            return {"proposal_id": last["completed"]["proposal"]["proposal_id"]}

        await self.call("CopilotService.AcceptProposal", **await propose("accepted", 10, **ours))
        chat = {"chat_id": self.turns["accepted"]["chat_id"]}
        await self.call("CopilotService.RejectProposal", **await propose("rejected", 11, **chat))
        await propose("superseded", 12, **chat)
        await propose("pending", 13, **chat)
        await propose("auto-accepted", 14, auto_accept=True)
        await self.turn("question", call("ask_user", question="How long?", options=["5", "9"]))
        await self.turn("command", message="/check")
        await self.turn(
            "attached", DONE, attachments=[{"name": "a.csv", "content": "aWQKMTcK"}], selected_block_labels=["pause"]
        )
        await self.turn("tested", set_wait(15), call("test_run"), DONE, allow_test_run=True)
        await self.turn("cancelled", Step(text="Working", fault="stall"), events=3)
        await self.call("CopilotService.SteerTurn", turn_id=self.turns["cancelled"]["turn_id"], message="Be quick")
        await self.call("CopilotService.CancelTurn", turn_id=self.turns["cancelled"]["turn_id"])

    async def store_open_turns(self):
        # It builds on a pending proposal and a history, debugs a run, and is paused for the second time.
        await self.turn("before-paused", set_wait(5), call("keep_notes", notes="Be careful"), set_wait(6), DONE)
        mistakes = [thinking(set_wait(seconds)) for seconds in (0, -1, -2)]
        await self.turn("paused", *mistakes, chat_id=self.turns["before-paused"]["chat_id"], run_id="by-model")
        self.model.play(*mistakes)
        guidance = {"action": "USER_ACTION_INTERVENE", "message": "Use a positive number", "request_id": "guided"}
        events = await self.call("CopilotService.ResumeTurn", turn_id=self.turns["paused"]["turn_id"], **guidance)
        assert "user_action_required" in events[-1]

        # Its draft holds a repair.
        misspelled = call("replace_text", old="block_type: wait", new="block_type: Wait")
        steps = thinking(set_wait(8), misspelled), *[Step(status=529)] * 4
        assert (await self.turn("failed", *steps, message=f"Is {SECRET} good? Wait longer"))["error"]["retryable"]

        # Its replica dies during a test run, with two more tool calls to go.
        self.skyvern.outcomes = [[fake.Reading("running")]]
        malformed = Step(tools=[ToolUse(name="read_blocks", input='{"labels": [')])
        reply = thinking(set_wait(9), call("test_run"), malformed, call("keep_notes", notes="Tested"))
        known = set(self.skyvern.runs)
        await self.turn("running", reply, events=1, allow_test_run=True, test_parameters_json='{"month": "May"}')
        (run_id,) = await eventually(lambda: {id for id, run in self.skyvern.runs.items() if run.polled} - known)
        await asyncio.sleep(2)  # For the turn's last events, and the sweep of the test that ended.
        return {"run_id": run_id, "skyvern_workflow_id": self.skyvern.runs[run_id].request["workflow_id"]}

    async def read_everything(self):
        for key in ("full", "edit"):
            for workflow in (await self.keep("WorkflowService.ListWorkflows", key))["workflows"]:
                one = {"workflow_id": workflow["workflow_id"]}
                await self.keep("WorkflowService.GetCases", key, **one)
                for version in (await self.keep("WorkflowService.ListWorkflowVersions", key, **one))["versions"]:
                    await self.keep("WorkflowService.GetWorkflow", key, version=version["version"], **one)
        await self.keep("WorkflowService.GetWorkflow", external_id="report")
        await self.keep("EventService.StreamEvents")
        for run in (await self.keep("ActivityService.ListRuns"))["runs"]:
            await self.keep("ActivityService.GetRun", run_id=run["run_id"])
            if "activity_status" in run:
                await self.keep("ActivityService.GenerateActivityStatus", run_id=run["run_id"])
        await self.keep("ActivityService.ListIncidents")
        for chat in (await self.keep("CopilotService.ListChats"))["chats"]:
            history = await self.keep("CopilotService.GetChatHistory", chat_id=chat["chat_id"])
            if chat["chat_id"] == self.turns["running"]["chat_id"]:
                del history["latest_turn"]["last_sequence"]  # It grows as soon as the turn is taken over.
        for name, ids in self.turns.items():
            one = {"turn_id": ids["turn_id"]}
            turn = (await self.keep("CopilotService.GetTurn", **one))["turn"]
            await self.keep("CopilotService.WatchTurn", events=turn["last_sequence"], **one)
            if turn["proposal_id"]:
                await self.keep("CopilotService.GetProposal", proposal_id=turn["proposal_id"])
            if name == "running":
                del turn["last_sequence"]


async def store_expired_turn(database):
    """Store a turn whose events have expired, so that only its steps are left."""
    async with Process(database, event_retention_hours=0.0001) as service:
        turn_id = (await send(service, "/help"))[0].turn_id

        async def has_expired():
            try:
                await watch(service, turn_id)
            except grpc.aio.AioRpcError as error:
                return error.code() == grpc.StatusCode.OUT_OF_RANGE

        await eventually(has_expired)


async def record(database):
    """The dump of a database, and the facts about it that the tests need."""
    await store_expired_turn(database)
    with fake.FakeSkyvern() as skyvern:
        async with ScriptedModel() as model:
            settings = {"skyvern_url": skyvern.url, "model_backoff_seconds": 0.01}
            async with Process(database, model.url, ENVIRONMENT, **settings) as service:
                recorder = Recorder(database, service, model, skyvern)
                await recorder.store_access()
                ours = await recorder.store_workflows()
                await recorder.store_runs(ours)
                await recorder.store_rerun()
                await recorder.store_ended_turns(ours)
                await recorder.store_pages()
                await recorder.store_unsettled_send()
                test_run = await recorder.store_open_turns()
                await recorder.read_everything()
    return await dumps.dump(database), {
        "secret": SECRET,
        "encryption_key": ENVIRONMENT["WORKFLOW_COPILOT_ENCRYPTION_KEY"],
        "yaml": GUARDED,
        "keys": recorder.keys,
        "turns": recorder.turns,
        "test_run": test_run,
        "listings": {line: await recorder.command(line) for line in LISTINGS},
        "answers": recorder.answers,
    }


async def main(folder):
    assert surface.PACKAGE.resolve().is_relative_to(Path.cwd().resolve()), "this is not the release's own code"
    for name in filter(is_cleared, list(os.environ)):
        del os.environ[name]
    files = {"surface.json": _json({name: sorted(set(part())) for name, part in surface.PARTS.items()})}
    with tempfile.TemporaryDirectory() as scratch, Postgres() as postgres:
        urls = {"sqlite": f"sqlite:///{scratch}/copilot.sqlite3", "postgresql": await postgres.new_database()}
        for name, (sql, facts) in zip(urls, await asyncio.gather(*map(record, urls.values())), strict=True):
            files |= {f"{name}.sql": sql, f"{name}.json": _json(facts)}
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    print(f"Wrote {folder}")


def _json(value):
    return json.dumps(value, indent=1, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
