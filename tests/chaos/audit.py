"""Compares what the users wrote down with what the database holds. Every list must be empty."""

from collections import Counter
from dataclasses import dataclass, field

from tests.support.turns import CLOSING, kind
from workflow_copilot.store import open_database, turns
from workflow_copilot.v1.copilot_pb2 import SENDER_ASSISTANT, SENDER_USER, ChatMessage
from workflow_copilot.v1.workflow_pb2 import Workflow


@dataclass
class Findings:
    lost_or_doubled_messages: list = field(default_factory=list)
    gaps_or_repeats_in_sequences: list = field(default_factory=list)
    events_seen_but_not_in_the_log: list = field(default_factory=list)
    turns_that_never_came_to_rest: list = field(default_factory=list)
    changes_that_nobody_accepted: list = field(default_factory=list)
    accepted_changes_that_were_lost: list = field(default_factory=list)
    replies_that_differ_from_their_stream: list = field(default_factory=list)
    unexpected_errors: list = field(default_factory=list)

    def nonzero(self):
        return {name: found for name, found in vars(self).items() if found}


async def audit(database_url, ledger):
    findings = Findings(unexpected_errors=list(ledger.surprises))
    database = await open_database(database_url)
    try:
        for examine in (_messages, _logs, _versions):
            await database.read(examine, ledger, findings)
    finally:
        await database.close()
    return findings


async def _messages(tx, ledger, findings):
    messages = [ChatMessage.FromString(row["body"]) for row in await tx.all("SELECT body FROM messages")]
    asked = Counter(message.content for message in messages if message.sender == SENDER_USER)
    answered = Counter((message.turn_id, message.content) for message in messages if message.sender == SENDER_ASSISTANT)
    for sent in filter(lambda sent: sent.events, ledger.sent):
        last = sent.events[-1]
        counts = {text: asked[text] for text in [sent.request.message, *sent.guidance]}
        if kind(last) == "completed":
            counts[last.completed.message] = answered[last.turn_id, last.completed.message]
        findings.lost_or_doubled_messages += [f"{text!r} is there {n} times" for text, n in counts.items() if n != 1]


async def _logs(tx, ledger, findings):
    logs, restless = {}, {sent.request.request_id for sent in ledger.sent if sent.timed_out}
    for turn in await tx.all("SELECT id, request_id, state FROM turns"):
        log = logs[turn["id"]] = await turns.events_after(tx, turn["id"], 0)
        findings.gaps_or_repeats_in_sequences += _breaks(log, "the log")
        if turn["state"] == "running" or not log or kind(log[-1]) not in CLOSING:
            restless.add(turn["request_id"])
        findings.gaps_or_repeats_in_sequences += [
            f"{turn['id']} goes on after its end" for event in log[:-1] if kind(event) in ("completed", "cancelled")
        ]
        if log and kind(log[-1]) == "completed" and _streamed(log) != log[-1].completed.message:
            findings.replies_that_differ_from_their_stream.append(f"{turn['id']} streamed {_streamed(log)!r}")
    findings.turns_that_never_came_to_rest += sorted(restless)

    for stream in (events for sent in ledger.sent for events in (sent.events, sent.watched) if events):
        findings.gaps_or_repeats_in_sequences += _breaks(stream, "a stream")
        log = {event.sequence: event for event in logs.get(stream[0].turn_id, [])}
        findings.events_seen_but_not_in_the_log += [
            f"event {event.sequence} of {event.turn_id}" for event in stream if log.get(event.sequence) != event
        ]


def _breaks(events, where):
    before = [0, *(event.sequence for event in events)]
    return [
        f"{where} of {event.turn_id} has {event.sequence} after {previous}"
        for previous, event in zip(before, events, strict=False)
        if event.sequence != previous + 1
    ]


def _streamed(events):
    segments = {}
    for event in events:
        if kind(event) == "text_delta":
            segments[event.text_delta.segment] = segments.get(event.text_delta.segment, "") + event.text_delta.text
        elif kind(event) == "text_reset":
            segments.pop(event.text_reset.segment, None)
    return "\n\n".join(segments.values())


async def _versions(tx, ledger, findings):
    owed = dict(ledger.accepted)
    for row in await tx.all("SELECT workflow_id, version, origin, yaml FROM workflow_versions WHERE version > 1"):
        if owed.pop(Workflow.FromString(row["origin"]).proposal_id, None) != bytes(row["yaml"]).decode():
            findings.changes_that_nobody_accepted.append(f"version {row['version']} of {row['workflow_id']}")
    findings.accepted_changes_that_were_lost += owed
