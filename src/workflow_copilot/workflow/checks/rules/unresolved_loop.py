import json
from collections.abc import Iterator
from typing import Any

from ...diagnostics import Severity
from ...model import loops, templates
from ...model.analysis import Analysis, Finding
from ...model.parts import Block
from ...model.paths import is_plain
from ...wording import quote
from ..rule import rule

# These give an iterator or a view, which cannot be written as JSON.
_LAZY_FILTERS = frozenset(
    ["map", "select", "reject", "selectattr", "rejectattr", "unique", "reverse", "batch", "slice", "items"]
)
_LAZY_CALLS = frozenset(["range", "keys", "values", "items"])


@rule("unresolved-loop", Severity.WARNING)
def unresolved_loop(workflow: Analysis) -> Iterator[Finding]:
    """A loop's reference is written in a way that Skyvern cannot resolve, such as `x or []`."""
    for loop in workflow.of_type("for_loop"):
        reference = loop.text(loops.REFERENCE)
        if not reference or is_plain(loops.reference_expression(reference)) or reference in workflow.template_errors:
            continue
        if _is_description(workflow, reference) or not (fault := _fault(reference)):
            continue
        cause, suggestion = fault
        hint = f"write {quote(suggestion)}" if suggestion else "write one expression, or make the list in a code block"
        message = f"{loop} cannot resolve its {loops.REFERENCE}, since {cause}, so {_effect(loop)}; {hint}"
        yield Finding(loop, (loops.REFERENCE,), message, suggestion)


def _is_description(workflow: Analysis, reference: str) -> bool:
    """Words for a model, such as "links or buttons", may happen to be valid Jinja."""
    if templates.has_template(reference) or any(sign in reference for sign in "[(|"):
        return False
    names = (found.name for found in templates.references(f"{{{{ {reference} }}}}"))
    return not any(workflow.defines(name) for name in names)


def _fault(reference: str) -> tuple[str, str] | None:
    """The cause, and the spelling that works."""
    expression = loops.reference_expression(reference)
    node = templates.only_expression(loops.reference_templates(reference)[0])
    if node is None:
        if not templates.has_template(reference):
            return None
        tag = templates.TAG.fullmatch(reference.strip())
        inside = (tag["expression"] or "").strip("-+ \t\r\n") if tag else ""
        if inside.endswith("}"):
            return "Skyvern cuts all braces off its ends", _braced(f"({inside})")
        return "Skyvern takes one expression, with nothing around its braces, not even a line break", _braced(inside)
    if type(node).__name__ != "Filter":
        whole = templates.only_expression(f"{{{{ {expression} }}}}")
        if type(node).__name__ == "CondExpr" and _prints_json(node.expr1) and not _is_lazy(whole):
            return None
        cause = 'Skyvern appends "| tojson", which takes only the last part of it'
        return cause, _braced(f"({expression.strip()}){' | list' if _is_lazy(whole) else ''}")
    if _is_lazy(node.node):
        return "it gives an iterator and not a list", _braced(f"{expression.strip()} | list")
    return None


def _is_lazy(node: Any) -> bool:
    todo = [node]
    while todo:
        match type(node := todo.pop()).__name__:
            case "Filter" if node.name in ("default", "d"):
                todo.append(node.node)
            case "Filter" if node.name in _LAZY_FILTERS:
                return True
            case "Call" if getattr(node.node, "attr", getattr(node.node, "name", "")) in _LAZY_CALLS:
                return True
            case "Or":
                todo += [node.left, node.right]
            case "CondExpr":
                todo += [node.expr1, node.expr2]
    return False


def _prints_json(node: Any) -> bool:
    """As `[]`, `[1, 2]` and `x | tojson` do."""
    if type(node).__name__ == "List":
        values = [getattr(item, "value", None) for item in node.items]
        return repr(values) == json.dumps(values, default=str)
    return type(node).__name__ == "Filter" and node.name == "tojson"


def _braced(expression: str) -> str:
    return f"{{{{ {expression} }}}}" if expression else ""


def _effect(loop: Block) -> str:
    return "a model guesses the list from the page" if loops.asks_model(loop.text(loops.REFERENCE)) else "it fails"
