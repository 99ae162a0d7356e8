"""Most templates only look values up, as `{{ api }}/orders/{{ order.id }}` does. Those need no Jinja.

Compiling a template takes a hundred times as long as this. At anything unusual it gives up, and Jinja decides.
"""

import functools
import json
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ..model.templates import KEYWORDS
from .steps import Rendered
from .unknown import Unknown, encodable, text_with_holes

_PATH = r"\{\{ *([A-Za-z]\w*(?:\.[A-Za-z]\w*)*) *"
_LOOKUP = re.compile(rf"({_PATH}\}}\}})", re.ASCII)
_TYPED_LOOKUP = re.compile(rf"{_PATH}\| *json *\}}\}}", re.ASCII)
_FOR_JINJA = re.compile(r"\{[{%#]|\{\Z|\r")
_NOT_KEYS = frozenset(dir(dict)) | KEYWORDS | {"self"}  # Jinja takes `order.items` for the method.
_MOST_CHARACTERS = 1_000_000
_SCALARS = (str, int, float, bool, type(None))


ValuesOf = Callable[[Iterable[str]], dict[str, Any]]
"""Gives the values of those names that are defined."""


class _Plan(NamedTuple):
    start: str
    lookups: list[tuple[str, list[str], str]]
    """Each tag as written, its path, and the text after it."""
    names: list[str]
    is_typed: bool


@functools.lru_cache(4096)
def _plan(source: str) -> _Plan | None:
    typed = _TYPED_LOOKUP.fullmatch(source)
    start, *rest = ["", source, typed[1], ""] if typed else _LOOKUP.split(source.removesuffix("\n"))
    lookups = [(rest[i], rest[i + 1].split("."), rest[i + 2]) for i in range(0, len(rest), 3)]
    if _FOR_JINJA.search(start) or any(_FOR_JINJA.search(after) or _NOT_KEYS & {*path} for _, path, after in lookups):
        return None
    return _Plan(start, lookups, [path[0] for _, path, _ in lookups], bool(typed))


def look_up(field: str, source: str, values_of: ValuesOf, *, keeps_types: bool) -> Rendered | None:
    """What Jinja would give, or None."""
    plan = _plan(source)
    if plan is None or (plan.is_typed and not keeps_types):
        return None
    values = values_of(plan.names)
    rendered, pieces, holes = Rendered(field, source), [plan.start], []
    for tag, path, after in plan.lookups:
        value, steps_left = _follow(values, path)
        if type(value) is Unknown and not value.secret:
            holes.append(Unknown(value.reason, text=tag, is_secret=value.is_secret))
            pieces.append(after)
            rendered.unknown_names = tuple(dict.fromkeys([*rendered.unknown_names, path[0]]))
            if steps_left + value.may_be_missing > 1:  # A part of a missing value is an error.
                rendered.may_fail = rendered.may_fail or value.reason
        elif steps_left or not (plan.is_typed or type(value) in _SCALARS):
            return None
        elif plan.is_typed:
            return _typed(rendered, value)
        else:
            pieces[-1] += f"{value}{after}"
            if sum(map(len, pieces)) > _MOST_CHARACTERS:
                return None
    rendered.value = text_with_holes(pieces, holes) if holes else pieces[0]
    rendered.text = str(rendered.value)
    return rendered


def _follow(value: Any, path: list[str]) -> tuple[Any, int]:
    """As far as the path leads, and how many of its steps are left."""
    for taken, name in enumerate(path):
        if not isinstance(value, dict) or name not in value:
            return value, len(path) - taken
        value = value[name]
    return value, 0


def _typed(rendered: Rendered, value: Any) -> Rendered | None:
    try:
        text = json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):  # Such as for an unknown value inside it.
        return None
    rendered.value, rendered.text = json.loads(text), encodable(text)
    return rendered
