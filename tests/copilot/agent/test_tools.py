"""The model's calls of the tools that edit, read and simulate the draft."""

import json

import pytest

from tests.support.turns import (
    DONE,
    WORKFLOW,
    call,
    resume,
    send,
    set_field,
    set_wait,
    told,
    waiting,
)
from workflow_copilot.testing import Step, ToolUse


@pytest.mark.parametrize(
    ("tool", "hint"),
    [
        (ToolUse(name="delete_everything"), "There is no tool 'delete_everything'"),
        (ToolUse(name="edit_workflow", input='{"edits": [{"op": '), "not a JSON object"),
        (ToolUse(name="edit_workflow", input="[1]"), "not a JSON object"),
        (ToolUse(name="replace_workflow", input='{"yaml": "\\ud800"}'), "not a JSON object"),
        (ToolUse(name="edit_workflow", input={"edits": "all"}), "edits: Input should be a valid list"),
        (ToolUse(name="edit_workflow", input={"edits": [{"op": "paint"}]}), "paint"),
        (set_field("paus", "wait_sec", 1).tools[0], '"pause"'),
        (ToolUse(name="ask_user", input={"question": " "}), "question"),
    ],
)
async def test_a_bad_tool_call_goes_back_to_the_model(service, model, tool, hint):
    model.play(Step(tools=[tool]), set_wait(10), DONE)
    events = await send(service)
    (result,) = model.requests[1]["messages"][-1]["content"]
    assert result["is_error"] and hint in result["content"]
    assert events[-1].completed.proposal.workflow_yaml == waiting(10)


async def test_a_call_cut_off_at_max_tokens_is_never_run(service, model):
    model.play(set_wait(99).model_copy(update={"stop_reason": "max_tokens"}), DONE)
    done = (await send(service))[-1].completed
    assert "cut off" in told(model.requests[1]) and not done.HasField("proposal")


async def test_a_workflow_can_be_written_from_nothing(service, model):
    model.play(call("replace_workflow", yaml=WORKFLOW), DONE)
    proposal = (await send(service, workflow_yaml=None))[-1].completed.proposal
    assert (proposal.base_yaml, proposal.workflow_yaml) == ("", WORKFLOW)


async def test_a_slip_of_syntax_is_repaired_and_reported_so_that_the_edit_can_be_made(service, model):
    slipped = WORKFLOW.replace("'https://reports.example/'", "{{ current_date }}")
    model.play(set_wait(10), DONE)
    proposal = (await send(service, workflow_yaml=slipped))[-1].completed.proposal
    assert "wait_sec: 10" in proposal.workflow_yaml and len(proposal.repairs) == 1 and not proposal.diagnostics


async def test_text_that_cannot_be_parsed_is_fixed_in_place(service, model):
    broken = WORKFLOW.replace("parameters: []", "parameters: [}").replace("\n", "\r\n")
    model.play(call("replace_text", old="label", new="x"), call("replace_text", old="[}\n  b", new="[]\n  b"), DONE)
    proposal = (await send(service, workflow_yaml=broken))[-1].completed.proposal
    assert "occurs 2 times" in told(model.requests[1]) and proposal.workflow_yaml == WORKFLOW.replace("\n", "\r\n")


async def test_a_rewrite_keeps_the_line_ends_and_byte_order_mark(service, model):
    model.play(call("replace_workflow", yaml=waiting(9)), DONE)
    events = await send(service, workflow_yaml="\ufeff" + WORKFLOW.replace("\n", "\r\n"))
    assert events[-1].completed.proposal.workflow_yaml == "\ufeff" + waiting(9).replace("\n", "\r\n")


async def test_the_model_is_told_which_links_followed_its_edit(service, model):
    linked = WORKFLOW.replace("label: open\n", "label: open\n      next_block_label: pause\n")
    block = {"block_type": "wait", "label": "rest", "wait_sec": 1}
    model.play(call("edit_workflow", edits=[{"op": "add_block", "after": "open", "block": block}]), DONE)
    await send(service, workflow_yaml=linked)
    assert 'added block "rest" (next -> pause)' in told(model.requests[1])
    assert 'changed block "open": next_block_label (next -> rest)' in told(model.requests[1])


async def test_the_model_is_told_that_nothing_follows_a_terminate_block(service, model):
    block = {"block_type": "terminate", "label": "stop", "reason": "Closed today"}
    model.play(call("edit_workflow", edits=[{"op": "add_block", "after": "open", "block": block}]), DONE)
    await send(service)
    assert 'added block "stop" (ends the run)' in told(model.requests[1])


async def test_the_dry_run_tool_renders_the_draft(service, model):
    model.play(set_field("open", "url", "https://x.example/{{ 6 * 7 }}"), call("dry_run"), DONE)
    await send(service)
    assert "https://x.example/42" in told(model.requests[2])


async def test_a_dry_run_has_the_date_on_which_its_turn_began_unless_its_case_gives_one(service, model):
    model.play(set_wait(0), set_wait(-1), set_wait(-2))
    pause = (await send(service))[-1]
    new_years_eve = 1_577_836_799_000_000
    await service.database.write(lambda tx: tx.run("UPDATE turns SET create_time = $1", new_years_eve))
    dated = set_field("open", "url", "https://x.example/{{ current_date }}")
    model.play(set_wait(5), dated, call("dry_run"), call("dry_run", case={"today": "2030-05-06"}), DONE)
    await resume(service, pause, "CONTINUE")
    assert "https://x.example/2019-12-31" in told(model.requests[-2])
    assert "https://x.example/2030-05-06" in told(model.requests[-1])


async def test_the_dry_run_tool_takes_a_case_and_shows_the_step_that_went_wrong(service, model):
    url = "https://x.example/{{ 10 // current_value }}"
    each = {"block_type": "for_loop", "label": "each", "loop_variable_reference": "ids.body"}
    each["loop_blocks"] = [{"block_type": "http_request", "label": "send", "method": "PUT", "url": url}]
    ids = {"block_type": "http_request", "label": "ids", "url": "https://x.example/ids"}
    text = json.dumps({"title": "T", "workflow_definition": {"parameters": [], "blocks": [ids, each]}})
    case = {"http": {"GET /ids": {"body": [1, 1, 1, 1, 2, 0]}}}
    model.play(call("dry_run", case=case), call("dry_run"), call("dry_run", case={"htp": {}}), DONE)
    await send(service, workflow_yaml=text)
    with_case, without, misspelt = map(told, model.requests[1:])
    assert "send: PUT https://x.example/5" in with_case
    assert "What went wrong:\nsend (http_request, pass 5) failed" in with_case
    assert "Outcome: unknown" in without
    assert 'did you mean "http"' in misspelt


async def test_a_dry_run_with_an_unknown_block_goes_back_to_the_model(service, model):
    model.play(call("dry_run", case={"blocks": {"opn": {"output": 1}}}), DONE)
    assert (await send(service))[-1].completed.message == "Done." and "opn" in told(model.requests[1])


async def test_credentials_are_listed_by_name_and_id_only(connected, model, skyvern):
    login = {"credential_type": "password", "credential": {"username": "ana@shop.example"}}
    skyvern.credentials = [login | {"credential_id": f"cred_{n}", "name": f"Shop {n}"} for n in range(101)]
    model.play(call("list_credentials"), call("list_credentials", page=2), DONE)
    await send(connected)
    assert "page 2" in told(model.requests[1]) and "ana@" not in json.dumps(model.requests)
    assert '{"credential_id": "cred_100", "name": "Shop 100", "credential_type": "password"}' in told(model.requests[2])
