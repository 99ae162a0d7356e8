import asyncio
import contextlib

from workflow_copilot.llm import Listener, ModelRequest
from workflow_copilot.llm.claude import connect_model
from workflow_copilot.llm.pacing import Pacer
from workflow_copilot.settings import Settings
from workflow_copilot.testing import Step

REQUEST = ModelRequest("claude-sonnet-5-6", "Be brief.", [{"role": "user", "content": "Hello"}], max_tokens=100)


def test_the_pause_follows_the_number_of_open_streams():
    pacer, pauses = Pacer(), {}
    with contextlib.ExitStack() as streams:
        for count in range(1, 501):
            streams.enter_context(pacer.stream())
            pauses[count] = pacer.pause
    assert (pauses[1], pauses[25], pauses[100], pauses[500], pacer.pause) == (0, 0, 0.1, 0.2, 0)


async def test_paced_streams_arrive_whole(model):
    text, pauses = " ".join(map(str, range(40))), []
    model.script = lambda _: Step(text=text, chunk_chars=8, delay=0.1, interval=0.01)
    claude = connect_model(Settings())

    class Watcher(Listener):
        def text(self, _):
            pauses.append(claude._pacer.pause)

    replies = await asyncio.gather(*(claude.complete(REQUEST, Watcher()) for _ in range(40)))
    await claude.close()
    assert {reply.text for reply in replies} == {text} and max(pauses) > 0
