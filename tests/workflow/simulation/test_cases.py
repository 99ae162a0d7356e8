"""Cases are read with their mistakes reported by line, and are judged against a simulation."""

import subprocess
import sys
import textwrap

import pytest

from tests.support.sketch import block, fork, loop, parameter, workflow
from workflow_copilot.workflow import read_workflow
from workflow_copilot.workflow.simulation.cases.judging import Verdict, run_case
from workflow_copilot.workflow.simulation.cases.nodes import CaseError
from workflow_copilot.workflow.simulation.cases.reading import read_case, read_cases

SEND = block(
    "send",
    "http_request",
    method="POST",
    url="{{ api }}/send?to={{ country }}",
    headers={"X-Total": "{{ read.output.total }}"},
    body={"order": {"id": "{{ current_value.id | json }}"}},
    continue_on_failure=True,
)
ORDERS = read_workflow(
    workflow(
        block("read", "extraction", url="shop.example", data_extraction_goal="The total", next_block_label="orders"),
        block("orders", "http_request", url="{{ api }}/orders", next_block_label="any"),
        fork("any", "{{ orders.body.rows | length }}", "each", "stop"),
        loop("each", "orders.body.rows", SEND),
        block("stop", "terminate", reason="none"),
        parameters=[
            parameter("api", "https://shop.example"),
            parameter("country", "é b"),
            parameter("limit", 5, "integer"),
        ],
    )
)
TWO = "http:\n  GET /orders: {body: {rows: [{id: 1}, {id: b}]}}\n"


def result(text):
    return run_case(ORDERS, read_case(text, ORDERS))


def test_answers_are_played_in_order_and_the_last_repeats():
    ran = result(
        "http:\n  GET /orders: {body: {rows: [{id: 1}, {id: 2}, {id: 3}]}}\n  POST /send: [{status: 500}, {}]"
    ).simulation
    assert [step.output["status_code"] for step in ran.steps if step.label == "send"] == [500, 200, 200]


@pytest.mark.parametrize(
    ("narrower", "status"),
    [
        ("POST /send?to=%C3%A9+b", 201),
        ("post /send?to=é b", 201),
        ("POST https://SHOP.example:443/send", 201),
        ("POST /send?to=other", 202),
        ("POST https://other.example/send", 202),
        ("PUT /send", 202),
    ],
)
def test_the_narrowest_match_wins(narrower, status):
    ran = result(f"{TWO}  POST /send: {{status: 202}}\n  {narrower}: {{status: 201}}").simulation
    assert ran.outputs["send"]["status_code"] == status


def test_every_kind_of_expectation_can_pass():
    expect = """
        blocks: {read: {output: {extracted_information: {total: 3}}}}
        expect:
          outcome: completed
          path: [read, orders, any, each, send, send]
          never_ran: [stop]
          outputs: {any: {branch_index: 0}}
          requests:
            - {method: get, url: "https://shop.example/orders", body: null}
            - {block: send, body: {order: {id: 1}}, headers: {x-total: 3}}
            - {}
    """
    assert result(TWO + textwrap.dedent(expect)).differences == []
    assert result("blocks: {read: {fails: no page}}\nexpect: {outcome: failed, ends_at: read}").differences == []


@pytest.mark.parametrize(
    ("expect", "difference"),
    [
        ("outcome: failed", 'expect.outcome: expected "failed", got "completed"'),
        ("ends_at: stop", 'expect.ends_at: expected "stop", got nothing'),
        (
            "path: [read, orders, any, each, send]",
            'expect.path[5]: expected nothing, got "send", at block "send" (pass 1)',
        ),
        ("path: []", 'expect.path[0]: expected nothing, got "read"'),
        ("never_ran: send", 'expect.never_ran[0]: expected nothing, got "send"'),
        ("requests: [{}, {}]", "expect.requests[2]: expected nothing, got {"),
        ("requests: [{}, {}, {}, {method: GET}]", 'expect.requests[3]: expected {"method": "GET"}, got nothing'),
        ("requests: [{}, {body: {order: {id: true}}}, {}]", "expect.requests[1].body.order.id: expected true, got 1"),
        ("requests: [{}, {body: {}}, {}]", "expect.requests[1].body.order: expected nothing, got"),
        ("outputs: {stop: {reason: none}}", "expect.outputs.stop: expected"),
        ("outputs: {orders: {stats_code: 200}}", "expect.outputs.orders.stats_code: expected 200, got nothing"),
    ],
)
def test_every_kind_of_expectation_can_fail(expect, difference):
    found = result(f"{TWO}expect:\n  {expect}")
    assert (found.verdict, [one.line for one in found.differences]) == (Verdict.FAILED, [4])
    assert str(found.differences[0]).startswith(difference)


def test_a_difference_names_the_block_its_line_and_the_template():
    (difference,) = result(TWO + "expect: {requests: [{}, {}, {body: {order: {id: c}}}]}").differences
    assert "block_type: http_request" in ORDERS.source.text.split("\n")[difference.step.line - 1]
    assert (difference.step.passes, difference.template.template) == ((1,), "{{ current_value.id | json }}")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("expect: {outcome: completed}", 'no answer is given for the request of block "orders"'),
        ("expect: {never_ran: [stop]}", "no answer is given"),
        ("expect: {path: [read, orders, any]}", "no answer is given"),
        ("expect: {requests: [{}]}", "no answer is given"),
        (TWO + "expect: {requests: [{}, {headers: {X-Total: 3}}, {}]}", 'no result is given for block "read"'),
        (TWO + "  POST /sned: {status: 500}\nexpect: {path: [read, orders, any, each, send, send]}", "has no answer"),
    ],
)
def test_what_is_not_known_never_passes(text, reason):
    found = result(text)
    assert found.verdict is Verdict.UNDECIDED
    assert any(reason in difference.unknown for difference in found.differences)


def test_what_is_certain_can_fail_before_what_is_unknown():
    assert result("expect: {path: [orders]}").verdict is Verdict.FAILED


@pytest.mark.parametrize(
    ("line", "field", "complaint"),
    [
        ("expct: {}", "expct", 'did you mean "expect"'),
        ("expect:", "expect", "must be a mapping, not empty"),
        ("expect: {}", "expect", "checks nothing"),
        ("expect: {outcome: complete}", "expect.outcome", 'did you mean "completed"'),
        ("expect: {path: }", "expect.path", "must be a list"),
        ("expect: {path: [read, ordres]}", "expect.path[1]", 'did you mean "orders"'),
        ("expect: {never_ran: [stpo]}", "expect.never_ran[0]", 'did you mean "stop"'),
        ("expect: {never_ran: []}", "expect.never_ran", "is empty"),
        ("expect: {outputs: {}}", "expect.outputs", "checks nothing"),
        ("expect: {requests: [{bdy: 1}]}", "expect.requests[0].bdy", 'did you mean "body"'),
        ("expect: {requests: [{method: PSOT}]}", "expect.requests[0].method", 'did you mean "POST"'),
        ("parameters: {limt: 1}", "parameters.limt", 'did you mean "limit"'),
        ("parameters: {limit: many}", "parameters.limit", "is of type integer"),
        ("today: 1 March", "today", "such as 2026-03-01"),
        ("http: {/orders: {}}", 'http["/orders"]', 'such as "GET /orders"'),
        ("http: {GTE /orders: {}}", 'http["GTE /orders"]', 'did you mean "GET"'),
        ("http: {GET /a/*: {}}", 'http["GET /a/*"]', "wildcard"),
        ("http: {GET /a: {}, get /a: {}}", 'http["get /a"]', "answers the same requests"),
        ("http: {GET /a: {rows: []}}", 'http["GET /a"].rows', "is not a key here"),
        ("http: {GET /a: [{status: ok}]}", 'http["GET /a"][0].status', "a number from 200 to 599"),
        ("http: {GET /a: []}", 'http["GET /a"]', "is empty"),
        ("blocks: {raed: {}}", "blocks.raed", 'did you mean "read"'),
        ("blocks: {read: {fail: x}}", "blocks.read.fail", 'did you mean "fails"'),
        ("blocks: {read: {output: {extracted_info: 1}}}", "blocks.read.output.extracted_info", "extracted_information"),
        ("blocks: {any: {output: {branch_index: 2}}}", "blocks.any.output", "no branch with the index 2"),
        ("blocks: {each: {output: {loop_value: []}}}", "blocks.each.output.loop_value", 'did you mean "loop_values"'),
        ("name: again", "", "is also on line 2"),
        ("http: [}", "", "."),
    ],
)
def test_a_mistake_names_its_line_and_field(line, field, complaint):
    with pytest.raises(CaseError, match=complaint) as refusal:
        read_cases(f"cases:\n  - name: a\n    {line}\n", ORDERS)
    assert (refusal.value.line, refusal.value.field) == (3, field and f"cases[0].{field}")


@pytest.mark.parametrize(
    "text", ["", "{}", "cases:", "cases: []", "case: [{}]", "- {}", "cases: [{name: a}, {name: a}]"]
)
def test_a_file_without_proper_cases_is_refused(text):
    with pytest.raises(CaseError):
        read_cases(text, ORDERS)


def test_a_case_without_expectations_must_complete():
    (case,) = read_cases("\ufeffcases:\r\n- blocks: {read: {fails: true}}\r\n", ORDERS)
    assert (case.name, run_case(ORDERS, case).verdict) == ("case 1", Verdict.FAILED)


@pytest.mark.parametrize("written", ["NO", "007", "12:30", "1.10", "2026-03-01"])
def test_a_text_parameter_is_what_was_typed(written):
    assert read_case(f"parameters:\n  country: {written}", ORDERS).parameters == {"country": written}


def test_json_keeps_its_numbers():
    (answers,) = read_case('{"http": {"GET /a": {"body": [1e-07, "1e-07"]}}}', ORDERS).http.values()
    assert answers[0].body == [1e-07, "1e-07"]


def test_running_cases_imports_nothing_heavy():
    heavy = "{'pydantic_monty', 'pydantic', 'grpc'}"
    program = f"import sys, workflow_copilot.workflow.simulation.dry_run; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
