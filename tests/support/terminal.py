"""Commands as child processes: through pipes, or in a pseudo-terminal whose screen an emulator keeps."""

import asyncio
import fcntl
import os
import pty
import struct
import sys
import termios
from types import SimpleNamespace

import pyte

from tests.support.calls import eventually
from tests.support.service import COMMAND

COLUMNS, ROWS = 100, 24
# Takes the terminal as its own, so that Ctrl-C becomes a signal, and then becomes the command.
_ATTACH = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


def _environment(more):
    unset = ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE", "COLUMNS", "LINES", "VISUAL")
    inherited = {name: value for name, value in os.environ.items() if name not in unset}
    return {**inherited, "TERM": "xterm", "PYTHONUTF8": "1", "PROMPT_TOOLKIT_NO_CPR": "1", **more}


async def spawn(*arguments, command=COMMAND, **env):
    """Start the command. It inherits the test's environment, in which the model is on loopback."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], asyncio.subprocess.PIPE)
    return await asyncio.create_subprocess_exec(*command, *arguments, env=_environment(env), **pipes)


async def finish(child, stdin=b""):
    try:
        out, err = await child.communicate(stdin)
    finally:
        if child.returncode is None:
            child.kill()
    return SimpleNamespace(code=child.returncode, out=out.decode(), err=err.decode())


async def piped(*arguments, stdin=b"", **options):
    return await finish(await spawn(*arguments, **options), stdin)


class Terminal:
    """The command, running in a pseudo-terminal. Use it with `async with`."""

    def __init__(self, *arguments, **env):
        self._command = [sys.executable, "-c", _ATTACH, *COMMAND, *arguments]
        self._environment = _environment(env)
        self.screen = pyte.HistoryScreen(COLUMNS, ROWS, history=10_000)
        self._stream = pyte.ByteStream(self.screen)
        self.raw = b""
        self._answered = 0

    async def __aenter__(self):
        self._ours, self._theirs = pty.openpty()
        fcntl.ioctl(self._ours, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
        os.set_blocking(self._ours, False)
        ends = dict.fromkeys(["stdin", "stdout", "stderr"], self._theirs)
        self.child = await asyncio.create_subprocess_exec(*self._command, env=self._environment, **ends)
        asyncio.get_running_loop().add_reader(self._ours, self._read)
        return self

    async def __aexit__(self, *_):
        if self.child.returncode is None:
            self.child.kill()
        await self.child.wait()
        asyncio.get_running_loop().remove_reader(self._ours)
        os.close(self._ours)
        os.close(self._theirs)
        print(self.text)  # Shown if the test fails.

    def _read(self):
        try:
            while data := os.read(self._ours, 65536):
                self.raw += data
                self._stream.feed(data)
        except BlockingIOError:
            pass

    def _rows(self):
        rows = [*self.screen.history.top, *(self.screen.buffer[y] for y in range(ROWS))]
        return [("".join(row[x].data for x in range(COLUMNS)).rstrip(), row) for row in rows]

    @property
    def text(self):
        """The screen with all that has scrolled off it."""
        return "\n".join(line for line, _ in self._rows()).rstrip()

    def colour_of(self, line):
        return next(row[0].fg for shown, row in self._rows() if shown == line)

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._theirs)[3] & termios.ECHO)

    def press(self, keys):
        os.write(self._ours, keys.encode())

    async def shows(self, text):
        await eventually(lambda: text in self.text, seconds=60)

    async def answer(self, prompt, keys, enter=True):
        """Wait until the cursor is at a new prompt that starts like this, and type."""

        def is_asked():
            assert self.child.returncode is None, "the command has ended"
            row = len(self.screen.history.top) + self.screen.cursor.y
            return row >= self._answered and self._rows()[row][0].startswith(prompt) and row + 1

        self._answered = await eventually(is_asked, seconds=60)
        self.press(keys + "\r" * enter)

    async def exit_code(self):
        code = await asyncio.wait_for(self.child.wait(), 60)
        self._read()
        return code
