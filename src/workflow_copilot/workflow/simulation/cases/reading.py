"""Reads the cases of a file, and checks each case against its workflow.

Whatever is not understood is an error, with its line and field, so that a typo never makes a case pass.
"""

import datetime
import json
from collections.abc import Collection
from typing import Any

from ...format.schema import RUN_VARIABLES
from ...limits import DEFAULT_LIMITS, Limits
from ...model.analysis import Analysis
from ...model.fallbacks import fallbacks
from ...model.parts import Block, Workflow
from ...model.results import failure_fields, parameter_shape, result_shape
from ...model.shapes import BOOLEAN, UNKNOWN
from ...wording import advice, nearest, quote
from ..unknown import Unknown
from ..variables import GIVEN_BROWSER, cast
from ..world import NO_OUTPUT, Response, Result, Status
from .case import METHODS, Case, Pages, Route, read_route
from .fingerprints import Fingerprints
from .nodes import Node, read_document, read_lists
from .page_names import PAGES_NAME, PAGES_SUFFIX
from .scalars import CasesText

CASE_KEYS = (
    *("name", "description", "parameters", "today", "retries", "http", "blocks"),
    *("pages", "renamed", "code_that_ran", "expect"),
)
ANSWER_KEYS = ("status", "body", "headers", "fails", "until_changed")
ENDINGS = {"fails": Status.FAILED, "terminates": Status.TERMINATED, "cancels": Status.CANCELLED}
RESULT_KEYS = ("output", *ENDINGS, "until_changed")
EXPECT_KEYS = ("outcome", "path", "requests", "outputs", "never_ran", "ends_at")
REQUEST_KEYS = ("method", "url", "body", "headers", "block")


def read_cases(text: str, workflow: Analysis, *, limits: Limits = DEFAULT_LIMITS) -> list[Case]:
    """Read every case of a cases file. Raises CaseError."""
    return [read_listed(name, node, workflow) for name, node in list_cases(text, limits).items()]


def list_cases(text: CasesText, limits: Limits) -> dict[str, Node]:
    """List the cases of a file by name, without checking them against a workflow. Raises CaseError."""
    cases: dict[str, Node] = {}
    for number, node in enumerate(read_lists(text, limits)["cases"], 1):
        fields = node.entries()
        name = fields["name"].text() if "name" in fields else f"case {number}"
        if name in cases:
            node.refuse(f"the case on line {cases[name].line} is also named {quote(name)}")
        cases[name] = node
    return cases


def read_listed(name: str, node: Node, workflow: Analysis, recorded: Collection[str] = ()) -> Case:
    """Build a Case from one entry of `list_cases`. Without `expect`, its run must complete. Raises CaseError.

    `recorded` has the labels of the blocks in the case's pages. The workflow may lack those, as code can replace them.
    """
    case = _case(node, workflow, {label for label in recorded if label not in workflow.by_label})
    case.name = name
    case.expect = case.expect or {"outcome": "completed"}
    return case


def pages_of(node: Node) -> Pages | None:
    """Read a case's `pages` and `renamed`, or return None if it has no pages. Raises CaseError."""
    return _pages(node.fields(CASE_KEYS))


def _pages(fields: dict[str, Node]) -> Pages | None:
    if "pages" not in fields:
        return fields["renamed"].refuse("this is only for a case that has `pages`") if "renamed" in fields else None
    if not PAGES_NAME.fullmatch(name := fields["pages"].text()):
        rule = f'of letters, digits, ".", "-" and "_", that ends in "{PAGES_SUFFIX}"'
        fields["pages"].expected(f"the name of a file beside the cases file, {rule}")
    renamed = fields["renamed"].fields(["blocks", "parameters"]) if "renamed" in fields else {}
    labels, keys = (
        {old: new.text() for old, new in _entries(renamed, kind).items()} for kind in ("blocks", "parameters")
    )
    return Pages(name, fields["pages"].line, labels, keys)


def advice_on_words(node: Node) -> str:
    """Warn of a bare yes or no in a case's data, which its author may have taken for a boolean, or return ""."""
    for word in node.bare_words():
        part, *inner = word.path[len(node.path) :]
        if part in ("parameters", "http", "blocks") and len(inner) > (1 if part == "parameters" else 2):
            fact = f"A bare {word.value}, as on line {word.line}, is text unless a type says otherwise"
            return f" {fact}; for a boolean, write {json.dumps(word.value.meaning)}."
    return ""


def read_case(text: str, workflow: Analysis, *, limits: Limits = DEFAULT_LIMITS) -> Case:
    """Read a text that holds one entry of a file's `cases`, with or without its dash. Raises CaseError."""
    node = read_document(text, limits)
    if isinstance(node.value, dict) and "cases" in node.value:
        node.entries()["cases"].refuse("this is a whole cases file; give one entry of its list")
    if isinstance(node.value, list) and len(node.value) == 1:
        node = node.items()[0]
        node.path = ()
    if pages_of(node):
        node.entries()["pages"].refuse("a dry run has no browser; leave this out, or run the case with `test`")
    return _case(node, workflow, ())


def parameter_value(workflow: Workflow, key: str, value: Any) -> Any:
    """Convert a value to the type of the parameter `key`. Raises ValueError for a bad key or value."""
    if key in workflow.by_key:
        return cast(workflow.by_key[key], value)
    if key in RUN_VARIABLES or key in GIVEN_BROWSER:
        return value
    raise ValueError(
        f"the workflow has no parameter {quote(key)}{advice(nearest(key, workflow.by_key), workflow.by_key)}"
    )


def block_named(workflow: Workflow, name: str) -> Block:
    """Find a block by its label or by the name of its output. Raises ValueError."""
    if block := workflow.by_label.get(name) or workflow.output_of(name):
        return block
    labels = workflow.by_label
    raise ValueError(f"the workflow has no block {quote(name)}{advice(nearest(name, labels), labels)}")


def check_output(block: Block, output: Any) -> None:
    """Raise ValueError if a mock output's `branch_index`, `passes` or `loop_values` is not valid for the block."""
    if not isinstance(output, dict):
        return
    index, passes = output.get("branch_index", 0), output.get("passes", 0)
    if block.branches and (type(index) is not int or not 0 <= index < len(block.branches)):
        raise ValueError(f"{block} has no branch with the index {quote(index)}; they count from 0")
    if block.type == "while_loop" and (type(passes) is not int or not 0 <= passes <= 10_000):
        raise ValueError(f"passes must be a whole number up to 10,000, not {quote(passes)}")
    if block.type == "for_loop" and not isinstance(output.get("loop_values", []), list):
        raise ValueError("loop_values must be a list")


def _case(node: Node, workflow: Analysis, replaced: Collection[str]) -> Case:
    fields = node.fields(CASE_KEYS)
    case = Case(fields["name"].text() if "name" in fields else "", node.line, pages=_pages(fields))
    for key, entry in _entries(fields, "parameters").items():
        case.parameters[key] = _parameter(workflow, key, entry)
    if "today" in fields:
        case.parameters["current_date"] = _date(fields["today"])
    if "retries" in fields:
        retries = fields["retries"].data(BOOLEAN)
        case.retries = retries if isinstance(retries, bool) else fields["retries"].expected("true or false")
    case.code_that_ran = fields["code_that_ran"].text() if "code_that_ran" in fields else ""
    _add_mocks(case, fields, workflow, replaced)
    # A case that was written before the code describes the old blocks, so it goes on testing those.
    for code in set(fallbacks(workflow).values()) if not case.pages else ():
        deciding = workflow.conditionals_reading.get(f"{code.label}_output", [])
        if not any(block.label in case.blocks for block in (code, *deciding)):
            case.falls_back.add(code.label)
    if "expect" in fields:
        case.expect = _expectations(fields["expect"], workflow, replaced)
        case.line_in_expect = fields["expect"].line_of
    return case


def _add_mocks(case: Case, fields: dict[str, Node], workflow: Analysis, replaced: Collection[str]) -> None:
    """Read a case's `http` and `blocks`, with None for each entry whose `until_changed` no longer fits the workflow."""
    fingerprints = Fingerprints(workflow)

    def applies(mock: Node, blocks: list[Block], *, has_failed: bool) -> bool:
        if isinstance(mock.value, dict) and "until_changed" not in mock.value:
            return True
        given = mock.entries()["until_changed"]
        case.is_from_a_failure = True
        case.failure = str(mock.value.get("fails", case.failure))
        return any(fingerprints.of(block, has_failed=has_failed) == given.text() for block in blocks)

    senders = workflow.of_type("http_request")
    for key, entry in _entries(fields, "http").items():
        route = _route(key, entry, case)
        answers = entry.one_or_more()
        case.http[route] = [_answer(route, one) if applies(one, senders, has_failed=True) else None for one in answers]
        case.route_lines[route] = entry.line
    for name, entry in _entries(fields, "blocks").items():
        results = entry.one_or_more()
        is_gone = name not in workflow.by_label and not workflow.output_of(name)
        if is_gone and (not any(applies(one, [], has_failed=True) for one in results) or name in replaced):
            continue  # A fix may replace the block that failed, and code may replace one that the pages recorded.
        block = _block(workflow, name, entry)
        if block.type == "terminate" or block.label in case.blocks:
            entry.refuse(f"{block} {'always terminates' if block.type == 'terminate' else 'has a result already'}")
        case.blocks[block.label] = [
            _result(block, one) if applies(one, [block], has_failed=is_a_failure(one.value)) else None
            for one in results
        ]


def is_a_failure(mock: Any) -> bool:
    """Tell whether an entry of a case's `http` or `blocks`, as it is written, makes its block fail or terminate."""
    return isinstance(mock, dict) and (
        "fails" in mock or "terminates" in mock or mock.get("status", 200) not in range(300)
    )


def _entries(fields: dict[str, Node], name: str) -> dict[str, Node]:
    return fields[name].entries() if name in fields and fields[name].value is not None else {}


def _parameter(workflow: Workflow, key: str, entry: Node) -> Any:
    parameter = workflow.by_key.get(key)
    value = entry.data(parameter_shape(parameter) if parameter else UNKNOWN)
    is_text = parameter is not None and parameter.text("workflow_parameter_type") == "string"
    if is_text and isinstance(value, (int, float)) and entry.text() != json.dumps(value):
        value = entry.text()  # Such as 1.10, which would lose its zero.
    try:
        return parameter_value(workflow, key, value)
    except ValueError as error:
        entry.refuse(str(error))


def _date(entry: Node) -> str:
    try:
        return datetime.date.fromisoformat(entry.text()).isoformat()
    except ValueError:
        entry.expected("a date, such as 2026-03-01")


def _route(key: str, entry: Node, case: Case) -> Route:
    try:
        route = read_route(key)
    except ValueError as error:
        entry.refuse(str(error))
    if route in case.http:
        entry.refuse(f"line {case.route_lines[route]} answers the same requests; give one list of answers")
    return route


def _answer(route: Route, node: Node) -> Response | Result:
    fields = node.fields(ANSWER_KEYS)
    if "fails" in fields:
        if fields.keys() - {"fails", "until_changed"}:
            node.refuse("`fails` means that no answer comes, so it stands alone; for an error, give a `status`")
        return Result(status=Status.FAILED, reason=fields["fails"].text())
    status = fields["status"].value if "status" in fields else 200
    if type(status) is not int or not 200 <= status <= 599:
        fields["status"].expected("a number from 200 to 599")
    shown = quote(str(route))
    body: Any = Unknown(f"the case gives no body for {shown}")
    headers: Any = Unknown(f"the case gives no headers for {shown}")
    if "headers" in fields:
        headers = {name: entry.text() for name, entry in fields["headers"].entries().items()}
    return Response(status, fields["body"].data() if "body" in fields else body, headers)


def _block(workflow: Workflow, name: str, entry: Node) -> Block:
    try:
        return block_named(workflow, name)
    except ValueError as error:
        entry.refuse(str(error))


def _result(block: Block, node: Node) -> Result:
    fields = node.fields(RESULT_KEYS)
    output = _output(block, fields["output"]) if "output" in fields else NO_OUTPUT
    if len(ENDINGS.keys() & fields.keys()) > 1:
        node.refuse("a block either fails or terminates or cancels")
    for key, status in ENDINGS.items():
        if key in fields and (flag := fields[key].data(BOOLEAN)) is not False:
            return Result(output, status, "the case says so" if flag is True else fields[key].text())
    return Result(output)


def _output(block: Block, node: Node) -> Any:
    shape = result_shape(block)
    output = node.data(shape)
    try:
        check_output(block, output)
    except ValueError as error:
        node.refuse(str(error))
    steering = {"for_loop": ["loop_values"], "while_loop": ["passes"]}.get(block.type)
    if steering and isinstance(output, dict):
        node.fields(steering)
    elif isinstance(output, dict) and shape.is_closed and not shape.origin:
        known = [*shape.fields, *shape.occasional, *failure_fields(block)]
        for name, entry in node.entries().items():
            if name not in known and (meant := nearest(name, [key for key in known if key not in output])):
                entry.refuse(f"the output of {block} has no field {quote(name)}{advice(meant)}")
    return output


def _expectations(node: Node, workflow: Workflow, replaced: Collection[str]) -> dict[str, Any]:
    expect: dict[str, Any] = {}
    for key, entry in node.fields(EXPECT_KEYS).items():
        if key == "outcome":
            outcomes = [status.value for status in Status]
            expect[key] = "canceled" if entry.value == "cancelled" else entry.choice(outcomes, "an outcome")
        elif key == "ends_at":
            expect[key] = _label(workflow, entry)
        elif key == "path":
            expect[key] = [_label(workflow, item) for item in entry.items()]
        elif key == "never_ran":
            expect[key] = [_label(workflow, item) for item in entry.one_or_more()]
        elif key == "requests":
            expect[key] = [_request(workflow, item) for item in entry.items()]
        else:
            outputs = entry.entries() or entry.refuse("this names no block, so it checks nothing")
            expect[key] = {
                name if name in replaced else _block(workflow, name, one).label: one.expectation()
                for name, one in outputs.items()
            }
    return expect or node.refuse("this is empty, so it checks nothing")


def _label(workflow: Workflow, entry: Node) -> str:
    return _block(workflow, entry.text(), entry).label


def _request(workflow: Workflow, node: Node) -> dict[str, Any]:
    request: dict[str, Any] = {}
    for key, entry in node.fields(REQUEST_KEYS).items():
        if key == "method":
            request[key] = (
                entry.text().upper() if entry.text().upper() in METHODS else entry.choice(METHODS, "a method")
            )
        elif key == "headers":
            request[key] = {
                name: one.value if one.value in (None, "") else one.text() for name, one in entry.entries().items()
            }
        elif key == "block":
            request[key] = _label(workflow, entry)
        else:
            request[key] = entry.text() if key == "url" else entry.expectation()
    return request
