"""The variables of a block or of a function in it, as `walk` keeps them."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from .values import NO_ITEM, Value, join

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
YIELD = "yield"
"""This is among the local names of a generator. No variable can be called so."""


@dataclass
class Scope:
    names: frozenset[str]
    """The names that are local to it."""
    outer: "Scope | None" = None
    values: dict[str, Value] = field(default_factory=dict)
    history: list[tuple[str, Value]] = field(default_factory=list)
    """Every assignment so far. A loop or a `try` can be left after any of those within it."""
    returned: Value = NO_ITEM

    def outwards(self) -> "list[Scope]":
        return [self, *self.outer.outwards()] if self.outer else [self]

    def owner_of(self, name: str) -> "Scope | None":
        return self if name in self.names else self.outer.owner_of(name) if self.outer else None

    def merge(self, others: Iterable[tuple[str, Value]]) -> None:
        for name, value in others:
            self.values[name] = join(self.values.get(name, NO_ITEM), value)


def local_names(owner: ast.AST) -> frozenset[str]:
    """Return the names that a block or function binds, which therefore hide those around it."""
    names, waiting = set(), list(ast.iter_child_nodes(owner))
    while waiting:
        node = waiting.pop()
        names.add(name_bound_by(node))
        if isinstance(node, ast.comprehension):
            waiting += [node.iter, *node.ifs]
        elif not isinstance(node, (Definition, ast.ClassDef)):
            waiting += ast.iter_child_nodes(node)
    return frozenset(names)


def name_bound_by(node: ast.AST) -> str:
    match node:
        case ast.Name(name, ast.Store() | ast.Del()) | ast.arg(name) | ast.MatchMapping(rest=str(name)):
            return name
        case ast.alias(module, other):
            return other or module.partition(".")[0]
        case ast.Yield() | ast.YieldFrom():
            return YIELD
    return getattr(node, "name", None) or ""


def constant_entries(parents: Mapping[ast.AST, ast.AST]) -> dict[ast.expr, ast.Constant]:
    """Return the value of each read such as `SELECTORS["user"]`, where nothing else is done with that dict."""
    tables: dict[str, dict[object, ast.expr]] = {}
    reads: list[tuple[ast.expr, str, object]] = []
    explained: set[ast.AST] = set()
    for node in parents:
        match node:
            case ast.Assign([ast.Name(name) as target], ast.Dict(keys, values)) if name not in tables:
                written = [key.value for key in keys if isinstance(key, ast.Constant)]
                if len(written) == len(keys):
                    tables[name] = dict(zip(written, values, strict=True))
                    explained.add(target)
            case ast.Subscript(ast.Name(name) as owner, index, ast.Load()):
                explained.add(owner)
                reads += [(node, name, index.value)] if isinstance(index, ast.Constant) else []
    for node in parents if tables else ():
        if node not in explained:
            tables.pop(node.id if isinstance(node, ast.Name) else name_bound_by(node), None)
    entries = ((read, tables.get(name, {}).get(key)) for read, name, key in reads)
    return {read: entry for read, entry in entries if isinstance(entry, ast.Constant)}
