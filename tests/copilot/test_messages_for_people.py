"""The errors that a chat shows as they are name their cause, and no field, tool or id."""

import pytest

from tests.support.calls import refused
from tests.support.turns import call, resume, send, set_field, set_wait, told, waiting
from workflow_copilot.v1.copilot_pb2 import Attachment

FILE = Attachment(name="a.txt", content=b"text")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"message": "x" * 101}, "The message has 101 characters; the limit is 100"),
        ({"workflow_yaml": "x" * 2001}, "The workflow's text has 2,001 bytes; the limit is 2,000"),
        ({"attachments": [FILE] * 3}, "The message has 3 attachments; the limit is 2"),
        ({"selected_block_labels": ["a"] * 201}, "The selection has 201 blocks; the limit is 200"),
    ],
)
async def test_a_limit_is_in_the_users_words_and_its_field_in_the_metadata(start, fields, message):
    service = await start(max_message_chars=100, max_workflow_bytes=2000, max_attachments=2)
    with refused("INVALID_ARGUMENT", "LIMIT_EXCEEDED") as refusal:
        await send(service, **fields)
    assert (refusal.message, [refusal.metadata["field"]]) == (message, list(fields))


async def test_a_mask_in_a_corrected_draft(service, model):
    model.play(set_wait(0), set_wait(-1), set_wait(-2))
    pause = (await send(service))[-1]
    with refused("INVALID_ARGUMENT", "INVALID_FIELD") as refusal:
        await resume(service, pause, "INTERVENE", workflow_yaml=waiting("__MASKED_key__"))
    assert refusal.message.startswith("The corrected draft holds the mask __MASKED_key__ in place of a secret")


@pytest.mark.parametrize(
    ("step", "cause", "for_model"),
    [
        (call("edit_workflow", edits=[]), "was not in the form that the tool takes", "edits: List should have"),
        (call("replace_text", old="nope", new=""), "the old text occurs 0 times in the draft", "occurs 0 times"),
        (set_field("open", "url", "__MASKED_key__"), "secrets could not be kept safely", "__MASKED_key__"),
    ],
)
async def test_a_pause_gives_the_cause_and_leaves_out_the_models_instructions(service, model, step, cause, for_model):
    model.play(step, step, step)
    events = await send(service)
    last_error = events[-1].user_action_required.last_error
    summary = next(event.tool_result.summary for event in events if event.HasField("tool_result"))
    assert last_error.startswith("The model's ") and cause in last_error and cause in summary
    assert for_model in told(model.requests[-1])
