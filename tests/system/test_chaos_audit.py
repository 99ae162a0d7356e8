"""Each count of the chaos run is 0 after honest turns, and is not once the harm that it stands for is done."""

import asyncio
import random
import re

import pytest

from tests.chaos.__main__ import MUST_HAPPEN, report
from tests.chaos.audit import Findings, audit
from tests.chaos.model import Model
from tests.chaos.users import Ledger, User, follow_log, until_followers_catch_up
from tests.support.account import TIMEOUT
from tests.support.runs import run_of
from tests.support.turns import kind, update
from workflow_copilot.v1.activity_pb2 import RecordRunRequest
from workflow_copilot.v1.copilot_pb2 import CancelTurnRequest
from workflow_copilot.v1.turn_pb2 import TurnEvent

pytestmark = pytest.mark.slow


async def test_each_count_can_be_nonzero(start, sqlite_url, model):
    service, ledger = await start(), Ledger()
    script = Model(random.Random(1), ledger, fault_rate=0)
    model.script = lambda request: script(request).model_copy(update={"interval": 0})
    user = User([service.address], ledger, seed=1, drop_rate=0, steer_rate=0)
    follower = asyncio.create_task(follow_log([service.address], ledger))
    for number in (0, 1, 2, 4):
        await user.take_turn(number)
    await until_followers_catch_up(service.address, ledger)
    follower.cancel()
    assert ledger.accepted and (await audit(sqlite_url, ledger)).nonzero() == {}
    first, second, third, fourth = ledger.sent
    known = set()

    async def newly_counted(sql=None, *values):
        if sql:
            await service.database.write(lambda tx: tx.run(sql, *values))
        found = {(name, line) for name, lines in (await audit(sqlite_url, ledger)).nonzero().items() for line in lines}
        names = {name for name, _ in found - known}
        known.update(found)
        return names

    assert await newly_counted("DELETE FROM messages WHERE position = 1") == {"lost_or_doubled_messages"}
    assert await newly_counted("DELETE FROM messages WHERE position = 2") == {"lost_or_doubled_messages"}
    doubled = "INSERT INTO messages SELECT chat_id, 99, organization, size, body FROM messages WHERE position = 3"
    assert await newly_counted(doubled) == {"lost_or_doubled_messages"}

    del ledger.followed[0][1]
    assert await newly_counted() == {"followers_that_missed_or_repeated_events"}
    unlogged = "DELETE FROM event_log WHERE sequence = 3"  # The first proposal, after its workflow and its turn.
    assert await newly_counted(unlogged) == {"proposals_that_the_event_log_tells_wrongly"}

    ledger.runs["wr_never_stored"] = None
    assert await newly_counted() == {"runs_missed_or_misplaced"}
    for run_id in ("wr_1", "wr_2"):
        run = run_of(run_id=run_id, workflow_id=first.events[0].started.workflow_id)
        await service.activity.RecordRun(RecordRunRequest(run=run))
    ledger.runs |= {"wr_1": ("a", TIMEOUT), "wr_2": ("b", TIMEOUT)}
    assert await newly_counted() == {"runs_missed_or_misplaced"}
    assert await newly_counted("UPDATE chats SET actor = 'on-call'") == {"fixes_lost_or_doubled"}

    first.steering["Acknowledged, but not stored"] = True
    assert await newly_counted() == {"lost_or_doubled_steering"}
    first.steering["Shown twice"], ledger.read_by_model["Shown twice"] = False, 2
    assert await newly_counted() == {"lost_or_doubled_steering"}

    first.events.insert(1, first.events[0])
    assert await newly_counted() == {"gaps_or_repeats_in_sequences"}
    del second.events[1]
    assert await newly_counted() == {"gaps_or_repeats_in_sequences"}
    hole = "DELETE FROM events WHERE turn_id = $1 AND sequence = 1", third.events[0].turn_id
    assert await newly_counted(*hole) == {"gaps_or_repeats_in_sequences", "events_seen_but_not_in_the_log"}

    delta = TurnEvent.FromString(next(e for e in fourth.events if kind(e) == "text_delta").SerializeToString())
    delta.text_delta.text = "Other words"
    rewrite = "UPDATE events SET body = $1 WHERE turn_id = $2 AND sequence = $3"
    assert await newly_counted(rewrite, delta.SerializeToString(), delta.turn_id, delta.sequence) == {
        "events_seen_but_not_in_the_log",
        "replies_that_differ_from_their_stream",
    }

    stuck = "UPDATE turns SET state = 'running', lease_until = {now} + 600000 WHERE id = $1", delta.turn_id
    assert await newly_counted(*stuck) == {"turns_that_never_came_to_rest"}
    first.timed_out = True
    assert await newly_counted() == {"turns_that_never_came_to_rest"}

    await update(service, first.events[0].started.workflow_id, "title: Sneaked in", 1 + len(ledger.accepted))
    assert await newly_counted() == {"changes_that_nobody_accepted"}
    assert await newly_counted("DELETE FROM workflow_versions WHERE version = 2") == {"accepted_changes_that_were_lost"}

    await service.database.write(lambda tx: tx.run("UPDATE turns SET state = 'paused' WHERE id = $1", delta.turn_id))
    await user.take_turn(5)  # Refused, since the chat has an open turn.
    assert await newly_counted() == {"unexpected_errors"}
    assert {name for name, _ in known} == vars(Findings()).keys()


@pytest.fixture
def eventful():
    ledger = Ledger()
    ledger.tally.update(MUST_HAPPEN)
    return ledger


@pytest.mark.parametrize("name", vars(Findings()))
def test_any_finding_fails_the_run(eventful, name, capsys):
    assert report(eventful, Findings()) == 0
    assert report(eventful, Findings(**{name: ["the case"]})) == 1
    assert re.search(rf" 1 {name.replace('_', ' ')}\n +the case", capsys.readouterr().out)


@pytest.mark.parametrize("name", MUST_HAPPEN)
def test_a_run_fails_if_a_fault_never_happened(eventful, name):
    del eventful.tally[name]
    assert report(eventful, Findings()) == 1


class UserWhoseCancelIsLate(User):
    """As when a frozen replica holds the cancel, and wakes just before the pause is answered."""

    async def _call(self, method, request):
        assert method == "CancelTurn"

    async def _follow(self, sent, *how):
        if sent.events:
            await super()._call("CancelTurn", CancelTurnRequest(turn_id=sent.events[0].turn_id))
        return await super()._follow(sent, *how)


async def test_a_late_cancel_that_ends_a_pause_is_no_surprise(start, sqlite_url, model):
    service, ledger = await start(), Ledger()
    model.script = Model(random.Random(1), ledger, fault_rate=0)
    stuck_and_cancelled = 38
    await UserWhoseCancelIsLate([service.address], ledger, seed=1, drop_rate=0, steer_rate=0).take_turn(
        stuck_and_cancelled
    )
    assert (await audit(sqlite_url, ledger)).nonzero() == {}
    assert [kind(event) for event in ledger.sent[0].events[-2:]] == ["user_action_required", "cancelled"]
