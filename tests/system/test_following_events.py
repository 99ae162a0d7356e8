"""A client that reads a workflow again only when an event names it always shows what a fresh read would."""

from tests.support.account import TEMPLATE, failing, reaching
from tests.support.calls import collect, eventually
from tests.support.history import History, edit, publish, roll_back
from tests.support.reruns import Invoices, went
from tests.support.skyvern import Reading
from tests.support.turns import (
    DONE,
    HANG,
    WORKFLOW,
    accept,
    history,
    open_turn,
    read_until,
    resume,
    retry,
    send,
    set_wait,
    stored,
    waiting,
)
from workflow_copilot.catalog.copies import last_seen
from workflow_copilot.store import chats, organizations, runs
from workflow_copilot.store.database import now_micros
from workflow_copilot.testing import Step
from workflow_copilot.v1 import activity_pb2, cases_pb2, copilot_pb2, workflow_pb2
from workflow_copilot.v1.event_pb2 import ChatChange, IncidentChange, StreamEventsRequest
from workflow_copilot.v1.turn_pb2 import TurnState

RUNNING = TurnState.TURN_STATE_RUNNING
ADA = [("x-actor", "ada")]


def in_words(event):
    """Name an event by its change if it has one, and else by its kind. Its version and its actor follow."""
    name = event.WhichOneof("kind")
    if name == "chat_changed":
        name = ChatChange.Name(event.chat_changed.change).removeprefix("CHAT_CHANGE_")
    elif name == "incident_changed":
        name = IncidentChange.Name(event.incident_changed.change).removeprefix("INCIDENT_CHANGE_")
    elif name == "workflow_changed":
        name = f"version {event.workflow_changed.version}"
    return f"{name} by {event.actor}" if event.actor else name


class Follower:
    """Keeps all that can be read about each workflow, and reads it again only after an event about that workflow."""

    def __init__(self, service):
        self.service, self.cursor, self.shown = service, 0, {}

    async def catches_up(self):
        """Wait until what is shown is true, and return the events since the last call, in words."""
        seen = []

        async def is_true():
            pages = await collect(self.service.events.StreamEvents(StreamEventsRequest(cursor=self.cursor)))
            events = [event for page in pages for event in page.events]
            self.cursor, fresh = pages[-1].cursor, await self._read_all()
            seen.extend(events)
            self.shown |= {event.workflow_id: fresh.get(event.workflow_id) for event in events}
            return not events and {name: shown for name, shown in self.shown.items() if shown} == fresh

        await eventually(is_true)
        return [in_words(event) for event in seen]

    async def _read_all(self):
        listed = await self.service.workflows.ListWorkflows(workflow_pb2.ListWorkflowsRequest())
        return {one.workflow_id: [one, *await self._read(one.workflow_id)] for one in listed.workflows}

    async def _read(self, workflow_id):
        service, copilot, its = self.service, self.service.copilot, {"workflow_id": workflow_id}
        found = [await stored(service, workflow_id), await service.workflows.GetCases(cases_pb2.GetCasesRequest(**its))]
        found += (await service.activity.ListIncidents(activity_pb2.ListIncidentsRequest(**its))).incidents
        for chat in (await copilot.ListChats(copilot_pb2.ListChatsRequest(**its))).chats:
            past = await history(service, chat.chat_id)
            if past.latest_turn.state == past.chat.turn_state == RUNNING:  # WatchTurn has its steps.
                past.ClearField("latest_turn")
            found += [chat, past]
            for proposal_id in filter(None, (message.proposal_id for message in past.messages)):
                found.append(await copilot.GetProposal(copilot_pb2.GetProposalRequest(proposal_id=proposal_id)))
        return found


async def test_workflows(either_account):
    account, workflows = either_account, either_account.service.workflows
    follower, its = Follower(account.service), {"workflow_id": account.workflow_id}
    assert await follower.catches_up() == ["version 1", "version 0"]
    await account.import_workflow(account.skyvern_id)
    await edit(account, (await stored(account.service, account.workflow_id)).yaml)
    assert await follower.catches_up() == []
    account.edit_in_skyvern()
    await account.import_workflow(account.skyvern_id)
    assert await follower.catches_up() == ["version 2", "version 0"]
    seen = last_seen((await stored(account.service, account.workflow_id)).skyvern_link)
    await workflows.PublishWorkflow(
        workflow_pb2.PublishWorkflowRequest(**its, yaml=waiting(7), seen=seen), metadata=ADA
    )
    assert await follower.catches_up() == ["version 3 by ada", "workflow_published by ada", "version 0 by ada"]
    await publish(account)
    assert await follower.catches_up() == []
    await roll_back(account)
    assert await follower.catches_up() == ["version 4", "workflow_published", "version 0"]
    restore = workflow_pb2.RestoreWorkflowVersionRequest(**its, base_version=4, version=3)
    await workflows.RestoreWorkflowVersion(restore, metadata=ADA)
    assert await follower.catches_up() == ["version 5 by ada"]
    await workflows.UpdateCases(cases_pb2.UpdateCasesRequest(**its, yaml="cases:\n  - name: waits\n"), metadata=ADA)
    assert await follower.catches_up() == ["version 0 by ada"]
    await workflows.CreateWorkflow(workflow_pb2.CreateWorkflowRequest(yaml=WORKFLOW), metadata=ADA)
    assert await follower.catches_up() == ["version 1 by ada"]
    await workflows.DeleteWorkflow(workflow_pb2.DeleteWorkflowRequest(**its))
    assert await follower.catches_up() == ["workflow_deleted"]


async def test_turns(start, database_url, model):
    service = await start(database_url, max_model_calls=1)
    follower, copilot = Follower(service), service.copilot
    first = {"request_id": "once", "auto_accept": True, "metadata": ADA}
    chat_id = (await send(service, "/check", **first))[0].chat_id
    assert await follower.catches_up() == ["version 1 by ada", "TURN_STARTED by ada", "TURN_STOPPED by ada"]
    await send(service, "/check", **first)
    assert await follower.catches_up() == []
    for expected in (["SETTINGS by ada"], []):
        await copilot.UpdateChat(copilot_pb2.UpdateChatRequest(chat_id=chat_id, title="Waits"), metadata=ADA)
        assert await follower.catches_up() == expected

    model.play(set_wait(10), DONE)
    pause = (await send(service, chat_id=chat_id, metadata=ADA))[-1]
    assert await follower.catches_up() == ["TURN_STARTED by ada", "TURN_STOPPED by ada"]
    for expected in (["TURN_STEERED by ada"], []):
        steer = copilot_pb2.SteerTurnRequest(turn_id=pause.turn_id, message="Be brief", request_id="steer")
        await copilot.SteerTurn(steer, metadata=ADA)
        assert await follower.catches_up() == expected
    await resume(service, pause, "CONTINUE")
    by_ada = [f"{name} by ada" for name in ("proposal_made", "version 2", "proposal_decided", "TURN_STOPPED")]
    assert await follower.catches_up() == ["TURN_RESUMED", *by_ada]

    model.play(*[Step(status=500)] * 4, DONE)
    error = (await send(service, chat_id=chat_id, auto_accept=False))[-1]
    assert await follower.catches_up() == ["SETTINGS", "TURN_STARTED", "TURN_STOPPED"]
    await retry(service, error)
    assert await follower.catches_up() == ["TURN_RESUMED", "TURN_STOPPED"]

    model.play(HANG)
    running = (await read_until(open_turn(service, chat_id=chat_id), "text_delta"))[0]
    assert await follower.catches_up() == ["TURN_STARTED"]
    for expected in (["TURN_STOPPED by ada"], []):
        await copilot.CancelTurn(copilot_pb2.CancelTurnRequest(turn_id=running.turn_id), metadata=ADA)
        assert await follower.catches_up() == expected

    await service.database.write(chats.delete_unused, now_micros(), 10)
    assert await follower.catches_up() == ["chat_deleted"]


async def test_a_turn_whose_key_is_revoked_is_stopped_by_nobody(service, model):
    doomed, other = [await service.database.write(organizations.create_key, "default") for _ in range(2)]
    events = service.events.StreamEvents(StreamEventsRequest(follow=True), metadata=[("x-api-key", other)])
    model.play(HANG)
    await read_until(open_turn(service, metadata=[("x-api-key", doomed), *ADA]), "text_delta")
    await service.database.write(organizations.revoke_key, doomed)
    seen = []
    while len(seen) < 3:
        seen += map(in_words, (await events.read()).events)
    assert seen == ["version 1 by ada", "TURN_STARTED by ada", "TURN_STOPPED"]


async def test_the_runs_of_an_incident(either_service):
    service, follower = either_service, Follower(either_service)
    workflow = await History.of(service, WORKFLOW)
    await workflow.fails("pause", 1, end_time={"seconds": 500})
    assert await follower.catches_up() == ["version 1", "OPENED"]
    second = await workflow.fails("pause", 1, end_time={"seconds": 600})
    assert await follower.catches_up() == ["incident_updated"]
    await workflow.put_in(await workflow.incident(), "MUTED")
    assert await follower.catches_up() == ["MUTED"]

    for seconds, expected in [(700, []), (400, ["incident_updated"]), (300, [])]:  # Only one is its last good run.
        await workflow.completes("open pause", 1, end_time={"seconds": seconds})
        assert await follower.catches_up() == expected
    await service.activity.DeleteRun(activity_pb2.DeleteRunRequest(run_id=second), metadata=ADA)
    assert (await follower.catches_up())[:2] == ["run_deleted by ada", "incident_updated by ada"]

    async def erase_oldest(tx):
        return await runs.delete_older(tx, now_micros(), 1)

    while await service.database.write(erase_oldest):
        await follower.catches_up()
    assert not await workflow.incidents()


async def test_the_fix_of_an_incident(either_account, model):
    account, follower = either_account, Follower(either_account.service)
    await account.set(draft_fixes=True, daily_fix_limit=0)
    account.run(failing(TEMPLATE))
    await account.incident()
    await follower.catches_up()
    model.play(set_wait(9), DONE)
    await account.set(daily_fix_limit=1)
    incident = await reaching(account, activity_pb2.FIX_STATE_WAITING)
    assert {"CHAT_STARTED by on-call", "TURN_STOPPED by on-call"} <= set(await follower.catches_up())

    await edit(account, waiting(7))
    await reaching(account, activity_pb2.FIX_STATE_OUTDATED)
    assert await follower.catches_up() == ["version 2", "incident_updated"]
    await edit(account, (await stored(account.service, account.workflow_id, 1)).yaml)
    await accept(account.service, incident, merge=True)
    await follower.catches_up()

    account.run(failing(TEMPLATE, "open"))
    await account.sync(explain=True)

    async def is_over_the_limit():
        return any(one.queue_reason == activity_pb2.QUEUE_REASON_DAILY_FIX_LIMIT for one in await account.incidents())

    await eventually(is_over_the_limit)
    assert await follower.catches_up() == ["OPENED", "EXPLAINED", "incident_updated"]
    await account.set(draft_fixes=False)
    await reaching(account, activity_pb2.FIX_STATE_UNSPECIFIED)
    assert await follower.catches_up() == ["incident_updated"]


async def test_a_run_that_is_started_again(start, skyvern):
    service = await start(skyvern_url=skyvern.url, rerun_interval_seconds=0.001, sync_interval_seconds=0.05)
    invoices, follower = await Invoices.of(service, skyvern), Follower(service)
    invoices.ran("A-1")
    await invoices.opened()
    skyvern.outcomes = [[Reading("running")]]
    (rerun,) = await invoices.rerun()
    assert (await follower.catches_up()).count("rerun_changed") == 2
    skyvern.runs[rerun.new_run_id].readings = [went("A-1")]

    async def has_completed():
        return (await invoices.counts()).completed

    await eventually(has_completed)
    assert set(await follower.catches_up()) == {"incident_updated"}
