"""The rules on data shapes."""

import ast
import re
from collections.abc import Iterable, Iterator
from functools import cache

from ...diagnostics import Severity
from ...format.schema import CRITERIA, LOOP_VARIABLES
from ...model.analysis import Analysis, Finding, Use
from ...model.loops import REFERENCE
from ...model.names import follow
from ...model.paths import DataPath, code_paths, comparisons, template_paths
from ...model.references import listed_keys
from ...model.results import ValueShape, failure_fields
from ...wording import format_path, quote
from ..rule import rule
from ..suggestions import cure_for

# Without one of these, a template takes nothing but the fields that are written right after a name.
_INDIRECT = re.compile(r"attr|groupby|\.get\(|\)[.\[]|\[\s*[-:A-Za-z_]|\[\d+:|%[-+]?\s*(?:for|set)\b")
_FALLBACK = re.compile(r"\b(?:or|defined|else)\b|(?:default|get)\([^()]*\w[.\[]")


@rule("unknown-output-field", Severity.WARNING)
def unknown_output_field(workflow: Analysis) -> Iterator[Finding]:
    """A template or code takes a field that a result, a loop's item or a parameter cannot have."""
    for use in _suspects(workflow):
        paths = [path for path in template_paths(workflow.template_to_parse(use)) if path.name == use.name]
        yield from _dead_ends(workflow, use, workflow.shapes.of_name(use.name, use.part.block), paths)
    for use, shape, paths in _read_by_code(workflow):
        yield from _dead_ends(workflow, use, shape, paths)
    yield from _summary_status(workflow)


def _suspects(workflow: Analysis) -> Iterable[Use]:
    """Parsing is slow, so the tokens decide which names are worth it. Each is given once for a string."""
    found: dict[Use, None] = {}
    template, is_indirect = "", False
    for use in workflow.template_uses:
        if use.template is not template:
            template, is_indirect = use.template, bool(_INDIRECT.search(use.template))
        if use.attributes or is_indirect:
            shape = workflow.shapes.of_name(use.name, use.part.block)
            if shape.type and (is_indirect or follow(shape, use.attributes)[1] < len(use.attributes)):
                found[use._replace(attributes=())] = None
    return found


def _read_by_code(workflow: Analysis) -> Iterator[tuple[Use, ValueShape, list[DataPath]]]:
    for block, tree in workflow.code.items():
        code = block.text("code")
        shapes = {key: workflow.shapes.of_name(key, block) for key in listed_keys(block) if key in code}
        names = {key for key, shape in shapes.items() if shape.type in ("object", "array")}
        paths = code_paths(tree, names) if names and isinstance(tree, ast.Module) else []
        for name in dict.fromkeys(path.name for path in paths):
            yield Use(block, ("code",), name, template=code), shapes[name], [p for p in paths if p.name == name]


def _dead_ends(workflow: Analysis, use: Use, root: ValueShape, paths: list[DataPath]) -> Iterator[Finding]:
    ends = {path: follow(root, path.steps) for path in paths}
    sound = [path.steps for path, (_, count) in ends.items() if count == len(path.steps)]
    if len(sound) == len(ends):
        return
    may_fall_back, tests_first = _FALLBACK.search(use.template), "defined" in use.template
    reported = set()
    for path in sorted(ends, key=lambda path: -len(path.steps)):
        shape, count = ends[path]
        if count == len(path.steps) or path.steps[0] in LOOP_VARIABLES:  # loop-variable judges those.
            continue
        base, step, is_last = path.steps[:count], path.steps[count], count + 1 == len(path.steps)
        # As in `a.total or a.body.total`, which tries two places.
        has_fallback = may_fall_back and any(other != base[: len(other)] for other in sound[:20])
        if (base, step) in reported or (has_fallback and (is_last or tests_first)):
            continue
        reported.add((base, step))
        cause, hint, suggestion = cure_for(workflow, use.part.block, path, shape, count)
        taken = f"{quote(step) if isinstance(step, str) else 'an item'} from {quote(str(DataPath(path.name, base)))}"
        message = f"{format_path(use.steps)} of {use.part} takes {taken}, but {cause}, so {_effect(use, is_last)}{hint}"
        yield Finding(use.part, use.steps, message, suggestion, needle=step if isinstance(step, str) else path.name)


def _effect(use: Use, is_last: bool) -> str:
    if use.steps == (REFERENCE,):
        return "the loop does not find its list"
    if not use.in_template:
        return "the code does not find it"
    if is_last:
        return "it is always empty"
    return "the condition cannot be evaluated" if use.part.shape is CRITERIA else "the block fails"


def _summary_status(workflow: Analysis) -> Iterator[Finding]:
    uses = [
        use for use in workflow.template_uses if use.attributes == ("status",) and use.name == "workflow_run_summary"
    ]
    if uses and not any(
        workflow.shapes.of_result(block).at("status") or "status" in failure_fields(block) for block in workflow.blocks
    ):
        for use in uses:
            fault = 'whose status is that of the last browser task, and with none it is "None"'
            yield use.finding(f"{fault}; test the result of the block that matters, such as its status_code")


# Only a template that compares with a constant of the other type is worth parsing.
_SIGN = r"(?:[<>]=?|[=!]=)"
_COMPARES = re.compile("[<>=]")
_WITH_OTHER_TYPE = {
    "string": re.compile(rf"{_SIGN} *\d|\d *{_SIGN}"),
    "number": re.compile(rf"""{_SIGN} *['"]|['"] *{_SIGN}"""),
    "boolean": re.compile(rf"""{_SIGN} *['"]|['"] *{_SIGN}"""),
}


@rule("mismatched-comparison", Severity.WARNING)
def mismatched_comparison(workflow: Analysis) -> Iterator[Finding]:
    """Text, such as a string parameter or a CSV cell, is compared with a number, or a number with text."""
    comparing = {text for _, text in workflow.templates if _COMPARES.search(text)}
    search = cache(re.Pattern.search)
    for use in workflow.template_uses if comparing else ():
        if use.template not in comparing:
            continue
        kind = workflow.shapes.of_path(use.path, use.part.block).type
        if kind not in _WITH_OTHER_TYPE or not search(_WITH_OTHER_TYPE[kind], use.template):
            continue
        for path, sign, constant, is_cast in comparisons(workflow.template_to_parse(use)):
            if path != use.path or is_cast or sign in ("in", "notin"):
                continue
            if kind == "string" and type(constant) in (int, float):
                fault, suggestion = "is text, with a number", f"{path} | float"
                hint = f"write {quote(suggestion)}"
            elif kind != "string" and isinstance(constant, str) and constant:
                fault, suggestion = f"is a {kind}, with text", ""
                hint = f"take the quotes off {quote(constant)}"
            else:
                continue
            effect = "they are never equal" if sign in ("eq", "ne") else "it cannot be evaluated"
            message = f"{format_path(use.steps)} of {use.part} compares {quote(str(path))}, which {fault}"
            yield Finding(use.part, use.steps, f"{message}, so {effect}; {hint}", suggestion, needle=use.name)
            break
