"""Lists what page code does to a page, and which of that it may have done before it failed. This runs in workers.

A real run records no pages of its code, so all of this is read from the code and from the words of its failure.
A call is known by its method's name alone, whatever it is called on, so that no alias hides one.

The failure's locator or line shows where the code stopped. All of a loop around that place counts as done, and so do
handlers, `finally` and functions that may have been called earlier.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal

from workflow_copilot.browser.static_locators import BUILDERS, Locator, Part
from workflow_copilot.workflow.model.code import syntax
from workflow_copilot.workflow.model.code.page.api import members
from workflow_copilot.workflow.model.code.page.flow import flow_of
from workflow_copilot.workflow.model.code.page.values import HOLE, Text, type_of
from workflow_copilot.workflow.model.templates import has_template

Kind = Literal["goto", "fill", "select", "click", "press", "other"]

_TYPING = ("fill", "type", "press_sequentially", "insert_text")
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("goto", "open_page", "go_back", "go_forward"), "goto"),
    **dict.fromkeys(_TYPING, "fill"),
    **dict.fromkeys(("select_option", "check", "uncheck", "set_checked"), "select"),
    **dict.fromkeys(("click", "dblclick", "tap", "click_and_claim_download"), "click"),
    "press": "press",
    **dict.fromkeys(("post", "put", "patch", "delete", "fetch", "send", "down", "dispatch_event"), "other"),
    **dict.fromkeys(("drag_to", "drag_and_drop", "drop", "set_input_files", "set_files"), "other"),
    **dict.fromkeys(("add_script_tag", "add_init_script", "set_content", "route", "route_web_socket"), "other"),
    **dict.fromkeys(("attach_authorized_file", "publish_file"), "other"),
}
_HELPERS = ("open_page", "click_and_claim_download", "attach_authorized_file", "publish_file")
_SCRIPT_AT = dict.fromkeys(("evaluate", "evaluate_all", "evaluate_handle", "wait_for_function"), 0)
_SCRIPT_AT |= dict.fromkeys(("eval_on_selector", "eval_on_selector_all"), 1)
"""The methods that run a script, each with the place of that argument."""
_MOVING_KEYS = re.compile(r"(?:Shift\+)?Tab|Escape|Arrow\w+|Page\w+|Home|End|Backspace|(?:Control|Meta)\w*\+[aA]")
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_REPEATING = (*FUNCTIONS, ast.For, ast.AsyncFor, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_BRANCHING = (ast.If, ast.IfExp, ast.BoolOp, ast.Try, ast.TryStar, ast.Match)
_MOST_PARTS = 20
_Place = tuple[int, ...]
"""A line and a column. In a function, they follow the line and column of its call."""
_EVERYTHING = (1 << 30, 0)
"""A place after the end of any code."""

_FAILED_CALL = re.compile(r"Failed to execute code block\. Reason: \w*Error: [A-Z]\w+\.(\w+): ")
_FAILED_AT = re.compile(r'(?:waiting for|navigating to|strict mode violation:) ((?:\w+\(|").*)')
_MASKED = re.compile(r"\*\*\*|redacted|placeholder_|…", re.I)
_WORD = re.compile(r"(?<![\w\\])[A-Za-z][A-Za-z0-9]*(?!\w)")
_ENGINES = frozenset({"css", "xpath", "text", "nth", "visible", "true", "false", "internal", "role", "id"})


@dataclass(frozen=True, eq=False)
class Act:
    """One place in the code that acts on a page, or goes to another."""

    kind: Kind
    node: ast.expr
    locator: Locator | None = None
    """How it finds its element. It is empty for the keyboard, and None if the code does not show it."""
    value: str = ""
    """The address that it opens, or the key that it presses."""
    repeats: bool = False
    """It is in a loop or a function, so it may act on several pages."""
    branch: tuple[ast.AST, ...] = ()
    """The first node of each branch and loop body around it, the outermost first."""

    @property
    def may_submit(self) -> bool:
        return self.kind in ("click", "press", "other")

    def __str__(self) -> str:
        """Write the call without the data that it sends or types, which may be secret."""
        node = self.node
        if isinstance(node, ast.Call):
            is_typed = getattr(node.func, "attr", "") in _TYPING
            node = ast.Call(node.func, [] if is_typed else node.args[: 2 if self.kind == "press" else 1], [])
        return syntax.RENDERED.sub("{{ … }}", ast.unparse(node))


class PageCode:
    """The `acts` of one block's code, in the order in which they run, as far as that can be told."""

    def __init__(self, code: str, tree: ast.Module) -> None:
        self._keeps_its_lines = not has_template(code)
        self._parents = {child: parent for parent in ast.walk(tree) for child in ast.iter_child_nodes(parent)}
        flow = flow_of(tree, {})
        self._values = flow.values if flow else {}
        names = [node for node in self._parents if isinstance(node, ast.Name)]
        self._reads = [node for node in names if isinstance(node.ctx, ast.Load)]
        bound = Counter(node.id for node in names if isinstance(node.ctx, ast.Store))
        bound.update(node.arg for node in self._parents if isinstance(node, ast.arg))
        self._sources = {node.id: self._source_of(node) for node in names if bound[node.id] == 1 and _is_store(node)}
        found = (self._act(node) for node in self._parents if isinstance(node, ast.Attribute | ast.Name))
        self.acts = list(filter(None, found))
        self.acts += self._unknown_moves()
        self.acts.sort(key=lambda act: (self._place_of_use(act.node), _end(act.node)))

    def reached(self, failure: str, line: int = 0) -> list[Act]:
        """List the acts that may have been done before the code failed with these words, or at this line."""
        if line and self._keeps_its_lines:
            # The statements that have the line are nested, and the last is the innermost.
            around = [node for node in self._parents if isinstance(node, ast.stmt) and _has_line(node, line)]
            suspects: list[ast.AST] = [node for node in around if node.lineno == around[-1].lineno]
        else:
            suspects = list(self._calls_that_fail_so(failure))
        if not suspects:
            return self.acts
        end = max(map(self._last_place_before_stop, suspects))
        last = max(suspects, key=lambda node: (self._place_of_use(node), _end(node)))
        is_waiting = _FAILED_AT.search(failure) and not re.search(r"resolved to|attempting|performing|…", failure)
        found_nothing = is_waiting or "strict mode violation" in failure
        is_undone = found_nothing and not self._repeats(last) and end != _EVERYTHING
        return [act for act in self.acts if self._first_place(act.node) <= end and not (is_undone and act.node is last)]

    # What the code does

    def _act(self, node: ast.Attribute | ast.Name) -> Act | None:
        name, call = node.attr if isinstance(node, ast.Attribute) else node.id, self._parents[node]
        if isinstance(node, ast.Name) and name not in _HELPERS:
            return Act("other", node) if syntax.is_rendered(name) and isinstance(call, ast.Expr) else None
        is_unknown_method = isinstance(node, ast.Attribute) and self._is_a(node.value, "Page")
        is_unknown_method = is_unknown_method and name not in members("Page")
        if not (name in _KINDS or name in _SCRIPT_AT or is_unknown_method):
            return None
        if not (isinstance(call, ast.Call) and call.func is node):  # It may be called later, under another name.
            return None if _KINDS.get(name) in ("goto", "fill", "select") else Act("other", node)
        if name in _SCRIPT_AT:
            from workflow_copilot.browser.playback.scripts import only_reads  # Its package is slow to import.

            script = self._script(_argument(call, _SCRIPT_AT[name], "expression"))
            return None if script and only_reads(script) else Act("other", call)
        act = self._on_element(_KINDS.get(name, "other"), name, call)
        return act and replace(act, repeats=self._repeats(call), branch=self._branch(call))

    def _unknown_moves(self) -> list[Act]:
        """A function that acts, and is called in several places, may leave its caller on any page."""
        functions = (node for node in self._parents if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
        names = {function.name for function in functions if not self._only_use(function) and self._has_acts(function)}
        return [Act("goto", read, value=HOLE, branch=self._branch(read)) for read in self._reads if read.id in names]

    def _repeats(self, node: ast.AST) -> bool:
        for outer in self._around(node):
            if isinstance(outer, _REPEATING):
                return not (use := self._only_use(outer)) or self._repeats(use)
        return False

    def _branch(self, node: ast.AST) -> tuple[ast.AST, ...]:
        outer = self._parents.get(node)
        if outer is None:
            return ()
        if isinstance(outer, FUNCTIONS):
            return self._branch(use) if (use := self._only_use(outer)) else (outer,)
        if not isinstance(outer, _BRANCHING + _REPEATING):
            return self._branch(outer)
        bodies = getattr(outer, "body", None), getattr(outer, "orelse", None)
        return *self._branch(outer), next((body[0] for body in bodies if isinstance(body, list) and node in body), node)

    def _place_of_use(self, node: ast.AST) -> _Place:
        """Return where a node stands, or its function's call. Functions with several calls come before all else."""
        if (function := self._outermost_function(node)) is None:
            return _end(node)
        return _end(self._parents[use]) if (use := self._only_use(function)) else (0, 0)

    def _on_element(self, kind: Kind, name: str, call: ast.Call) -> Act | None:
        if kind == "other":
            is_a_read = (
                name == "fetch" and len(call.args) == 1 and not call.keywords and self._is_a(call.args[0], "str")
            )
            return None if is_a_read else Act(kind, call)
        if kind == "goto":
            address = self._text(_argument(call, int(name == "open_page"), "url"))
            return Act("other" if address.lower().startswith("javascript:") else kind, call, value=address)
        locator, used = self._target(call)
        value = self._text(_argument(call, used, "key" if kind == "press" else "text"))
        if kind == "fill" and name != "fill" and re.search(r"[\r\n]", value):
            return Act("press", call, locator, "Enter")
        return None if kind == "press" and _MOVING_KEYS.fullmatch(value) else Act(kind, call, locator, value)

    def _target(self, call: ast.Call) -> tuple[Locator | None, int]:
        """Return how a call finds its element, and how many of its arguments that takes."""
        if not isinstance(call.func, ast.Attribute):
            return (Part("locator", self._text(_argument(call, 1, "selector"))),), 2
        owner = call.func.value
        if isinstance(owner, ast.Attribute) and owner.attr in ("keyboard", "mouse", "touchscreen"):
            return (() if owner.attr == "keyboard" else None), 0
        if (locator := self._locator(owner)) == ():
            return (Part("locator", self._text(_argument(call, 0, "selector"))),), 1
        return locator, 0

    def _locator(self, node: ast.expr | None, depth: int = 0) -> Locator | None:
        """Follow an expression back to the page. What only narrows a locator is left out, so it may find more."""
        if node is None or depth > _MOST_PARTS:
            return None
        if self._is_a(node, "Page"):
            return ()
        match node:
            case ast.Name(name):
                return self._locator(self._sources.get(name), depth + 1)
            case ast.Await(inner) | ast.Subscript(inner) | ast.Attribute(inner, "first" | "last"):
                return self._locator(inner, depth + 1)
            case ast.Call(ast.Attribute(inner, "nth" | "filter" | "all" | "element_handle" | "element_handles")):
                return self._locator(inner, depth + 1)
            case ast.Call(ast.Attribute(inner, method)) if method in BUILDERS:
                before, text = self._locator(inner, depth + 1), self._text(node.args[0] if node.args else None)
                named = (one.value for one in node.keywords if one.arg in ("name", "has_text"))
                return None if before is None else (*before, Part(method, text, self._text(next(named, None))))
        return None

    def _source_of(self, name: ast.Name) -> ast.expr | None:
        match self._parents[name]:
            case ast.Assign(_, source) | ast.For(_, source) | ast.comprehension(_, source):
                return source
        return None

    def _text(self, node: ast.expr | None) -> str:
        """Return a string as it is written, with a HOLE for each part that only a run knows."""
        value = self._values.get(node) if node else None
        return next(iter(value.options)) if isinstance(value, Text) and len(value.options) == 1 else HOLE

    def _script(self, node: ast.expr | None) -> str | None:
        return syntax.written_text(self._sources.get(node.id) if isinstance(node, ast.Name) else node)

    def _is_a(self, node: ast.expr, kind: str) -> bool:
        return type_of(self._values.get(node)) == kind

    # Where it stopped

    def _calls_that_fail_so(self, failure: str) -> Iterator[ast.Call]:
        """Yield each call that Playwright's error could come from, by its method and the words of its locator."""
        if not (failed := _FAILED_CALL.search(failure)):
            return
        at = _FAILED_AT.search(failure)
        words = set(_WORD.findall(at[1].lower())) if at and not _MASKED.search(at[1]) else None
        for node in self._parents:
            match node:
                # Skyvern's own functions, and its way of typing, make calls of other names.
                case ast.Call(ast.Name(name)) if name in _HELPERS:
                    yield node
                case ast.Call(ast.Attribute(_, name)) if name == failed[1] or _KINDS.get(name) == "fill":
                    if (written := self._words_of(node, name)) <= (written if words is None else words):
                        yield node

    def _words_of(self, call: ast.Call, name: str) -> set[str]:
        if name == "goto":
            texts = [self._text(_argument(call, 0, "url"))]
        elif name.startswith(("wait_for_", "expect_")) and name != "wait_for_selector":
            texts = []
        else:
            texts = [text for part in self._target(call)[0] or () for text in (part.text, part.name)]
        whole = (re.sub(rf"\w*{HOLE}\w*", " ", text).lower() for text in texts)
        return {word for text in whole for word in _WORD.findall(text)} - _ENGINES

    def _last_place_before_stop(self, node: ast.AST) -> _Place:
        """Return the last place in the code that can have run, if this node's failure ended it."""
        if isinstance(node, ast.Call) and not isinstance(self._parents[node], ast.Await):
            return _EVERYTHING  # It may be awaited at any later place.
        end = _end(self._statement_of(node))
        for outer in self._around(node):
            if isinstance(outer, FUNCTIONS):
                return self._last_place_in_callers(outer, end)
            if isinstance(outer, ast.Try | ast.TryStar):
                # A handler that goes on may keep the error, to raise it at any later place.
                if not all(isinstance(handler.body[-1], ast.Raise) for handler in outer.handlers):
                    return _EVERYTHING
                end = _end(outer) if outer.finalbody or any(map(self._has_acts, outer.handlers)) else end
            elif isinstance(outer, _REPEATING):
                end = _end(outer)
        return end

    def _last_place_in_callers(self, function: ast.AST, end: _Place) -> _Place:
        uses = self._uses_of(function)
        if not (uses and all(map(self._is_awaited_at_top, uses))):
            return _EVERYTHING
        calls = [self._parents[use] for use in uses]
        last, statement = max(map(self._last_place_before_stop, calls)), self._statement_of(calls[0])
        is_alone = sum(isinstance(node, ast.Await) for node in ast.walk(statement)) == 1
        if len(uses) == 1 and is_alone and last == _end(statement) and not self._repeats(statement):
            return _start(uses[0]) + end
        return last

    def _first_place(self, node: ast.AST) -> _Place:
        """Return the first place in the code at which a node can run."""
        if (outermost := self._outermost_function(node)) is None:
            return _start(node)
        uses = self._uses_of(outermost)
        return min(map(_start, uses)) + _start(node) if uses and all(map(self._is_awaited_at_top, uses)) else ()

    def _outermost_function(self, node: ast.AST) -> ast.AST | None:
        return next((one for one in reversed(list(self._around(node))) if isinstance(one, FUNCTIONS)), None)

    def _only_use(self, function: ast.AST) -> ast.Name | None:
        """Return the name in a function's call, if it has only one and that is outside any function."""
        uses = self._uses_of(function)
        return uses[0] if len(uses) == 1 and self._is_awaited_at_top(uses[0]) else None

    def _uses_of(self, function: ast.AST) -> list[ast.Name]:
        is_plain = isinstance(function, ast.AsyncFunctionDef) and not function.decorator_list
        return [read for read in self._reads if is_plain and read.id == getattr(function, "name", "")]

    def _is_awaited_at_top(self, use: ast.Name) -> bool:
        call, *outer = self._around(use)
        is_awaited = isinstance(call, ast.Call) and call.func is use and isinstance(outer[0], ast.Await)
        return is_awaited and not any(isinstance(node, FUNCTIONS) for node in outer)

    def _has_acts(self, node: ast.AST) -> bool:
        calls_a_function = any(isinstance(one, ast.Name) and one.id in self._functions for one in ast.walk(node))
        return calls_a_function or any(node in self._around(act.node) for act in self.acts)

    @cached_property
    def _functions(self) -> set[str]:
        defined = (getattr(node, "name", "") for node in self._parents if isinstance(node, FUNCTIONS))
        return {*defined, *(name for name, source in self._sources.items() if isinstance(source, ast.Lambda))}

    def _statement_of(self, node: ast.AST) -> ast.AST:
        """Return the simple statement around a node, whose parts need not run in the order in which they stand."""
        statement = next(one for one in (node, *self._around(node)) if isinstance(one, ast.stmt))
        return node if hasattr(statement, "body") else statement

    def _around(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            yield (node := self._parents[node])


@lru_cache(64)
def read_code(code: str) -> PageCode | None:
    """Read a block's code. Returns None if it is not Python until its templates are rendered."""
    tree = syntax.parse(code)
    return PageCode(code, tree) if isinstance(tree, ast.Module) else None


def _argument(call: ast.Call, index: int, name: str) -> ast.expr | None:
    named = (keyword.value for keyword in call.keywords if keyword.arg == name)
    return next(named, call.args[index] if index < len(call.args) else None)


def _is_store(name: ast.Name) -> bool:
    return isinstance(name.ctx, ast.Store)


def _has_line(node: ast.stmt, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def _start(node: ast.AST) -> _Place:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def _end(node: ast.AST) -> _Place:
    return getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)
