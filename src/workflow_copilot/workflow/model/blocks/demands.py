"""Makes the demands that block types of several families share."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from ...wording import format_path, quote
from ..parts import Block
from ..references import listed_keys
from ..shapes import TEXT
from .json_schemas import schema_fault
from .row import Demand, Ending, Left, Renders, Situation, Unmet

PLAIN_ADDRESS = re.compile(r"https?://[a-z0-9.-]+(?::[1-5]?[0-9]{1,4})?(?:/|\Z)")
"""Most URLs match this, and are then known to be valid without being parsed."""

WITH_A_REASON = Ending({"failure_reason": TEXT})
CRASH = Ending(Left.NULL)
"""The block raises an error that Skyvern does not handle."""
ERROR_CODES = Renders(("error_code_mapping",), is_inherited=True)
"""A block that has error codes renders the workflow's too."""
SYSTEM_PROMPT = Renders(("workflow_system_prompt",), WITH_A_REASON, is_inherited=True)
"""A block that may ask a model renders the workflow's system prompt, unless it has `ignore_workflow_system_prompt`."""


def uses_gmail(block: Block) -> bool:
    return block.data.get("transport") == "gmail"


def needs(*fields: str, ending: Ending | None = None) -> Demand:
    """Demand that these fields are not empty. Of fields that are joined by " or ", one is enough."""
    return needs_by_block(f"It needs {', '.join(fields)}.", lambda _: fields, ending=ending)


def needs_by_block(
    in_words: str, fields_of: Callable[[Block], tuple[str, ...]], *, ending: Ending | None = None
) -> Demand:
    """Make a demand like `needs`, for a type whose other fields decide which ones it needs."""

    def test(now: Situation) -> Unmet | None:
        lacking = []
        for need in fields_of(now.block):
            for field in need.split(" or "):
                if now.value(field) not in (None, "", []):
                    break
            else:
                lacking.append(need)
        if not lacking:
            return None
        advice = "set it" if len(lacking) == 1 else "set them"
        return Unmet((lacking[0].split()[0],), f"has no {', no '.join(lacking)}", advice)

    return Demand(in_words, test, "empty-field", ending or Ending())


def keys_have_values(ending: Ending) -> Demand:
    """Demand that each of a block's `parameter_keys` has a value. The rules on missing results report that."""

    def test(now: Situation) -> Unmet | None:
        key = next((key for key in listed_keys(now.block) if not now.has_value(key)), None)
        return None if key is None else Unmet(("parameter_keys",), f"lists {quote(key)}, which has no value yet")

    return Demand("Each of its parameter_keys must have a value by then.", test, ending=ending)


def valid_json_schema(field: str, ending: Ending, *, rule: str = "unusable-json-schema") -> Demand:
    """Demand that a field, if it is filled, is a valid JSON Schema."""

    def test(now: Situation) -> Unmet | None:
        if not (fault := schema_fault(now.value(field))):
            return None
        at = (field, *fault[0])
        return Unmet(at, f"has a {field} that is not valid JSON Schema ({fault[1]})", f"correct {format_path(at)}")

    return Demand(f"{field} must be valid JSON Schema.", test, rule, ending)


def web_address(field: str, ending: Ending) -> Demand:
    """Demand that a field, if it is filled, is an address that a browser can open."""

    def test(now: Situation) -> Unmet | None:
        url = now.value(field)
        fault = why_not_a_web_address(url)
        advice = 'write an address such as "https://example.com/page"'
        return Unmet((field,), f"has the {field} {quote(url)}, which {fault}", advice) if fault else None

    return Demand(f"{field} must be an http or https address.", test, "invalid-url", ending)


def why_not_a_web_address(url: Any) -> str:
    """Say why Skyvern is sure to refuse a URL, in words that follow the URL, or return ""."""
    if not isinstance(url, str) or not url or PLAIN_ADDRESS.match(url):
        return ""
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("", "http", "https") and not parts.netloc:
            # Skyvern puts https:// before a URL with no scheme, and any number of slashes may follow a scheme.
            parts = urlsplit("https://" + (url.partition(":")[2] if parts.scheme else url).rstrip().lstrip("/\\"))
        parts.port  # noqa: B018 - reading it is what checks it.
    except ValueError:
        return "cannot be read"
    if parts.scheme not in ("", "http", "https"):
        return "is neither http nor https"
    if re.search(r"^$|[ <>^|]", parts.hostname or ""):
        return "has no valid host"
    return ""
