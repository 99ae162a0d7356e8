"""The scripted model's HTTP server. It uses bare sockets, so that a step can reset, cut or stall its connection."""

import asyncio
import contextlib
import json
import re
import socket
import struct
from collections.abc import Callable, Iterable
from typing import Self

from workflow_copilot.json_input import Json
from workflow_copilot.testing import protocol
from workflow_copilot.testing.script import Script, Step

PING_SECONDS = 0.05


class ScriptedModel:
    """A fake Anthropic API for streaming Messages calls. Use it with `async with`, and point the SDK at `url`.

    `script` is a Script, or any function from a request's body to a Step. With `record`, `requests` collects the
    bodies.
    """

    def __init__(
        self, script: Callable[[Json], Step] | None = None, host: str = "127.0.0.1", port: int = 0, record: bool = True
    ) -> None:
        self.script = script or Script()
        self.requests: list[Json] = []
        self.open_calls = 0
        self._host, self._port, self._record = host, port, record
        self._connections: set[asyncio.Task[None]] = set()

    @property
    def url(self) -> str:
        return f"http://{self._host}:{self._port}"

    def play(self, *steps: Step) -> None:
        """Answer the next requests with these steps, one each."""
        self.script = Script(steps=list(steps))

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._accept, self._host, self._port, backlog=4096)
        self._port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._serve(reader, writer))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, asyncio.IncompleteReadError):
            while not writer.is_closing():
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"(?im)^content-length: *(\d+)", head)
                body = await reader.readexactly(int(length[1]) if length else 0)
                self.open_calls += 1
                try:
                    await self._answer(head, body, reader, writer)
                finally:
                    self.open_calls -= 1

    async def _answer(
        self, head: bytes, body: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        try:
            request = json.loads(body)
            problem = protocol.refusal(request, head.decode("latin-1"))
        except (ValueError, LookupError, TypeError, AttributeError):
            request, problem = {}, "the body is not a Messages API request"
        if self._record:
            self.requests.append(request)
        step = Step(status=400, error_message=problem) if problem else self.script(request)
        await asyncio.sleep(step.delay)
        if step.status != 200:
            payload = json.dumps(protocol.error_body(step)).encode()
            retry = "" if step.retry_after is None else f"retry-after: {step.retry_after}\r\n"
            lines = f"HTTP/1.1 {step.status} Error\r\ncontent-type: application/json\r\n{retry}"
            writer.write(f"{lines}content-length: {len(payload)}\r\n\r\n".encode() + payload)
            return
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
        if step.events is None:
            await _stream(step, protocol.events(step, request, len(body)), reader, writer)
        else:
            for event in step.events:
                _send(writer, event)
        await _end(step, reader, writer)


async def _stream(
    step: Step, events: Iterable[Json], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    clock = asyncio.get_running_loop().time
    due = clock() + step.pings
    for event in events:
        if _is_gone(reader, writer):
            raise ConnectionResetError
        _send(writer, event)
        if step.pings and event["type"] == "message_start":
            while clock() < due and not _is_gone(reader, writer):
                _send(writer, {"type": "ping"})
                await asyncio.sleep(PING_SECONDS)
        if step.interval and event["type"] == "content_block_delta":
            due += step.interval
            await asyncio.sleep(due - clock())


def _is_gone(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
    return reader.at_eof() or writer.is_closing()


async def _end(step: Step, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    if step.fault == "reset":
        await asyncio.sleep(0.02)  # A reset would overtake the text before it.
        if not writer.is_closing():
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        writer.transport.abort()
    elif step.fault in ("stall", "pings"):
        while not _is_gone(reader, writer):
            if step.fault == "pings":
                _send(writer, {"type": "ping"})
            await asyncio.sleep(PING_SECONDS)
    else:
        if step.fault == "error_event":
            _send(writer, protocol.error_body(step))
        writer.write(b"0\r\n\r\n")
        await writer.drain()


def _send(writer: asyncio.StreamWriter, event: object) -> None:
    name = event.get("type") if isinstance(event, dict) else "message"
    frame = f"event: {name}\ndata: {json.dumps(event)}\n\n".encode()
    writer.write(b"%x\r\n%b\r\n" % (len(frame), frame))
