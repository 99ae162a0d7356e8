"""Slash commands, on a service that has no model."""

import pytest

from tests.support.calls import refused
from tests.support.turns import WORKFLOW, accept, send, update, waiting
from workflow_copilot.v1 import turn_pb2

MISTYPED = WORKFLOW.replace("label: open\n", "label: open\n      next_block_label: paus\n")


@pytest.fixture
async def keyless(start, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    return await start()


async def test_any_other_message_says_what_to_set(keyless):
    for message in ("Wait longer", "/fix the login step"):
        with refused("FAILED_PRECONDITION", "MODEL_NOT_CONFIGURED") as refusal:
            await send(keyless, message)
        assert "ANTHROPIC_API_KEY" in refusal.message


async def test_check_lists_problems_and_changes_nothing(keyless):
    done = (await send(keyless, " /CHECK\n", workflow_yaml=MISTYPED))[-1].completed
    assert done.response_type == turn_pb2.RESPONSE_TYPE_REPLY and '"paus"' in done.message
    assert "no errors" in (await send(keyless, "/check"))[-1].completed.message


async def test_fix_proposes_the_safe_repairs(keyless):
    proposal = (await send(keyless, "/fix", workflow_yaml=MISTYPED))[-1].completed.proposal
    assert proposal.workflow_yaml == MISTYPED.replace("paus\n", "pause\n")
    assert [repair.guessed for repair in proposal.repairs] == [False]


async def test_fix_leaves_a_valid_workflow_alone_and_names_what_it_cannot_repair(keyless):
    assert not (await send(keyless, "/fix"))[-1].completed.HasField("proposal")
    done = (await send(keyless, "/fix", workflow_yaml=waiting(0)))[-1].completed
    assert not done.HasField("proposal") and "wait_sec" in done.message


async def test_undo_proposes_the_version_before(keyless):
    events = await send(keyless, "/undo")
    assert "first version" in events[-1].completed.message
    await update(keyless, events[0].started.workflow_id, waiting(9))
    proposal = (await send(keyless, "/undo", chat_id=events[0].chat_id))[-1].completed.proposal
    workflow = await accept(keyless, proposal)
    assert (workflow.version, workflow.yaml) == (3, WORKFLOW)


async def test_undo_to_a_broken_version_lists_its_errors_and_is_not_auto_accepted(keyless):
    chat_id = (await send(keyless, "/fix", workflow_yaml=MISTYPED, auto_accept=True))[0].chat_id
    done = (await send(keyless, "/undo", chat_id=chat_id))[-1].completed
    assert done.proposal.workflow_yaml == MISTYPED and '"paus"' in done.message
    assert done.proposal.diagnostics and done.proposal.hold_reasons


async def test_help_and_an_unknown_command_list_the_commands(keyless):
    assert "/undo" in (await send(keyless, "/help"))[-1].completed.message
    assert "no command /fxi" in (await send(keyless, "/fxi"))[-1].completed.message
