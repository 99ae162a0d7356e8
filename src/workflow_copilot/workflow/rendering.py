"""Renders templates in Jinja's sandbox, when only some of their values are known."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import Undefined
from jinja2.sandbox import SandboxedEnvironment

from . import templates
from .wording import printable

UNKNOWN: Any = object()
"""The value of a name that a real run would have, and that nobody gave."""

MAX_TEXT = 2000


@dataclass(frozen=True)
class Rendered:
    field: str
    text: str = ""
    """Cut to MAX_TEXT. Whatever depends on an unknown name is left as it was written."""
    unknown_names: tuple[str, ...] = ()
    empty_names: tuple[str, ...] = ()
    """Names and attributes that are undefined at this point, and so came out empty."""
    error: str = ""

    def __str__(self) -> str:
        if self.error:
            return f"{self.field} fails: {self.error}"
        notes = (("unknown", self.unknown_names), ("undefined, so empty", self.empty_names))
        text = printable(json.dumps(self.text[:500] + "..." * (len(self.text) > 500), ensure_ascii=False))
        return f"{self.field} = {text}" + "".join(f" [{note}: {', '.join(names)}]" for note, names in notes if names)


class Renderer:
    def __init__(self) -> None:
        empty: dict[str, None] = {}

        class Noted(Undefined):
            def __str__(self) -> str:
                empty[printable(str(self._undefined_name)[:80])] = None
                return ""

        environment = SandboxedEnvironment(undefined=Noted)
        environment.filters["json"] = json.dumps
        self._empty = empty
        # A loop renders the same templates again and again.
        self._template = cache(environment.from_string)
        self._expression = cache(environment.compile_expression)
        self._names = cache(lambda text: tuple(dict.fromkeys(found.name for found in templates.references(text))))

    def render(self, field: str, template: str, values: Mapping[str, Any]) -> Rendered:
        unknown = tuple(name for name in self._names(template) if values.get(name) is UNKNOWN)
        self._empty.clear()
        try:
            text = "".join(self._known_parts(template, values)) if unknown else self._fill(template, values)
        except MemoryError:
            raise
        except Exception as error:  # A template can raise anything that Python can.
            return Rendered(field, error=printable(f"{type(error).__name__}: {error}"[:300]))
        text = text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 3] + "..."
        return Rendered(field, text.encode(errors="replace").decode(), unknown[:20], tuple(self._empty)[:20])

    def evaluate(self, expression: str, values: Mapping[str, Any]) -> Any:
        """Its value, or UNKNOWN if it has none: Skyvern then hands it to a model as a description."""
        given = self._values_for(f"{{{{ {expression} }}}}", values)
        if any(value is UNKNOWN for value in given.values()):
            return UNKNOWN
        try:
            value = self._expression(expression)(given)
            return UNKNOWN if value is None else list(value) if isinstance(value, (range, tuple, Iterator)) else value
        except MemoryError:
            raise
        except Exception:
            return UNKNOWN

    def _values_for(self, template: str, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: values[name] for name in self._names(template) if name in values}

    def _fill(self, template: str, values: Mapping[str, Any]) -> str:
        return self._template(template).render(self._values_for(template, values))

    def _known_parts(self, template: str, values: Mapping[str, Any]) -> Iterator[str]:
        """Tag by tag, up to the first statement, on which all that follows may depend."""
        position = 0
        for tag in templates.TAG.finditer(template):
            if tag.lastgroup == "statement":
                break
            is_known = all(values.get(name) is not UNKNOWN for name in self._names(tag[0]))
            yield template[position : tag.start()] + (self._fill(tag[0], values) if is_known else tag[0])
            position = tag.end()
        yield template[position:]
