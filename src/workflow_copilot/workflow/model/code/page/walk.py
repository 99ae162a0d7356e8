"""Follows values through a block's code, to tell which expression is a page, a locator, a coroutine and so on.

It walks the code in the order in which it runs, with a value for each variable. Where paths meet, their values are
joined, and values that disagree become unknown. A loop's body is walked until nothing changes. A function's body is
walked at each call, with that call's arguments. An expression's value is the join of all that it ever had, so a rule
may rely on it. The work is counted, and code that takes too much has no flow at all.
"""

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence

from ..given_names import KEPT_NAMES
from . import expressions
from .scopes import YIELD, Definition, Scope, constant_entries, local_names, name_bound_by
from .uses import Flow
from .values import (
    NO_ITEM,
    NONE,
    NUMBER,
    Builtin,
    Coroutine,
    Function,
    Instance,
    Method,
    Row,
    Text,
    Value,
    item_of,
    join,
    of_type,
    type_of,
    varying,
    without_text,
)

_TYPE_TESTS = frozenset({"isinstance", "hasattr", "callable", "iscoroutine", "isawaitable"})


class TooMuchWork(Exception):
    """The walk has used up its steps."""


class Walk:
    """One walk through one block. `listed` has the values of its `parameter_keys`, and `steps` the work left."""

    def __init__(self, listed: Mapping[str, Value], steps: int, jinja_lines: set[int]) -> None:
        self.given = {**expressions.GIVEN, **{key: listed[key] for key in listed if key not in KEPT_NAMES}}
        self.steps = steps
        self.jinja_lines = jinja_lines  # A `{% if %}` there may leave out an assignment, or a part of a string.
        self.values: dict[ast.expr, Value] = {}
        self.parents: dict[ast.AST, ast.AST] = {}
        self.constants: dict[ast.expr, ast.Constant] = {}
        self.shared: set[str] = set()  # The names that a `global` or `nonlocal` lets change at any time.
        self.scope = Scope(frozenset())
        self.defined_in: dict[Definition, Scope] = {}
        self.local_names: dict[ast.AST, frozenset[str]] = {}
        self.running: list[Definition] = []
        self.later: list[tuple[Definition, str]] = []  # Each function, with the type that it gets as a handler.

    def whole(self, tree: ast.Module) -> Flow:
        for parent in ast.walk(tree):
            self.spend(1)
            self.parents.update(dict.fromkeys(ast.iter_child_nodes(parent), parent))
            if isinstance(parent, (ast.Global, ast.Nonlocal)):
                self.shared.update(parent.names)
        self.constants = {} if self.jinja_lines else constant_entries(self.parents)
        self.scope = Scope(self.locals_of(tree))
        self.run(tree.body)
        # A handler, or a function with no call in sight, may run at any time, and see any value of an outer variable.
        done: set[tuple[Definition, str]] = set()
        while self.later:
            waiting, self.later = self.later, []
            for node, handed in sorted(waiting, key=lambda entry: not entry[1]):
                if (node, handed) not in done and (handed or node not in self.local_names):
                    done.add((node, handed))
                    for scope in self.defined_in[node].outwards():
                        scope.merge(scope.history)
                        scope.history = []
                    self.call_function(node, [of_type(handed)], {})
        return Flow(self.values, self.parents)

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise TooMuchWork

    def locals_of(self, owner: ast.AST) -> frozenset[str]:
        if owner not in self.local_names:
            self.local_names[owner] = local_names(owner)
        return self.local_names[owner]

    def read(self, name: str) -> Value:
        if name in self.shared:
            return None
        scope = self.scope.owner_of(name)
        return scope.values.get(name) if scope else self.given.get(name)

    def write(self, name: str, value: Value) -> None:
        scope = self.scope.owner_of(name) or self.scope
        scope.history.append((name, value))
        scope.values[name] = join(scope.values.get(name, NO_ITEM), value) if self.jinja_lines else value

    def assign(self, target: ast.expr | None, value: Value) -> None:
        match target:
            case ast.Name(name):
                self.write(name, value)
            case ast.Tuple(parts) | ast.List(parts):
                items = value.items if isinstance(value, Row) and len(value.items) == len(parts) else ()
                for index, part in enumerate(parts):
                    self.assign(part, items[index] if items else without_text(item_of(value)))
            case ast.Starred(inner):
                self.assign(inner, None)
            case ast.Subscript(owner) | ast.Attribute(owner):
                self.evaluate_parts(target)
                self.add_item(owner, None)

    def add_item(self, owner: ast.expr, item: Value) -> None:
        if isinstance(owner, ast.Name) and type_of(items := self.read(owner.id)) == "list":
            self.write(owner.id, join(items, Instance("list", item)))

    def run(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            self.spend(1)
            self.run_statement(statement)

    def run_statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets, source):
                value = self.evaluate(source)
                for target in targets:
                    self.assign(target, value)
            case ast.AnnAssign(target, _, ast.expr() as source):
                self.assign(target, self.evaluate(source))
            case ast.AugAssign(target, _, source):
                kept = self.evaluate(source) == NUMBER == self.read(getattr(target, "id", ""))
                self.assign(target, NUMBER if kept else None)
            case ast.Return(source):
                self.scope.returned = join(self.scope.returned, self.evaluate(source) if source else NONE)
            case ast.If(test, body, otherwise):
                self.test(test)
                self.run_one_of([body, otherwise])
            case ast.For(target, source, body, otherwise) | ast.AsyncFor(target, source, body, otherwise):
                item = item_of(self.evaluate(source))
                self.repeat(lambda: self.assign(target, item), body, otherwise)
            case ast.While(test, body, otherwise):
                self.repeat(lambda: self.test(test), body, otherwise)
            case ast.With(items, body) | ast.AsyncWith(items, body):
                for entry in items:
                    value = self.evaluate(entry.context_expr)
                    event = (
                        Instance("event", value.of) if isinstance(value, Instance) and value.type == "wait" else None
                    )
                    self.assign(entry.optional_vars, value if type_of(value) in ("Page", "BrowserContext") else event)
                self.run(body)
            case ast.Try() | ast.TryStar():
                self.run_try(node)
            case ast.Match(subject, cases):
                self.test(subject)
                patterns = (name_bound_by(part) for case in cases for part in ast.walk(case.pattern))
                for name in (_name_of(subject), *patterns):
                    self.write(name, None)
                self.run_one_of([[], *(case.body for case in cases)])
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                function = self.define(node)
                self.write(node.name, None if node.decorator_list else function)
            case ast.ClassDef(name, body=body):
                for method in body:
                    if isinstance(method, (ast.FunctionDef, ast.AsyncFunctionDef)):
                        self.define(method)
                self.write(name, None)
            case _:
                self.evaluate_parts(node)

    def snapshot(self) -> dict[str, Value]:
        self.spend(len(self.scope.values) // 4)
        return dict(self.scope.values)

    def merge_history(self, start: int) -> None:
        self.spend(len(self.scope.history) - start)
        self.scope.merge(self.scope.history[start:])

    def run_one_of(self, bodies: Sequence[Sequence[ast.stmt]]) -> None:
        before, ends = self.scope.values, []
        for body in bodies:
            self.scope.values = before
            self.scope.values = self.snapshot()
            self.run(body)
            ends.append(self.scope.values)
        for end in ends[:-1]:
            self.scope.merge(entry for entry in end.items() if self.scope.values.get(entry[0], NO_ITEM) is not entry[1])

    def repeat(self, begin: Callable[[], object], body: Sequence[ast.stmt], otherwise: Sequence[ast.stmt]) -> None:
        first = len(self.scope.history)
        while True:
            before, start = self.snapshot(), len(self.scope.history)
            begin()
            self.run(body)
            self.scope.values = dict(before)
            self.merge_history(start)
            if all(self.scope.values[name] == value for name, value in before.items()):
                break
        if otherwise:
            self.run(otherwise)
            self.merge_history(first)

    def run_try(self, node: ast.Try | ast.TryStar) -> None:
        before, start = self.snapshot(), len(self.scope.history)
        self.run([*node.body, *node.orelse])
        succeeded, self.scope.values = self.scope.values, before
        self.merge_history(start)
        for handler in node.handlers:
            self.write(handler.name or "", None)
        if node.handlers:
            self.run_one_of([handler.body for handler in node.handlers])
        self.scope.merge(succeeded.items())
        self.run(node.finalbody)

    def test(self, node: ast.expr) -> Value:
        """Evaluate a condition. It may rule out one of the strings that a variable can hold, so they are forgotten."""
        value = self.evaluate(node)
        for scope in self.scope.outwards():
            self.spend(1 + len(scope.values) // 4)
            scope.values.update({name: None for name, old in scope.values.items() if getattr(old, "varies", False)})
        return value

    def evaluate(self, node: ast.expr) -> Value:
        self.spend(1)
        value = self.value_of(node)
        self.values[node] = join(self.values[node], value) if node in self.values else value
        return value

    def evaluate_parts(self, node: ast.AST) -> list[Value]:
        return [self.evaluate(part) for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]

    def value_of(self, node: ast.expr) -> Value:
        match node:
            case ast.Name(name):
                return self.read(name)
            case ast.Attribute(owner, name):
                return expressions.attribute(self.evaluate(owner), name)
            case ast.Call():
                return self.call(node)
            case ast.Await(inner):
                value = self.evaluate(inner)
                if isinstance(value, Coroutine):
                    return value.result
                # Going on past a needless `await` lets one check find the later faults too.
                return value if type_of(value) == "Locator" else None
            case ast.Constant(constant):
                may_hold_a_tag = self.jinja_lines and (
                    node.lineno in self.jinja_lines or node.end_lineno != node.lineno
                )
                return None if may_hold_a_tag else expressions.literal(constant)
            case ast.JoinedStr():
                return expressions.text_of(self.evaluate_parts(node))
            case ast.FormattedValue(inner, conversion, specification):
                value = self.evaluate(inner)
                return value if conversion < 0 and specification is None else None
            case ast.BinOp(_, ast.Add()):
                parts = self.evaluate_parts(node)
                return expressions.text_of(parts) if "str" in map(type_of, parts) else None
            case ast.Subscript(_, index):
                value = expressions.subscript(self.evaluate_parts(node)[0], index)
                return expressions.literal(self.constants[node].value) if node in self.constants else value
            case ast.List():
                return expressions.list_of(self.evaluate_parts(node))
            case ast.Tuple(items):
                parts = self.evaluate_parts(node)
                if parts and all(isinstance(part, Text) for part in parts) and self.is_looped_over(node):
                    return expressions.list_of(parts)
                return None if any(isinstance(item, ast.Starred) for item in items) else expressions.row_of(parts)
            case ast.Dict():
                self.evaluate_parts(node)
                return Instance("dict")
            case ast.IfExp(test, first, second):
                self.test(test)
                return join(self.evaluate(first), self.evaluate(second))
            case ast.BoolOp(_, [first, *others]):
                value = self.test(first)
                for other in others:
                    value = join(value, self.evaluate(other))
                return without_text(value)
            case ast.NamedExpr(target, source):
                self.assign(target, value := self.evaluate(source))
                return value
            case ast.Lambda():
                return self.define(node)
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self.comprehension(node)
            case ast.Yield() | ast.YieldFrom():
                self.scope.returned = None
        self.evaluate_parts(node)
        return None

    def is_looped_over(self, node: ast.expr) -> bool:
        return getattr(self.parents[node], "iter", None) is node

    def comprehension(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> Value:
        outer = self.scope
        for loop in node.generators:
            item = item_of(self.evaluate(loop.iter))
            self.scope = Scope(frozenset(map(name_bound_by, ast.walk(loop.target))), self.scope)
            self.assign(loop.target, item)
            for condition in loop.ifs:
                self.test(condition)
        parts = self.evaluate_parts(node)
        self.scope = outer
        return Instance("list", parts[0]) if isinstance(node, ast.ListComp) else None

    def define(self, node: Definition) -> Value:
        if node not in self.defined_in:
            self.later.append((node, ""))
        self.defined_in[node] = self.scope
        return Function(node)

    def call(self, node: ast.Call) -> Value:
        function = self.evaluate(node.func)
        given = [self.evaluate(argument) for argument in node.args]
        named = {keyword.arg: self.evaluate(keyword.value) for keyword in node.keywords}
        name = _name_of(node.func)
        if name in _TYPE_TESTS and node.args and isinstance(tested := node.args[0], ast.Name):
            self.write(tested.id, None)  # The code expects more than one type here.
        if isinstance(node.func, ast.Attribute) and name in ("append", "insert", "extend") and given:
            self.add_item(node.func.value, item_of(given[-1]) if name == "extend" else given[-1])
        if any(isinstance(argument, ast.Starred) for argument in node.args):
            given = []
        match function:
            case Method(member):
                passed = {key: self.values[value] for key, value in expressions.arguments(node, member).items()}
                for key, value in passed.items():
                    takes = str(member.parameters[key])
                    handed = takes.partition("handler:")[2] or expressions.event_type(member, passed.get("event"))
                    if isinstance(value, Function) and handed and key != "url":
                        self.later.append((value.node, handed))
                return expressions.method_result(member, passed.get("event"))
            case Builtin():
                return expressions.builtin_result(function, given)
            case Function(definition):
                return self.call_function(definition, given, named)
            case Instance("Locator" | "FrameLocator" | "str"):
                return function  # A property was called by mistake.
        return None

    def call_function(self, node: Definition, given: Sequence[Value], named: Mapping[str | None, Value]) -> Value:
        result: Value = None
        if node not in self.running:
            outer, self.scope = self.scope, Scope(self.locals_of(node), self.defined_in[node])
            self.running.append(node)
            if len(given) + len(named) + len(node.args.defaults) < len(node.args.posonlyargs + node.args.args):
                given = []  # An argument is missing, so the others may be meant for other parameters.
            for parameter, value in zip((*node.args.posonlyargs, *node.args.args), given, strict=False):
                self.write(parameter.arg, varying(value))
            for parameter in (*node.args.args, *node.args.kwonlyargs):
                if parameter.arg in named:
                    self.write(parameter.arg, varying(named[parameter.arg]))
            # A parameter with no argument here has a value all the same, which a later assignment must not hide.
            for part in ast.walk(node.args):
                self.spend(1)
                if isinstance(part, ast.arg) and part.arg not in self.scope.values:
                    self.write(part.arg, None)
            if isinstance(node, ast.Lambda):
                result = self.evaluate(node.body)
            else:
                self.run(node.body)
                result = NONE if self.scope.returned == NO_ITEM else without_text(self.scope.returned)
            self.running.pop()
            self.scope = outer
        if YIELD in self.locals_of(node):
            return None
        return Coroutine(node.name, result) if isinstance(node, ast.AsyncFunctionDef) else result


def _name_of(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
