"""Works out what a template does when one of its names has no value.

The template is evaluated with that name missing and every other name unknown. Only the parts that are sure to be
evaluated count, so a branch whose condition is unknown is skipped.
"""

import operator
from collections.abc import Callable
from enum import Enum, IntEnum, auto
from typing import Any

from . import templates
from .paths import OPERATORS

_ARITHMETIC = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul}
_ASSUMED_LIMIT = 1000


class Effect(IntEnum):
    """What an undefined name does to a template. The members go from the mildest to the worst."""

    NONE = auto()
    """The template is not sure to read the name."""
    ALLOWED_FOR = auto()
    """The template reads the name only to test it or to give it a default."""
    EMPTY = auto()
    """The name renders as empty text."""
    FAILS = auto()
    """Rendering raises an error."""


class _Value(Enum):
    UNKNOWN = auto()
    MISSING = auto()
    ALSO_MISSING = auto()
    """The value of a missing name other than the one that was asked about."""


def effect_of_missing(template: str, name: str, first_pass: Callable[[str], bool] | None = None) -> Effect:
    """Return the worst effect that an undefined `name` is sure to have on a template.

    With `first_pass`, evaluate it as in a loop's first iteration: `current_index` is 0, and every name for which that
    function returns True is undefined too.
    """
    parsed = templates.parse(template)
    evaluator = _Evaluator(name, first_pass)
    evaluator.run(parsed.tree.body if parsed else [])
    return evaluator.effect if evaluator.is_read else Effect.NONE


def _truth(value: Any) -> bool | None:
    return None if value is _Value.UNKNOWN else not isinstance(value, _Value) and bool(value)


class _Evaluator:
    def __init__(self, name: str, first_pass: Callable[[str], bool] | None) -> None:
        self.name, self.first_pass = name, first_pass
        self.variables: dict[str, Any] = {"current_index": 0} if first_pass else {}
        self.effect, self.is_read = Effect.ALLOWED_FOR, False

    def run(self, statements: list[Any]) -> None:
        for node in statements:
            match type(node).__name__:
                case "Output":
                    for child in node.nodes:
                        self.use(child, Effect.EMPTY)
                case "If":
                    self.run(self.taken_branch(node))
                case "For" if self.use(node.iter, Effect.EMPTY) is _Value.UNKNOWN and not node.test:
                    self.run(node.body)
                case "Assign":
                    self.variables[getattr(node.target, "name", "")] = self.value(node.node)

    def taken_branch(self, node: Any) -> list[Any]:
        for branch in (node, *node.elif_):
            truth = _truth(self.value(branch.test))
            if truth is None:
                self.variables = dict.fromkeys(self.variables, _Value.UNKNOWN)  # The branch may set them.
                return []
            if truth:
                return list(branch.body)
        return list(node.else_)

    def use(self, node: Any, effect: Effect) -> Any:
        """Evaluate a node, and record `effect` if its value is the missing name."""
        value = self.value(node)
        if value is _Value.MISSING:
            self.effect = max(self.effect, effect)
        return value

    def value(self, node: Any) -> Any:
        match kind := type(node).__name__:
            case "Const":
                return node.value
            case "Dict" | "List" if not node.items:
                return {}
            case "Name":
                return self.named(node.name)
            case "Getattr" | "Getitem":
                is_empty = self.use(node.node, Effect.FAILS) == {} and not hasattr(dict, getattr(node, "attr", ""))
                return _Value.MISSING if is_empty else _Value.UNKNOWN
            case "And" | "Or":
                left = self.value(node.left)
                return self.value(node.right) if _truth(left) is (kind == "And") else left
            case "Not":
                truth = _truth(self.value(node.node))
                return _Value.UNKNOWN if truth is None else not truth
            case "CondExpr":
                truth = _truth(self.value(node.test))
                chosen = node.expr1 if truth else node.expr2
                return _Value.UNKNOWN if truth is None or chosen is None else self.value(chosen)
            case "Test":
                return self.tested(node.name, self.value(node.node))
            case "Filter" if node.name in ("default", "d"):
                value = self.value(node.node)
                fallback = self.value(node.args[0]) if node.args else ""
                return fallback if value in (_Value.MISSING, _Value.ALSO_MISSING) else value
            case "Filter" if node.name in ("length", "count"):
                return 0 if _truth(self.value(node.node)) is False else _Value.UNKNOWN
            case "Compare" if len(node.ops) == 1:
                return self.compared(self.value(node.expr), node.ops[0].op, self.value(node.ops[0].expr))
            case "Add" | "Sub" | "Mul":
                left, right = self.use(node.left, Effect.FAILS), self.use(node.right, Effect.FAILS)
                are_small = all(isinstance(side, int) and abs(side) < 1 << 32 for side in (left, right))
                return _ARITHMETIC[kind](left, right) if are_small else _Value.UNKNOWN
        for child in node.iter_child_nodes():
            self.use(child, Effect.EMPTY)
        return _Value.UNKNOWN

    def named(self, name: str) -> Any:
        if name in self.variables:
            return self.variables[name]
        if name == self.name:
            self.is_read = True
            return _Value.MISSING
        return _Value.ALSO_MISSING if self.first_pass and self.first_pass(name) else _Value.UNKNOWN

    @staticmethod
    def tested(test: str, value: Any) -> Any:
        if value in (_Value.MISSING, _Value.ALSO_MISSING) and test in ("defined", "undefined", "none", "mapping"):
            return test == "undefined"
        return _Value.UNKNOWN

    def compared(self, left: Any, sign: str, right: Any) -> Any:
        if self.first_pass and sign not in ("eq", "ne") and 0 in (left, right):
            # In `current_index < max_pages`, the limit is taken to allow a first pass.
            is_below = (sign in ("lt", "lteq")) == (left == 0)
            left, right = (_ASSUMED_LIMIT if side is _Value.UNKNOWN and is_below else side for side in (left, right))
        if _Value.UNKNOWN in (left, right):
            return _Value.UNKNOWN
        try:
            return OPERATORS[sign](left, right)
        except TypeError:
            return _Value.UNKNOWN
