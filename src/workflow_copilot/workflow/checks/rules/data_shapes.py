"""These rules compare how a template or code uses a value with the value's shape: its known type and fields.

The shape of a block's result comes from the block's type, its `data_schema` or `json_schema`, or the keys that its code
returns. It is followed through a loop's item, `{% for %}`, `{% set %}` and filters such as `map` and `first`.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from ...diagnostics import Severity
from ...format.schema import CRITERIA, LOOP_VARIABLES, Role
from ...format.spellings import typos_of
from ...model.analysis import Analysis, Finding, Use
from ...model.code.input_paths import expected_paths
from ...model.loops import REFERENCE
from ...model.names import ITEM_NAMES, follow
from ...model.parts import Block
from ...model.paths import DataPath, Step, comparisons, template_paths
from ...model.results import failure_fields
from ...model.shapes import EXTRACTED, UNKNOWN, ValueShape
from ...wording import advice, quote
from ..rule import rule
from .code import code_finding
from .loops import OUTER_ITEM

# Authors often expect a result to be wrapped in a field of one of these names.
_WRAPPERS = ("output", EXTRACTED, "output_value", "body", "result", "data", "json", "response", "llm_response")
# Syntax that reads a field indirectly. Without it, a template reads only the fields written right after a name.
_INDIRECT = re.compile(r"attr|groupby|\.get\(|\)[.\[]|\[\s*[-:A-Za-z_]|\[\d+:|%[-+]?\s*(?:for|set)\b")
_FALLBACK = re.compile(r"\b(?:or|defined|else)\b|(?:default|get)\([^()]*\w[.\[]")


@rule("unknown-output-field", Severity.WARNING)
def unknown_output_field(workflow: Analysis) -> Iterator[Finding]:
    """A template or code reads a field that a block's result, a loop's item or a parameter cannot have.

    The value is always empty, or the block fails.

    Example:
          blocks:
            - {block_type: http_request, label: get, url: example.com}
        -   - {block_type: task, label: write, navigation_goal: "Write to {{ get_output.email }}"}
        +   - {block_type: task, label: write, navigation_goal: "Write to {{ get_output.body.email }}"}
    """
    for use in _suspect_uses(workflow):
        paths = [path for path in template_paths(workflow.template_to_parse(use)) if path.name == use.name]
        shape = workflow.shapes.of_name(use.name, use.part.block)
        for _, fault, suggestion, needle in _missing_fields(workflow, use, shape, paths):
            yield Finding(use.part, use.steps, f"{use.part.name_of(use.steps)} {fault}", suggestion, needle=needle)
    yield from _missing_in_code(workflow)
    yield from _empty_summary_status(workflow)


def _suspect_uses(workflow: Analysis) -> Iterable[Use]:
    """Return the names in templates that may read a nonexistent field, so that only those templates are parsed."""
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


def _missing_in_code(workflow: Analysis) -> Iterator[Finding]:
    """Yield a finding for each field that code reads from a parameter or result which cannot have it."""
    for block, faults in workflow.code_faults.items():
        code = block.text("code")
        shapes = {key: workflow.shapes.of_name(key, block) for key in faults.inputs.keys if key in code}
        names = {key for key, shape in shapes.items() if shape.type in ("object", "array")}
        lines = expected_paths(faults.variables, names) if names else {}
        for name in dict.fromkeys(path.name for path in lines):
            use, paths = Use(block, ("code",), name), [path for path in lines if path.name == name]
            for path, fault, suggestion, _ in _missing_fields(workflow, use, shapes[name], paths):
                yield code_finding(workflow, block, lines[path], fault, suggestion)


def _missing_fields(
    workflow: Analysis, use: Use, root: ValueShape, paths: list[DataPath]
) -> Iterator[tuple[DataPath, str, str, str]]:
    """Yield each path that reads what the shape `root` cannot have, with the fault, a suggestion and a word to show."""
    ends = {path: follow(root, path.steps) for path in paths}
    valid = [path.steps for path, (_, count) in ends.items() if count == len(path.steps)]
    if len(valid) == len(ends):
        return
    may_fall_back, tests_first = _FALLBACK.search(use.template), "defined" in use.template
    reported = set()
    for path in sorted(ends, key=lambda path: -len(path.steps)):
        shape, count = ends[path]
        if count == len(path.steps) or path.steps[0] in LOOP_VARIABLES:  # loop-variable reports those.
            continue
        base, step, is_last = path.steps[:count], path.steps[count], count + 1 == len(path.steps)
        # As in `a.total or a.body.total`, which tries two places.
        has_fallback = may_fall_back and any(other != base[: len(other)] for other in valid[:20])
        if (base, step) in reported or (has_fallback and (is_last or tests_first)):
            continue
        reported.add((base, step))
        cause, hint, suggestion = _explain(workflow, use, path, shape, count)
        taken = f"{quote(step) if isinstance(step, str) else 'an item'} from {quote(str(DataPath(path.name, base)))}"
        fault = f"takes {taken}, but {cause}, so {_effect(use, is_last)}{hint}"
        yield path, fault, suggestion, step if isinstance(step, str) else path.name


def _effect(use: Use, is_last: bool) -> str:
    """Return the words for what goes wrong when a missing field is read. `is_last` means that it ends its path."""
    if use.steps == (REFERENCE,):
        return "the loop does not find its list"
    if not use.in_template:
        return "the code does not find it"
    return "it is always empty" if is_last else effect_of_an_error(use)


def effect_of_an_error(use: Use) -> str:
    """Return the words for what goes wrong when the template of this use raises an error."""
    if use.part.shape.has_role(use.steps[0], Role.SURVIVES_ERRORS):
        return "that text is not filled in"
    return "the condition cannot be evaluated" if use.part.shape is CRITERIA else "the block fails"


def _empty_summary_status(workflow: Analysis) -> Iterator[Finding]:
    """Yield a finding for each use of `workflow_run_summary.status`, if no block's result has a status."""
    uses = [
        use for use in workflow.template_uses if use.attributes == ("status",) and use.name == "workflow_run_summary"
    ]
    if uses and not any(
        workflow.shapes.of_result(block).at("status") or "status" in failure_fields(block) for block in workflow.blocks
    ):
        for use in uses:
            fault = 'whose status comes from the last browser task, so in a workflow without one it is "None"'
            yield use.finding(f"{fault}; test the result of the block that matters, such as its status_code")


class _Explanation(NamedTuple):
    """The parts of a message that say why a field does not exist, and what to write instead."""

    cause: str
    """The reason, which follows "but" in the message."""
    hint: str
    suggestion: str = ""


def _explain(workflow: Analysis, use: Use, path: DataPath, shape: ValueShape, count: int) -> _Explanation:
    """Explain why `path.steps[count]` does not exist in `shape`, the shape of the path up to that step."""
    step, rest = path.steps[count], path.steps[count + 1 :]
    is_python = use.steps == ("code",) and not use.in_template

    def instead(cause: str, *steps: Step) -> _Explanation:
        whole = DataPath(path.name, (*path.steps[:count], *steps, *rest))
        meant = whole.in_python() if is_python else str(whole)
        return _Explanation(cause, advice(meant), meant)

    if _is_outer_field(workflow, use.part.block, path, count):
        return _Explanation(
            "that is the innermost loop's item, and the field belongs to an outer loop's item", f"; {OUTER_ITEM}"
        )
    if (levels := _depth_to_loop_entries(shape)) is not None:
        cause = "a loop's result is a list of passes, each a list with an entry for every block that ran"
        if step in ("output_value", "loop_value"):
            return instead(cause, *[0] * levels, step)
        names_a_block = step in workflow.by_label or workflow.output_of(str(step))
        kept = [] if names_a_block or step in ("output", "outputs", "result", "results") else [step]
        return instead(f"{cause}, whose result is under output_value", *[0] * levels, "output_value", *kept)
    if shape.is_http_result:
        return instead(
            "an HTTP result has the answer under body, and its status in status_code",
            *_meant_in_http_result(shape, step),
        )
    if EXTRACTED in shape.fields and not shape.origin:
        if step == "output" and count == 0 and not is_python:
            bare = str(DataPath(path.name.removesuffix("_output"), path.steps))
            whole = str(DataPath(path.name, (EXTRACTED, *rest)))
            return _Explanation(
                "only the bare label, without _output, has .output", f"; write {quote(bare)} or {quote(whole)}", bare
            )
        producer = workflow.producer_of(path.name)
        extracts = producer is None or producer.type in ("extraction", "task", "task_v2")
        if extracts and (steps := _meant_in_extraction(workflow, shape, step)):
            return instead(f"what a block extracts is under {EXTRACTED}", *steps)
    if step in _WRAPPERS and (count == 0 or rest) and follow(shape, rest)[1] == len(rest):
        return instead(f"it has no .{step}, and holds the data itself")
    if shape.type == "array":
        return instead("it is a list, and only its items have fields", 0, step)
    if shape.type != "object":
        is_parameter = count == 0 and path.name in workflow.by_key
        hint = '; give the parameter the type "json"' if is_parameter else "; use it as it is"
        return _Explanation(f"it is {shape.in_words}, which has no fields", hint)
    if not isinstance(step, str):
        return _Explanation("it is a mapping, and not a list", advice("", shape.fields) or "; take a field by its name")
    cause = f"its {shape.origin} gives no such field" if shape.origin else "it has no such field"
    suggestion = workflow.nearest(step, shape.fields)
    return _Explanation(cause, advice(suggestion, shape.fields), suggestion)


def _is_outer_field(workflow: Analysis, reader: Block | None, path: DataPath, count: int) -> bool:
    outer = reader.loops[1:] if reader and count == 0 and path.name in ITEM_NAMES else []
    return any(path.steps[0] in workflow.shapes.of_item(loop).fields for loop in outer)


def _depth_to_loop_entries(shape: ValueShape) -> int | None:
    """A loop's result is a list of lists of entries. Return how many indexes lead from `shape` to an entry, or None."""
    for levels in range(3):
        if "output_parameter" in shape.fields:
            return levels
        shape = shape.item or UNKNOWN
    return None


def _meant_in_http_result(shape: ValueShape, step: Step) -> list[Step]:
    """Return what was probably meant by a field that an HTTP result lacks, such as ["body", "id"] for "id"."""
    if step in ("output", EXTRACTED, "json", "text", "content", "response"):
        return ["body"]
    if step in ("status", "statusCode"):
        return ["status_code"]
    return [*typos_of(str(step), shape.fields)[:1]] or ["body", step]


def _meant_in_extraction(workflow: Analysis, shape: ValueShape, step: Step) -> list[Step]:
    """Return the path under `extracted_information` that a missing field probably meant, or [] if there is none."""
    extracted = shape.fields[EXTRACTED]
    if step in extracted.fields or not isinstance(step, str):
        return [EXTRACTED, step]
    if field := workflow.nearest(step, extracted.fields):
        return [EXTRACTED, field]
    if step in _WRAPPERS or step.startswith("extracted"):
        return [EXTRACTED]
    if (
        extracted.is_closed
        or typos_of(step, shape.fields)
        or (not extracted.origin and workflow.nearest(step, shape.fields))
    ):
        return []
    return [EXTRACTED, 0, step] if extracted.type == "array" else [EXTRACTED, step]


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
    """Text, such as a string parameter or a CSV cell, is compared with a number, or a number with text.

    The two are never equal, and `<` or `>` between them cannot be evaluated.

    Example:
          parameters: [{parameter_type: workflow, key: price, workflow_parameter_type: string}]
        - blocks: [{block_type: task, label: buy, navigation_goal: "Buy {{ 1 if price > 100 else 2 }}"}]
        + blocks: [{block_type: task, label: buy, navigation_goal: "Buy {{ 1 if price | float > 100 else 2 }}"}]
    """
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
            message = f"{use.part.name_of(use.steps)} compares {quote(str(path))}, which {fault}"
            yield Finding(use.part, use.steps, f"{message}, so {effect}; {hint}", suggestion, needle=use.name)
            break
