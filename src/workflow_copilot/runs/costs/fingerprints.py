"""Tells whether a model made the same actions in several executions of a block. Workers run this.

A text may be constant, or hold an input, and one run cannot show which. So each has several readings: as it is, and
with the inputs that it holds replaced by marks. Executions agree if one reading is common to them all. Readings
are kept as hashes, and passwords have none.

One-time codes, waits, scrolls and failed tries are left out. So is which key was pressed, which Skyvern's timeline
lacks.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from workflow_copilot.json_input import Json
from workflow_copilot.skyvern.chain_steps import READING
from workflow_copilot.skyvern.lenient import as_list, as_mapping, as_text
from workflow_copilot.v1.costs_pb2 import SAMENESS_SAME, SAMENESS_UNKNOWN, SAMENESS_VARIES, Sameness
from workflow_copilot.workflow.secrets.names import is_password_field

MAX_CHARS = 2000
MAX_INPUTS_IN_A_TEXT = 20

_ON_AN_ELEMENT = ("click", "input_text", "select_option", "checkbox", "upload_file", "hover")
_PLACEHOLDER = re.compile(r"placeholder_[A-Za-z0-9]{4}")
"""A stored secret's stand-in begins with this, and is new in each run."""
_IN_A_LIST = re.compile(r'"(?:tr|li)"|/(?:tr|li)\b')

Inputs = dict[tuple[str, str], str]
"""The values that an execution could have used, in lower case, by their owner and their path in it.

A reading has only the path, since a parameter or a block may be renamed between runs.
"""


class Fingerprint(NamedTuple):
    """One action, as hashes of its readings."""

    kind: str
    element: list[str]
    """Two actions that share one of these are on the same element."""
    alike: list[str]
    """Two actions that share one of these may be on the same element, or on two items of one list."""
    value: list[str]


def fingerprints_of(block: Json, inputs: Inputs) -> list[Fingerprint] | None:
    """Fingerprint the actions of a block in a timeline. Returns None if Skyvern did not record enough of them."""
    actions = [as_mapping(action) for action in reversed(as_list(block.get("actions")))]
    done = [
        action
        for action in actions
        if action.get("action_type") not in (*READING, "scroll") and action.get("status") not in ("failed", "skipped")
    ]
    if not actions or any(one.get("action_type") in _ON_AN_ELEMENT and not _element(one) for one in done):
        return None
    return [
        Fingerprint(as_text(action.get("action_type")), *_identities(_element(action), inputs), _values(action, inputs))
        for action in done
    ]


def judge(executions: Sequence[Sequence[Fingerprint]]) -> tuple[Sameness.ValueType, str]:
    """Compare the actions of some executions. Unless they are the same, also returns a clause that says why."""
    counts = sorted({len(actions) for actions in executions})
    if len(counts) > 1:
        return SAMENESS_VARIES, f"it makes {counts[0]} to {counts[-1]} actions"
    doubt = ""
    for number, actions in enumerate(zip(*executions, strict=True), 1):
        if len({action.kind for action in actions}) > 1:
            return SAMENESS_VARIES, f"action {number} is of different kinds"
        if not _agree(action.element for action in actions):
            if not _agree(action.alike for action in actions):
                return SAMENESS_VARIES, f"action {number} is on different elements"
            doubt = doubt or f"action {number} is on similar elements, such as rows, and none is named by an input"
        if not _agree(action.value for action in actions):
            return SAMENESS_VARIES, f"action {number} enters different values, which are not among its inputs"
    return (SAMENESS_UNKNOWN, doubt) if doubt else (SAMENESS_SAME, "")


def digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=6).hexdigest()


def _agree(readings: Iterable[list[str]]) -> bool:
    return bool(set.intersection(*map(set, readings)))


def _element(action: Json) -> Json:
    return as_mapping(action.get("skyvern_element_data"))


def _identities(element: Json, inputs: Inputs) -> tuple[list[str], list[str]]:
    """Return the `element` and the `alike` of a Fingerprint."""
    if not element:
        return [""], []
    tag, path = as_text(element.get("tagName")), as_text(element.get("xpath"))
    attributes = {name: as_text(value) for name, value in as_mapping(element.get("attributes")).items()}
    is_field = tag in ("select", "textarea") or (
        tag == "input" and attributes.get("type") not in ("submit", "button", "radio", "checkbox", "image")
    )
    words = [attributes.get(name, "") for name in ("name", "aria-label", "title", "placeholder")]
    name, *named_by_inputs = _readings(
        " ".join(words if is_field else [*words, attributes.get("value", ""), *_texts(element)]), inputs
    )
    # Every row of a table may have a button of one name, so a constant name needs a place too.
    places = [("path", path)] if path else []
    places += [("id", reading) for reading in _readings(attributes.get("id", ""), inputs) if reading]
    if not re.fullmatch("#?|javascript:.*", href := attributes.get("href", "")):
        places += [("href", reading) for reading in _readings(href, inputs)]
    if is_field and attributes.get("name") and not _IN_A_LIST.search(path):
        places.append(("name", ""))
    same = [*named_by_inputs, *((name, place) for place in places)]
    alike = [*filter(None, [name]), *places, *([re.sub(r"\[\d+\]", "", path)] if _IN_A_LIST.search(path) else [])]
    return [digest(tag, one) for one in same], [digest(tag, one) for one in alike if one != ("name", "")]


def _texts(element: Json) -> Iterator[str]:
    pending = [element]
    while pending:
        yield as_text((inner := pending.pop()).get("text"))
        pending += map(as_mapping, reversed(as_list(inner.get("children"))))


def _values(action: Json, inputs: Inputs) -> list[str]:
    if action.get("totp_timing_info") or is_password_field(as_mapping(_element(action).get("attributes"))):
        return [""]
    option = as_mapping(action.get("option"))
    given = [option.get("label") or option.get("value"), *map(action.get, ("text", "file_url", "url"))]
    text = _PLACEHOLDER.sub("placeholder", next(filter(None, map(as_text, given)), ""))
    return [digest(reading, action.get("is_checked")) for reading in _readings(text, inputs)]


def _readings(text: str, inputs: Inputs) -> list[str]:
    """Return a text as it is, and then with each input that it holds as a whole word replaced, and with all of them."""
    text = " ".join(text[:MAX_CHARS].lower().split())
    held = sorted((item for item in inputs.items() if item[1] in text), key=lambda item: -len(item[1]))
    readings, with_all = [text], text
    for (_, path), value in held[:MAX_INPUTS_IN_A_TEXT]:
        word, mark = re.compile(rf"(?<!\w){re.escape(value)}(?!\w)"), f"\0{digest(path)}\0"
        readings.append(word.sub(mark, text))
        with_all = word.sub(mark, with_all)
    return list(dict.fromkeys([*readings, with_all]))
