"""Between a workflow's text and the JSON that Skyvern takes and gives. These are pure, so that workers can run them."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from workflow_copilot import wire
from workflow_copilot.json_input import Json
from workflow_copilot.skyvern.timeline import unchanged_since
from workflow_copilot.text import clip, one_line, plural
from workflow_copilot.v1.change_pb2 import Change, FieldChange
from workflow_copilot.workflow import ExportError, Limits, RepairMode, check, convert, export, load
from workflow_copilot.workflow.checks.read import read_or_empty
from workflow_copilot.workflow.compare.changes import changes
from workflow_copilot.workflow.document.splice import dump
from workflow_copilot.workflow.document.tree import plain
from workflow_copilot.workflow.format.schema import WORKFLOW
from workflow_copilot.workflow.stored_form.to_stored import LOGIN_GOAL

MASK = "***"
"""What Skyvern shows in place of a header's value."""
CDP_HEADERS = "cdp_connect_headers"
HEADER_SETTINGS = ("extra_http_headers", CDP_HEADERS)
MAX_CHANGES = 200
BRIEF_CHANGES = 50

_BROWSER = "browser_settings"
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
    version_id: str
    since_time: int
    """From when this version has had this text, in microseconds."""

    @property
    def digest(self) -> str:
        return _hash(self.yaml)


@dataclass(frozen=True)
class Comparison:
    same: bool
    changes: list[Change] = field(default_factory=list)


def read_copy(answer: Json) -> Copy:
    """Raises ExportError."""
    version = answer.get("version")
    if not (isinstance(version, int) and 0 <= version < 2**32 and isinstance(answer.get("workflow_definition"), dict)):
        raise ExportError("it has no version or no definition")
    headers = {name: answer.get(name) or {} for name in HEADER_SETTINGS}
    version_id = one_line(str(answer.get("workflow_id") or ""), 200)
    yaml = export(_tidy(answer))
    return Copy(answer["workflow_permanent_id"], version, yaml, headers, version_id, unchanged_since(answer))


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
    document["workflow_definition"] = {_BROWSER: None} | given["workflow_definition"]  # Only a null removes them.
    try:
        sent = json.dumps(document, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError):
        raise Unsendable("the workflow holds a value that JSON cannot, such as .inf or binary data") from None
    if b"__MASKED_" in sent:
        raise Unsendable("the workflow holds a __MASKED_ placeholder where a secret belongs")
    return dict(json.loads(sent))


def without_masks(document: Json, copy: Copy | None) -> Json:
    """A masked header means the value that the copy has. Raises Unsendable if Skyvern would take it otherwise."""
    document = dict(document)
    for setting in HEADER_SETTINGS:
        ours, theirs = document.get(setting) or {}, copy.headers[setting] if copy else {}
        masked = [name for name, value in ours.items() if value == MASK]
        if masked and ours == theirs:
            del document[setting]
        # Only among the CDP headers does Skyvern read a mask as "keep this one".
        elif lost := [name for name in masked if setting != CDP_HEADERS or name not in theirs]:
            raise Unsendable(f"{setting} has only the mask {MASK} for {clip(lost[0], 100)!r}; write its value")
    return document


def compare(text: str, copy_yaml: str, synced_text: str | None, limits: Limits) -> Comparison:
    """Whether publishing `text` would change a copy. `synced_text` is known to match it, hidden values and all."""
    try:
        document = to_document(text, limits)
    except Unsendable:
        return Comparison(same=text == synced_text)
    ignored = settings_left_alone(document)
    ours, theirs = comparable(as_shown(text, document, limits), ignored), comparable(copy_yaml, ignored)
    # A value of ours differs from their mask, and rightly: nothing shows that it is the one they have.
    if _canonical(ours) == _canonical(theirs):
        return Comparison(same=True)
    # An earlier release of ours left browser settings behind, and counted the text as matching all the same.
    left_behind = _BROWSER in theirs["workflow_definition"] and _BROWSER not in ours["workflow_definition"]
    if synced_text is not None and not left_behind and _says_the_same(synced_text, document, limits):
        return Comparison(same=True)
    return Comparison(same=False, changes=wire.changes(changes(dump(theirs), dump(ours))[:MAX_CHANGES]))


def changes_between(before: Json, after: Json) -> list[Change]:
    """Of two of Skyvern's answers. Nothing, if either cannot be read."""
    try:
        return wire.changes(changes(read_copy(before).yaml, read_copy(after).yaml)[:MAX_CHANGES])
    except ExportError:
        return []


def in_brief(found: Sequence[Change]) -> list[Change]:
    """The first few, without their values."""
    return [
        Change(
            subject=change.subject,
            kind=change.kind,
            name=change.name,
            old_name=change.old_name,
            fields=[FieldChange(field=each.field) for each in change.fields[:BRIEF_CHANGES]],
        )
        for change in found[:BRIEF_CHANGES]
    ]


def as_shown(text: str, document: Json, limits: Limits) -> str:
    """The YAML of Skyvern's copy once `text` is published: it goes through the same conversion and export."""
    definition = convert(text, RepairMode.NONE, limits=limits).definition
    return export(_tidy(document | {"workflow_definition": definition}))


def settings_left_alone(workflow: Json) -> list[str]:
    """Those that stay as they are in Skyvern when this workflow is published."""
    kept = ["folder_id", "recording_id"]
    kept += ["code_version"] if workflow.get("code_version") is None else []
    return kept + ([] if CDP_HEADERS in workflow else [CDP_HEADERS])


def comparable(text: str, ignored_settings: list[str]) -> Json:
    """A copy's YAML as data, without what Skyvern fills in."""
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
    quiet = (*_KEPT_IF_NULL, *HEADER_SETTINGS)
    return {name: value for name, value in workflow.items() if value or name not in quiet}


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _canonical(value: Json) -> str:
    return json.dumps(value, sort_keys=True)  # Unlike ==, it tells true from 1.
