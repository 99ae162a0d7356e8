"""The checks beside what really happens: in runs that Skyvern made, and in the simulator."""

import pytest

from tests.support.paths import ROOT
from tests.support.sketch import block, loop, parameter, workflow
from workflow_copilot.workflow import check, read_workflow
from workflow_copilot.workflow.simulation.cases.case import simulate_case
from workflow_copilot.workflow.simulation.cases.reading import read_case
from workflow_copilot.workflow.views.guide import describe

RUNS = ROOT / "tests/workflow/simulation/runs"
ROWS = parameter("rows", [{"id": "a'\"", "tags": [True, None]}, {"id": "b", "tags": [1]}], "json")

# These failed or sent wrong data, for a reason that is in the text.
FAULTY = {
    "code_wrong_key": "unknown-output-field",
    "context_in_loop_unlisted": "unfilled-context",
    "context_of_parameter": "unfilled-context",
    "csv_number": "mismatched-comparison",
    "finally_summary": "unknown-output-field",
    "finally_uses_unrun": "output-may-be-missing",
    "forgot_body": "unknown-output-field",
    "http_404_branch_unreachable": "status-never-seen",
    "items_key": "method-for-field",
    "loop_or_empty": "unresolved-loop",
    "loop_output_wrong_shape": "unknown-output-field",
    "loop_over_http_output": "not-a-list",
    "loop_over_json_text": "not-a-list",
    "no_default": "no-default-branch",
    "null_branch_in_loop": "skipped-merge",
    "string_vs_number": "mismatched-comparison",
    "while_unguarded": "output-not-ready",
}
CORRECT = """branch_output chain code_builtins conditional_in_loop context_in_loop context_of_output_unlisted
    empty_list_allowed falsy_strings goto_and_title http_404_handled loop_default_empty merge_point parameters_as_text
    terminate_finally typed_parameters while_counter while_polling"""


@pytest.mark.parametrize("name", [*FAULTY, *CORRECT.split()])
def test_a_recorded_run_gets_a_finding_only_for_its_fault(name):
    found = [diagnostic.rule for diagnostic in check((RUNS / f"{name}.yaml").read_text()).diagnostics]
    assert found == ([FAULTY[name]] if name in FAULTY else [])


def posted(*blocks):
    """What the blocks post, given two rows."""
    read = read_workflow(workflow(*blocks, parameters=[ROWS]))
    return [request.body["v"] for request in simulate_case(read, read_case("name: two rows", read)).requests]


def post(expression):
    return block(
        "send", "http_request", method="POST", url="https://example.com", body={"v": f"{{{{ {expression} | json }}}}"}
    )


@pytest.mark.parametrize(
    "reference",
    [
        "{{ rows or [] }}",
        "rows if rows else []",
        "{{ [rows[0]] * 2 }}",
        "rows | map(attribute='id')",
        "rows | reverse or []",
        "{{ range(rows | length) }}",
        "{{ rows }}\n",
        "{{ rows | tojson }}",
        "{{ rows | length }}",
    ],
)
def test_the_suggested_reference_gives_the_list_that_the_written_one_does_not(reference):
    body = post("current_index")
    (found,) = check(workflow(loop("each", reference, body), parameters=[ROWS])).diagnostics
    assert posted(loop("each", reference, body)) != [0, 1]
    assert posted(loop("each", found.suggestion, body)) == [0, 1]


def test_the_guides_way_to_an_outer_item_works():
    keep = "return json.loads({{ current_value | tojson | tojson }})"
    assert keep in describe(["loops"])
    inner = loop("inner", "current_value.tags", post("keep_output.id"))
    assert posted(loop("outer", "rows", block("keep", "code", code=keep), inner)) == ["a'\"", "a'\"", "b"]
