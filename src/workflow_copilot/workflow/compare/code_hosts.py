"""Finds the hosts that a code block contacts, as far as its strings can be worked out without running it."""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice, product

from ..model.code import syntax
from .hosts import Unknowns, hosts_in_address, hosts_in_urls, hosts_in_words

_MOST_VALUES = 50
_MOST_CHARS = 2000
_MOST_DEPTH = 40
_OPENS = frozenset(["goto", "open_page", "fetch", "urlopen"])
_ADDRESS_IS_SECOND = frozenset(["open_page", "request"])
_REQUESTS = frozenset(["get", "post", "put", "patch", "delete", "head", "request"])
_RUNS_A_SCRIPT = frozenset(["evaluate", "evaluate_handle", "add_init_script", "set_content"])
_CLIENT = re.compile(r"request|httpx|aiohttp|client|(?:http|api)_?session", re.I)
_KEEPS_THE_HOST = frozenset(["strip", "rstrip", "lower"])
_THIS_PAGE = "/this-page"
"""This stands for `page.url`. That has a slash after its host, so what is appended stays on the host."""
_PARTS = (ast.Constant, ast.BinOp, ast.JoinedStr, ast.Attribute, ast.List, ast.Tuple)
_IN_JAVASCRIPT = re.compile(
    r"(?:\b(?:fetch|sendBeacon|WebSocket|window\.open|location\.(?:assign|replace))\s*\(|\.open\(\s*['\"][A-Z]+['\"]\s*,"
    r"|(?:\blocation|\.href|\.src|\.action)\s*=(?!=))\s*(?P<address>[^,;)\n]{1,500})"
)
_JAVASCRIPT_TERM = re.compile(r"""\s*(?:(["'`])(?P<text>.*?)\1|(?P<other>[^+]+))\s*\+?""")
_BLANK = re.compile(r"\{(\w*)(?:[!:][^{}]*)?\}|%(?:\((\w+)\))?[sdr]")


def hosts_in_code(code: str, default_of: Callable[[str], str]) -> set[str]:
    """Return the hosts that code may contact. `default_of` gives a parameter's default, or "" if it has none."""
    strings = _Strings(code, default_of)
    if strings.tree is None:
        return hosts_in_urls(strings.code, strings.unknowns)
    addresses = [text for argument in _addresses(strings.tree) for text in strings.possible_values(argument)]
    found = set()
    for text in strings.all():
        found |= hosts_in_urls(text, strings.unknowns)
        addresses += [_javascript(match["address"], strings.unknowns) for match in _IN_JAVASCRIPT.finditer(text)]
    return found.union(*(hosts_in_address(address, strings.unknowns) for address in addresses))


def hosts_made_by(code: str, default_of: Callable[[str], str]) -> set[str]:
    """Return the hosts named in any string that the code builds, since a later block may use its output as a URL."""
    strings = _Strings(code, default_of)
    return {host for text in strings.all() for host in hosts_in_words(text, strings.unknowns)}


def _addresses(tree: ast.Module) -> Iterator[ast.expr]:
    """Yield the URL arguments of calls such as `page.goto`, and the calls whose destination cannot be known."""
    called = set()
    for node in ast.walk(tree):  # A call comes before its function.
        if isinstance(node, ast.Call):
            called.add(node.func)
            yield from (keyword.value for keyword in node.keywords if keyword.arg == "url" and _is_on_page(node.func))
            if _takes_an_address(node.func):
                arguments = node.args[1:] if _last_name(node.func) in _ADDRESS_IS_SECOND else node.args
                yield from [*arguments, *(k.value for k in node.keywords if k.arg in ("url", None))][:1]
            elif _may_go_anywhere(node):
                yield node
        elif isinstance(node, ast.expr) and _last_name(node) in ("goto", "open_page") and node not in called:
            yield node  # It is called under another name, with who knows what.


def _takes_an_address(function: ast.expr) -> bool:
    if isinstance(function, ast.Attribute) and function.attr in _REQUESTS:
        # Of these, only `get` is a method of other things too.
        return function.attr != "get" or bool(_CLIENT.search(_last_name(function.value)))
    return _last_name(function) in _OPENS


def _may_go_anywhere(call: ast.Call) -> bool:
    """Tell whether a call's destination is unknowable: it runs computed JavaScript, or is `getattr(page, ...)`."""
    name, first = _last_name(call.func), call.args[0] if call.args else ast.Constant("")
    if name == "getattr":
        return _last_name(first) == "page"
    return name in _RUNS_A_SCRIPT and not isinstance(first, ast.Constant | ast.JoinedStr)


def _is_on_page(function: ast.expr) -> bool:
    return isinstance(function, ast.Attribute) and _last_name(function.value) == "page"


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _javascript(expression: str, unknowns: Unknowns) -> str:
    terms = _JAVASCRIPT_TERM.finditer(expression)
    text = "".join(term["text"] if term["other"] is None else f"${{{term['other'].strip()}}}" for term in terms)
    return re.sub(r"\$\{([^}]*)\}", lambda part: unknowns.mark(f"{{{{ {unknowns.restore(part[1])} }}}}"), text)


class _Strings:
    """Works out, without running Python code, which strings each of its expressions may evaluate to."""

    def __init__(self, code: str, default_of: Callable[[str], str]) -> None:
        self.unknowns = Unknowns()
        self.code = self.unknowns.mask(syntax.without_comments(code))
        tree = syntax.parse(self.code)
        self.tree = tree if isinstance(tree, ast.Module) else None
        self._default_of = default_of
        self._assigned: dict[str, list[ast.expr]] = defaultdict(list)
        self._values: dict[str, list[str]] = {}
        self._by_node: dict[ast.expr, list[str]] = {}
        for node in ast.walk(self.tree) if self.tree else ():
            for target, value in _assignments(node):
                for name in ast.walk(target):
                    if isinstance(name, ast.Name):
                        self._assigned[name.id].append(value if name is target else ast.Starred(value))

    def all(self) -> Iterator[str]:
        """Yield every string that the code builds, but not the parts that it is built from."""
        todo: list[ast.AST] = [self.tree] if self.tree else []
        while todo:
            node = todo.pop()
            if isinstance(node, ast.Constant):
                yield str(node.value)
            elif isinstance(node, ast.BinOp | ast.JoinedStr | ast.Call) and (built := self._build(node, 0)):
                yield from built
                todo += [inner for inner in ast.iter_child_nodes(node) if not isinstance(inner, _PARTS)]
            else:
                todo += ast.iter_child_nodes(node)

    def possible_values(self, node: ast.expr, depth: int = 0) -> list[str]:
        """Return the strings that an expression may evaluate to, or one marker word if they are unknown or too many."""
        if node not in self._by_node:
            built = self._build(node, depth + 1) if depth < _MOST_DEPTH else None
            if not built or len(built) > _MOST_VALUES:
                built = [self.unknowns.mark(self._describe(node))]
            self._by_node[node] = [text[:_MOST_CHARS] for text in built]
        return self._by_node[node]

    def _values_of(self, name: str, depth: int) -> list[str]:
        """Return a variable's possible values. Each assignment sees those before it, as in `url = url + path`."""
        if name not in self._values:
            default = self._default_of(name)
            values = self._values[name] = [self.unknowns.mask(default)] if default else []
            for value in sorted(self._assigned[name], key=lambda value: getattr(value, "lineno", sys.maxsize)):
                values += self.possible_values(value, depth) if len(values) <= _MOST_VALUES else []
        return list(self._values[name])

    def _build(self, node: ast.expr, depth: int) -> list[str] | None:
        match node:
            case ast.Constant(value):
                return [str(value)]
            case ast.Name(name) if self.unknowns.is_mark(name):
                return [name]
            case ast.Name(name):
                return self._values_of(name, depth)
            case ast.Attribute(ast.Name("page"), "url") if not self._assigned["page"]:
                return [_THIS_PAGE]
            case ast.BinOp(left, ast.Add(), right):
                return self._joined([left, right], depth)
            case ast.JoinedStr(values):
                return self._joined(values, depth)
            case ast.FormattedValue(value) | ast.Call(ast.Name("str"), [value]):
                return self.possible_values(value, depth)
            case ast.IfExp(_, one, other) | ast.BoolOp(_, [one, other]):
                return self.possible_values(one, depth) + self.possible_values(other, depth)
            case ast.Call(ast.Attribute(value, method)) if method in _KEEPS_THE_HOST:
                texts = self.possible_values(value, depth)
                # Without its last slash, the page's address may end in its host.
                return None if any(_THIS_PAGE in text for text in texts) else texts
            case ast.Call(ast.Attribute(ast.Constant(str(separator)), "join"), [ast.List(parts) | ast.Tuple(parts)]):
                return self._joined(parts, depth, separator)
            case ast.Call(ast.Attribute(ast.Constant(str(pattern)), "format"), values, named):
                return self._filled(pattern, values, {k.arg or "": k.value for k in named}, depth)
            case ast.BinOp(ast.Constant(str(pattern)), ast.Mod(), value):
                return self._filled(pattern, value.elts if isinstance(value, ast.Tuple) else [value], {}, depth)
        return None

    def _joined(self, parts: list[ast.expr], depth: int, separator: str = "") -> list[str]:
        choices = product(*(self.possible_values(part, depth) for part in parts))
        return [separator.join(choice) for choice in islice(choices, _MOST_VALUES + 1)]

    def _filled(self, pattern: str, values: list[ast.expr], named: dict[str, ast.expr], depth: int) -> list[str] | None:
        by_name = named | {str(index): value for index, value in enumerate(values)}
        parts: list[ast.expr] = []
        position = 0
        for index, blank in enumerate(_BLANK.finditer(pattern)):
            if (value := by_name.get(blank[1] or blank[2] or str(index))) is None:
                return None
            parts += [ast.Constant(pattern[position : blank.start()]), value]
            position = blank.end()
        return self._joined([*parts, ast.Constant(pattern[position:])], depth)

    def _describe(self, node: ast.expr) -> str:
        """Describe an expression of unknown value as `{{ its source; the values assigned to its variables }}`.

        An edit to one of those assignments then changes the description, and so counts as a new destination.
        """
        nodes, seen = [node], set()
        for each in nodes:
            for name in ast.walk(each) if len(nodes) < _MOST_VALUES else ():
                if isinstance(name, ast.Name) and name.id not in seen:
                    seen.add(name.id)
                    nodes += self._assigned[name.id]
        try:
            text = self.unknowns.restore("; ".join(map(ast.unparse, nodes)))
        except RecursionError:
            text = self.code
        return "{{ " + text.replace("{", "(").replace("}", ")") + " }}"


def _assignments(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Yield each target that a node assigns to, with its value. `ast.Starred` stands for some part of a value."""
    match node:
        case ast.Assign(targets, value):
            yield from ((target, value) for target in targets)
        case ast.AnnAssign(target, _, ast.expr() as value) | ast.NamedExpr(target, value):
            yield target, value
        case ast.AugAssign(ast.Name(name) as target, operator, value):
            yield target, ast.BinOp(ast.Name(name), operator, value)
        case ast.For(target, ast.List(items) | ast.Tuple(items)):
            yield from ((target, item) for item in items)
        case ast.For(target, value) | ast.comprehension(target, value) | ast.withitem(value, ast.expr() as target):
            yield target, ast.Starred(value)
        case ast.arg(name):
            yield ast.Name(name), ast.Starred(ast.Name(name))
