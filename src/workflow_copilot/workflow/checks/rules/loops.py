"""These rules find faults in the list that a loop goes over, and in the variables that it gives to its blocks.

A loop's reference is its `loop_variable_reference`. A context parameter gets the field named like its own key from
another parameter or a result, which is its source.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from ...diagnostics import Severity
from ...format.schema import CRITERIA, LOOP_TYPES, LOOP_VARIABLES
from ...model import loops, templates
from ...model.analysis import Analysis, Finding, Use
from ...model.blocks import TASK_TYPES
from ...model.blocks.browser import extracts_nothing
from ...model.code.syntax import words
from ...model.parts import Block, Parameter
from ...model.paths import DataPath, is_plain
from ...model.references import key_or_text_places, listed_keys
from ...model.shapes import EXTRACTED, SAVED_FILE, ValueShape
from ...wording import quote
from ..rule import rule

OUTER_ITEM = "to keep an outer item, return it from a code block before the inner loop, and read that block's result"
_AFTER_THE_LOOP = "move the block into the loop, or read the items from the loop's result"


@rule("loop-variable", Severity.WARNING)
def loop_variable(workflow: Analysis) -> Iterator[Finding]:
    """`current_value`, `current_item` or `current_index` is used where no loop provides it.

    Only the innermost loop's values exist, and only inside it. Those of an outer or finished loop cannot be read.

    Example:
          blocks:
            - block_type: for_loop
              label: each
              loop_variable_reference: every product
        -     loop_blocks: [{block_type: task, label: buy, navigation_goal: "Buy {{ each.current_value }}"}]
        +     loop_blocks: [{block_type: task, label: buy, navigation_goal: "Buy {{ current_value }}"}]
    """
    for use in workflow.template_uses:
        name, block = use.name, use.part.block
        if use.attributes and use.attributes[0] in LOOP_VARIABLES and block and name not in workflow.by_key:
            owner = workflow.by_label.get(name) or workflow.output_of(name)
            # A block finds the loop's variables under its own label as well, but under no other.
            if owner and name != block.label:
                yield from _taken_from_a_block(workflow, use, block, owner)
                continue
            name = str(use.attributes[0]) if owner else name
        if name not in LOOP_VARIABLES or name in workflow.by_key or name in workflow.by_label or use.guarded:
            continue
        is_condition = use.part.shape is CRITERIA and block is not None and block.type == "while_loop"
        loop = block if is_condition else block.scope.loop if block else None
        if loop is None:
            hint = _AFTER_THE_LOOP if workflow.of_type(*LOOP_TYPES) else "put the block in a for_loop"
            yield use.finding(f"but is not inside a loop, so there is no such value; {hint}")
        elif loop.type == "while_loop" and name != "current_index":
            hint = OUTER_ITEM if loop.scope.loop else "to go over a list, use a for_loop"
            yield use.finding(f'but its innermost loop is a while_loop, which has only "current_index"; {hint}')


def _taken_from_a_block(workflow: Analysis, use: Use, block: Block, owner: Block) -> Iterator[Finding]:
    """Yield the finding for a loop variable that is taken from another block, as in `outer.current_value`."""
    variable = str(use.attributes[0])
    if owner.type == "code" and workflow.shapes.of_result(owner).at(variable):
        return  # The code may give a field of that name.
    if owner in block.loops[1:]:
        yield use.finding(f"which has no {variable}, and an inner loop hides an outer loop's item; {OUTER_ITEM}")
    elif block.scope.loop and (owner is block.scope.loop or not owner.body):
        yield use.finding(f"which has no {variable}; write just {quote(variable)} for the innermost loop", variable)
    else:
        yield use.finding(f"which has no {variable} outside its loop; {_AFTER_THE_LOOP}")


@rule("unfilled-context", Severity.WARNING)
def unfilled_context(workflow: Analysis) -> Iterator[Finding]:
    """A context parameter is used where Skyvern gives it no value.

    It has no value outside the loop over its source, if no block in that loop lists it, or if it comes from a result
    that has no such field. If its source is a browser task that extracts nothing, it also fails that task.

    Example:
          parameters:
            - {parameter_type: workflow, key: shops, workflow_parameter_type: json}
            - {parameter_type: context, key: site, source_parameter_key: shops}
          blocks:
            - block_type: for_loop
              label: each
              loop_over_parameter_key: shops
        -     loop_blocks: [{block_type: task, label: buy, url: "{{ site }}"}]
        +     loop_blocks: [{block_type: task, label: buy, url: "{{ site }}", parameter_keys: [site]}]
    """
    contexts = {key: parameter for key, parameter in workflow.by_key.items() if parameter.type == "context"}
    if not contexts:
        return
    for parameter in contexts.values():
        task = workflow.output_of(parameter.text("source_parameter_key"))
        if task and task.type in TASK_TYPES and task.type != "extraction" and extracts_nothing(task):
            harm = f"{parameter} takes its value from {task}, which extracts no data, so that block fails once it acts"
            advice = f"remove the parameter, and read {quote(task.label + '_output')} in a template"
            yield Finding(parameter, ("source_parameter_key",), f"{harm}; {advice}")
    listed = [use for use in workflow.key_uses if use.name in contexts and _reads_what_it_lists(use)]
    sources = _LoopSources(workflow)
    reported = set()
    for use in (*workflow.template_uses, *listed):
        block = use.part.block
        if use.name in contexts and block and (block, use.name) not in reported:
            reported.add((block, use.name))
            if fault := _context_fault(workflow, sources, contexts[use.name], block):
                yield use.finding(*fault)


def _reads_what_it_lists(use: Use) -> bool:
    """Return whether a block uses this key of its `parameter_keys`: a browser task always does, code if it names it."""
    block = use.part.block
    if block is None or use.steps[0] != "parameter_keys":
        return False
    return block.type in TASK_TYPES or use.name in words(block.text("code"))


class _LoopSources:
    """Finds the key that each for_loop goes over, and the context parameters that the loop gives a value ("fills").

    A loop fills a context parameter if it goes over that parameter's source and a block inside it lists the parameter.
    """

    def __init__(self, workflow: Analysis) -> None:
        self.keys = {loop: loops.source_key(workflow, loop) for loop in workflow.of_type("for_loop")}
        self._listed: dict[Block, set[str]] = {}

    def around(self, block: Block, source: str) -> list[Block]:
        return [loop for loop in block.loops if self.keys.get(loop) == source]

    def fills(self, loop: Block, key: str) -> bool:
        if loop not in self._listed:
            self._listed[loop] = {name for block in loop.walk()[1:] for name in self._keys_of(block)}
        return key in self._listed[loop]

    def _keys_of(self, block: Block) -> list[str]:
        listed = listed_keys(block) if "parameter_keys" in block.shape.fields else []
        return [*listed, *(place.text for place in key_or_text_places(block)), self.keys.get(block, "")]


def _context_fault(
    workflow: Analysis, sources: _LoopSources, parameter: Parameter, block: Block
) -> tuple[str, str] | None:
    """If a context parameter has no value in `block`, return the reason and a suggested replacement. Else None."""
    key, source = parameter.key, parameter.text("source_parameter_key")
    around = sources.around(block, source)
    if key in workflow.by_label or any(sources.fills(loop, key) for loop in around):
        return None
    path = workflow.shapes.source_path(source, block)
    shape = workflow.shapes.of_path(path, block)
    is_result = source not in workflow.by_key
    if is_result and not workflow.output_of(source):
        return None  # unknown-parameter reports it.
    if around and not (is_result and shape.type == "object"):
        meant = str(DataPath("current_value", (key,))) if around[0] is block.scope.loop else ""
        hints = [f"write {quote(meant)}"] if meant else []
        hints.append("add it to the parameter_keys of a block in the loop")
        return f"a context parameter that {around[0]} fills only if a block lists it; {', or '.join(hints)}", meant
    if not is_result:
        meant = str(DataPath(source, (key,)))
        fault = f"a context parameter that is filled only in a loop over {quote(source)}, but it is used outside one"
        if source in sources.keys.values():
            return f"{fault}; move the block into that loop", ""
        return f"{fault}; write {quote(meant)}", meant
    if shape.type == "object" and shape.at(key) is None:
        field = workflow.nearest(key, shape.fields)
        steps = ("body", key) if shape.is_http_result else (field,) if field else ()
        meant = str(DataPath(source, (*path.steps, *steps))) if steps else ""
        hint = f"write {quote(meant)}" if meant else "name the parameter like one of its fields"
        return f"a context parameter that is always null, since {quote(str(path))} has no such field; {hint}", meant
    return None


# These give an iterator or a view, which cannot be written as JSON.
_LAZY_FILTERS = frozenset(
    ["map", "select", "reject", "selectattr", "rejectattr", "unique", "reverse", "batch", "slice", "items"]
)
_LAZY_CALLS = frozenset(["range", "keys", "values", "items"])


@rule("unresolved-loop", Severity.WARNING)
def unresolved_loop(workflow: Analysis) -> Iterator[Finding]:
    """A `loop_variable_reference` is written in a way that Skyvern cannot resolve, such as `rows or []`.

    A model then guesses the list from the page, or the loop fails.

    Example:
          blocks:
            - block_type: for_loop
              label: each
        -     loop_variable_reference: "{{ range(3) }}"
        +     loop_variable_reference: "{{ range(3) | list }}"
              loop_blocks: [{block_type: task, label: buy}]
    """
    for loop in workflow.of_type("for_loop"):
        reference = loop.text(loops.REFERENCE)
        if not reference or reference in workflow.template_errors or not (fault := _why_unresolved(workflow, loop)):
            continue
        cause, suggestion = fault
        hint = f"write {quote(suggestion)}" if suggestion else "write one expression, or make the list in a code block"
        effect = "a model guesses the list from the page" if loops.asks_model(reference) else "it fails"
        message = f"{loop} cannot resolve its {loops.REFERENCE}, since {cause}, so {effect}; {hint}"
        yield Finding(loop, (loops.REFERENCE,), message, suggestion)


def _why_unresolved(workflow: Analysis, loop: Block) -> tuple[str, str] | None:
    reference = loop.text(loops.REFERENCE)
    path, shape = workflow.shapes.of_list(loop)
    if path and shape.item == SAVED_FILE:
        is_whole = not path.is_list and path.steps[-1:] == ("downloaded_files",)
        urls = path._replace(steps=(*path.steps[:-1], "downloaded_file_urls"))
        return "each file in downloaded_files has a time, which is not JSON", str(urls) if is_whole else ""
    if is_plain(loops.reference_expression(reference)) or _is_description(workflow, reference):
        return None
    return _reference_fault(reference)


def _is_description(workflow: Analysis, reference: str) -> bool:
    """Return whether a loop's reference is prose for a model, such as "links or buttons", even if it is valid Jinja."""
    if templates.has_template(reference) or any(sign in reference for sign in "[(|"):
        return False
    names = (found.name for found in templates.references(f"{{{{ {reference} }}}}"))
    return not any(workflow.defines(name) for name in names)


def _reference_fault(reference: str) -> tuple[str, str] | None:
    """If Skyvern cannot evaluate a loop's reference, return the reason and a corrected reference. Else None."""
    expression = loops.reference_expression(reference)
    node = templates.only_expression(loops.reference_templates(reference)[0])
    if node is None:
        if not templates.has_template(reference):
            return None
        tag = templates.TAG.fullmatch(reference.strip())
        inside = (tag["expression"] or "").strip("-+ \t\r\n") if tag else ""
        if inside.endswith("}"):
            return "Skyvern strips every brace from both its ends", _braced(f"({inside})")
        return "Skyvern takes one expression, with nothing around its braces, not even a line break", _braced(inside)
    if type(node).__name__ != "Filter":
        whole = templates.only_expression(f"{{{{ {expression} }}}}")
        if type(node).__name__ == "CondExpr" and _prints_json(node.expr1) and not _is_lazy(whole):
            return None
        cause = 'Skyvern appends "| tojson", which applies only to its last operand'
        return cause, _braced(f"({expression.strip()}){' | list' if _is_lazy(whole) else ''}")
    if _is_lazy(node.node):
        return "it gives an iterator and not a list", _braced(f"{expression.strip()} | list")
    return None


def _is_lazy(node: Any) -> bool:
    """Return whether a Jinja expression may give an iterator or a dict view, which `tojson` refuses, and not a list."""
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
    """Return whether an expression renders as valid JSON by itself, as `[1, 2]` and `x | tojson` do."""
    if type(node).__name__ == "List":
        values = [getattr(item, "value", None) for item in node.items]
        return repr(values) == json.dumps(values, default=str)
    return type(node).__name__ == "Filter" and node.name == "tojson"


def _braced(expression: str) -> str:
    return f"{{{{ {expression} }}}}" if expression else ""


_LAST_FILTER = re.compile(r"\|\s*(tojson|json|string|join|trim|length|count|int)\s*(?:\([^()]*\)\s*)?\Z")


@rule("not-a-list", Severity.WARNING)
def not_a_list(workflow: Analysis) -> Iterator[Finding]:
    """A `for_loop` goes over something that is not a list, such as a whole HTTP result.

    The loop makes one pass, with the whole value as its item.

    Example:
          blocks:
            - {block_type: http_request, label: get, url: example.com}
            - block_type: for_loop
              label: each
        -     loop_variable_reference: get_output
        +     loop_variable_reference: get_output.body
              loop_blocks: [{block_type: task, label: buy}]
    """
    for loop in workflow.of_type("for_loop"):
        if fault := _fault_of_filter(loop) or _fault_of_shape(workflow, loop):
            what, hint, suggestion = fault
            field = loops.REFERENCE if loop.text(loops.REFERENCE) else "loop_over_parameter_key"
            hint = hint or f"set {loops.REFERENCE} to {quote(suggestion)}"
            message = f"{loop} goes over {what}, so it makes one pass with all of that as the item; {hint}"
            yield Finding(loop, (field,), message, suggestion if field == loops.REFERENCE else "")


def _fault_of_filter(loop: Block) -> tuple[str, str, str] | None:
    """If a loop's reference ends in a filter that gives no list, return (what it gives, hint, corrected reference)."""
    expression = loops.reference_expression(loop.text(loops.REFERENCE))
    last = _LAST_FILTER.search(expression, max(0, len(expression) - 200))
    if not last or type(templates.only_expression(f"{{{{ {expression} }}}}")).__name__ != "Filter":
        return None
    if last[1] in ("length", "count", "int"):
        return f'the number that "| {last[1]}" gives', "", f"{{{{ range({expression}) | list }}}}"
    return f'the text that "| {last[1]}" gives', "", f"{{{{ {expression[: last.start()].strip()} }}}}"


def _fault_of_shape(workflow: Analysis, loop: Block) -> tuple[str, str, str] | None:
    """If a loop's value is known not to be a list, return (what it is, hint, corrected reference)."""
    path, shape = workflow.shapes.of_list(loop)
    if path is None or shape.type in ("", "array"):
        return None
    what = f"{quote(str(path))}, which is {shape.in_words}"
    if shape.is_http_result:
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
    """Return the field names that lead to a list inside a mapping, or () if it holds none."""
    if EXTRACTED in shape.fields:
        return (EXTRACTED, *_steps_to_list(shape.fields[EXTRACTED]))
    return next(((name,) for name, inner in shape.fields.items() if inner.type == "array"), ())
