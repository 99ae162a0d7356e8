"""Compares what the users wrote down with what the database holds. Every list must be empty."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from unittest import mock

from tests.chaos.night import audit_runs
from tests.support.turns import CLOSING, kind
from workflow_copilot.store import event_log, open_database, postgres, turns
from workflow_copilot.store.proposals import state_name
from workflow_copilot.v1.copilot_pb2 import SENDER_ASSISTANT, SENDER_USER, STEERING_STATE_WAITING, ChatMessage
from workflow_copilot.v1.turn_pb2 import TurnEvent
from workflow_copilot.v1.workflow_pb2 import Workflow

AUDIT_SECONDS = 600
"""After 10,000 turns, one look can take longer than the service lets a transaction last or idle."""


@dataclass
class Findings:
    lost_or_doubled_messages: list = field(default_factory=list)
    lost_or_doubled_steering: list = field(default_factory=list)
    gaps_or_repeats_in_sequences: list = field(default_factory=list)
    events_seen_but_not_in_the_log: list = field(default_factory=list)
    turns_that_never_came_to_rest: list = field(default_factory=list)
    changes_that_nobody_accepted: list = field(default_factory=list)
    accepted_changes_that_were_lost: list = field(default_factory=list)
    replies_that_differ_from_their_stream: list = field(default_factory=list)
    proposals_that_the_event_log_tells_wrongly: list = field(default_factory=list)
    followers_that_missed_or_repeated_events: list = field(default_factory=list)
    runs_missed_or_misplaced: list = field(default_factory=list)
    fixes_lost_or_doubled: list = field(default_factory=list)
    unexpected_errors: list = field(default_factory=list)

    def nonzero(self):
        return {name: found for name, found in vars(self).items() if found}


async def audit(database_url, ledger):
    findings = Findings(unexpected_errors=list(ledger.surprises))
    database = await open_database(database_url, lease_seconds=AUDIT_SECONDS)
    try:
        while await database.write(event_log.assign_sequences, "default"):
            pass
        with mock.patch.object(postgres, "TRANSACTION_SECONDS", AUDIT_SECONDS):
            for examine in (_messages, _steering, _logs, _versions, _event_log, audit_runs):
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


async def _steering(tx, ledger, findings):
    """Check that each acknowledged steering message is stored once.

    It must also reach the model once, unless no turn of its chat was completed since.
    """
    messages = [ChatMessage.FromString(row["body"]) for row in await tx.all("SELECT body FROM messages")]
    stored = Counter(message.content for message in messages if message.steering)
    waiting = {message.content for message in messages if message.steering == STEERING_STATE_WAITING}
    events = [TurnEvent.FromString(row["body"]) for row in await tx.all("SELECT body FROM events")]
    taken = Counter(event.steered.message for event in events if kind(event) == "steered")
    takers = {event.steered.message: event.turn_id for event in events if kind(event) == "steered"}
    completed = {event.turn_id for event in events if kind(event) == "completed"}
    last_completed = {
        sent.events[0].chat_id: index
        for index, sent in enumerate(ledger.sent)
        if sent.events and sent.events[0].turn_id in completed
    }
    for index, sent in enumerate(ledger.sent):
        for text, acknowledged in sent.steering.items():
            may_wait = text in waiting and last_completed.get(sent.events[0].chat_id, -1) < index
            counts = stored[text], taken[text], ledger.read_by_model[text]
            # A turn that is stopped just after it took a message in has not shown it to the model.
            reads = (1,) if takers.get(text) in completed else (0, 1)
            if counts[:2] != (acknowledged, acknowledged and not may_wait) or counts[2] not in reads:
                findings.lost_or_doubled_steering.append(f"{text!r} was stored, taken in and read {counts} times")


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


async def _event_log(tx, ledger, findings):
    log, told = await event_log.list_after(tx, "default", 0, 2**31), defaultdict(list)
    for event in log:
        if event.HasField("proposal_made"):
            told[event.proposal_made.proposal_id].append("pending")
        elif event.HasField("proposal_decided"):
            told[event.proposal_decided.proposal_id].append(state_name(event.proposal_decided.state))
    happened = {
        row["id"]: ["pending"] if row["state"] == "pending" else ["pending", row["state"]]
        for row in await tx.all("SELECT id, state FROM proposals")
    }
    findings.proposals_that_the_event_log_tells_wrongly += [
        f"{proposal_id} was {happened.get(proposal_id)}, and the log says {told[proposal_id]}"
        for proposal_id in sorted({*happened, *told})
        if happened.get(proposal_id) != told[proposal_id]
    ]
    findings.followers_that_missed_or_repeated_events += [
        f"follower {number} got {len(events)} events, which are not the log's"
        for number, events in enumerate(ledger.followed)
        if events != log or [event.sequence for event in events] != list(range(1, len(log) + 1))
    ]
