"""Works out what an author meant by a name or choice that Skyvern does not accept."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from ..wording import normalize_name
from .schema import COUNTRIES, Shape

_STABLE = re.compile(r"(?:[A-Za-z]|_[0-9])[A-Za-z0-9]*+(?>(?:_[A-Za-z0-9]++)*)")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")

# Older and informal spellings by field, without case and separators.
_ALIASES = {
    "block_type": {"browsertask": "navigation", "taskv1": "task", "fileparser": "file_url_parser"},
    "engine": {f"skyvern{v}{major}": f"skyvern-{major}.0" for major in "123" for v in ("", "v")},
    "criteria_type": {"jinja": "jinja2_template", "jinja2": "jinja2_template"},
    "workflow_parameter_type": {
        "str": "string",
        "text": "string",
        "int": "integer",
        "bool": "boolean",
        "object": "json",
        "array": "json",
        "list": "json",
        "dict": "json",
    },
    "status": {"cancelled": "canceled"},
    "proxy_location": {
        **{
            prefix + country.lower(): f"RESIDENTIAL_{country}"
            for country in COUNTRIES
            for prefix in ("", "residential")
        },
        **dict.fromkeys(["us", "usa", "residentialus"], "RESIDENTIAL"),
        **dict.fromkeys(["uk", "residentialuk"], "RESIDENTIAL_GB"),
        "isp": "RESIDENTIAL_ISP",
    },
}


def meant_choice(field: str, written: str, choices: Collection[str]) -> str:
    """Return the choice that `written` is a variant or an alias of, such as "integer" for "Int", or ""."""
    normalized = normalize_name(written)
    found = next((choice for choice in choices if normalize_name(choice) == normalized), None)
    found = found or _ALIASES.get(field, {}).get(normalized, "")
    return found if found in choices else ""


def typos_of(written: str, choices: Collection[str]) -> list[str]:
    """Return the choices that differ from `written` by one typing error, or by two if the names are long."""
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    near = process.extract(written, list(choices), scorer=OSA.distance, score_cutoff=2, limit=None)
    return [choice for choice, distance, _ in near if _is_typo(written, choice, int(distance))]


def is_another_word(written: str, label: str) -> bool:
    """Return whether two similar names differ by a word, as sign_in and sign_up do, rather than by a typo."""
    from rapidfuzz.distance import Postfix, Prefix

    words = zip(_WORD.findall(written), _WORD.findall(label), strict=False)
    one, other = next(((a.lower(), b.lower()) for a, b in words if a.lower() != b.lower()), ("", ""))
    start = Prefix.similarity(one, other)
    end = Postfix.similarity(one[start:], other[start:])
    was, now = one[start : len(one) - end], other[start : len(other) - end]
    if sorted(was) == sorted(now):  # Letters were swapped.
        return False
    if not was or not now:  # Letters were dropped or added.
        return start == 0 and min(len(written), len(label)) < 4
    return start == 0 or max(len(one), len(other)) < 4 or max(len(was), len(now)) == 2


def digits_of(name: str) -> str:
    return re.sub(r"\D+", "", name)


def _is_typo(written: str, choice: str, distance: int) -> bool:
    shorter, longer = sorted((written, choice), key=len)
    # step_2 and step_3, or plan_a and plan_b, are members of a series. lock and unlock are opposites.
    if digits_of(written) != digits_of(choice) or (written[:-1] == choice[:-1] and written[-2:-1] in "_"):
        return False
    return (
        distance < len(longer)
        if distance == 1
        else len(shorter) >= 5 and not longer.endswith(shorter) and longer[0] == shorter[0]
    )


def fitting_types(data: dict[Any, Any], shapes: Mapping[str, Shape]) -> list[str]:
    """Return the block or parameter types that a mapping could have, going by its fields, the strictest type first."""
    given = {"block_type", "parameter_type", "label", *data}
    fitting = [
        shape for shape in shapes.values() if data.keys() <= shape.fields.keys() and given.issuperset(shape.required)
    ]
    return [shape.name for shape in sorted(fitting, key=lambda shape: -len(shape.required)) if shape.name != "output"]


def stable_name(name: str, field: str = "label") -> str:
    """Return the name to which Skyvern changes a label or key when the workflow is sent as text."""
    if _STABLE.fullmatch(name):
        return name
    name = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
    return f"_{name}" if name[:1].isdigit() else name or ("block" if field == "label" else "parameter")


def unused_name(name: str, taken: Collection[str]) -> str:
    """Return `name`, with a number appended if it is taken."""
    candidate, number = name, 1
    while candidate in taken:
        # Counting up through thousands of equal names would take quadratic time.
        number = number + 1 if number != 20 else 21 + len(taken)
        candidate = f"{name}_{number}"
    return candidate
