"""Says how far an edit of a workflow was meant to change each block's output. This runs in workers.

A block also starts afresh if a reader of it was edited, and either its output both lost and gained fields, or both had
wrong data. The reader keeps its history, and so shows whether the fix works. A browser block after a changed one counts
as having a changed goal. So does every block of a run with only a new `engine_version`, unless its output both lost and
gained fields. With no version at all, no edit is seen.
"""

import ast
import copy
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Set
from enum import IntEnum
from typing import Any, NamedTuple

from workflow_copilot.workflow.compare.changes import Renames, Subject, compare
from workflow_copilot.workflow.format.schema import Role
from workflow_copilot.workflow.model.analysis import Analysis
from workflow_copilot.workflow.model.blocks import BROWSER_TYPES
from workflow_copilot.workflow.model.code import syntax
from workflow_copilot.workflow.model.code.results import returned_fields
from workflow_copilot.workflow.model.parts import NEXT, Block
from workflow_copilot.workflow.model.shapes import ValueShape, from_schema
from workflow_copilot.workflow.model.templates import TAG

_SCHEMAS = ("data_schema", "json_schema")
_ASKING = frozenset({"data_extraction_goal", "prompt", "query"})
_REQUEST = frozenset({"method", "body", "save_response_as_file"})
# These say when and how a block does its work, and not what it is to give.
_HOW = frozenset(
    {
        *("label", NEXT, "loop_blocks", "continue_on_failure", "next_loop_on_failure", "error_code_mapping"),
        *("engine", "engine_pinned", "model", "llm_key", "disable_cache", "selector", "ai_fallback", "headers"),
        *("max_retries", "max_steps", "max_steps_per_run", "max_iterations", "download_timeout", "wait_sec"),
        *("parameter_keys", "totp_identifier", "totp_verification_url", "complete_if_empty"),
    }
)
_FINDS_ELEMENTS = re.compile(r"locator|frame_locator|get_by_\w+|query_selector\w*|nth|filter")
_WAITS = re.compile(r"wait_for\w*|sleep")


class Intent(IntEnum):
    """What an edit says of a block's output."""

    SAME = 0
    """It is to be as before, even if the block finds it in another way."""
    EDITED = 1
    """It has the same fields, but they may now be written in another way, or there may be fewer rows."""
    REWORDED = 2
    """It is asked for in other words, and no schema fixes its fields. It is still to have rows, or some data."""
    REDEFINED = 3
    """It is something else, so earlier runs say nothing of it."""
    FOLLOWED = 4
    """Its source has changed, as when an API renames or moves a field, and its readers were edited to suit that."""


class Successor(NamedTuple):
    """What became of a block."""

    label: str
    intent: Intent


def successors(
    old: Analysis, new: Analysis, is_reshaped: Callable[[str, str], bool], wrong: Set[str]
) -> dict[str, Successor]:
    """Map the label of each block of `old` that `new` still has to what became of it.

    `is_reshaped` tells, from a block's old and new label, whether its output has both lost and gained fields.
    `wrong` are the labels of the blocks that have had wrong data.
    """
    found = compare(old, new)
    renames = Renames(found)
    old_labels = renames.old_names[Subject.BLOCK]
    new_names = renames.new_names[Subject.PARAMETER] | renames.new_names[Subject.BLOCK]
    was = {block: old.by_label.get(old_labels.get(block.label, block.label)) for block in new.blocks}
    intents = {block: _own_intent(before, block, new_names) if before else Intent.SAME for block, before in was.items()}
    reshaped = {block for block, before in was.items() if before and is_reshaped(before.label, block.label)}
    were_wrong = {block for block, before in was.items() if before and before.label in wrong}
    touched = {
        block
        for block, before in was.items()
        if intents[block] or (before and before.text("code") != block.text("code"))
    }
    followed = _read_by(touched, reshaped - touched, new)
    intents |= dict.fromkeys(followed, Intent.REDEFINED)

    other_defaults = {
        change.name
        for change in found
        if change.subject is Subject.PARAMETER and any(one.field.startswith("default_value") for one in change.fields)
    }
    edited = {use.part.block for use in (*new.template_uses, *new.key_uses) if use.name in other_defaults}
    if old.definition.data.get("workflow_system_prompt") != new.definition.data.get("workflow_system_prompt"):
        edited.update(block for block in new.blocks if block.type != "code" and not _ASKING.isdisjoint(block.data))
    page_may_differ = False  # A block also reads from those that led the browser to its page.
    for block in new.blocks:
        uses_page = block.type in BROWSER_TYPES and (block.type != "code" or "page" in block.text("code"))
        if block in edited or (uses_page and page_may_differ):
            intents[block] = max(intents[block], Intent.EDITED)
        page_may_differ |= uses_page and intents[block] > Intent.SAME
    _pass_on(new, intents)
    # A reader that was wrong too keeps its history, so it will show whether its edit has put the data right.
    followed |= _read_by(touched & were_wrong, were_wrong - touched, new)
    intents |= dict.fromkeys(followed, Intent.FOLLOWED)
    return {before.label: Successor(block.label, intents[block]) for block, before in was.items() if before}


def _read_by(readers: set[Block], among: set[Block], workflow: Analysis) -> set[Block]:
    """Find the blocks whose results reach `readers`, straight or through others of `among`."""
    found: set[Block] = set()
    while readers:
        inside = readers | {loop for reader in readers for loop in reader.loops}  # Its items come from the loop.
        readers = {producer for use, producer, _ in workflow.result_uses if use.part.block in inside} & among - found
        found |= readers
    return found


def _pass_on(workflow: Analysis, intents: dict[Block, Intent]) -> None:
    """Raise the intent of each block to that of the blocks that it reads from."""
    readers: dict[Block, set[Block]] = defaultdict(set)
    for use, producer, _ in workflow.result_uses:
        if reader := use.part.block:
            readers[producer].add(reader)
    inside: dict[Block, set[Block]] = defaultdict(set)
    for block in workflow.blocks:
        for loop in block.loops:
            inside[loop].add(block)
    # A loop gives its items to the blocks inside it, and their results are its own. Only the first reaches them all.
    waiting = [(block, intent, True) for block, intent in intents.items() if intent]
    seen = set(waiting)
    while waiting:
        block, intent, has_other_items = waiting.pop()
        intents[block] = max(intents[block], intent)
        reached = {(reader, intent, True) for reader in readers[block] | (inside[block] if has_other_items else set())}
        reached |= {(loop, intent, False) for loop in block.loops}
        waiting += reached - seen
        seen |= reached


def _own_intent(old: Block, new: Block, new_names: Mapping[str, str]) -> Intent:
    if old.type != new.type:
        return Intent.REDEFINED
    changed = {name for name in new.shape.fields if _meaning(old, name, new_names) != _meaning(new, name, {})}
    if not changed:
        return Intent.SAME
    if declared := _declared_fields(old):  # A field that is only added takes nothing from what is known of the others.
        return Intent.EDITED if declared <= _declared_fields(new) else Intent.REDEFINED
    # With no schema, only what the block asks for says what it gives.
    if new.type == "http_request":
        before, now = _meaning(old, "url", new_names), _meaning(new, "url", {})
        asks_for_other = bool(changed & _REQUEST) or before.partition("?")[0] != now.partition("?")[0]
        return Intent.REDEFINED if asks_for_other else Intent.EDITED
    if new.type == "code" or changed.isdisjoint({*_ASKING, *_SCHEMAS}):
        return Intent.EDITED
    return Intent.REWORDED if any(new.data.get(name) for name in (*_ASKING, *_SCHEMAS)) else Intent.REDEFINED


def _meaning(block: Block, name: str, new_names: Mapping[str, str]) -> str:
    """Put a field in a form that stays the same as long as what it asks for does."""
    field = block.shape.fields[name]
    value = block.data.get(name) or field.default
    if not value or name in _HOW or field.roles & (Role.NO_EFFECT | Role.TIME_LIMIT):
        return ""
    if block.type == "code" and name == "prompt":  # It only describes the code.
        return ""
    text = _without_selectors(str(value)) if Role.CODE in field.roles else _as_text(value)
    return re.sub(r"\w+", lambda word: _renamed(word[0], new_names), text) if new_names else text


def _as_text(value: object) -> str:
    if isinstance(value, dict):
        return json.dumps(sorted((str(key), _as_text(item)) for key, item in value.items()), ensure_ascii=False)
    return " ".join(map(_as_text, value) if isinstance(value, list) else str(value).split())


def _renamed(word: str, new_names: Mapping[str, str]) -> str:
    label = word.removesuffix("_output")
    return new_names.get(word) or new_names.get(label, label) + word[len(label) :]


def _without_selectors(code: str) -> str:
    tree = syntax.parse(code)
    if not isinstance(tree, ast.Module):
        return code
    tags = [tag[0] for tag in TAG.finditer(code)]  # The tree has only placeholders for them.
    return " ".join([ast.dump(_SelectorEraser().visit(copy.deepcopy(tree))), *tags])


class _SelectorEraser(ast.NodeTransformer):
    """Takes out of code how it finds elements and columns, and how long it waits for them."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        match node.value:
            case ast.Await(ast.Call(ast.Attribute(_, method))) if _WAITS.fullmatch(method):
                return None
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> Any:
        match node.func:
            case ast.Attribute(owner, method) if _FINDS_ELEMENTS.fullmatch(method):
                return self.visit(owner)
            case ast.Attribute(ast.Name("page"), method) if method not in ("goto", "evaluate"):
                del node.args[:1]  # The page's other methods take a selector first.
        node.keywords = [keyword for keyword in node.keywords if keyword.arg != "timeout"]
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        return self.visit(node.value) if node.attr in ("first", "last") else self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        match node.slice:
            case ast.Constant(int()) | ast.UnaryOp(ast.USub(), ast.Constant(int())):
                node.slice = ast.Constant(0)
        return self.generic_visit(node)


def _declared_fields(block: Block) -> set[str]:
    """Return the fields that a block's code or schema promises. Those of a schema have their paths and types."""
    if block.type != "code":
        return {field for name in _SCHEMAS for field in _fields_in(from_schema(block.data.get(name), name), "")}
    if isinstance(fields := returned_fields(block.text("code")), frozenset):
        return set(fields)
    tree = syntax.parse(block.text("code"))
    nodes = ast.walk(tree) if isinstance(tree, ast.Module) else ()
    keys = (syntax.written_text(key) for node in nodes if isinstance(node, ast.Dict) for key in node.keys)
    return set(filter(None, keys))


def _fields_in(shape: ValueShape, path: str) -> Iterator[str]:
    for name, inner in (*shape.fields.items(), *([("[]", shape.item)] if shape.item else [])):
        yield f"{path}.{name}: {inner.type}"
        yield from _fields_in(inner, f"{path}.{name}")
