"""Removes secrets from any protobuf message of the API. These functions are pure, so that workers can run them.

Each field is treated by its name and type, and an unknown field is redacted as free text. So a new field or RPC is
covered from the start. Workflow texts are masked with placeholders; everything else is redacted.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from workflow_copilot.runs.redaction import results_of, secrets_of
from workflow_copilot.skyvern import page
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.v1.cases_pb2 import Cases, CasesChange
from workflow_copilot.v1.change_pb2 import ChangeSubject, FieldChange
from workflow_copilot.v1.proposal_pb2 import Proposal
from workflow_copilot.v1.turn_pb2 import DraftChanged
from workflow_copilot.workflow.checks.read import read_or_empty
from workflow_copilot.workflow.compare.changes import changes_between
from workflow_copilot.workflow.compare.lines import unified_diff
from workflow_copilot.workflow.secrets.in_workflow import Secrets
from workflow_copilot.workflow.secrets.redact import REDACTED, Redactor, parse, redact_data, redact_message
from workflow_copilot.workflow.text import WorkflowText, redactor_for

_IDENTIFIERS = ("_id", "_ids", "digest", "page_token")
"""The endings of the fields that a client sends back or compares, and that therefore stay as they are."""


@dataclass
class Subjects:
    """The workflows and runs that a message names, and whose secrets it may therefore quote."""

    workflows: set[tuple[str, int]] = field(default_factory=set)
    """Each workflow's id, with the version that the message names or else 0."""
    run_ids: set[str] = field(default_factory=set)


def subjects_of(message: Message) -> Subjects:
    subjects = Subjects()
    for part in _all_messages(message):
        if workflow_id := getattr(part, "workflow_id", ""):
            subjects.workflows.add((workflow_id, getattr(part, "version", 0)))
        if run_id := getattr(part, "run_id", ""):
            subjects.run_ids.add(run_id)
    return subjects


def secrets_of_run(run: Run, texts: list[WorkflowText]) -> frozenset[str]:
    return redactor_for(texts).values.union(secrets_of(run, results_of(run)))


def redacted(message: Message, known: set[str]) -> bytes:
    """Serialize the message without its own secrets and those that are `known`. Modifies `message` in place."""
    parts = list(_all_messages(message))
    # The texts come first, since the other fields may quote their secrets.
    values = set(known)
    for part in parts:
        for descriptor, text in part.ListFields():
            if _is_yaml(descriptor):
                secrets = Secrets(text)  # Its `masked` is what `secrets.masking` makes and restores.
                values |= secrets.redactor.values
                setattr(part, descriptor.name, secrets.masked)
    redactor = Redactor(values)
    for part in parts:
        _redact_other_fields(part, redactor)
    for part in parts:
        if isinstance(part, Proposal):
            _compare_masked_texts(part)
    return message.SerializeToString()


def _all_messages(message: Message) -> Iterator[Message]:
    """Yield the message and every message nested in it."""
    yield message
    for descriptor, value in message.ListFields():
        if descriptor.message_type and not _is_map(descriptor):
            for inner in value if descriptor.is_repeated else [value]:
                yield from _all_messages(inner)


def _is_map(descriptor: FieldDescriptor) -> bool:
    return bool(descriptor.message_type and descriptor.message_type.GetOptions().map_entry)


def _is_yaml(descriptor: FieldDescriptor) -> bool:
    return descriptor.name.endswith("yaml") and descriptor.type == descriptor.TYPE_STRING and not descriptor.is_repeated


def _redact_other_fields(part: Message, redactor: Redactor) -> None:
    for descriptor, value in part.ListFields():
        name = descriptor.name
        if descriptor.type == descriptor.TYPE_BYTES or _is_map(descriptor):
            part.ClearField(name)  # What cannot be redacted here, such as a screenshot, is left out.
        elif descriptor.type != descriptor.TYPE_STRING or name.endswith(_IDENTIFIERS):
            continue
        elif descriptor.is_repeated:
            value[:] = [_redact_text(text, redactor) for text in value]
        elif _is_yaml(descriptor):
            if isinstance(part, Cases | CasesChange):  # Cases repeat the workflow's secrets, unmarked.
                setattr(part, name, redactor.redact(value))
        # A secret is known by what surrounds it, and a diff or one field's value does not show that.
        elif name.endswith("diff"):
            setattr(part, name, "")
            if isinstance(part, DraftChanged):
                part.diff_omitted = True
        elif isinstance(part, FieldChange) and name.endswith("_json"):
            setattr(part, name, json.dumps(REDACTED))
        elif name.endswith("html"):  # A page is reduced to the text that the model reads, with no hidden values.
            setattr(part, name, redact_message("\n".join(page.read(value).lines), redactor))
        else:
            setattr(part, name, _redact_text(value, redactor))


def _redact_text(text: str, redactor: Redactor) -> str:
    """Redact free text. If the text is JSON, it stays valid JSON."""
    data = parse(text)
    if data is not text and (new_data := redact_data(data, redactor, keep_types=False)) != data:
        # A lone surrogate is valid JSON, but could not be sent on.
        text = json.dumps(new_data, ensure_ascii=False).encode(errors="replace").decode()
    return redact_message(text, redactor)


def _compare_masked_texts(proposal: Proposal) -> None:
    """Recompute a proposal's diff and its changes' values from its masked texts, since redaction has blanked them."""
    before, after = proposal.base_yaml, proposal.workflow_yaml
    if not proposal.truncated:
        proposal.unified_diff = unified_diff(before, after)
    found = {
        (change.subject.name, change.name, changed.field): changed
        for change in changes_between(read_or_empty(before), read_or_empty(after))
        for changed in change.fields
    }
    for change in proposal.changes:
        subject = ChangeSubject.Name(change.subject).removeprefix("CHANGE_SUBJECT_")
        for changed in change.fields:
            # A field in which only a secret changed is not found, and both its values stay redacted.
            if same := found.get((subject, change.name, changed.field)):
                changed.MergeFrom(FieldChange(before_json=same.before_json, after_json=same.after_json))
