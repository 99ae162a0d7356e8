"""Compares a code block's Python with what Skyvern gives it, to find the names and credentials that it misuses.

Each fault raises an error if a run evaluates it. The checks report them all, and the simulator fails a block in which
every path leads to one.
"""

import ast
import unicodedata
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from ..parts import Block, Workflow
from ..references import listed_keys
from .control_flow import expecting
from .given_names import CREDENTIAL_METHODS, GIVEN_NAMES, KEPT_NAMES, MODULES, Credential, credential_of
from .syntax import is_rendered, written_text
from .variables import Function, ItemOf, Value, Variables

_MAPPING_METHODS = frozenset(dir(dict))
_TAKE_A_MAPPING = frozenset(["dict", "len", "list", "sorted", "set", "tuple"])
_TYPING_METHODS = frozenset(["fill", "type", "press_sequentially", "insert_text"])
_MOST_ALIASES = 8


class Inputs(NamedTuple):
    """What a block's `parameter_keys` give its code."""

    keys: tuple[str, ...]
    credentials: tuple[tuple[str, Credential], ...]

    @staticmethod
    def of(workflow: Workflow, block: Block) -> "Inputs":
        keys = tuple(listed_keys(block))
        kinds = ((key, credential_of(workflow.by_key[key].data)) for key in keys if key in workflow.by_key)
        return Inputs(keys, tuple((key, kind) for key, kind in kinds if kind is not None))

    def has(self, name: str) -> bool:
        """Return whether a name is a listed key, or may be a field of a listed credential."""
        return name not in KEPT_NAMES and (name in self.keys or any(one.may_have(name) for _, one in self.credentials))

    @property
    def is_open(self) -> bool:
        """Whether a credential among them may have a field, and so give a variable, of any name."""
        return any(credential.is_open for _, credential in self.credentials)


def declared_error_codes(workflow: Workflow, block: Block) -> dict[str, Any]:
    """Return the error codes that a block's code may raise, with their descriptions, as they are written."""
    mappings = (part.data.get("error_code_mapping") for part in (workflow.definition, block))
    return {str(code): text for mapping in mappings if isinstance(mapping, dict) for code, text in mapping.items()}


UNUSABLE_DESCRIPTION = "a description that is not one line of 1 to 2000 characters without spaces at either end"


def is_usable_description(text: str) -> bool:
    """Return whether code may raise an error code that has this description, once that is rendered."""
    return 0 < len(text) <= 2000 and text == text.strip() and has_no_controls(text)


def has_no_controls(text: str) -> bool:
    return text.isprintable() or not any(unicodedata.category(character)[0] == "C" for character in text)


class Misuse(NamedTuple):
    """A use of a credential that raises an error."""

    node: ast.expr
    key: str
    name: str
    """What the code calls the credential there."""
    kind: str
    """One of "mapping", "missing" (a field that it lacks), "called" (a field) and "typed" (into the page, whole)."""
    field: str = ""


class CodeFaults:
    """The faults of one code block."""

    def __init__(self, tree: ast.Module, inputs: Inputs) -> None:
        self.tree, self.inputs = tree, inputs
        self.variables = Variables(tree)
        self._credentials = {key: kind for key, kind in inputs.credentials if key not in KEPT_NAMES}
        self._keys: dict[Value, str] = {}

    @cached_property
    def undefined(self) -> list[ast.Name]:
        """The reads of names that nothing defines."""
        names = [name for name in self.variables.free if name.id not in GIVEN_NAMES and not name.id.startswith("__")]
        return self._without_value(names)

    @cached_property
    def unset(self) -> list[ast.Name]:
        """The reads of the code's own variables before they can have a value."""
        return self._without_value(self.variables.early)

    def _without_value(self, names: list[ast.Name]) -> list[ast.Name]:
        names = [name for name in names if not self.inputs.has(name.id) and not is_rendered(name.id)]
        expected = expecting(self.variables.nodes, "NameError", "UnboundLocalError") if names else ()
        return [name for name in names if name not in expected]

    @cached_property
    def missing_members(self) -> list[tuple[ast.Attribute, str]]:
        """The reads of what Skyvern leaves out of a module, each with that module."""
        modules = {name: name.id for name in self.variables.free if name.id in MODULES and not self.inputs.has(name.id)}
        if not modules:
            return []
        expected = expecting(self.variables.nodes, "AttributeError")
        return [
            (node, modules[node.value])
            for node in self.variables.nodes
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value in modules
            if node.attr not in MODULES[modules[node.value]] and not is_rendered(node.attr) and node not in expected
        ]

    @cached_property
    def misuses(self) -> list[Misuse]:
        if not self._credentials:
            return []
        nodes = self.variables.nodes
        # Code that asks what it was given, or adds a field of its own, knows more than this table.
        probed = {self.key_of(subject) for node in nodes if (subject := _probed(node))}
        expected = expecting(nodes, "TypeError", "AttributeError")
        # A call such as `login.get("a")` is one misuse, and not also a missing field.
        expected |= {
            n.func for n in nodes if isinstance(n, ast.Call) and getattr(n.func, "attr", "") in _MAPPING_METHODS
        }
        found = [
            Misuse(at, key, subject.id, kind, field)
            for node in nodes
            for at, subject, kind, field in _uses(node)
            if isinstance(subject, ast.Name) and (key := self.key_of(subject)) and key not in probed
            if at not in expected and self._raises(self._credentials[key], kind, field)
        ]
        return sorted(found, key=lambda misuse: (misuse.node.lineno, misuse.node.col_offset))

    @staticmethod
    def _raises(credential: Credential, kind: str, field: str) -> bool:
        if kind == "called":
            return field in credential.fields
        if kind == "missing":
            is_there = credential.is_open or credential.may_have(field) or field in CREDENTIAL_METHODS
            return not is_there and not is_rendered(field)
        return True

    def key_of(self, value: Value, depth: int = 0) -> str:
        """Return the key of the credential that a value surely is, or "". Of several, it gives the first."""
        options: list[Value] = []
        match value:
            case ast.Name(name) if value not in self.variables.of:
                return name if name in self._credentials else ""
            case ast.Name():
                options = self.variables.of[value].values
            case ast.BoolOp(ast.Or(), items) | ItemOf(ast.List(items) | ast.Tuple(items)):
                options = [*items]
            case ast.IfExp(_, first, second):
                options = [first, second]
            case ast.arg():
                options = self._arguments.get(value, [])
        if depth >= _MOST_ALIASES or not options:
            return ""
        if value not in self._keys:
            self._keys[value] = ""  # This ends a circle of assignments.
            keys = [self.key_of(option, depth + 1) for option in options]
            self._keys[value] = keys[0] if all(keys) and len({self._credentials[key] for key in keys}) == 1 else ""
        return self._keys[value]

    @cached_property
    def _arguments(self) -> dict[ast.arg, list[Value]]:
        """What the code passes for each parameter of its own functions."""
        passed: dict[ast.arg, list[Value]] = {}
        for call in self.variables.nodes:
            if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.func in self.variables.of):
                continue
            function, *others = self.variables.of[call.func].values
            if others or not isinstance(function, Function):
                continue
            positional = function.args.posonlyargs + function.args.args
            is_plain = not any(isinstance(argument, ast.Starred) for argument in call.args)
            given: dict[str | None, ast.expr] = {keyword.arg: keyword.value for keyword in call.keywords}
            given |= dict(zip((one.arg for one in positional), call.args if is_plain else (), strict=False))
            for parameter in positional + function.args.kwonlyargs:
                passed.setdefault(parameter, []).append(given.get(parameter.arg))
        return passed


def _probed(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Call(ast.Name("isinstance" | "hasattr"), [subject, _]) | ast.Attribute(subject, _, ast.Store()):
            return subject
    return None


def _uses(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr, str, str]]:
    """Yield what a node does that may be wrong for a credential: where, to which value, the kind, and the field."""
    match node:
        case ast.Subscript(subject, key):
            yield node, subject, "mapping", written_text(key) or ""
        case ast.Attribute(subject, field):
            yield node, subject, "missing", field
        case ast.Compare(key, [ast.In() | ast.NotIn()], [subject]):
            yield node, subject, "mapping", written_text(key) or ""
        case ast.keyword(None, subject) | ast.Starred(subject) | ast.Assign([ast.Tuple()], subject):
            yield subject, subject, "mapping", ""
        case ast.For(iter=subject):
            yield subject, subject, "mapping", ""
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            yield from ((loop.iter, loop.iter, "mapping", "") for loop in node.generators)
        case ast.Dict(keys, values):
            yield from ((value, value, "mapping", "") for key, value in zip(keys, values, strict=True) if key is None)
        case ast.Call():
            yield from _uses_in_call(node)


def _uses_in_call(call: ast.Call) -> Iterator[tuple[ast.expr, ast.expr, str, str]]:
    match call:
        case ast.Call(ast.Name(name), [subject]) if name in _TAKE_A_MAPPING:
            yield call, subject, "mapping", ""
        case ast.Call(ast.Attribute(ast.Name("json"), "dumps"), [subject], []):
            yield call, subject, "mapping", ""
        case ast.Call(ast.Attribute(subject, method), arguments) if method in _MAPPING_METHODS:
            yield call, subject, "mapping", written_text(arguments[0] if arguments else None) or ""
        case ast.Call(ast.Attribute(_, method), [*_, text]) if method in _TYPING_METHODS:
            yield call, text, "typed", ""
        case ast.Call(ast.Attribute(subject, field)):
            yield call, subject, "called", field
