"""A TCP relay on loopback that drops connections on cue."""

import asyncio
import contextlib

from workflow_copilot.settings import split_address


class Relay:
    """When the server sends the first of `cues`, those bytes are lost with the connection, and the next cue is up."""

    def __init__(self, server_address, cues):
        self._target = split_address(server_address)
        self.cues = list(cues)

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def _connect(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection(*self._target)
        await asyncio.gather(_copy(from_client, to_server, []), _copy(from_server, to_client, self.cues))


async def _copy(reader, writer, cues):
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        while data := await reader.read(1 << 16):
            if cues and cues[0] in data:
                del cues[0]
                return
            writer.write(data)
            await writer.drain()
