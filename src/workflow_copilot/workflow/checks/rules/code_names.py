"""These rules find the names in a code block that have no value when it runs. Each name gets one finding."""

import ast
import sys
from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import LOGIN_SUFFIXES, LOOP_VARIABLES, RUN_VARIABLES
from ...format.spellings import typos_of
from ...model.analysis import Analysis, Finding
from ...model.code.control_flow import caught_names
from ...model.code.faults import CodeFaults
from ...model.code.given_names import GIVEN_NAMES, KEPT_NAMES, MODULES, WITHHELD_BUILT_INS, credential_of
from ...model.code.refusals import GIVEN_MODULES
from ...model.code.syntax import words
from ...model.parts import Block
from ...wording import advice, either, quote
from ..rule import rule
from .code import MOST_FINDINGS, code_finding, how_to_read

_OTHER_MODULES = {*sys.stdlib_module_names, "requests", "httpx", "playwright", "pd", "np"} - MODULES.keys()
_CATCH_ALL = "catch Exception"
_INSTEAD = {
    **dict.fromkeys(
        ["PlaywrightTimeoutError", "PlaywrightTimeout", "PlaywrightError", "Error", "BaseException"], _CATCH_ALL
    ),
    "expect": "wait with `await locator.wait_for()`, and test with an `if`",
    "context": "write page.context",
    "browser": "work with `page`, which is already open",
    **dict.fromkeys(["parameters", "params", "inputs"], "each key in parameter_keys is a variable of its own"),
    "console": "use print",
    "Math": "use round, abs, min or max",
    **dict.fromkeys(["parseInt", "parseFloat", "Number"], "use int or float"),
    "String": "use str",
    "Date": "use datetime.datetime",
    "setTimeout": "use `await asyncio.sleep(seconds)`",
    "type": "use isinstance",
    "format": "use an f-string",
    **dict.fromkeys(["document", "window"], "use it in the JavaScript of `await page.evaluate(...)`"),
}
"""What to do in place of a name that authors often expect."""
_PYTHON_FOR = {
    **{"true": "True", "false": "False", "null": "None", "undefined": "None", "none": "None", "JSON": "json"},
    **{name: f"datetime.{name}" for name in ("date", "timedelta", "timezone")},
}
_INSTEAD_OF_MEMBER = {
    "asyncio.gather": "await one call after the other",
    "asyncio.wait_for": "give the page's call a timeout",
    "asyncio.TimeoutError": _CATCH_ALL,
    "json.JSONDecodeError": "catch ValueError",
}


def _without_value(workflow: Analysis) -> Iterator[tuple[Block, CodeFaults, ast.Name]]:
    """Yield the first read of each name that has no value there."""
    for block, faults in workflow.code_faults.items():
        if not (faults.undefined or faults.unset) or faults.variables.has_rendered_code:
            continue
        code = block.text("code")
        # Jinja's statements may repeat or reorder lines, hide them, or join two words into what looks like one.
        names = [] if "endraw" in code else faults.undefined if "{%" in code else faults.unset + faults.undefined
        written = words(code)
        first = {name.id: name for name in reversed(names) if name.id in written}
        for name in list(reversed(first.values()))[:MOST_FINDINGS]:
            yield block, faults, name


def _can_be_listed(workflow: Analysis, name: str) -> bool:
    return name not in KEPT_NAMES and workflow.is_key(name)


@rule("unlisted-parameter", Severity.WARNING)
def unlisted_parameter(workflow: Analysis) -> Iterator[Finding]:
    """A code block uses a parameter or result that is not in its `parameter_keys`.

    Code sees only the keys that are listed there, so the name is undefined.

    Example:
          parameters: [{parameter_type: workflow, key: price, workflow_parameter_type: float}]
        - blocks: [{block_type: code, label: add, code: total = price * 2}]
        + blocks: [{block_type: code, label: add, code: total = price * 2, parameter_keys: [price]}]
    """
    for block, _, name in _without_value(workflow):
        if _can_be_listed(workflow, name.id):
            fault = f"uses {quote(name.id)}, which it cannot see; add it to parameter_keys"
            yield code_finding(workflow, block, name.lineno, fault)


@rule("unavailable-name", Severity.WARNING)
def unavailable_name(workflow: Analysis) -> Iterator[Finding]:
    """A code block uses a module, a module's member, a built-in or a loop variable that Skyvern does not give it.

    The code raises an error there. It also cannot name Playwright's `TimeoutError`, or read a parameter that has the
    name of one of Skyvern's own, such as `page` or `otp`.

    Example:
        - blocks: [{block_type: code, label: pause, code: time.sleep(1)}]
        + blocks: [{block_type: code, label: pause, code: await asyncio.sleep(1)}]
    """
    for block, faults, name in _without_value(workflow):
        if reason := _why_unavailable(workflow, faults, name):
            yield code_finding(workflow, block, name.lineno, f"uses {quote(name.id)}, {reason}")
    for block, faults in workflow.code_faults.items():
        for line, fault, suggestion in (*_missing_members(workflow, faults), *_wrong_timeouts(block, faults)):
            yield code_finding(workflow, block, line, fault, suggestion)
        for key in KEPT_NAMES.intersection(faults.inputs.keys):
            reads = [name for name in faults.variables.free if name.id == key]
            if reads and not any(use.name == key and use.part is block for use in workflow.template_uses):
                fault = f"cannot read the parameter {quote(key)}, since Skyvern keeps that name for itself; rename it"
                yield code_finding(workflow, block, reads[0].lineno, fault)


def _why_unavailable(workflow: Analysis, faults: CodeFaults, name: ast.Name) -> str:
    """Say why Skyvern does not give code a name that exists elsewhere, or return ""."""
    if _can_be_listed(workflow, name.id) or name in faults.variables.of:
        return ""
    if name.id in LOOP_VARIABLES or name.id in RUN_VARIABLES:
        return f"which only templates can see; write {{{{ {name.id} }}}}"
    if name.id in WITHHELD_BUILT_INS:
        return "which Skyvern leaves out of Python's built-ins" + _instead(name.id)
    # Many modules have the name of an everyday variable, such as `email` or `code`.
    if name.id in _OTHER_MODULES and any(
        isinstance(node, ast.Attribute) and node.value is name and not hasattr(str, node.attr)
        for node in faults.variables.nodes
    ):
        return f"which Skyvern does not provide; its only modules are {GIVEN_MODULES}"
    return ""


def _instead(name: str) -> str:
    return f"; {_INSTEAD[name]}" if name in _INSTEAD else ""


def _missing_members(workflow: Analysis, faults: CodeFaults) -> Iterator[tuple[int, str, str]]:
    by_line = sorted(faults.missing_members, key=lambda found: -found[0].lineno)
    first = {(module, node.attr): node.lineno for node, module in by_line}
    for (module, member), line in list(first.items())[:MOST_FINDINGS]:
        written, members = f"{module}.{member}", MODULES[module]
        if module == "datetime" and member in ("now", "today", "utcnow", "strptime", "fromisoformat", "fromtimestamp"):
            meant = f"datetime.{member}"
        else:
            meant = {"json.parse": "loads", "json.stringify": "dumps", "re.M": "MULTILINE"}.get(written, "")
        suggestion = meant or workflow.nearest(member, members)
        if written in _INSTEAD_OF_MEMBER:
            suggestion, hint = "", f"; {_INSTEAD_OF_MEMBER[written]}"
        else:
            suggestion = suggestion and f"{module}.{suggestion}"
            hint = advice(suggestion)
        fault = f"uses {quote(written)}, but Skyvern's {module} has only {either(members, 20, 'and')}{hint}"
        yield line, fault, suggestion


def _wrong_timeouts(block: Block, faults: CodeFaults) -> Iterator[tuple[int, str, str]]:
    """Yield each `except TimeoutError` that is meant for a wait of the page's."""
    if "TimeoutError" not in block.text("code"):
        return
    free = {name.id for name in faults.variables.free}
    for node in faults.variables.nodes if {"page", "TimeoutError"} <= free else ():
        if not isinstance(node, ast.Try) or any("Exception" in caught_names(one) for one in node.handlers):
            continue
        inside = [inner for statement in node.body for inner in ast.walk(statement)]
        waits = any(isinstance(inner, (ast.Await, ast.AsyncWith)) for inner in inside)
        raises_its_own = any(isinstance(inner, ast.Raise) for inner in inside)
        for handler in node.handlers if waits and not raises_its_own else ():
            if "TimeoutError" in caught_names(handler):
                fault = "catches Python's TimeoutError, which Playwright never raises, so a timeout still fails it"
                yield handler.lineno, f"{fault}; {_CATCH_ALL}", "Exception"


@rule("undefined-variable", Severity.WARNING)
def undefined_variable(workflow: Analysis) -> Iterator[Finding]:
    """A code block reads a name that nothing defines, or a variable before it is set.

    The code raises an error there. Blocks share no variables: each sees only the results in its `parameter_keys`.

    Example:
        - blocks: [{block_type: code, label: add, code: "total = 1; return {'total': totl}"}]
        + blocks: [{block_type: code, label: add, code: "total = 1; return {'total': total}"}]
    """
    for block, faults, name in _without_value(workflow):
        if _can_be_listed(workflow, name.id) or _why_unavailable(workflow, faults, name):
            continue
        if any(isinstance(node, ast.Global) and name.id in node.names for node in faults.variables.nodes):
            cause = "but Skyvern runs the code inside a function, so its variables are not global"
            fault, suggestion = f"reads the global {quote(name.id)}, {cause}; write nonlocal", ""
        elif name in faults.variables.of:
            fault, suggestion = _read_too_early(name.id), ""
        else:
            hint, suggestion = _what_was_meant(workflow, block, faults, name.id)
            if faults.inputs.is_open and not hint:
                continue
            fault = f"uses {quote(name.id)}, which is not defined{hint}"
        yield code_finding(workflow, block, name.lineno, fault, suggestion)


def _read_too_early(name: str) -> str:
    if name in GIVEN_NAMES:
        cause = f"since it has a variable of that name, which hides Skyvern's {quote(name)} on every line"
        return f"reads {quote(name)} before it is set, {cause}; rename the variable"
    return f"reads {quote(name)} before it is set; give it a value first"


def _what_was_meant(workflow: Analysis, block: Block, faults: CodeFaults, name: str) -> tuple[str, str]:
    """Return the hint that ends the message about an undefined name, and the name to write instead, if there is one."""
    if name in _PYTHON_FOR:
        return advice(_PYTHON_FOR[name]), _PYTHON_FOR[name]
    if name in workflow.by_label and name != block.label:
        return f"; for that block's result, {how_to_read(faults, f'{name}_output')}", f"{name}_output"
    for suffix in LOGIN_SUFFIXES:
        if (key := name.removesuffix(suffix)) in workflow.by_key:
            meant = f"{key}.{suffix.removeprefix('_real_')}"
            return f"; {how_to_read(faults, key, meant)}", meant
    for parameter in workflow.parameters:
        if (credential := credential_of(parameter.data)) and name in credential.fields:
            meant = f"{parameter.key}.{name}"
            return f"; {how_to_read(faults, parameter.key, meant)}", meant
    if name in faults.variables.inner:
        return " there: it is a variable of a function or comprehension, and exists only inside that", ""
    if owner := next((other for other in workflow.code_variable_owners.get(name, ()) if other is not block), None):
        key = f"{owner.label}_output"
        meant, is_given = f"{key}[{name!r}]", workflow.shapes.of_result(owner).at(name) is not None
        first = "" if is_given else "return it there, then "
        return f": it is a variable of {owner}; {first}{how_to_read(faults, key, meant)}", meant if is_given else ""
    if name in _INSTEAD:
        return _instead(name), ""
    own = [*faults.variables.top, *sorted(faults.variables.inner), *faults.inputs.keys, *workflow.by_key]
    suggestion = workflow.nearest(name, [*own, *typos_of(name, sorted(GIVEN_NAMES))])
    return advice(suggestion), suggestion
