"""Field paths such as `headers.Accept`, `recipients[1]` and `body["a.b"]`, and changing data along them."""

import json
import re
from typing import Any

from ..wording import Path, advice, format_path, nearest, quote

_STEP = re.compile(r"""(?:^|\.)([^.\[\]]+)|\[(-?[0-9]{1,9})\]|\[("(?:[^"\\]|\\.)*")\]|\['([^']*)'\]""")


class Refusal(Exception):
    """An edit cannot be applied. The batch turns this into an EditError."""


def parse_path(field: str) -> Path:
    steps: list[object] = []
    position = 0
    while position < len(field) and (step := _STEP.match(field, position)):
        name, index, double, single = step.groups()
        try:
            steps.append(int(index) if index else json.loads(double) if double else name or single)
        except ValueError:
            break
        position = step.end()
    if position < len(field) or not steps or not isinstance(steps[0], str):
        raise Refusal(f"{quote(field)} is not a field; write a name, or a path such as headers.Accept or recipients[0]")
    return tuple(steps)


def set_at(data: dict[Any, Any], path: Path, value: Any) -> None:
    """Set a value, making the mappings and lists on the way. The index just past a list's end appends."""
    container: Any = data
    for depth, step in enumerate(path):
        key = _key(container, step, path[:depth], may_append=True)
        if isinstance(container, list) and key == len(container):
            container.append(None)
        if depth == len(path) - 1:
            container[key] = value
        elif (container.get(key) if isinstance(container, dict) else container[key]) is None:
            container[key] = [] if isinstance(path[depth + 1], int) else {}
        container = container[key]


def unset_at(data: dict[Any, Any], path: Path, known: bool) -> None:
    """Remove a value. A field that is `known` may be absent already; any other absence is taken for a mistake."""
    container: Any = data
    for depth, step in enumerate(path):
        key = _key(container, step, path[:depth], may_append=False)
        if isinstance(container, dict) and key not in container:
            if known and len(path) == 1:
                return
            names = [str(name) for name in container]
            raise Refusal(f"{format_path(path[: depth + 1])} is not set{advice(nearest(str(step), names), names, 40)}")
        if depth == len(path) - 1:
            del container[key]
        else:
            container = container[key]


def _key(container: Any, step: object, before: Path, may_append: bool) -> Any:
    if isinstance(container, dict):
        # A key that YAML read as a number is named by its text.
        return step if step in container else next((key for key in container if str(key) == str(step)), str(step))
    if not isinstance(container, list):
        raise Refusal(f"{format_path(before)} is a single value, so it has no {quote(step)}; set it whole")
    if isinstance(step, str) and re.fullmatch(r"[0-9]{1,9}", step):
        step = int(step)
    if not isinstance(step, int) or not -len(container) <= step < len(container) + may_append:
        hint = f", and [{len(container)}] adds one" if may_append else ""
        raise Refusal(
            f"{format_path(before)} is a list of {len(container)}, so it has no {quote(step)}; "
            f"its items count from [0]{hint}"
        )
    return step
