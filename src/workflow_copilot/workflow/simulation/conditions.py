"""Evaluates a Jinja expression as true or false, in the simulator's sandbox and under its limits.

It is stricter than a template, where a missing value mostly comes out empty. Here, any use of one is a fault, except
to test for it or give it a default. So no condition is true only because its data is not there.
"""

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from jinja2 import StrictUndefined, Undefined, UndefinedError
from jinja2.exceptions import SecurityError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ..format.schema import Style
from ..wording import quote
from .jinja import TEST_FOR_UNDEFINED, RenderState, Sandbox, current, sandbox
from .steps import LimitReached
from .unknown import on_use

_NEED_A_LIST = frozenset(["map", "reject", "rejectattr", "select", "selectattr"])
"""Jinja lets these filters take null for an empty list."""
_MISSING = re.compile(r"'(\w+)' is undefined|has no (?:attribute|element) '?([^']*)'?$")
_TYPES = re.compile(r"'(str|int|float|bool|list|dict|NoneType)'")
_TYPE_NAMES = {"str": "text", "bool": "a boolean", "list": "a list", "dict": "a mapping", "NoneType": "null"}


@dataclass(frozen=True)
class Answer:
    is_true: bool | None
    """None if that cannot be told."""
    reason: str = ""
    """Why it cannot be told, or what kept it from being evaluated. It never quotes the data."""
    stopped: bool = False
    """It reached a limit on time or memory."""


class _StrictSandbox(Sandbox, ImmutableSandboxedEnvironment):
    """The values belong to the run, so this sandbox lets nothing change them."""


def _strict(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    @functools.wraps(function)
    def strict(*args: Any, **kwargs: Any) -> Any:
        for value in () if name in TEST_FOR_UNDEFINED else args:
            if isinstance(value, Undefined):
                value._fail_with_undefined_error()
        if name in _NEED_A_LIST and args[1] is None:
            raise TypeError("'NoneType' is not a list")
        result = function(*args, **kwargs)
        return list(result) if isinstance(result, Iterator) else result  # An empty generator would be true.

    return strict


@functools.cache
def _strict_sandbox() -> _StrictSandbox:
    strict, usual = _StrictSandbox(undefined=StrictUndefined, optimized=False), sandbox()
    strict.filters = {name: _strict(function, name) for name, function in usual.filters.items()}
    strict.tests = {name: _strict(function, name) for name, function in usual.tests.items()}  # type: ignore[arg-type]
    strict.globals = usual.globals
    return strict


@functools.lru_cache(512)
def _compiled(expression: str) -> Callable[..., Any]:
    return _strict_sandbox().compile_expression(expression, undefined_to_none=False)


def evaluate(expression: str, values: Mapping[str, Any]) -> Answer:
    state = RenderState(Style.TEXT)
    resets = current.set(state), on_use.set(state.use)
    try:
        value = _compiled(expression)(values)
        is_a_method = callable(value) and not isinstance(value, Undefined)
        answer = Answer(False, "it gives a method, and not a value") if is_a_method else Answer(bool(value))
    except LimitReached as limit:
        return Answer(None, f"it was stopped at the limit of {limit.limit}", stopped=True)
    except (MemoryError, RecursionError):
        return Answer(None, "it was stopped at the limit on memory", stopped=True)
    except Exception as error:  # An expression can raise anything that Python can.
        answer = Answer(False, _fault(error, expression))
        if isinstance(error, TypeError) and "Unknown" in str(error) and state.used is None:
            return Answer(None, "it works on a value that is not known")
    finally:
        current.reset(resets[0])
        on_use.reset(resets[1])
    unknown = next(iter(state.markers.values), None) if state.used is None else state.used
    return answer if unknown is None else Answer(None, unknown.reason)


def _fault(error: Exception, expression: str) -> str:
    """Word an error afresh, since Python's own message may quote the data."""
    if isinstance(error, UndefinedError):
        found = _MISSING.search(str(error))
        if found and found[1]:
            return f"{quote(found[1])} has no value at that point"
        if found and found[2] and found[2] in expression:
            hint = "; to count, write `| length`" if found[2] in ("length", "size") else ""
            return f"the data has no {'item' if 'no element' in found[0] else 'field'} {quote(found[2])}{hint}"
        return "the data lacks a field or an item that it reads"
    if isinstance(error, SecurityError):
        return "it does what a rule may not, such as to change a value"
    if isinstance(error, TypeError) and (types := _TYPES.findall(str(error))):
        names = [_TYPE_NAMES.get(name, "a number") for name in types[:2]]
        hint = "; a number that is written as text needs `float`" if {*names} == {"text", "a number"} else ""
        return f"it cannot be worked out for {' and '.join(names)}{hint}"
    return f"it cannot be worked out for this data ({type(error).__name__})"
