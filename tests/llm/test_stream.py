"""What the API may stream, well formed or not, through the real SDK."""

import copy
import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from workflow_copilot import telemetry
from workflow_copilot.llm import Listener, ModelFault
from workflow_copilot.llm.stream import ReplyBuilder
from workflow_copilot.testing import Step, ToolUse
from workflow_copilot.v1.turn_pb2 import ErrorCode

USAGE = {"input_tokens": 5, "cache_read_input_tokens": 700, "cache_creation_input_tokens": 30, "output_tokens": 1}
THOUGHT = {"type": "thinking", "thinking": "", "signature": "abc"}
CALL = {"type": "tool_use", "id": "toolu_1", "name": "dry_run", "input": {}}


def text(words):
    return {"type": "text", "text": words}


def stream(*blocks, usage=USAGE, deltas=()):
    return [
        {"type": "message_start", "message": {"usage": usage}},
        *({"type": "content_block_start", "index": at, "content_block": block} for at, block in enumerate(blocks)),
        *({"type": "content_block_delta", "index": at, "delta": delta} for at, delta in enumerate(deltas)),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 9}},
        {"type": "message_stop"},
    ]


@pytest.mark.parametrize(
    ("details", "told"),
    [
        ({"category": "cyber", "explanation": "It could\nenable harm."}, " Its reason: cyber: It could enable harm."),
        ({"category": "bio", "explanation": None}, " Its reason: bio"),
        ({"category": None, "explanation": 7}, ""),
        (None, ""),
    ],
)
async def test_a_refusal_tells_the_user_its_details(model, ask, details, told):
    start, stop, end = stream()
    stop["delta"] = {"stop_reason": "refusal", "stop_details": details}
    model.play(Step(events=[start, stop, end]))
    with pytest.raises(ModelFault) as caught:
        await ask()
    assert caught.value.message == f"The model declined this request. Try wording it differently.{told}"


async def test_pings_keep_a_long_think_alive(model, ask):
    model.play(Step(pings=2.5, text="Thought it over."))
    assert (await ask(model_stall_seconds=1)).text == "Thought it over."
    assert len(model.requests) == 1


async def test_a_call_that_never_ends_is_stopped_and_not_paid_for_again(model, ask):
    model.script = lambda _: Step(fault="pings")
    with pytest.raises(ModelFault) as caught:
        await ask(model_call_seconds=1)
    assert (caught.value.code, caught.value.retryable) == (ErrorCode.ERROR_CODE_MODEL_TIMEOUT, True)
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        ([THOUGHT, text("\n\n"), THOUGHT, CALL], [THOUGHT, text("\n\n"), THOUGHT, CALL]),
        ([THOUGHT, text(""), THOUGHT, CALL], [THOUGHT, text(" "), THOUGHT, CALL]),
        ([THOUGHT, text("\n"), CALL], [THOUGHT, CALL]),
        ([text("Hi"), THOUGHT, text("\n"), THOUGHT], [text("Hi")]),
        ([text(" "), {**THOUGHT, "signature": ""}, CALL], [CALL]),
    ],
)
async def test_a_reply_keeps_what_can_be_sent_back(model, ask, sent, kept):
    model.play(Step(events=stream(*sent)))
    assert (await ask()).content == kept


@pytest.mark.parametrize(
    ("model_id", "said"), [("claude-opus-5-5", "Hello.\n\nA long note."), ("claude-opus-4-8", "Hello.")]
)
async def test_updates_are_shown_and_reasoning_never_is(model, ask, model_id, said):
    model.play(Step(thinking="Reasoning.", text="Hello.", update="A long note.", tools=[ToolUse(name="dry_run")]))
    heard, listener = [], Listener()
    listener.text = heard.append
    reply = await ask(listener, {"model": model_id, "effort": "low"})
    assert reply.text == "".join(heard) == said


MALFORMED = {
    "usage is text": stream(text("Hi"), usage={"input_tokens": "many"}),
    "usage is too large": stream(text("Hi"), usage={"input_tokens": 2**40}),
    "null name": stream({**CALL, "name": None}),
    "half a character in an id": stream({**CALL, "id": "\ud83d"}),
    "null event": [None, *stream(text("Hi"))],
    "delta of another block": stream(CALL, deltas=[{"type": "text_delta", "text": "Hi"}]),
}


@pytest.mark.parametrize("events", MALFORMED.values(), ids=MALFORMED)
async def test_a_malformed_stream_is_retried_and_then_typed(model, ask, events):
    model.script = lambda _: Step(events=events)
    with pytest.raises(ModelFault, match="please retry") as caught:
        await ask()
    assert "malformed" in caught.value.raw and len(model.requests) == 4


def damaged(value):
    """Copies of a JSON value, each with one part left out or replaced."""
    yield from (None, True, -1, 1.5, float("nan"), 2**70, "", "x", "\ud83d", [], [1], {}, {"type": []})
    if isinstance(value, dict):
        for key in value:
            yield {name: item for name, item in value.items() if name != key}
            yield from ({**value, key: other} for other in damaged(value[key]))


def test_any_damage_to_a_stream_gives_a_typed_fault_or_a_reply_that_can_be_stored():
    deltas = [
        {"type": "thinking_delta", "thinking": "Hm"},
        {"type": "text_delta", "text": "Hi"},
        {"type": "input_json_delta", "partial_json": "{}"},
    ]
    whole = stream(THOUGHT, text(""), CALL, deltas=deltas)
    outcomes = set()
    for at, event in enumerate(whole):
        for other in damaged(event):
            builder = ReplyBuilder(Listener(), shows_updates=True)
            try:
                for each in copy.deepcopy([*whole[:at], other, *whole[at + 1 :]]):
                    builder.add(each)
                reply = builder.finish()
            except ModelFault:
                outcomes.add("fault")
                continue
            outcomes.add("reply")
            json.dumps([reply.content, reply.text], allow_nan=False, ensure_ascii=False).encode()
            for call in (block for block in reply.content if block["type"] == "tool_use"):
                assert [type(call[name]) for name in ("id", "name", "input")] == [str, str, dict]
    assert outcomes == {"fault", "reply"}


async def test_a_span_counts_cached_tokens_as_input_and_names_the_provider(model, ask, monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(telemetry, "_tracer", provider.get_tracer("test"))
    model.play(Step(events=stream(CALL)))
    await ask()
    (span,) = exporter.get_finished_spans()
    assert dict(span.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.request.model": "claude-sonnet-5-6",
        "gen_ai.usage.input_tokens": 735,
        "gen_ai.usage.cache_read.input_tokens": 700,
        "gen_ai.usage.cache_write.input_tokens": 30,
        "gen_ai.usage.output_tokens": 9,
    }
