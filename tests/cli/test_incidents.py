"""`incidents`, and `chat` on one."""

import asyncio
import json

import pytest

from tests.support.account import TEMPLATE, failing, reaching
from tests.support.ledger import Ledger, swapped
from tests.support.runs import ran, run_of
from tests.support.terminal import piped
from tests.support.turns import DONE, history, send, set_wait, stored
from workflow_copilot.testing import Step
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.copilot_pb2 import CancelTurnRequest

pytestmark = pytest.mark.slow


async def test_the_commands_list_a_waiting_fix_and_yes_accepts_no_guess(account, model, tmp_path):
    await account.set(draft_fixes=True)
    model.play(set_wait(9), DONE)
    block = ran("pause\x1b[2J", "failed", failure_reason=TEMPLATE)
    run = run_of(block, workflow_id=account.workflow_id, error=TEMPLATE)
    await account.service.activity.RecordRun(pb.RecordRunRequest(run=run))
    incident_id = (await reaching(account, pb.FIX_STATE_WAITING)).incident_id
    account.run(failing())
    server, text = ("--server", account.service.address), (await stored(account.service, account.workflow_id)).yaml
    file, other = tmp_path / "report.yaml", tmp_path / "other.yaml"
    file.write_text(f"# Ours.\n{text}")
    other.write_text(text.replace("wait_sec: 5", "wait_sec: 6"))

    listed, refusal = await asyncio.gather(
        piped("incidents", "--sync", *server), piped("chat", str(other), "--incident", incident_id, "--yes", *server)
    )
    assert listed.out.startswith("2 incidents; 1 has a fix waiting.") and "Report" in listed.out
    assert "\x1b" not in listed.out and "Synced 1 run." in listed.err
    assert refusal.code == 1 and "differs from the incident's workflow, \"" in refusal.err
    guess = await piped("chat", str(file), "--incident", incident_id, "--yes", *server)
    assert guess.code == 3 and "no run of the incident is fixed" in guess.err and file.read_text() == f"# Ours.\n{text}"
    muted = await piped("incidents", "--mute", incident_id, "--all", "--json", *server)
    (shown,) = [json.loads(line) for line in muted.out.splitlines() if incident_id in line]
    assert (shown["state"], shown["fix_state"]) == ("INCIDENT_STATE_MUTED", "FIX_STATE_WAITING")


async def test_yes_says_truly_why_it_holds_a_proposal_that_was_not_made_for_the_incident(account, model, tmp_path):
    await account.set(draft_fixes=True)
    model.play(DONE)
    account.run(failing(TEMPLATE))
    await account.sync()
    incident, service = await reaching(account, pb.FIX_STATE_NOT_PROPOSED), account.service
    model.play(set_wait(9), DONE)
    await send(service, chat_id=incident.chat_id)
    file = tmp_path / "new.yaml"
    result = await piped("chat", str(file), "--incident", incident.incident_id, "--yes", "--server", service.address)
    assert result.code == 3 and "it is not marked as this incident's fix" in result.err


async def test_chat_meets_a_fix_that_paused_and_writes_a_file_that_does_not_exist(account, model, tmp_path):
    await account.set(draft_fixes=True)
    model.play(*(set_wait(-seconds) for seconds in range(3)))
    account.run(failing(TEMPLATE))
    await account.sync()
    incident, file = await reaching(account, pb.FIX_STATE_NOT_PROPOSED), tmp_path / "new.yaml"
    result = await piped("chat", str(file), "--incident", incident.incident_id, "--server", account.service.address)
    assert result.code == 3 and "Paused after 3 failed attempts" in result.err
    assert file.read_text() == (await stored(account.service, account.workflow_id)).yaml


async def test_chat_does_not_show_the_prompt_of_a_fix_that_was_cancelled_before_its_reply(account, model, tmp_path):
    await account.set(draft_fixes=True)
    model.play(Step(fault="stall"))
    account.run(failing(TEMPLATE))
    await account.sync()
    incident, service = await reaching(account, pb.FIX_STATE_DRAFTING), account.service
    turn_id = (await history(service, incident.chat_id)).latest_turn.turn_id
    await service.copilot.CancelTurn(CancelTurnRequest(turn_id=turn_id))
    (prompt,) = (await history(service, incident.chat_id)).messages
    file = tmp_path / "new.yaml"
    result = await piped("chat", str(file), "--incident", incident.incident_id, "--server", service.address)
    assert file.exists() and prompt.content[:30] not in result.out + result.err


async def test_wrong_data_is_listed_as_such_makes_no_case_and_can_be_accepted(service, tmp_path):
    ledger, server = await Ledger.with_history(service), ("--server", service.address)
    run, file = await ledger.reads(swapped), tmp_path / "invoices.yaml"

    listed, chat = await asyncio.gather(
        piped("incidents", *server), piped("chat", str(file), "--incident", run.incident_id, "--yes", *server)
    )
    for shown in (listed.out, chat.out + chat.err):
        assert "Completed: 1 run with wrong data" in shown and "Failed" not in shown
        assert f"Odd:       {run.anomalies[0].description}" in shown
        assert f"--accept-data {run.incident_id}" in shown
    refusal = await piped("add-case", str(file), run.run_id, *server)
    assert refusal.code == 1 and "Its data looks wrong" in refusal.err

    accepted = await piped("incidents", "--accept-data", run.incident_id, "--all", *server)
    assert "resolved" in accepted.out and "a person said that it is right" in accepted.out
    assert "wrong" not in accepted.out
