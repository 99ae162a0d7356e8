"""`always` rules: how they are read, what they make of a run's data, and how edits of a cases file keep them."""

import json

import pytest

from tests.support.invoices import INVOICES, POSITIVE, POSTED, RULES, case_of
from workflow_copilot.workflow import WorkflowText, load
from workflow_copilot.workflow.limits import DEFAULT_LIMITS as LIMITS
from workflow_copilot.workflow.simulation.cases.case import simulate_case
from workflow_copilot.workflow.simulation.cases.editing import add_cases, cases_not_in, follow_renames
from workflow_copilot.workflow.simulation.cases.nodes import CaseError
from workflow_copilot.workflow.simulation.cases.reading import read_cases
from workflow_copilot.workflow.simulation.cases.rule_checks import check_rules
from workflow_copilot.workflow.simulation.cases.rules import Rule, list_rules, read_rule, readable_rules

ROWS = "read_invoices_output.extracted_information.rows"
NONE_NEGATIVE = f"{ROWS} | selectattr('amount', 'le', 0) | list == []"


def checked(that, case, after="read_invoices", text=INVOICES):
    workflow = WorkflowText(text).workflow
    (case,) = read_cases(f"cases:\n{case}", workflow)
    return check_rules([Rule("r", after, that)], workflow, case.parameters, simulate_case(workflow, case)).get("r")


@pytest.mark.parametrize(
    ("that", "rows", "is_true", "reason"),
    [
        (NONE_NEGATIVE, [{"amount": 5}], True, ""),
        (NONE_NEGATIVE, [], True, ""),
        (NONE_NEGATIVE, [{"amount": 5}, {"amount": -1}], False, ""),
        (NONE_NEGATIVE, [{"total": 5}], False, 'the data has no field "amount"'),
        (NONE_NEGATIVE, None, False, "it cannot be worked out for null"),
        (NONE_NEGATIVE, [{"amount": "N/A"}], False, "it cannot be worked out for text and a number; a number that is"),
        (f"{ROWS}.length > 0", [], False, 'the data has no field "length"; to count, write `| length`'),
        (f"not {ROWS} | rejectattr('amount', 'gt', 0)", [{"amount": 5}, {"amount": 0}], False, ""),
        (f"{ROWS}[0].amount is not none", [{}], False, 'the data has no field "amount"'),
        (f"{ROWS}[0].amount != 0", [{}], False, 'the data has no field "amount"'),
        (f"{ROWS}[0].amount > 0", [], False, 'the data has no item "0"'),
        (f"{ROWS}[0].amount | default(1) > 0 and {ROWS}[0].note is undefined", [{}], True, ""),
        (f"{ROWS} | selectattr('paid')", [{"paid": False}], False, ""),
        (f"not {ROWS} | rejectattr('paid')", [{"paid": True}], True, ""),
        (f"{ROWS}[0].items", [{}], False, "it gives a method, and not a value"),
        (f"{ROWS}.pop()", [{"amount": 1}], False, "it does what a rule may not, such as to change a value"),
        (f"{ROWS}.__class__", [], False, "it does what a rule may not, such as to change a value"),
        (f"{ROWS}[0][{ROWS}[0].key]", [{"key": "hunter2"}], False, "the data lacks a field or an item that it reads"),
        (NONE_NEGATIVE, [{"amount": "__MASKED_redacted__"}], None, "the value is a secret"),
        (f"{ROWS}[0].key | length == 20", [{"key": "id *****"}], None, "the value is a secret"),
        (f"{ROWS} | map(attribute='key') | join != 'x'", [{"key": "*****"}], None, "the value is a secret"),
        (NONE_NEGATIVE, [{"amount": 5, "key": "*****"}], True, ""),
        (f"{ROWS}[0].day == current_date", [{"day": "2026-01-01"}], None, "the case gives no `today`"),
        ("most ** 10000000 > 0", [], None, "it was stopped at the limit"),
    ],
)
def test_a_rule_holds_only_on_data_that_is_there_and_known(that, rows, is_true, reason):
    answer = checked(that, case_of(rows=rows)).answer
    assert answer.is_true is is_true
    assert answer.reason.startswith(reason) and bool(answer.reason) == bool(reason)


def test_a_rule_is_checked_in_each_pass_and_a_loop_when_it_has_ended():
    case = case_of(5, 2000, 7)
    in_range = checked("current_value.amount <= most", case, after="post")
    assert str(in_range) == 'the rule "r" does not hold after block "post" (pass 1)'
    assert checked(f"{ROWS}[current_index] == current_item", case, after="post").holds
    assert checked("each_output | length == 3 and post_output.request_body.amount == 7", case, after="each").holds
    assert str(checked("each_output | length == 2", case, after="")).endswith("at the end of the run")


def test_a_block_that_fails_or_never_runs_is_not_checked_and_an_unknown_one_is_undecided():
    failing = "  - blocks: {read_invoices: {fails: The page is down}}"
    assert checked(NONE_NEGATIVE, failing) is checked("most < 0", failing, after="") is None
    assert checked("most < 0", case_of(), after="post") is None
    assert checked(NONE_NEGATIVE, "  - name: no result").answer.is_true is None
    assert checked("most < 0", "  - name: no result", after="post").answer.is_true is None


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("after: post", "after: psot", 6, 'no block "psot"; did you mean "post"?'),
        ("after: post", "afer: post", 6, 'did you mean "after"?'),
        ("after: post", "after: [post]", 6, "must be text"),
        ("after: post", "after: read_invoices", 7, 'block "post" never runs before block "read_invoices"'),
        ("<= most", "<= mots", 7, 'did you mean "most"?'),
        ("<= most", "<=", 7, "not a Jinja expression"),
        ("<= most", "| lenght", 7, 'did you mean "length"?'),
        ("<= most", "<= len(most)", 7, "in place of a function"),
        ("<= most", "<= mots | round(2)", 7, 'did you mean "most"?'),
        ("<= most", "and all(x for x in most)", 7, "to check every row"),
        ("<= most", "| all", 7, 'no filter "all"; to check every row'),
        ("<= most", "&& most", 7, "write `and`"),
        ("<= most", "= most", 7, "compare with `==`"),
        ("<= most", "!= null", 7, "write `none`"),
        ("<= most", "and mots != 'null && len(x)'", 7, 'did you mean "most"?'),
        ("<= most", "is not empty", 7, "`rows | length > 0`"),
        ("<= most", "| select('match', '^A')", 7, 'no test "match"; Jinja has no regular expressions'),
        ("<= most", "| selectattr('a', 'equals', 1)", 7, 'no test "equals"'),
        ("<= most", "| map('flaot')", 7, 'did you mean "float"?'),
        ("that: 0 <", "that: 'A' in ", 7, "write `that: >`"),
        ("<= most", "}} and {{ most", 7, "with no {{ }}"),
        ("that: 0 <", "that: true # ", 7, "must be an expression"),
        ("that: 0 <", "that: # ", 7, "must be an expression"),
        ("that: 0 <", "that: 1 > 0 # ", 7, "checks nothing"),
        ("that: 0 <", 'that: "{{ most > 0 }}" # ', 7, "with no {{ }}"),
        ("that: 0 <", "that: {{ most > 0 }} # ", 7, "with no {{ }}"),
        ("<= most", "<= most" + " + 1" * 500, 7, "over 2,000 characters"),
        ("    that: 0 <", "#", 5, "needs `that`"),
        ("name: what is posted is in range\n    ", "", 5, "needs a `name`"),
        ("what is posted is in range", "every invoice has a positive amount", 5, "on line 2 is also named"),
        ("list == []", "list == current_value", 4, "only in a loop"),
        ("always:", "allways:", 1, 'did you mean "always"?'),
        (POSTED, "".join(POSTED.replace("range", str(n)) for n in range(50)), 152, "may have 50 rules"),
    ],
)
def test_a_mistake_has_its_line(old, new, line, words):
    with pytest.raises(CaseError) as raised:
        for node in list_rules(RULES.replace(old, new), LIMITS).values():
            read_rule(node, WorkflowText(INVOICES).workflow)
    assert (raised.value.line, words in raised.value.message) == (line, True), raised.value


@pytest.mark.parametrize("named", ["select('odd')", "selectattr('match')", "rejectattr('a', '==', 1)", "map('int')"])
def test_a_test_or_filter_that_exists_may_be_named(named):
    assert len(readable_rules(RULES.replace("<= most", f"| {named}"), LIMITS)) == 2


@pytest.mark.parametrize("written", [str, lambda text: json.dumps(load(text), indent=1)], ids=["YAML", "JSON"])
def test_renames_are_followed_and_nothing_else_changes(written):
    def renamed(text):
        return text.replace("read_invoices", "read").replace("most", "limit").replace("label: post", "label: send")

    rules = RULES + "  - {name: last, that: \"workflow_run_outputs.post.body.post != 'post_output'\"}\n"
    expected = renamed(rules).replace("after: post", "after: send").replace("< post_", "< send_")
    old, new = (WorkflowText(text).workflow for text in (INVOICES, renamed(INVOICES)))
    got = follow_renames(written(rules), old, new, LIMITS)
    assert load(got) == load(expected.replace("outputs.post", "outputs.send"))
    assert got.count("\n") == written(rules).count("\n") and got.count("# Checked") == written(rules).count("# Checked")


def test_cases_and_rules_are_added_to_a_file_that_has_only_the_other_and_no_rule_is_replaced():
    cases = "cases:\n" + case_of(5)
    assert (
        load(add_cases(POSITIVE, cases, LIMITS)) == load(add_cases(cases, POSITIVE, LIMITS)) == load(cases + POSITIVE)
    )
    assert add_cases(POSITIVE, cases, LIMITS).startswith(POSITIVE)
    assert load(add_cases(POSITIVE + "cases: []\n", RULES + cases, LIMITS, skip_known=True)) == load(RULES + cases)
    assert [rule.name for rule in readable_rules(cases_not_in(RULES, [POSITIVE], LIMITS), LIMITS)] == [
        "what is posted is in range"
    ]
    with pytest.raises(CaseError, match=r"there is a rule named .* already"):
        add_cases(POSITIVE, POSITIVE.replace("'le'", "'lt'"), LIMITS)
