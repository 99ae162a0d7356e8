"""Each count of the chaos run is 0 after honest turns, and is not once the harm that it stands for is done."""

import random
import re

import pytest

from tests.chaos.__main__ import MUST_HAPPEN, report
from tests.chaos.audit import Findings, audit
from tests.chaos.model import Model
from tests.chaos.users import Ledger, User
from tests.support.turns import kind, update
from workflow_copilot.v1.turn_pb2 import TurnEvent


async def test_each_count_can_be_nonzero(start, sqlite_url, model):
    service, ledger = await start(), Ledger()
    script = Model(random.Random(1), ledger.tally, fault_rate=0)
    model.script = lambda request: script(request).model_copy(update={"interval": 0})
    user = User([service.address], ledger, seed=1, drop_rate=0)
    for number in (0, 1, 2, 4):
        await user.take_turn(number)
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
