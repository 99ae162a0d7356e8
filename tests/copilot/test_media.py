"""Images and documents in the model's conversation, through a tool that exists only here."""

import io

import pytest
from PIL import Image

from tests.support.files import noise
from tests.support.turns import DONE, HANG, call, kind, open_turn, read_until, seen_files, send, told
from workflow_copilot.copilot import evidence
from workflow_copilot.copilot.agent import tools
from workflow_copilot.copilot.agent.tools.base import Tool, ToolOutput
from workflow_copilot.store import turns
from workflow_copilot.testing import Step
from workflow_copilot.v1 import copilot_pb2 as pb


class Look(Tool):
    name = "look"
    width: int = 300
    height: int = 200

    def summary(self):
        return "Looking"

    async def run(self, turn):
        blocks = await evidence.screenshot(turn, noise(self.width, self.height))
        return ToolOutput("The page:", "Looked", ok=False, media=blocks)


@pytest.fixture(autouse=True)
def _look(monkeypatch):
    tools.definitions(True)  # Cached before the tool is added.
    monkeypatch.setitem(tools.TOOLS, "look", Look)
    monkeypatch.setenv("WORKFLOW_COPILOT_SCREENSHOTS", "true")


async def test_an_image_is_stored_once_sent_as_the_same_bytes_and_erased_with_the_chat(either_service, model):
    async def stored_files():
        return len(await either_service.database.read(lambda tx: tx.all("SELECT id FROM chat_files")))

    model.play(call("look"), call("look"), HANG)
    started, *_ = await read_until(open_turn(either_service), "text_delta")
    _, second, third = model.requests
    assert seen_files(third) == [("image/png", noise())] * 2
    assert third["messages"][:3] == second["messages"]
    assert len(await either_service.database.read(turns.load_checkpoint, started.turn_id)) < len(noise()) // 10
    assert await stored_files() == 1
    await either_service.copilot.DeleteChat(pb.DeleteChatRequest(chat_id=started.chat_id))
    assert await stored_files() == 0


async def test_a_long_screenshot_is_cut_to_fit(service, model):
    model.play(call("look", width=400, height=9000), DONE)
    await send(service)
    ((media_type, content),) = seen_files(model.requests[-1])
    assert (media_type, Image.open(io.BytesIO(content)).size) == ("image/jpeg", (400, 2000))


@pytest.mark.parametrize(("side", "compacts"), [(28, False), (1400, True)])
async def test_an_image_counts_towards_compaction(service, model, side, compacts):
    look = call("look", width=side, height=side).model_copy(update={"input_tokens": 158_000})
    model.play(look, Step(text="I looked."), DONE)
    assert ("compaction" in map(kind, await send(service))) == compacts
    assert ("[image/" in told(model.requests[1])) == compacts


async def test_no_request_holds_more_images_than_the_api_takes(service, model):
    model.play(Step(tools=call("look").tools * 20), call("look"), Step(text="I looked."), DONE)
    assert "compaction" in map(kind, await send(service))
    assert [len(seen_files(model.requests[number])) for number in (1, 3)] == [20, 0]
