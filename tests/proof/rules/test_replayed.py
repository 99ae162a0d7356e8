"""What `always` rules make of a replay's verdicts, and of a proposal's holds."""

import time

import pytest

from tests.support.invoices import INVOICES, POSITIVE, RULES, case_of, run_with
from tests.support.replay import changed, name, with_runs
from tests.support.turns import DONE, accept, call, send, set_field, told
from workflow_copilot.proof import report
from workflow_copilot.proof.replay.judging import Candidate, judge_each
from workflow_copilot.v1.activity_pb2 import Anomaly, ReplayRunsRequest
from workflow_copilot.v1.cases_pb2 import GetCasesRequest, UpdateCasesRequest
from workflow_copilot.v1.proposal_pb2 import HoldReason
from workflow_copilot.v1.workflow_pb2 import RefusalKind
from workflow_copilot.workflow import WorkflowText, load
from workflow_copilot.workflow.limits import DEFAULT_LIMITS
from workflow_copilot.workflow.simulation.cases.rules import readable_rules

IN_RANGE = "what is posted is in range"
ONLY_POSTED = RULES.replace(POSITIVE, "always:\n")
AMOUNT = "current_value.amount | json"
IN_CENTS = changed(INVOICES, {AMOUNT: "(current_value.amount * 100) | json"})
ABSOLUTE = changed(INVOICES, {AMOUNT: "current_value.amount | abs | json"})
SLOWER = changed(INVOICES, {"method: POST": "method: POST\n          timeout: 99"})
HELD = [HoldReason.HOLD_REASON_BREAKS_PAST_RUNS]


def judge(text, run, *, base=None, rules=ONLY_POSTED, offered=()):
    rules = tuple(readable_rules(rules, DEFAULT_LIMITS))
    candidate = Candidate(WorkflowText(text), base and WorkflowText(base), True, rules=rules, offered_rules=offered)
    (replay,) = judge_each(candidate, [(run.SerializeToString(), WorkflowText(INVOICES))], time.monotonic() + 60)
    return replay, report.make_report([replay], 1, [], stopped_early=False)


def refusals(found):
    return [kind for kind, _ in report.refusals(found, strict=False, refuse_broken=False)]


def test_a_change_that_breaks_a_kept_rule_is_broken_holds_and_refuses():
    replay, found = judge(IN_CENTS, run_with(5, 20), base=INVOICES)
    assert (name(replay), replay.broken_rules) == ("BROKEN", [IN_RANGE])
    assert f'the rule "{IN_RANGE}" does not hold after block "post" (pass 1)' in replay.reason
    assert found.summary.startswith(f'breaks the rule "{IN_RANGE}" in 1 run;')
    assert (report.hold_reasons(found), refusals(found)) == (HELD, [RefusalKind.REFUSAL_KIND_BROKEN_RUN])
    assert name(judge(IN_CENTS, run_with(5, 2))[0]) == "CHANGED"


@pytest.mark.parametrize(
    ("text", "run", "base", "verdict"),
    [(SLOWER, run_with(-5), INVOICES, "SAME"), (IN_CENTS + "# Later.\n", run_with(20), IN_CENTS, "BROKEN")],
    ids=["by the run", "by the base"],
)
def test_a_rule_that_was_broken_before_blocks_nothing(text, run, base, verdict):
    replay, found = judge(text, run, base=base)
    assert (name(replay), replay.broken_rules) == (verdict, [IN_RANGE])
    assert report.hold_reasons(found) == refusals(found) == [] and IN_RANGE in found.summary


def test_undoing_a_fix_breaks_the_rule_again():
    replay, found = judge(INVOICES, run_with(-5), base=ABSOLUTE)
    assert (name(replay), report.hold_reasons(found)) == ("BROKEN", HELD)


@pytest.mark.parametrize("anomalies", [[], [Anomaly(rule=IN_RANGE)]], ids=["a new rule", "in an incident"])
def test_a_run_is_fixed_only_if_its_rule_surely_holds(anomalies):
    run = run_with(-5, anomalies=anomalies)
    replay, found = judge(ABSOLUTE, run)
    assert (name(replay), replay.fixed_rules) == ("FIXED", [IN_RANGE])
    assert found.summary.startswith("fixes the data of 1 run")
    other_goal = changed(ABSOLUTE, {"Read the number": "Read the reference"})
    never_posts = changed(INVOICES, {"information.rows\n": "information.rows[:0]\n"})
    assert [name(judge(text, run)[0]) for text in (other_goal, never_posts, INVOICES)] == ["UNKNOWN", "CHANGED", "SAME"]
    assert name(judge(ABSOLUTE, run, offered={IN_RANGE})[0]) == "CHANGED"


def test_data_that_may_now_have_other_fields_breaks_no_rule():
    text = changed(INVOICES, {"of each invoice": "of each invoice\n      data_schema: {type: object}"})
    rule = POSITIVE.replace("'amount'", "'total'")
    assert judge(text, run_with(5), rules=rule)[0].broken_rules == []


def test_a_change_that_passes_by_the_block_of_a_rule_is_held():
    wait = "    - {block_type: wait, label: rest, wait_sec: 1}\n"
    rule = "always: [{name: few, after: rest, that: most < 5000}]"
    gone_round = """\
    - block_type: conditional
      label: choose
      branch_conditions:
        - {criteria: {criteria_type: jinja2_template, expression: "{{ most > 1 }}"}, next_block_label: null}
        - {is_default: true, next_block_label: rest}
"""
    linked = changed(INVOICES, {"label: read_invoices": "label: read_invoices\n      next_block_label: each"})
    ran, text = (
        changed(linked, {"label: each\n      loop": f"label: each\n      next_block_label: {label}\n      loop"})
        for label in ("rest", "choose")
    )
    run = run_with(5)
    run.blocks.add(label="rest", block_type="wait", status="RUN_STATUS_COMPLETED", output='{"success": true}')
    candidate = Candidate(
        WorkflowText(text + gone_round + wait), None, True, rules=tuple(readable_rules(rule, DEFAULT_LIMITS))
    )
    (replay,) = judge_each(candidate, [(run.SerializeToString(), WorkflowText(ran + wait))], time.monotonic() + 60)
    assert (replay.does_less, replay.reason) == (
        True,
        'The rule "few" would no longer be checked, since "rest" would not complete.',
    )


# In the service


@pytest.fixture
async def invoices(service):
    return await with_runs(service, INVOICES, [run_with(5, 20), run_with(3, 4, 5, run_id="run-2")])


async def save(service, workflow_id, yaml, **fields):
    return await service.workflows.UpdateCases(UpdateCasesRequest(workflow_id=workflow_id, yaml=yaml, **fields))


async def saved(service, workflow_id):
    return (await service.workflows.GetCases(GetCasesRequest(workflow_id=workflow_id))).cases.yaml


async def proposal_of(service, model, *steps, **fields):
    model.play(*steps)
    return (await send(service, **fields))[-1].completed.proposal


async def test_a_proposal_that_renames_a_block_and_breaks_its_rule_is_held(service, model, invoices):
    await save(service, invoices, RULES)
    edits = [
        set_field("post", "body.amount", "{{ (current_value.amount * 100) | json }}"),
        call("edit_workflow", edits=[{"op": "rename_block", "label": "post", "new_label": "book"}]),
    ]
    proposal = await proposal_of(service, model, *edits, DONE, DONE, workflow_id=invoices, auto_accept=True)
    assert proposal.hold_reasons == HELD and IN_RANGE in told(model.requests[3])
    assert "after: book\n    that: 0 < book_output" in proposal.cases_change.yaml
    replayed = await service.activity.ReplayRuns(ReplayRunsRequest(workflow_id=invoices, workflow_yaml=IN_CENTS))
    assert (replayed.report.broken_count, replayed.report.changed_count) == (1, 1)


async def test_removing_the_block_of_a_rule_is_held_and_refused(service, model, invoices):
    await save(service, invoices, RULES)
    edit = call("replace_workflow", yaml=INVOICES[: INVOICES.index("    - block_type: for_loop")])
    proposal = await proposal_of(service, model, edit, DONE, DONE, workflow_id=invoices, auto_accept=True)
    assert proposal.hold_reasons == HELD and f'switches off the rule "{IN_RANGE}"' in proposal.replay.summary
    assert refusals(proposal.replay) == [RefusalKind.REFUSAL_KIND_FAILING_CASE]


async def test_an_update_tells_once_of_a_new_rule_that_past_runs_break(service, invoices):
    strict = RULES.replace("<= most", "<= 10")
    (rule,) = (await save(service, invoices, strict)).broken_rules
    assert (rule.name, rule.run_count, rule.checked_count, rule.run_id) == (IN_RANGE, 1, 2, "run-1")
    assert not (await save(service, invoices, strict + "cases:\n" + case_of(1), base_revision=1)).broken_rules


async def test_the_model_offers_a_rule_which_is_saved_on_accept_and_outlives_a_push(service, model, invoices):
    mine = POSITIVE + "cases:\n" + case_of(50)
    await save(service, invoices, mine, from_file=True)
    small = {"name": "small", "after": "post", "that": "current_value.amount < 10"}
    weaker = load(POSITIVE)["always"][0] | {"that": "most > 0"}
    offers = [call("offer_cases", always=[rule]) for rule in (weaker, small | {"after": "psot"}, small)]
    proposal = await proposal_of(service, model, *offers, DONE, DONE, workflow_id=invoices)
    replaced, mistaken, tried = (told(request) for request in model.requests[1:4])
    assert "it cannot be replaced" in replaced and 'did you mean "post"?' in mistaken
    assert 'FAILED case "some invoices"' in tried and "in 1 of 2 past runs, such as run-1" in tried
    assert load(proposal.cases_change.added_yaml) == {"always": [small]} and await saved(service, invoices) == mine

    await accept(service, proposal)
    assert load(await saved(service, invoices))["always"] == [*load(POSITIVE)["always"], small]
    await save(service, invoices, "cases:\n" + case_of(5), base_revision=2, from_file=True)
    assert load(await saved(service, invoices))["always"] == [small]
