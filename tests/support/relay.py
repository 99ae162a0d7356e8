"""A TCP relay on loopback that breaks connections on cue."""

import asyncio
import contextlib


class Relay:
    def __init__(self, target, cues=()):
        self.target = target
        self.connections = 0
        self.down = False
        """Hang up on every new connection."""
        self.cues = list(cues)
        """Bytes that must not reach the client. An answer that holds the first cuts every connection and uses it up."""
        self._writers = set()
        self._silenced = set()
        self._tasks = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def cut(self):
        while self._writers:
            self._writers.pop().transport.abort()

    def silence(self):
        """The connections that are open now stay open, but pass nothing more."""
        self._silenced |= self._writers

    async def _accept(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        self.connections += 1
        with contextlib.closing(writer), contextlib.suppress(OSError):
            if not self.down:
                self._writers.add(writer)  # Before the wait, so that a cut in the meantime does not miss it.
                far_reader, far_writer = await asyncio.open_connection(*self.target.split(":"))
                self._writers.add(far_writer)
                await asyncio.gather(self._copy(reader, far_writer, False), self._copy(far_reader, writer, True))

    async def _copy(self, reader, writer, answers):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(65536):
                if answers and self.cues and self.cues[0] in data:
                    del self.cues[0]
                    return self.cut()
                if writer not in self._silenced:
                    writer.write(data)
        return None
