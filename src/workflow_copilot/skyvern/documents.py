"""Converts between a workflow's text and the JSON that Skyvern takes and gives, and compares the two.

A *document* is the JSON that we send, and a *copy* is a version as Skyvern has it. Skyvern fills in defaults and masks
some values, so a text and a copy go through the same conversion before they are compared. This runs in workers.
A publish needs that conversion several times, so texts come as WorkflowText, with which it is kept.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from typing import Any
from weakref import WeakKeyDictionary

from cachetools import cached
from google.protobuf.timestamp_pb2 import Timestamp

from workflow_copilot import wire
from workflow_copilot.json_input import Json
from workflow_copilot.skyvern.run_json import read_time, unchanged_since
from workflow_copilot.text import clip, one_line, plural
from workflow_copilot.v1.change_pb2 import Change, ChangeKind, FieldChange
from workflow_copilot.workflow import ExportError, Source, SourceError, WorkflowText, export
from workflow_copilot.workflow.checks.read import read_or_empty
from workflow_copilot.workflow.compare.changes import compare as compare_parsed
from workflow_copilot.workflow.diagnostics import Diagnostic
from workflow_copilot.workflow.document.tree import plain, same
from workflow_copilot.workflow.format.schema import WORKFLOW
from workflow_copilot.workflow.model.parts import Block, Parameter, Part, Workflow
from workflow_copilot.workflow.secrets.shapes import has_placeholders
from workflow_copilot.workflow.stored_form.from_stored import exported_data
from workflow_copilot.workflow.stored_form.to_stored import LOGIN_GOAL, converted_definition

MASK = "***"
"""What Skyvern shows in place of a header's value."""
ENCRYPTED = "skyvern_enc:"
"""The prefix of a block's password on a Skyvern that encrypts them. Skyvern takes such a value back as it is."""
CDP_HEADERS = "cdp_connect_headers"
HEADER_SETTINGS = ("extra_http_headers", CDP_HEADERS)
MAX_CHANGES = 200
BRIEF_CHANGES = 50

_STRUCTURAL_CHANGES = (ChangeKind.CHANGE_KIND_ADDED, ChangeKind.CHANGE_KIND_REMOVED, ChangeKind.CHANGE_KIND_RENAMED)
_BROWSER = "browser_settings"
_KEPT_IF_NULL = ("mask_secrets", "enable_self_healing")
# What Skyvern says about a workflow, beside its settings.
_RECORD_FIELDS = {
    "workflow_id",
    "workflow_permanent_id",
    "agent_id",
    "organization_id",
    "version",
    "is_template",
    "import_error",
    "created_at",
    "modified_at",
    "deleted_at",
    "created_by",
    "edited_by",
    "copilot_authored",
    "original_created_at",
    "original_created_by",
    "effective_default_engine",
}
_READ_FIELDS = {"workflow_id", "workflow_permanent_id", "version", "created_at", "modified_at"}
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
    title: str
    yaml: str
    headers: dict[str, Json]
    """Both settings that hold headers, as Skyvern shows them."""
    version_id: str
    since_time: int
    """When this version was last edited in place, in microseconds, or 0 if it never was."""
    create_time: Timestamp | None
    other_settings: Json
    """Settings that we do not know, from a newer Skyvern. They are not in `yaml`, and a publish keeps them."""

    @property
    def digest(self) -> str:
        return _hash(self.yaml)


@dataclass(frozen=True)
class Comparison:
    """Whether a text is equivalent to Skyvern's copy and, if not, what publishing it would change."""

    same: bool
    changes: list[Change] = field(default_factory=list)


def read_copy(answer: Json) -> Copy:
    """Read a workflow from Skyvern's answer. Raises ExportError."""
    version = answer.get("version")
    if not (isinstance(version, int) and 0 <= version < 2**32 and isinstance(answer.get("workflow_definition"), dict)):
        raise ExportError("it has no version or no definition")
    return Copy(
        id=answer["workflow_permanent_id"],
        version=version,
        title=one_line(str(answer.get("title") or ""), 100),
        yaml=export(_without_empty_settings(answer)),
        headers={name: answer.get(name) or {} for name in HEADER_SETTINGS},
        version_id=one_line(str(answer.get("workflow_id") or ""), 200),
        since_time=unchanged_since(answer),
        create_time=read_time(answer.get("created_at")),
        other_settings=_other_settings(answer),
    )


def fingerprint(answer: Json) -> bytes:
    """Hash all of an answer that `read_copy` depends on. Skyvern's routes differ in what else they say."""
    read = {name: value for name, value in answer.items() if name not in _RECORD_FIELDS or name in _READ_FIELDS}
    return hashlib.sha256(json.dumps(read).encode()).digest()


def _other_settings(workflow: Json) -> Json:
    known = WORKFLOW.fields.keys() | _RECORD_FIELDS
    return {name: value for name, value in workflow.items() if name not in known}


def to_document(text: WorkflowText) -> Json:
    """Convert a text to the JSON for Skyvern. Raises Unsendable if it has an error or a placeholder."""
    if errors := text.errors:
        raise Unsendable(first_of(errors))
    require_filled(document := document_of(text))
    return dict(plain(document))


def first_of(errors: Sequence[Diagnostic]) -> str:
    """Describe a workflow's errors in one clause: their number, and the first of them."""
    return f"the workflow has {plural(len(errors), 'error')}, first at {clip(str(errors[0]), 500)}"


def require_filled(document: Json) -> None:
    """Raise Unsendable if a document holds a placeholder for a secret."""
    if has_placeholders(json.dumps(document)):
        raise Unsendable("the workflow holds a __MASKED_ placeholder where a secret belongs")


@cached(WeakKeyDictionary(), key=lambda text: text)
def document_of(text: WorkflowText) -> Json:
    """Convert a text to the JSON for Skyvern, without validating it. Raises Unsendable unless it is a whole workflow.

    Settings that the text omits get their defaults, except `cdp_connect_headers`. Skyvern never reveals those values,
    so clearing them by accident would lose them for good. Callers must not modify the result.
    """
    try:
        given = text.source.root
    except SourceError as error:
        raise Unsendable(first_of([error.diagnostic])) from None
    if not isinstance(given, dict) or not isinstance(given.get("workflow_definition"), dict):
        raise Unsendable("it is not a whole workflow, with a title and a workflow_definition")
    document = {name: default for name, default in WORKFLOW.defaults.items() if name != CDP_HEADERS} | given
    document |= {name: False for name in _KEPT_IF_NULL if document[name] is None}
    document["workflow_definition"] = {_BROWSER: None} | given["workflow_definition"]  # Only a null removes them.
    try:
        return dict(json.loads(json.dumps(document, allow_nan=False, ensure_ascii=False).encode()))
    except (TypeError, ValueError):
        raise Unsendable("the workflow holds a value that JSON cannot, such as .inf or binary data") from None


def keeping_masked_headers(document: Json, copy: Copy | None) -> Json:
    """Adjust a document so that a header whose value is "***" keeps the value that it has in Skyvern.

    Raises Unsendable if Skyvern would store the "***" itself.
    """
    document = dict(document)
    for setting in HEADER_SETTINGS:
        ours, theirs = document.get(setting) or {}, copy.headers[setting] if copy else {}
        masked = [name for name, value in ours.items() if value == MASK] if isinstance(ours, dict) else []
        if masked and ours == theirs:
            del document[setting]
        # Only among the CDP headers does Skyvern read a mask as "keep this one".
        elif lost := [name for name in masked if setting != CDP_HEADERS or name not in theirs]:
            raise Unsendable(f"{setting} has only the mask {MASK} for {clip(lost[0], 100)!r}; write its value")
    return document


def compare(
    text: WorkflowText, copy: WorkflowText, sent_text: WorkflowText | None, other_settings: Json | None = None
) -> Comparison:
    """Find what publishing `text` would change in a copy.

    `sent_text` is the text from which the copy was published, if known. Unlike the copy, it has the values that Skyvern
    masks. `other_settings` is `Copy.other_settings`; without it, any unknown setting in the text is a change.
    """
    try:
        sides = _differing_sides(text, copy, other_settings)
    except Unsendable:
        return Comparison(same=sent_text is not None and text.text == sent_text.text)
    if sides is None or (sent_text and _says_the_same(sent_text, text)):
        return Comparison(same=True)
    ours, theirs = sides
    return Comparison(same=False, changes=_changes(theirs, ours)[:MAX_CHANGES])


def is_equivalent(text: WorkflowText, copy: WorkflowText) -> bool:
    """Tell whether publishing `text` would change nothing in a copy, of which only the YAML is known."""
    try:
        return _differing_sides(text, copy, None) is None
    except Unsendable:
        return False


def _differing_sides(text: WorkflowText, copy: WorkflowText, other_settings: Json | None) -> tuple[Json, Json] | None:
    """Return a text and a copy as comparable data, or None if that is equal. Raises Unsendable."""
    ours, theirs = _comparable_pair(text, copy)
    # A key that Skyvern's answer lacks is none of its settings, such as one that only holds anchors.
    for name, value in _other_settings(document_of(text)).items():
        if other_settings is None or name in other_settings:
            ours[name], theirs[name] = value, (other_settings or {}).get(name)
    # A real value counts as different from Skyvern's mask, since we cannot tell whether Skyvern has that value.
    return None if _canonical(ours) == _canonical(theirs) else (ours, theirs)


@dataclass(frozen=True)
class ReadBack:
    """How a version in Skyvern differs from a text that was sent to it."""

    not_kept: list[Change]
    """The parts of the text that the version lacks, without their values."""
    may_be_from_text: bool
    """Whether the version may be what Skyvern made of the text, and not someone else's edit."""


def read_back(text: WorkflowText, copy: WorkflowText) -> ReadBack:
    """Compare a version in Skyvern with the text that was sent to it. Raises Unsendable."""
    ours, theirs = _comparable_pair(text, copy)
    for side in (ours, theirs):  # Skyvern works this out from the blocks.
        side["workflow_definition"].pop("version", None)
    not_kept, has_other, has_more = [], False, False
    for change in () if same(ours, theirs) else _changes(ours, theirs):
        fields = [one for one in change.fields if not is_masked(json.loads(one.after_json or "null"))]
        has_other |= change.kind in _STRUCTURAL_CHANGES or any(one.before_json and one.after_json for one in fields)
        has_more |= any(not one.before_json for one in fields)
        if lost := [one for one in fields if one.before_json]:
            not_kept.append(Change(subject=change.subject, kind=change.kind, name=change.name, fields=lost))
        elif change.kind == ChangeKind.CHANGE_KIND_REMOVED:
            not_kept.append(change)
    # A later Skyvern may add fields and an earlier one drop some, but a version with both is someone else's.
    return ReadBack(in_brief(not_kept), not (has_other or (has_more and not_kept)))


def are_alike(one: Copy, other: Copy) -> bool:
    """Tell whether two versions are equal, apart from masked values and the settings that a rollback leaves alone."""
    sides = (comparable(read_or_empty(copy.yaml), settings_left_alone({})) for copy in (one, other))
    return one.digest == other.digest or may_be_equal(*sides)


def _comparable_pair(text: WorkflowText, copy: WorkflowText) -> tuple[Json, Json]:
    ignored = settings_left_alone(document_of(text))
    return comparable(as_published(text), ignored), comparable(copy.workflow_or_empty, ignored)


def _changes(before: Json, after: Json) -> list[Change]:
    return wire.changes(compare_parsed(Workflow(Source(""), before), Workflow(Source(""), after)))


def changes_between(before: WorkflowText, after: WorkflowText) -> list[Change]:
    """List the first changes from one version to another, without their values."""
    return in_brief(wire.changes(compare_parsed(before.workflow_or_empty, after.workflow_or_empty)[:BRIEF_CHANGES]))


def in_brief(found: Sequence[Change]) -> list[Change]:
    """Return the first few changes, without their values."""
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


@cached(WeakKeyDictionary(), key=lambda text: text)
def as_published(text: WorkflowText) -> Workflow:
    """Predict the workflow that Skyvern's copy would hold once `text` is published. Raises Unsendable.

    Fields and values that we do not know are kept as written, since a newer Skyvern may know them.
    """
    document = document_of(text)
    if not text.errors_except_form:
        converted = document | {"workflow_definition": converted_definition(text.workflow, "")}
        _copy_unknown_fields(Workflow(Source(""), document), Workflow(Source(""), converted))
        document = converted
    try:
        return Workflow(Source(""), exported_data(_without_empty_settings(document)))
    except ExportError as error:
        raise Unsendable(str(error)) from None


def _copy_unknown_fields(written: Workflow, converted: Workflow) -> None:
    def places(workflow: Workflow) -> dict[tuple[object, ...], Part]:
        owners: list[Part] = [workflow.definition, *workflow.parameters, *workflow.blocks]
        return {
            (_name_of(owner), *part.path[len(owner.path) :]): part
            for owner in owners
            for part in (owner, *owner.children())
        }

    if any(part.data.keys() - part.shape.fields.keys() for part in written.parts() if part is not written.settings):
        targets = places(converted)
        for place, part in places(written).items():
            for name in part.data.keys() - part.shape.fields.keys() if place in targets else ():
                targets[place].data.setdefault(name, part.data[name])


def _name_of(part: Part) -> tuple[str, str]:
    return part.shape.name, part.label if isinstance(part, Block) else part.key if isinstance(part, Parameter) else ""


def settings_left_alone(workflow: Json) -> list[str]:
    """List the settings that stay as they are in Skyvern when this workflow is published."""
    kept = ["folder_id", "recording_id"]
    kept += ["code_version"] if workflow.get("code_version") is None else []
    return kept + ([] if CDP_HEADERS in workflow else [CDP_HEADERS])


def comparable(workflow: Workflow, ignored_settings: list[str]) -> Json:
    """Return a copy's data for comparison, without the ignored settings and the default prompts that Skyvern adds."""
    root = plain(workflow.root)
    for block in workflow.blocks:
        for name in _STOCK_FIELDS.get(block.type, ()):
            if block.text(name) == LOGIN_GOAL or _hash(block.text(name)) in _STOCK_HASHES:
                del reduce(getitem, block.path, root)[name]
    return {name: value for name, value in root.items() if name not in ignored_settings}


def _says_the_same(one: WorkflowText, other: WorkflowText) -> bool:
    try:
        return _canonical(document_of(one)) == _canonical(document_of(other))
    except Unsendable:
        return False


def _without_empty_settings(workflow: Json) -> Json:
    """Drop the settings for which an empty value means the same as none."""
    optional = (*_KEPT_IF_NULL, *HEADER_SETTINGS)
    return {name: value for name, value in workflow.items() if value or name not in optional}


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _canonical(value: Json) -> str:
    return json.dumps(value, sort_keys=True)  # Unlike ==, it tells true from 1.


def is_masked(value: Any) -> bool:
    """Tell whether this value is Skyvern's stand-in for a secret: "***", or an encrypted password."""
    return isinstance(value, str) and (value == MASK or value.startswith(ENCRYPTED))


def may_be_equal(one: Any, other: Any) -> bool:
    """Compare two JSON values, treating a masked secret as equal to any string."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(may_be_equal(value, other[key]) for key, value in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(may_be_equal, one, other))
    return bool(one == other) or (
        isinstance(one, str) and isinstance(other, str) and (is_masked(one) or is_masked(other))
    )
