"""Renders templates as Skyvern does, when only some of their values are known."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from jinja2 import TemplateSyntaxError, UndefinedError

from ..document.tree import plain, same
from ..format.schema import Style
from ..model import templates
from ..wording import escaped
from .jinja import JSON_MARK, TEMPLATE, RenderState, compile_long, compile_short, current
from .steps import LimitReached, Rendered
from .unknown import Unknown, map_leaves, on_use, partly_known_text, to_json, unknowns_in

MAX_CHARACTERS = 8_000_000
_SHORT_CHARACTERS = 2000
_STRING_OR_SPACE = re.compile(r"""("[^"]*"|'[^']*')|\s+""")

ValuesOf = Callable[[Iterable[str]], dict[str, Any]]
"""A function that takes variable names, and gives the values of those that are defined."""


def render(field: str, source: str, values_of: ValuesOf, style: Style) -> Rendered:
    """Render the template of one field. An error in it is returned in the result. Raises LimitReached."""
    rendered = _run_template(field, source, values_of, style)
    if isinstance(rendered.value, Unknown) and rendered.value.is_secret:
        rendered.value.source = _secret_identity(source if "{%" in source else rendered.value.text, values_of)
    return rendered


def _secret_identity(text: str, values_of: ValuesOf) -> str:
    """Return a string that identifies the secret that a template renders, whatever its variables are named.

    It holds the template's tags and the values that they use. Two requests then compare equal if they send the same
    secret in the same form, even after a parameter is renamed.
    """
    tags = "".join(tag[0] for tag in templates.TAG.finditer(text))
    references = templates.references(tags)
    values = values_of({reference.name for reference in references})
    used = []
    for name, steps, start, _ in reversed(references):
        value = values.get(name)
        for step in steps:
            value = value.get(step, value) if isinstance(value, dict) else value
        used.append(value)
        tags = tags[:start] + tags[start + len(name) :]
    compact = _STRING_OR_SPACE.sub(r"\1", tags)
    return json.dumps([compact, used], skipkeys=True, default=lambda value: getattr(value, "source", ""))


def _run_template(field: str, source: str, values_of: ValuesOf, style: Style) -> Rendered:
    rendered, state = Rendered(field, source), RenderState(style)
    values: dict[str, Any] = {}
    resets = current.set(state), on_use.set(state.use)
    try:
        compiled = (compile_short if len(source) <= _SHORT_CHARACTERS else compile_long)(source)
        values = values_of(compiled.names)
        given = plain(values) if compiled.may_change_values else values
        text = _joined(compiled.generate(given))
    except (MemoryError, LimitReached):
        raise
    except Exception as error:  # A template can raise anything that Python can.
        text, message = "", f"{type(error).__name__}: {error}"
        if isinstance(error, TypeError) and "Unknown" in message:
            state.used = next(unknowns_in(values), None)
        if state.used is None and state.used_by_statement is None:
            rendered.error, rendered.raised = escaped(message[:300]), not isinstance(error, TemplateSyntaxError)
            return rendered
        state.may_fail = state.used_by_statement if state.used is None else state.used
        rendered.hit_undefined = isinstance(error, UndefinedError)
    else:
        if given is not values and not same(given, values):
            state.used = state.may_fail = Unknown("the template changes a value of the run in place")
        elif compiled.captures_text and state.markers.values:
            state.used = state.markers.values[0]
    finally:
        current.reset(resets[0])
        on_use.reset(resets[1])
    rendered.empty_names = tuple(state.empty_names)
    rendered.may_fail = "" if state.may_fail is None else state.may_fail.reason
    _set_result(rendered, text, state, values)
    return rendered


def _joined(parts: Iterator[str]) -> str:
    kept, size = [], 0
    for part in parts:
        kept.append(part)
        size += len(part)
        if size > MAX_CHARACTERS:
            raise LimitReached(TEMPLATE, f"{MAX_CHARACTERS:,} characters")
    return "".join(kept)


def _set_result(rendered: Rendered, text: str, state: RenderState, values: Mapping[str, Any]) -> None:
    """Store Jinja's output in `rendered`, as an Unknown if it depends on one, and parsed if the field takes JSON."""
    rendered.value = rendered.text = text
    whole = state.used_by_statement if state.used is None else state.used
    if state.markers.values or whole is not None:
        pieces, unknowns = state.markers.split(text)
        if whole is None and len(unknowns) + state.replaced_markers != len(state.markers.values):
            whole = state.markers.values[0]  # A filter destroyed or copied a marker, so all the text is unknown.
            rendered.may_fail = whole.reason
        written = [rendered.template] if whole is not None else [unknown.text for unknown in unknowns]
        mentioned = {reference.name for tag in written for reference in templates.references(tag)} or values
        rendered.unknown_names = tuple(
            name for name, value in values.items() if name in mentioned and any(unknowns_in(value))
        )
        if whole is not None:
            rendered.value, rendered.text = Unknown(whole.reason, text=rendered.template), rendered.template
            return
        rendered.value = partly_known_text(pieces, unknowns)
        rendered.text = rendered.value.text
    if state.style is Style.PARSED:
        _set_json_result(rendered, text, state)
    elif JSON_MARK in text and state.style in (Style.REQUEST, Style.PAYLOAD):
        inside = text[len(JSON_MARK) : -len(JSON_MARK)]
        if text.startswith(JSON_MARK) and text.endswith(JSON_MARK) and JSON_MARK not in inside:
            _set_json_result(rendered, inside, state)
        else:
            rendered.error = "| json must make the whole value, with no text around it"


def _set_json_result(rendered: Rendered, text: str, state: RenderState) -> None:
    try:
        rendered.value = state.markers.loads(text)
    except (ValueError, RecursionError):
        if not state.markers.values or text.endswith(" | tojson }}"):  # A loop reference that had braces of its own.
            rendered.error = "what it gives is not JSON"
        return
    if state.style is Style.REQUEST and state.markers.values:
        rendered.value = map_leaves(rendered.value, lambda leaf: getattr(leaf, "secret", None) or leaf)
    if isinstance(rendered.value, Unknown):
        value = rendered.value
        rendered.value = Unknown(value.reason, text=rendered.template, is_secret=value.is_secret)
        rendered.text = rendered.template
    else:
        rendered.text = to_json(rendered.value)
