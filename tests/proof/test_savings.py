"""Making a workflow cheaper: the saving on the proposal, and what holds it. Whole turns, with the scripted model."""

import pytest

from tests.support import page_cases
from tests.support.portal import CODE, INVOICES, SITE, WORKFLOW, act, invoice, portal_run, with_portal
from tests.support.replay import changed
from tests.support.terminal import Terminal
from tests.support.turns import DONE, call, send, told
from workflow_copilot.proof.savings import find_replacement
from workflow_copilot.v1.cases_pb2 import CaseVerdict, UpdateCasesRequest
from workflow_copilot.v1.proposal_pb2 import HoldReason, ProposalState
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest
from workflow_copilot.workflow import WorkflowText, apply_edits, load, parse_edits

UNPROVEN, UNSAFE = HoldReason.HOLD_REASON_UNPROVEN_REPLACEMENT, HoldReason.HOLD_REASON_UNSAFE_FALLBACK
STEPS, _, AMOUNT = load(CODE)["workflow_definition"]["blocks"][0]["code"].partition("return ")
FAST = f'{STEPS}return {{"extracted_information": {AMOUNT.strip()}}}\n'
PAYING = FAST.replace("return {", 'await page.get_by_role("button", name="Pay").click()\nreturn {')
POST = f"""\
    - label: post
      block_type: http_request
      method: POST
      url: {SITE}/ledger
      body: {{amount: "{{{{ read_output.extracted_information.amount }}}}"}}
"""
LABELS = ["sign_in", "open_invoice", "read"]


def with_fallback(code=FAST, keys=("number", "password"), first="sign_in", last="read"):
    block = {"label": "fast", "code": code, "parameter_keys": list(keys)}
    return [{"op": "try_code_first", "block": block, "first": first, "last": last}]


def without_fallback(code=FAST, keys=("number", "password")):
    block = {"block_type": "code", "label": "read", "code": code, "parameter_keys": list(keys)}
    removed = [{"op": "remove_block", "label": label} for label in LABELS]
    return [*removed, {"op": "add_block", "block": block, "before": "post"}]


async def made_cheaper(account, model, edits, *runs, text=WORKFLOW + POST):
    workflow_id = await with_portal(account, *runs, text=text)
    model.play(call("edit_workflow", edits=edits), call("replay_runs"), DONE, DONE, DONE)
    events = await send(account.service, "Make it cheaper", workflow_id=workflow_id, auto_accept=True)
    return events[-1].completed.proposal


def run_of(account, number):
    """A run of WORKFLOW and POST, each of whose browser blocks took 10 seconds and one step of 1,000 tokens."""
    run = portal_run(number)
    for item in run.timeline:
        item["block"]["modified_at"] = item["block"]["created_at"].replace(":00.", ":10.")
        account.skyvern.steps[item["block"]["task_id"]] = [{"input_token_count": 900, "output_token_count": 100}]
    return run.block("post", "http_request", output={"status_code": 200, "body": {}, "headers": {}})


@pytest.mark.parametrize(("edits", "kept"), [(with_fallback(), 3), (without_fallback(), 0)])
async def test_code_that_is_proven_is_accepted_with_its_saving(browser, account, model, edits, kept):
    proposal = await made_cheaper(account, model, edits, *(run_of(account, number) for number in INVOICES))
    saving = proposal.saving
    assert (proposal.hold_reasons, proposal.state) == ([], ProposalState.PROPOSAL_STATE_ACCEPTED), proposal.replay
    assert (saving.replaced_block_labels, len(saving.fallback_block_labels)) == (LABELS, kept)
    assert (saving.run_count, saving.cost.seconds, saving.cost.model_steps, saving.cost.tokens) == (3, 30, 3, 3000)
    assert (saving.same_run_count, saving.different_input_count) == (3, 3)
    assert saving.message in told(model.requests[2]) and len(model.requests) == 3


ONE, TWO, THREE = INVOICES
WRITTEN_IN = without_fallback(FAST.replace("name=number", f'name="{ONE}"'), ["password"])
FIRST_ROW = without_fallback(FAST.replace('"link", name=number)', '"link").first'))


@pytest.mark.parametrize(
    ("edits", "numbers", "why"),
    [
        (without_fallback(), [ONE, TWO], "SAME on 2 runs"),
        (without_fallback(), [ONE] * 3, ""),
        (without_fallback(), [ONE, ONE, TWO], ""),
        (WRITTEN_IN, [ONE] * 3, 'does not use "number"'),
        (FIRST_ROW, [ONE, ONE, ONE, TWO], "SAME on 3 runs"),
    ],
)
async def test_it_takes_three_runs_with_the_inputs_that_there_are(browser, account, model, edits, numbers, why):
    proposal = await made_cheaper(account, model, edits, *(run_of(account, number) for number in numbers))
    assert (UNPROVEN in proposal.hold_reasons) == bool(why) and why in proposal.saving.why_unproven
    assert ("it will be held for a person" in told(model.requests[-1])) == bool(why)


@pytest.mark.parametrize("fault", [{'name="Sign in"': 'name="Log in"'}, {"#amount": "#tax"}])
async def test_a_fallback_does_not_hide_wrong_code(browser, account, model, fault):
    runs = (run_of(account, number) for number in INVOICES)
    proposal = await made_cheaper(account, model, with_fallback(changed(FAST, fault)), *runs)
    assert proposal.saving.same_run_count == 0 and UNPROVEN in proposal.hold_reasons


@pytest.mark.parametrize(("code", "verdict"), [(FAST, "PASSED"), (changed(FAST, {"#amount": "#tax"}), "FAILED")])
async def test_a_case_with_pages_judges_the_data_of_the_code(browser, service, model, code, verdict):
    created = await service.workflows.CreateWorkflow(CreateWorkflowRequest(yaml=WORKFLOW + POST))
    workflow_id, cases = created.workflow.workflow_id, changed(page_cases.CASES, {"      path: [post]\n": ""})
    await service.workflows.UpdateCases(
        UpdateCasesRequest(workflow_id=workflow_id, yaml=cases, pages=[page_cases.pages()])
    )
    model.play(call("edit_workflow", edits=with_fallback(code)), DONE, DONE, DONE)
    (case,) = (await send(service, workflow_id=workflow_id))[-1].completed.proposal.replay.cases
    assert case.verdict == CaseVerdict.Value(f"CASE_VERDICT_{verdict}"), case


async def test_with_no_runs_nothing_is_proven_or_known_to_be_safe(service, model):
    model.play(call("edit_workflow", edits=with_fallback()), DONE, DONE)
    proposal = (await send(service, workflow_yaml=WORKFLOW, auto_accept=True))[-1].completed.proposal
    assert proposal.hold_reasons == [UNPROVEN, UNSAFE] and not proposal.saving.cost.HasField("seconds")
    assert 'No recorded pages show that the fallback "sign_in"' in told(model.requests[-1])


async def test_a_fallback_that_would_pay_twice_is_held(browser, account, model):
    pay = "    - {label: pay, block_type: action, navigation_goal: Pay it.}\n"
    runs = [portal_run(number).block("pay", "action", output={"status": "completed"}) for number in INVOICES]
    for number, run in zip(INVOICES, runs, strict=True):
        run.step(f"{SITE}/invoices/{number}", invoice(number), act("click", "//button"), act("complete"))
    proposal = await made_cheaper(account, model, with_fallback(PAYING, last="pay"), *runs, text=WORKFLOW + pay)
    (sentence,) = proposal.saving.why_unsafe
    assert sentence == 'The fallback "pay" may submit something twice: in a run, it clicked "Pay".'
    assert UNSAFE in proposal.hold_reasons and sentence in told(model.requests[-1])


async def test_the_terminal_shows_the_saving(browser, account, model, tmp_path):
    await with_portal(account, run_of(account, ONE), text=WORKFLOW + POST)
    (file := tmp_path / "portal.yaml").write_text(WORKFLOW + POST)
    model.play(call("edit_workflow", edits=with_fallback()), DONE, DONE)
    options = "--yes", "--link", list(account.skyvern.versions)[-1], "--server", account.service.address
    async with Terminal("chat", file, "Make it cheaper", *options) as terminal:
        await terminal.answer("[a] Accept", "r")
        await terminal.exit_code()
    shown = " ".join(terminal.text.split())
    assert "30 seconds, 3 model steps, 3,000 tokens" in shown and "SAME on 1 run" in shown


KEPT = apply_edits(WORKFLOW, parse_edits(with_fallback()))
WITH_CODE = WORKFLOW + "    - {label: tidy, block_type: code, code: await page.reload()}\n"


@pytest.mark.parametrize(
    ("base", "text"),
    [
        (WORKFLOW, WITH_CODE),
        (WORKFLOW, changed(WITH_CODE, {"label: open_invoice": "label: find"})),
        (WITH_CODE, apply_edits(WITH_CODE, parse_edits([{"op": "remove_block", "label": "open_invoice"}]))),
        (KEPT, changed(KEPT, {"#amount": "#total"})),
    ],
    ids=["code is added", "and a block renamed", "a block is removed", "code that has a fallback is mended"],
)
def test_other_changes_replace_nothing(base, text):
    assert find_replacement(WorkflowText(base), WorkflowText(text)) is None
