"""Between a workflow's text and the JSON that Skyvern takes and gives. These are pure, so that workers can run them."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

from workflow_copilot import wire
from workflow_copilot.text import clip, plural
from workflow_copilot.v1.change_pb2 import Change
from workflow_copilot.workflow import Limits, RepairMode, check, convert, export, load
from workflow_copilot.workflow.converted import LOGIN_GOAL
from workflow_copilot.workflow.diff import changes
from workflow_copilot.workflow.reading import read_or_empty
from workflow_copilot.workflow.schema import WORKFLOW
from workflow_copilot.workflow.splice import dump
from workflow_copilot.workflow.tree import plain

Json = dict[str, Any]

MASK = "***"
"""What Skyvern shows in place of a header's value."""
CDP_HEADERS = "cdp_connect_headers"
MAX_CHANGES = 200

_HEADER_SETTINGS = ("extra_http_headers", CDP_HEADERS)
_KEPT_IF_NULL = ("mask_secrets", "enable_self_healing")
# Skyvern fills these in when they are left out. Its sentences are its own, so we know them only by their hashes.
_STOCK_FIELDS = {"login": ["navigation_goal"], "human_interaction": ["instructions", "subject", "body"]}
_STOCK_HASHES = {"ae611bcbaf61544e", "d9d2748c3d736288", "58119a6a082de070", "c88f900c82b61b4b"}


class Unsendable(Exception):
    """The text must not go to Skyvern. The message says why."""


@dataclass(frozen=True)
class Copy:
    """A workflow as Skyvern has it."""

    id: str
    version: int
    yaml: str
    headers: dict[str, Json]
    """Both settings that hold headers, as Skyvern shows them."""

    @property
    def digest(self) -> str:
        return _hash(self.yaml)


@dataclass(frozen=True)
class Comparison:
    same: bool
    changes: list[Change] = field(default_factory=list)


def read_copy(answer: Json) -> Copy:
    """Raises ExportError."""
    headers = {name: answer.get(name) or {} for name in _HEADER_SETTINGS}
    return Copy(answer["workflow_permanent_id"], answer["version"], export(_tidy(answer)), headers)


def to_document(text: str, limits: Limits) -> Json:
    """The workflow with every setting written out. Raises Unsendable.

    The CDP headers go only if the text has them: once cleared by a text that never knew of them, they could not be
    read back from any version.
    """
    if errors := check(text, whole=True, limits=limits).errors:
        raise Unsendable(f"the workflow has {plural(len(errors), 'error')}, first at {clip(str(errors[0]), 500)}")
    given = load(text, limits=limits)
    document = {name: default for name, default in WORKFLOW.defaults.items() if name != CDP_HEADERS} | given
    document |= {name: False for name in _KEPT_IF_NULL if document[name] is None}
    try:
        sent = json.dumps(document, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError):
        raise Unsendable("the workflow holds a value that JSON cannot, such as .inf or binary data") from None
    if b"__MASKED_" in sent:
        raise Unsendable("the workflow holds a __MASKED_ placeholder where a secret belongs")
    return dict(json.loads(sent))


def to_test(text: str, limits: Limits) -> Json:
    """The same as a scratch workflow, which tells nobody that it has run. Raises Unsendable."""
    document = to_document(text, limits)
    document |= {"title": f"Copilot test: {document['title']}", "webhook_callback_url": None, "recording_id": None}
    # These are for a remote browser that a run names, and a test names none.
    document.pop(CDP_HEADERS, None)
    return without_masks(document, None)


def without_masks(document: Json, copy: Copy | None) -> Json:
    """A masked header means the value that the copy has. Raises Unsendable if Skyvern would take it otherwise."""
    document = dict(document)
    for setting in _HEADER_SETTINGS:
        ours, theirs = document.get(setting) or {}, copy.headers[setting] if copy else {}
        masked = [name for name, value in ours.items() if value == MASK]
        if masked and ours == theirs:
            del document[setting]
        # Only among the CDP headers does Skyvern read a mask as "keep this one".
        elif lost := [name for name in masked if setting != CDP_HEADERS or name not in theirs]:
            raise Unsendable(f"{setting} has only the mask {MASK} for {clip(lost[0], 100)!r}; write its value")
    return document


def compare(text: str, copy: Copy, synced_text: str | None, limits: Limits) -> Comparison:
    """Whether publishing `text` would change `copy`. `synced_text` is known to match it, hidden values and all."""
    try:
        document = to_document(text, limits)
    except Unsendable:
        return Comparison(same=text == synced_text)
    if synced_text is not None and _says_the_same(synced_text, document, limits):
        return Comparison(same=True)

    # Ours goes through the same conversion and export as theirs did.
    definition = convert(text, RepairMode.NONE, limits=limits).definition
    exported = export(_tidy(document | {"workflow_definition": definition}))
    kept = ["folder_id", "recording_id"]  # What an update leaves as it is.
    kept += ["code_version"] if document["code_version"] is None else []
    kept += [] if CDP_HEADERS in document else [CDP_HEADERS]
    ours, theirs = _comparable(exported, kept), _comparable(copy.yaml, kept)
    # A value of ours differs from their mask, and rightly: nothing shows that it is the one they have.
    if _canonical(ours) == _canonical(theirs):
        return Comparison(same=True)
    return Comparison(same=False, changes=wire.changes(changes(dump(theirs), dump(ours))[:MAX_CHANGES]))


def _comparable(text: str, ignored_settings: list[str]) -> Json:
    workflow = read_or_empty(text)
    for block in workflow.blocks:
        for name in _STOCK_FIELDS.get(block.type, ()):
            if block.text(name) == LOGIN_GOAL or _hash(block.text(name)) in _STOCK_HASHES:
                del block.data[name]
    return {name: value for name, value in plain(workflow.root).items() if name not in ignored_settings}


def _says_the_same(text: str, document: Json, limits: Limits) -> bool:
    try:
        return _canonical(to_document(text, limits)) == _canonical(document)
    except Unsendable:
        return False


def _tidy(workflow: Json) -> Json:
    """Without the settings that say no more than their absence."""
    quiet = (*_KEPT_IF_NULL, *_HEADER_SETTINGS)
    return {name: value for name, value in workflow.items() if value or name not in quiet}


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _canonical(value: Json) -> str:
    return json.dumps(value, sort_keys=True)  # Unlike ==, it tells true from 1.
