import re
from collections.abc import Iterator

from ...diagnostics import Severity
from ...model import loops, templates
from ...model.analysis import Analysis, Finding
from ...model.parts import Block
from ...model.paths import DataPath
from ...model.results import EXTRACTED, ValueShape
from ...wording import quote
from ..rule import rule
from ..suggestions import KINDS, is_response

_LAST_FILTER = re.compile(r"\|\s*(tojson|json|string|join|trim|length|count|int)\s*(?:\([^()]*\)\s*)?\Z")


@rule("not-a-list", Severity.WARNING)
def not_a_list(workflow: Analysis) -> Iterator[Finding]:
    """A for_loop goes over something that is not a list, such as a whole HTTP result, so it makes one pass."""
    for loop in workflow.of_type("for_loop"):
        if fault := _filtered(loop) or _shaped(workflow, loop):
            what, hint, suggestion = fault
            field = loops.REFERENCE if loop.text(loops.REFERENCE) else "loop_over_parameter_key"
            hint = hint or f"set {loops.REFERENCE} to {quote(suggestion)}"
            message = f"{loop} goes over {what}, so it makes one pass with all of that as the item; {hint}"
            yield Finding(loop, (field,), message, suggestion if field == loops.REFERENCE else "")


def _filtered(loop: Block) -> tuple[str, str, str] | None:
    expression = loops.reference_expression(loop.text(loops.REFERENCE))
    last = _LAST_FILTER.search(expression, max(0, len(expression) - 200))
    if not last or type(templates.only_expression(f"{{{{ {expression} }}}}")).__name__ != "Filter":
        return None
    if last[1] in ("length", "count", "int"):
        return f'the number that "| {last[1]}" gives', "", f"{{{{ range({expression}) | list }}}}"
    return f'the text that "| {last[1]}" gives', "", f"{{{{ {expression[: last.start()].strip()} }}}}"


def _shaped(workflow: Analysis, loop: Block) -> tuple[str, str, str] | None:
    path, shape = workflow.shapes.of_list(loop)
    if path is None or shape.type in ("", "array"):
        return None
    what = f"{quote(str(path))}, which is {KINDS[shape.type]}"
    if is_response(shape):
        hint = f"set {loops.REFERENCE} to {quote(f'{path}.body')}, or to the list within that"
        return f"{quote(str(path))}, which is the whole HTTP result", hint, f"{path}.body"
    if shape.type == "object":
        steps = _steps_to_list(shape)
        return (what, "", str(DataPath(path.name, (*path.steps, *steps)))) if steps else None
    if shape.type == "number":
        return what, "", f"{{{{ range({path}) | list }}}}"
    is_parameter = path.name in workflow.by_key
    return what, 'give the parameter the type "json"' if is_parameter else "make a list of it in a code block", ""


def _steps_to_list(shape: ValueShape) -> tuple[str, ...]:
    """A mapping that holds no list may be meant as the only item."""
    if EXTRACTED in shape.fields:
        return (EXTRACTED, *_steps_to_list(shape.fields[EXTRACTED]))
    return next(((name,) for name, inner in shape.fields.items() if inner.type == "array"), ())
