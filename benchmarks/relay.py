"""The baseline: it sends a request through the SDK and forwards the deltas, storing and checking nothing.

    python -m benchmarks.relay FILE

It prints its address. FILE holds a request of the service's, whose model, prompt, tools and settings it sends too.
It also gets the service's event loop, HTTP pool and collector settings, since any server could have those.
"""

import json
import sys
from collections.abc import AsyncIterator
from pathlib import Path

import anthropic
import grpc
import uvloop

from workflow_copilot.llm.claude import http_client
from workflow_copilot.server.app import tune_garbage_collector
from workflow_copilot.v1 import copilot_pb2_grpc
from workflow_copilot.v1.copilot_pb2 import SendMessageRequest
from workflow_copilot.v1.turn_pb2 import TextDelta, TurnEvent


class Relay(copilot_pb2_grpc.CopilotServiceServicer):
    def __init__(self, recorded: dict) -> None:
        self._client = anthropic.AsyncAnthropic(max_retries=0, http_client=http_client(), open_telemetry=False)
        self._settings = {name: value for name, value in recorded.items() if name != "messages"}

    async def SendMessage(self, request: SendMessageRequest, context: object) -> AsyncIterator[TurnEvent]:
        content = [{"type": "text", "text": f"{request.workflow_yaml}\n\n{request.message}"}]
        events = await self._client.messages.create(messages=[{"role": "user", "content": content}], **self._settings)
        async with events:
            async for event in events:
                if event.type == "content_block_delta" and event.delta.type == "text_delta":
                    yield TurnEvent(text_delta=TextDelta(text=event.delta.text))


async def serve(recorded: dict) -> None:
    server = grpc.aio.server()
    copilot_pb2_grpc.add_CopilotServiceServicer_to_server(Relay(recorded), server)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    tune_garbage_collector()
    print(f"127.0.0.1:{port}", flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(serve(json.loads(Path(sys.argv[1]).read_text())))
