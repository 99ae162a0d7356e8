"""Reads cases, and holds them to their workflow. Whatever is not understood is an error: a typo must never pass."""

import datetime
import json
from typing import Any

from ...format.schema import RUN_VARIABLES
from ...limits import DEFAULT_LIMITS, Limits
from ...model.parts import Block, Workflow
from ...model.results import failure_fields, result_shape
from ...wording import advice, nearest, quote
from ..parameters import cast
from ..unknown import Unknown
from ..world import NO_OUTPUT, Response, Result, Status
from .case import Case
from .routes import METHODS, Route, read_route
from .written import Written, read_document

CASE_KEYS = ("name", "description", "parameters", "today", "http", "blocks", "expect")
ANSWER_KEYS = ("status", "body", "headers", "fails")
RESULT_KEYS = ("output", "fails", "terminates")
EXPECT_KEYS = ("outcome", "path", "requests", "outputs", "never_ran", "ends_at")
REQUEST_KEYS = ("method", "url", "body", "headers", "block")


def read_cases(text: str, workflow: Workflow, *, limits: Limits = DEFAULT_LIMITS) -> list[Case]:
    """A whole file. Raises CaseError."""
    return [read_listed(name, written, workflow) for name, written in list_cases(text, limits).items()]


def list_cases(text: str, limits: Limits) -> dict[str, Written]:
    """A file's cases by name, each still to be read. Raises CaseError."""
    document = read_document(text, limits)
    if not isinstance(document.value, dict) or not document.value:
        document.expected("a mapping with the key `cases`")
    listed = document.fields(["cases"])["cases"]
    cases: dict[str, Written] = {}
    for number, written in enumerate(listed.items(), 1):
        fields = written.entries()
        name = fields["name"].text() if "name" in fields else f"case {number}"
        if name in cases:
            written.refuse(f"the case on line {cases[name].line} is also named {quote(name)}")
        cases[name] = written
    return cases or listed.refuse("there is no case, so nothing would be checked")


def read_listed(name: str, written: Written, workflow: Workflow) -> Case:
    """A case without `expect` is expected to complete. Raises CaseError."""
    case = _case(written, workflow)
    case.name = name
    case.expect = case.expect or {"outcome": "completed"}
    return case


def read_case(text: str, workflow: Workflow, *, limits: Limits = DEFAULT_LIMITS) -> Case:
    """One entry of a file's `cases`, with or without its dash. Raises CaseError."""
    written = read_document(text, limits)
    if isinstance(written.value, dict) and "cases" in written.value:
        written.entries()["cases"].refuse("this is a whole cases file; give one entry of its list")
    if isinstance(written.value, list) and len(written.value) == 1:
        written = written.items()[0]
        written.path = ()
    return _case(written, workflow)


def parameter_value(workflow: Workflow, key: str, value: Any) -> Any:
    """Cast as Skyvern does. Raises ValueError."""
    if key in workflow.by_key:
        return cast(workflow.by_key[key], value)
    if key in RUN_VARIABLES:
        return value
    raise ValueError(
        f"the workflow has no parameter {quote(key)}{advice(nearest(key, workflow.by_key), workflow.by_key)}"
    )


def block_named(workflow: Workflow, name: str) -> Block:
    """Raises ValueError."""
    if block := workflow.by_label.get(name) or workflow.output_of(name):
        return block
    labels = workflow.by_label
    raise ValueError(f"the workflow has no block {quote(name)}{advice(nearest(name, labels), labels)}")


def check_output(block: Block, output: Any) -> None:
    """Raises ValueError if an output that is given for a block cannot be meant."""
    if not isinstance(output, dict):
        return
    index, passes = output.get("branch_index", 0), output.get("passes", 0)
    if block.branches and (type(index) is not int or not 0 <= index < len(block.branches)):
        raise ValueError(f"{block} has no branch with the index {quote(index)}; they count from 0")
    if block.type == "while_loop" and (type(passes) is not int or not 0 <= passes <= 10_000):
        raise ValueError(f"passes must be a whole number up to 10,000, not {quote(passes)}")
    if block.type == "for_loop" and not isinstance(output.get("loop_values", []), list):
        raise ValueError("loop_values must be a list")


def _case(written: Written, workflow: Workflow) -> Case:
    fields = written.fields(CASE_KEYS)
    case = Case(fields["name"].text() if "name" in fields else "", written.line)
    for key, entry in _entries(fields, "parameters").items():
        case.parameters[key] = _parameter(workflow, key, entry)
    if "today" in fields:
        case.parameters["current_date"] = _date(fields["today"])
    for key, entry in _entries(fields, "http").items():
        route = _route(key, entry, case)
        case.http[route] = [_answer(route, one) for one in entry.one_or_more()]
        case.route_lines[route] = entry.line
    for name, entry in _entries(fields, "blocks").items():
        block = _block(workflow, name, entry)
        if block.type == "terminate" or block.label in case.blocks:
            entry.refuse(f"{block} {'always terminates' if block.type == 'terminate' else 'has a result already'}")
        case.blocks[block.label] = [_result(block, one) for one in entry.one_or_more()]
    if "expect" in fields:
        case.expect = _expectations(fields["expect"], workflow)
        case.written_expect = fields["expect"]
    return case


def _entries(fields: dict[str, Written], name: str) -> dict[str, Written]:
    return fields[name].entries() if name in fields and fields[name].value is not None else {}


def _parameter(workflow: Workflow, key: str, entry: Written) -> Any:
    value, parameter = entry.data(), workflow.by_key.get(key)
    is_text = parameter is not None and parameter.text("workflow_parameter_type") == "string"
    if is_text and isinstance(value, (int, float)) and entry.text() != json.dumps(value):
        value = entry.text()  # Such as NO, 007 or 12:30, of which YAML makes something else.
    try:
        return parameter_value(workflow, key, value)
    except ValueError as error:
        entry.refuse(str(error))


def _date(entry: Written) -> str:
    try:
        return datetime.date.fromisoformat(entry.text()).isoformat()
    except ValueError:
        entry.expected("a date, such as 2026-03-01")


def _route(key: str, entry: Written, case: Case) -> Route:
    try:
        route = read_route(key)
    except ValueError as error:
        entry.refuse(str(error))
    if route in case.http:
        entry.refuse(f"line {case.route_lines[route]} answers the same requests; give one list of answers")
    return route


def _answer(route: Route, written: Written) -> Response | Result:
    fields = written.fields(ANSWER_KEYS)
    if "fails" in fields:
        if len(fields) > 1:
            written.refuse("`fails` means that no answer comes, so it stands alone; for an error, give a `status`")
        return Result(status=Status.FAILED, reason=fields["fails"].text())
    status = fields["status"].value if "status" in fields else 200
    if type(status) is not int or not 200 <= status <= 599:
        fields["status"].expected("a number from 200 to 599")
    body: Any = Unknown(f"the case gives no body for {quote(str(route))}")
    headers: Any = Unknown(f"the case gives no headers for {quote(str(route))}")
    if "headers" in fields:
        headers = {name: entry.text() for name, entry in fields["headers"].entries().items()}
    return Response(status, fields["body"].data() if "body" in fields else body, headers)


def _block(workflow: Workflow, name: str, entry: Written) -> Block:
    try:
        return block_named(workflow, name)
    except ValueError as error:
        entry.refuse(str(error))


def _result(block: Block, written: Written) -> Result:
    fields = written.fields(RESULT_KEYS)
    output = _output(block, fields["output"]) if "output" in fields else NO_OUTPUT
    if "fails" in fields and "terminates" in fields:
        written.refuse("a block either fails or terminates")
    for key, status in (("fails", Status.FAILED), ("terminates", Status.TERMINATED)):
        if key in fields and fields[key].value is not False:
            return Result(output, status, "the case says so" if fields[key].value is True else fields[key].text())
    return Result(output)


def _output(block: Block, written: Written) -> Any:
    output, shape = written.data(), result_shape(block)
    try:
        check_output(block, output)
    except ValueError as error:
        written.refuse(str(error))
    steering = {"for_loop": ["loop_values"], "while_loop": ["passes"]}.get(block.type)
    if steering and isinstance(output, dict):
        written.fields(steering)
    elif isinstance(output, dict) and shape.is_closed and not shape.origin:
        known = [*shape.fields, *shape.occasional, *failure_fields(block)]
        for name, entry in written.entries().items():
            if name not in known and (meant := nearest(name, [key for key in known if key not in output])):
                entry.refuse(f"the output of {block} has no field {quote(name)}{advice(meant)}")
    return output


def _expectations(written: Written, workflow: Workflow) -> dict[str, Any]:
    expect: dict[str, Any] = {}
    for key, entry in written.fields(EXPECT_KEYS).items():
        if key == "outcome":
            expect[key] = entry.choice([status.value for status in Status], "an outcome")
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
            expect[key] = {_block(workflow, name, one).label: one.data() for name, one in outputs.items()}
    return expect or written.refuse("this is empty, so it checks nothing")


def _label(workflow: Workflow, entry: Written) -> str:
    return _block(workflow, entry.text(), entry).label


def _request(workflow: Workflow, written: Written) -> dict[str, Any]:
    request: dict[str, Any] = {}
    for key, entry in written.fields(REQUEST_KEYS).items():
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
            request[key] = entry.text() if key == "url" else entry.data()
    return request
