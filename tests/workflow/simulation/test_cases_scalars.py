"""A cases file's unquoted values stay as they were typed, wherever they stand and wherever they are copied."""

import json

import pytest

from tests.support.sketch import block, parameter, workflow
from workflow_copilot.proof.cases.suite import Item, Suite, run_one
from workflow_copilot.workflow import WorkflowText, read_workflow
from workflow_copilot.workflow.document.tree import same
from workflow_copilot.workflow.limits import DEFAULT_LIMITS
from workflow_copilot.workflow.simulation.cases.editing import add_cases, cases_not_in, cases_text
from workflow_copilot.workflow.simulation.cases.judging import Verdict
from workflow_copilot.workflow.simulation.cases.reading import read_case, read_cases
from workflow_copilot.workflow.simulation.dry_run import dry_run

SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}, "paid": {"type": "boolean"}}}
SENT = {
    "answer": "{{ find_output.body.value | json }}",
    "read": "{{ read_output.extracted_information | json }}",
    "given": "{{ [text, data.value, dry] | json }}",
}
TEXT = workflow(
    block(
        "read",
        "extraction",
        url="a.example",
        data_extraction_goal="The bill",
        data_schema=SCHEMA,
        next_block_label="find",
    ),
    block("find", "http_request", url="https://shop.example/find", next_block_label="send"),
    block("send", "http_request", method="POST", url="https://shop.example/send", body=SENT),
    parameters=[
        parameter("text"),
        parameter("data", kind="json"),
        parameter("dry", kind="boolean"),
    ],
)
CASE = """\
name: it
parameters: {text: §, data: {value: §}, dry: no}
blocks:
  read: {output: {extracted_information: {text: §, paid: Yes}}, fails: no}
http:
  GET /find: {body: {value: §}}
expect:
  requests:
    - {method: GET}
    - body: {answer: §, read: {text: §, paid: yes}, given: [§, §, off]}
  outputs: {find: {body: {value: §}}}
"""
TYPED = ["NO", "ON", "yes", "Off", "01234", "00", "01.02", "12:30", "1:02:03.5", "+4712345678", "0x1F", "0b11", "1_000"]


def as_file(case):
    return "cases:\n  - " + case.replace("\n", "\n    ")


def result_of(cases, text=TEXT):
    return run_one(Suite(WorkflowText(text), WorkflowText(cases)), Item(0))


@pytest.mark.parametrize("typed", TYPED)
def test_a_value_is_text_unless_a_boolean_is_called_for(typed):
    result = dry_run(TEXT, {}, {}, CASE.replace("§", typed))
    body = {"answer": typed, "read": {"text": typed, "paid": True}, "given": [typed, typed, False]}
    assert same(result.simulation.requests[1].body, body) and not result.unmet


def test_booleans_null_and_plain_numbers_keep_their_meaning():
    case = "http: {GET /a: {body: [true, False, null, ~, 0, -7, 1.50, .5, 1.0e-07, !!int 010, !!bool no]}}"
    ((answer,),) = read_case(case, read_workflow(TEXT)).http.values()
    assert same(answer.body, [True, False, None, None, 0, -7, 1.5, 0.5, 1e-07, 8, False])


@pytest.mark.parametrize(
    ("expected", "verdict"), [("no", "passed"), ("yes", "failed"), ("NO", "failed"), ("'no'", "failed")]
)
def test_which_expectations_a_false_meets(expected, verdict):
    text = workflow(block("send", "http_request", method="POST", url="https://shop.example", body={"a": False}))
    assert result_of(as_file(f"expect: {{requests: [{{body: {{a: {expected}}}}}]}}"), text).verdict == verdict


def test_a_case_that_took_a_word_for_a_boolean_is_told_so():
    result = result_of(as_file(CASE.replace("answer: §", "answer: false").replace("§", "no")))
    assert result.verdict is Verdict.FAILED
    assert result.message.endswith(
        "A bare no, as on line 3, is text unless a type says otherwise; for a boolean, write false."
    )


@pytest.mark.parametrize("typed", ["NO", "01234", "12:30"])
def test_a_case_means_the_same_once_it_is_copied(typed):
    cases, other = as_file(CASE.replace("§", typed)), "cases:\n  - {name: other, parameters: {text: 007, dry: on}}\n"
    assert result_of(cases_not_in(cases, [], DEFAULT_LIMITS)).verdict is Verdict.PASSED
    both = add_cases(other, cases, DEFAULT_LIMITS)
    assert both.startswith(other)
    assert run_one(Suite(WorkflowText(TEXT), WorkflowText(both)), Item(1)).verdict is Verdict.PASSED


def test_a_word_can_be_copied_into_json():
    both = add_cases('{"cases": [{"name": "a"}]}', as_file("{name: b, parameters: {text: NO}}"), DEFAULT_LIMITS)
    assert json.loads(both)["cases"][1]["parameters"] == {"text": "NO"}


def test_what_the_program_writes_reads_back_the_same():
    body = [*TYPED, "true", "7", 668, False, 1e-07, 1e22]
    (case,) = read_cases(cases_text([{"http": {"GET /a": {"body": body}}}]), read_workflow(TEXT))
    assert same(next(iter(case.http.values()))[0].body, body)
