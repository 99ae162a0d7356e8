"""What the model's prompt and topics claim of Skyvern, as workflows that the simulator and the engine can both run.

Each workflow reports what it sees by POSTing `{"saw": ...}` to API. The table of templates is read from its topic.
"""

import json
import re
from typing import Any, NamedTuple

from tests.support.sketch import block, fork, loop, parameter, workflow
from workflow_copilot.workflow.views.guide import topics

API = "https://api.example"
ANSWERS = {"GET /gone": {"status": 404, "body": {"why": "gone"}}, "GET /silent": {"fails": "timeout"}}


class Claim(NamedTuple):
    name: str
    text: str
    seen: list[Any]
    outcome: str = "completed"


def say(label, value, **fields):
    return block(label, "http_request", method="POST", url=f"{API}/say", body={"saw": value}, **fields)


def get(label, path, **fields):
    return block(label, "http_request", method="GET", url=API + path, **fields)


def code(label, text, **fields):
    return block(label, "code", code=text, **fields)


def repeat(label, condition, *blocks):
    return block(label, "while_loop", condition={"expression": condition}, loop_blocks=list(blocks))


def table_of_templates():
    text = topics()["templates"].text
    inputs = [parameter(key, json.loads(value), "json") for key, value in re.findall(r"`(rows?) = (.*?)`", text)]
    rows = re.findall(r"^\| `(.*?)` \| (nothing|an error|`.*`) \|$", text, re.MULTILINE)
    assert len(rows) == text.count("\n| `") > 20
    for template, gives in rows:
        seen = {"nothing": [""], "an error": []}.get(gives, [gives.strip("`")])
        template = template.replace("\\|", "|")
        yield Claim(template, workflow(say("a", template), parameters=inputs), seen, "completed" if seen else "failed")


ROW = [parameter("row", {"note": None, "none": [], "name": 'O\'Neil "Jr"', "price": "12.5"}, "json")]
ITEM = "json.loads({{ current_value | tojson | tojson }})"
FAIL = code("fail", 'raise Exception("The total is missing")')
IS_FIRST = "{{ current_index == 0 }}"


def claim(name, seen, *blocks, outcome="completed", last=None):
    return Claim(name, workflow(*blocks, parameters=ROW * ("row." in str(blocks)), last=last), seen, outcome)


def branch_taken(condition):
    return [fork("c", condition, "yes", "no"), say("yes", "yes"), say("no", "no")]


CLAIMS = [
    *table_of_templates(),
    claim(
        "json keeps a type",
        [[[], None, "", "[]"]],
        say("a", ["{{ row.none | json }}", "{{ row.note | json }}", "{{ row.tax | json }}", "{{ row.none }}"]),
    ),
    claim(
        "an outer item reaches an inner loop through code",
        ['O\'Neil "Jr" 0', 'O\'Neil "Jr"'],
        loop(
            "outer",
            "[row.name]",
            code("keep", f"return {ITEM}"),
            loop("inner", "[7]", say("a", "{{ keep_output }} {{ current_index }}")),
            say("b", "{{ current_value }}"),
        ),
    ),
    claim(
        "code carries a value from pass to pass",
        ["7 4"],
        loop(
            "each",
            "[3, 4]",
            code("tally", f"return {{'total': {{{{ tally_output.total if current_index > 0 else 0 }}}} + {ITEM}}}"),
        ),
        say("a", "{{ tally_output.total }} {{ each_output[1][0].loop_value }}"),
    ),
    claim(
        "one block's results are collected from the passes that ran it",
        ["[20, 30]", "[20, 30]"],
        loop("each", "[1, 2, 3]", fork("c", IS_FIRST, None, "ten"), code("ten", f"return {{'n': 10 * {ITEM}}}")),
        say(
            "a",
            "{{ each_output | sum(start=[]) | selectattr('output_parameter.key', 'eq', 'ten_output') "
            "| map(attribute='output_value') | map(attribute='n') | list }}",
        ),
        code(
            "read",
            "return {'all': [p[1]['output_value']['n'] for p in each_output if p[1:]]}",
            parameter_keys=["each_output"],
        ),
        say("b", "{{ read_output.all }}"),
    ),
    claim("an empty list terminates", [], loop("each", "row.none", say("a", "a")), outcome="terminated"),
    claim(
        "default allows for a null list",
        ["[]"],
        loop("each", "row.note | default([], true)", say("a", "a"), complete_if_empty=True),
        say("b", "{{ each_output }}"),
    ),
    claim(
        "a null that was extracted is one item",
        ["0"],
        code("read", "return {'extracted_information': {'rows': None}}"),
        loop("each", "read_output.extracted_information.rows", say("a", "{{ current_index }}")),
    ),
    claim("a value that is no list is one item", ["12.5"], loop("each", "row.price", say("a", "{{ current_value }}"))),
    claim(
        "a retry is bounded",
        ["3"],
        repeat(
            "again",
            "{{ current_index < 3 and (current_index == 0 or call_output.status_code | default(0) != 200) }}",
            get("call", "/gone", continue_on_failure=True),
        ),
        say("a", "{{ again_output | length }}"),
    ),
    claim(
        "a null branch skips the rest of the pass",
        ["2"],
        loop("each", "[1, 2]", fork("c", IS_FIRST, None, "a"), say("a", "{{ current_value }}")),
    ),
    claim(
        "a conditional with only a default ends the pass",
        ["first", "2"],
        loop(
            "each",
            "[1, 2]",
            fork("c", IS_FIRST, "a", "b", next_block_label="b"),
            say("a", "first", next_block_label="skip"),
            block("skip", "conditional", branch_conditions=[{"is_default": True}]),
            say("b", "{{ current_value }}"),
        ),
    ),
    claim(
        "outside a loop a null branch goes on",
        ["b"],
        fork("c", "{{ row.note is none }}", None, "a", next_block_label="b"),
        say("a", "a"),
        say("b", "b"),
    ),
    claim("a null branch completes the run", [], fork("c", "{{ row.note is none }}", None, "a"), say("a", "a")),
    claim("an empty list is true", ["yes"], *branch_taken("{{ row.none }}")),
    claim("a branch that errors is passed over", ["no"], *branch_taken("{{ row.price > 10 }}")),
    claim("a cast makes it comparable", ["yes"], *branch_taken("{{ row.price | default(0) | float > 10 }}")),
    claim(
        "code that raises fails the run from a loop",
        [],
        loop("each", "[1, 2]", fork("c", IS_FIRST, "fail", "a"), FAIL, say("a", "{{ current_value }}")),
        outcome="failed",
    ),
    claim(
        "with next_loop_on_failure it ends only the pass",
        ["2"],
        loop(
            "each",
            "[1, 2]",
            fork("c", IS_FIRST, "fail", "a"),
            FAIL,
            say("a", "{{ current_value }}"),
            next_loop_on_failure=True,
        ),
    ),
    claim(
        "a failed request keeps its status, unless it got no answer",
        ["404 gone 0"],
        get("one", "/gone", continue_on_failure=True),
        get("two", "/silent", continue_on_failure=True),
        say("a", "{{ one_output.status_code }} {{ one_output.body.why }} {{ two_output.status_code | default(0) }}"),
    ),
    claim(
        "the finally block runs after a failure",
        ["tidy"],
        get("one", "/gone"),
        loop("tidy", "([1] if one_output is defined else [])", say("a", "tidy"), complete_if_empty=True),
        outcome="failed",
        last="tidy",
    ),
]
