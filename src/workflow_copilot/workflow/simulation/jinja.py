"""Sets up Jinja's sandbox with Skyvern's filters, so that it works with unknown values and stops at limits.

An unknown value does not stop a template. Each use of one is reported to the `RenderState` of the render in progress.
Every `{{ ... }}` is wrapped in two filters, `<begin>` and `<write>`, which find out whether the expression between them
used one. If it did, a unique marker string is written in place of its text, and `rendering` later turns that back into
an Unknown. A use outside any expression belongs to a statement such as `{% if %}`, and makes the whole text unknown.
"""

import copy
import functools
import json
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from jinja2 import Undefined, nodes, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import htmlsafe_json_dumps

from ..format.schema import Style
from ..model import templates
from ..wording import escaped
from .steps import LimitReached
from .unknown import Markers, OutputParameter, Unknown, has_saved_file

TEMPLATE = "one template"
MAX_SECONDS = 2
MAX_VALUE_BYTES = 256 << 20

JSON_MARK = "__SKYVERN_RAW_JSON__"
"""Skyvern's `json` filter puts this on both sides of its text. Only a field that holds JSON takes it off again."""

_ADDRESS = re.compile(r" at 0x[0-9a-f]{6,}>")
_CHANGES_A_VALUE = re.compile(r"\b(?:append|clear|extend|insert|pop|popitem|remove|setdefault|update)\b|\.(?:sort|rev)")
_LINE_END = re.compile(r"\r\n?")
_DICT_ATTRIBUTES = frozenset(dir(dict))
_CAPTURE_TEXT = (nodes.AssignBlock, nodes.FilterBlock, nodes.Macro, nodes.CallBlock)
TEST_FOR_UNDEFINED = frozenset(["d", "default", "defined", "undefined"])
_NEVER_FAIL = (
    TEST_FOR_UNDEFINED
    | {"capitalize", "e", "escape", "lower", "replace", "safe", "string", "title", "trim", "upper", "urlencode"}
    | {"none", "mapping", "number", "boolean", "iterable", "sequence"}
)


class RenderState:
    """Tracks which unknown and undefined values one template uses while it renders, and its deadline."""

    def __init__(self, style: Style) -> None:
        self.style = style
        self.deadline = time.monotonic() + MAX_SECONDS
        self.markers = Markers()
        self.empty_names: dict[str, None] = {}
        self.used: Unknown | None = None
        """The first unknown value that the expression in progress has used."""
        self.markers_before = self.replaced_markers = 0
        """How many markers existed when that expression began, and how many were absorbed into an expression's own."""
        self.used_by_statement: Unknown | None = None
        self.may_fail: Unknown | None = None

    def use(self, value: Unknown, may_fail: bool) -> None:
        if self.used is None:
            self.used = value
        if may_fail and self.may_fail is None:
            self.may_fail = value

    def check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise LimitReached(TEMPLATE, f"{MAX_SECONDS} seconds")


current: ContextVar[RenderState] = ContextVar("render")


class _Missing(Undefined):
    def __str__(self) -> str:
        state = current.get()
        if state.style is Style.RECORDS:
            self._fail_with_undefined_error()
        state.empty_names[escaped(str(self._undefined_name)[:80])] = None
        return ""


class Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**"])

    def getattr(self, obj: Any, attribute: str) -> Any:
        if type(obj) is dict and attribute in obj and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute]  # Jinja would find the same, but only after raising and catching an AttributeError.
        return self._part_of(obj, attribute) if isinstance(obj, Unknown) else super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, Unknown):
            return self._part_of(obj, argument)
        if isinstance(argument, Unknown):
            return self._part_of(argument, "")
        return super().getitem(obj, argument)

    def _part_of(self, whole: Unknown, name: Any) -> Any:
        if isinstance(whole, OutputParameter) and name == "key":
            return whole.key
        # A part of any value is at worst missing. A part of a missing value is an error.
        current.get().use(whole, whole.may_be_missing)
        return Unknown(whole.reason, is_secret=whole.is_secret, may_be_missing=True)

    def call(__self, __context: Context, __obj: Any, *args: Any, **kwargs: Any) -> Any:
        state = current.get()
        state.check_time()
        if (unknown := _first_unknown((__obj, *args, *kwargs.values()))) is not None:
            state.use(unknown, True)
            return unknown
        return super().call(__context, __obj, *args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" and isinstance(left, int) and isinstance(right, int):
            if (abs(left).bit_length() - 1) * right > 1_000_000:
                raise LimitReached(TEMPLATE, "1,000,000 bits in a number")
        elif operator == "*":
            items, times = (right, left) if isinstance(left, int) else (left, right)
            if (
                isinstance(items, (str, list, tuple))
                and isinstance(times, int)
                and len(items) * times > MAX_VALUE_BYTES
            ):
                raise LimitReached(TEMPLATE, f"{MAX_VALUE_BYTES >> 20} MiB")
        return super().call_binop(context, operator, left, right)


def _first_unknown(values: Iterable[Any]) -> Unknown | None:
    return next((value for value in values if isinstance(value, Unknown)), None)


def _guarded(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Wrap a filter or test so that it gives an unknown result for an unknown argument."""

    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        current.get().check_time()  # `map` and `select` come here for each item.
        unknown = _first_unknown((*args, *kwargs.values()))
        if unknown is None or (name in TEST_FOR_UNDEFINED and not unknown.may_be_missing):
            return function(*args, **kwargs)
        if (
            unknown.is_text
            and name in ("none", "string", "mapping", "number")
            and function.__name__.startswith("test_")
        ):
            return name == "string"
        current.get().use(unknown, name not in _NEVER_FAIL)
        return unknown

    return guarded


def _json(value: Any) -> str:
    def other(item: Any) -> str:
        return current.get().markers.add(item) if isinstance(item, Unknown) else str(item)

    return JSON_MARK + json.dumps(value, default=other) + JSON_MARK


def _tojson(value: Any, indent: int | None = None) -> str:
    def other(item: Any) -> str:
        if isinstance(item, Undefined):
            raise TypeError(f"{item._undefined_message}, and tojson takes no missing value")
        if not isinstance(item, Unknown) or isinstance(item, OutputParameter):
            raise TypeError(f"tojson takes no {type(item).__name__}")
        if item.may_be_missing:
            current.get().use(item, True)
        return current.get().markers.add(item)

    text = htmlsafe_json_dumps(value, sort_keys=True, indent=indent, default=other)
    if '"modified_at"' in text and has_saved_file(value):
        raise TypeError("tojson takes no item of downloaded_files, which has a time in it; use downloaded_file_urls")
    return text


def _random_value(*_: Any, **__: Any) -> Unknown:
    value = Unknown("the template chooses at random")
    current.get().use(value, False)
    return value


def _begin(_: None) -> None:
    """Run before each `{{ ... }}`. Notes if a statement such as `{% if %}` used an unknown value since the last one."""
    state = current.get()
    state.markers_before = len(state.markers.values)
    if state.used is not None:
        state.used_by_statement, state.used = state.used, None


@pass_context  # This keeps Jinja from evaluating a constant expression while it compiles.
def _write(_context: Context | None, _: None, value: Any, written: str) -> str:
    """Return the text of a `{{ ... }}`. If it used an unknown value, return a marker string that stands for one."""
    state = current.get()
    if isinstance(value, Unknown) and value.secret and state.style is Style.REQUEST and state.used is None:
        return value.secret
    if isinstance(value, (dict, list)) and state.style in (Style.PAYLOAD, Style.RECORDS):
        value = json.dumps(value, default=str)
    text = "" if value is None and state.style is Style.RECORDS else str(value)
    used, state.used = state.used, None
    if used is not None:
        state.replaced_markers += len(state.markers.values) - state.markers_before
        return state.markers.add(Unknown(used.reason, text=written, is_secret=used.is_secret))
    if " at 0x" in text and (address := _ADDRESS.search(text)) and not isinstance(value, str):
        reason = "a template writes a method or a generator, whose text holds its address in memory"
        return state.markers.add(Unknown(reason, text=text.replace(address[0], ">")))
    return text


def _timed(items: Any) -> Any:
    current.get().check_time()
    return items


@functools.cache
def sandbox() -> Sandbox:
    # Without the optimizer, no filter runs while a template is compiled.
    environment = Sandbox(undefined=_Missing, optimized=False)
    filters: dict[str, Any] = environment.filters
    tests: dict[str, Any] = environment.tests
    for table in (filters, tests):
        for name, function in table.items():
            table[name] = _guarded(function, name)
    filters.update(json=_json, tojson=_tojson, random=_random_value)
    filters.update({"<begin>": _begin, "<write>": _write, "<timed>": _timed})
    environment.globals["lipsum"] = _random_value
    return environment


class _Compiled(NamedTuple):
    generate: Callable[[dict[str, Any]], Iterator[str]]
    names: tuple[str, ...]
    may_change_values: bool
    captures_text: bool
    """The template can process its own rendered text, as `{% filter %}` does, and so might damage a marker string."""


class _Lookup(NamedTuple):
    """An expression that only looks a value up, such as `{{ order.id }}` or `{{ order.id | json }}`."""

    name: str
    attributes: tuple[str, ...]
    as_json: bool
    tag: str


def _compile(source: str) -> _Compiled:
    if pieces := _as_lookups(source):
        names = tuple({piece.name: None for piece in pieces if isinstance(piece, _Lookup)})
        return _Compiled(functools.partial(_write_lookups, pieces), names, False, False)
    environment = sandbox()
    tree, all_nodes, _ = templates.parse_or_raise(source)
    names = tuple({node.name: None for node in all_nodes if type(node) is nodes.Name})
    tags = [tag[0] for tag in templates.TAG.finditer(source) if tag.lastgroup == "expression"]
    template = environment.from_string(_instrumented(tree, iter(tags)))
    # Each render copies the globals, so keep only those that the template names.
    template.globals = {name: environment.globals[name] for name in names if name in environment.globals}
    captures_text = any(isinstance(node, _CAPTURE_TEXT) for node in all_nodes)
    return _Compiled(template.generate, names, bool(_CHANGES_A_VALUE.search(source)), captures_text)


def _instrumented(node: Any, tags: Iterator[str]) -> Any:
    """Copy a statement, with `<begin>` and `<write>` around each `{{ ... }}` and a time check before each loop."""
    if not isinstance(node, (nodes.Template, nodes.Stmt)):
        return node
    node = copy.copy(node)
    if isinstance(node, nodes.Output):
        begin = _filter(nodes.Const(None), "<begin>")
        node.nodes = [
            child
            if isinstance(child, nodes.TemplateData)
            else _filter(begin, "<write>", child, nodes.Const(next(tags, "<unknown>")))
            for child in node.nodes
        ]
        return node
    if isinstance(node, nodes.For):
        node.iter = _filter(node.iter, "<timed>")
    for name, value in node.iter_fields():
        if isinstance(value, list):
            setattr(node, name, [_instrumented(child, tags) for child in value])
    return node


def _as_lookups(source: str) -> list[str | _Lookup]:
    """List the pieces of a template that has only text and lookups, as `{{ api }}/{{ id }}` has, or else return []."""
    text = _LINE_END.sub("\n", source).removesuffix("\n")  # Jinja does this to every template.
    pieces: list[str | _Lookup] = []
    end = 0
    for tag in templates.TAG.finditer(text):
        path = templates.PATH_TAG.fullmatch(tag[0])
        if not path or path["filter"] not in (None, "json") or path[1] == "self" or path[1] in sandbox().globals:
            return []
        attributes = tuple(path[2].split(".")[1:])
        pieces += [text[end : tag.start()], _Lookup(path[1], attributes, bool(path["filter"]), tag[0])]
        end = tag.end()
    return [*pieces, text[end:]]


def _write_lookups(pieces: list[str | _Lookup], values: dict[str, Any]) -> Iterator[str]:
    """Render a template of text and lookups without compiling it, by making the calls that its compiled form would.

    Most templates are of this kind, and Jinja is slow to compile one. A dry run of the largest workflow would spend
    more than its time cap on that.
    """
    environment = sandbox()
    for piece in pieces:
        if isinstance(piece, str):
            yield piece
            continue
        name, attributes, as_json, tag = piece
        _begin(None)
        value = values[name] if name in values else environment.undefined(name=name)
        for attribute in attributes:
            value = environment.getattr(value, attribute)
        yield _write(None, None, _json(value) if as_json else value, tag)


# Long templates have a smaller cache of their own, so that they cannot fill the memory.
compile_short = functools.lru_cache(4096)(_compile)
compile_long = functools.lru_cache(64)(_compile)


def _filter(value: Any, name: str, *args: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(value, name, list(args), [], None, None, lineno=1, environment=sandbox())
