"""Reads the user's input: messages, answers to prompts, and further instructions typed while a turn runs.

The methods that prompt return None on Ctrl-D. All but `message` do so on Ctrl-C too.
"""

import asyncio
import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
import termios
import tty
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import grpc
from prompt_toolkit import PromptSession
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.input import create_input
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

from workflow_copilot.cli.files import FileError, read_file
from workflow_copilot.cli.output import valid_text
from workflow_copilot.client import CallError, Client
from workflow_copilot.v1.copilot_pb2 import SteerTurnRequest

_ACCENT = "bold ansicyan"


def option_or_text(text: str, options: Sequence[str]) -> str:
    """Return the option whose number, from 1, the user wrote, or else what they wrote."""
    return {str(number): option for number, option in enumerate(options, 1)}.get(text.strip(), text)


class Keyboard:
    def __init__(self) -> None:
        self._history = InMemoryHistory()
        self.type_ahead = TypeAhead()
        self._unsent = ""
        """Text that was typed during a turn but not sent before it ended. The next prompt starts with it."""

    async def message(self, options: Sequence[str] = ()) -> str | None:
        """Read the next chat message. A number picks one of the model's suggested `options`; Ctrl-C clears the line."""
        while True:
            session: PromptSession[str] = PromptSession([(_ACCENT, "> ")], history=self._history)
            begun, self._unsent = self._unsent, ""
            text = await _read(session, begun)
            if text is None and not session.default_buffer.text:
                return None
            if text and text.strip():
                return option_or_text(text, options)

    async def line(self, question: str) -> str | None:
        return await _read(PromptSession([("bold", f"{question} ")]))

    async def choose(self, **choices: str) -> str | None:
        """Ask the user to pick one of the choices, given as key="Name", by typing either. Return the key."""
        keys = {answer: key for key, name in choices.items() for answer in (key, name.lower())}
        prompt: StyleAndTextTuples = []
        for key, name in choices.items():
            prompt += [(_ACCENT, f"[{key}]"), ("", f" {name}  ")]
        # What was typed before the question was on the screen cannot be its answer.
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
        while (answer := await _read(PromptSession([*prompt, (_ACCENT, "> ")]))) is not None:
            if chosen := keys.get(answer.strip().lower()):
                return chosen
            print(f"Type one of {', '.join(choices)}")
        return None

    async def edit(self, text: str) -> str:
        """Open a text in the user's editor, and return what they saved. Raises FileError."""
        editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
        with tempfile.TemporaryDirectory(prefix="workflow-copilot-") as folder:
            path = Path(folder, "draft.yaml")
            try:
                path.write_bytes(text.encode())
                await asyncio.to_thread(subprocess.check_call, [*shlex.split(editor), str(path)])
            except subprocess.CalledProcessError as error:
                raise FileError(f"{editor} exited with {error.returncode}, so the draft is as it was") from None
            except (OSError, ValueError) as error:
                raise FileError(f"cannot run the editor {editor!r}; set EDITOR ({error})") from None
            return read_file(path).text

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Send key presses to `type_ahead` while a turn runs, with echo off so that they do not disturb the screen."""
        before: list[Any] = termios.tcgetattr(sys.stdin)
        tty.setcbreak(sys.stdin, termios.TCSANOW)  # Unlike in raw mode, Ctrl-C stays a signal.
        keys = create_input()
        try:
            with keys.attach(lambda: self.type_ahead.press(keys.read_keys())):
                yield
        finally:
            self._unsent = "\n".join([self._unsent, self.type_ahead.take_unsent()]).strip()
            with contextlib.suppress(termios.error):  # The terminal was closed.
                termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


async def _read(session: PromptSession[str], begun: str = "") -> str | None:
    try:
        text = await session.prompt_async(default=begun, handle_sigint=False, set_exception_handler=False)
    except (KeyboardInterrupt, EOFError):
        return None
    return valid_text(text)


class TypeAhead:
    """Collects what the user types while a turn runs, and sends each entered line to the turn with SteerTurn."""

    def __init__(self) -> None:
        self.line = ""
        """The line that is being typed."""
        self.waiting: list[str] = []
        """The lines that were entered, and that the turn has not read yet."""
        self._unsent: list[str] = []
        self._entered = asyncio.Event()
        self._sending = asyncio.Lock()

    def press(self, keys: Iterable[KeyPress]) -> None:
        """Add key presses that arrived together to the line being typed, and queue the line if they end with Enter.

        An Enter in the middle is a part of pasted text, so it only adds a line break.
        """
        entered = False
        for press in keys:
            entered = press.key in (Keys.Enter, Keys.ControlJ)
            if entered:
                self.line += "\n"
            elif press.key == Keys.Backspace:
                self.line = self.line[:-1]
            elif press.key == Keys.ControlU:
                self.line = ""
            elif not isinstance(press.key, Keys) or press.key == Keys.BracketedPaste:
                self.line += valid_text(press.data)
        if entered:
            text, self.line = self.line.strip(), ""
            if text:
                self._unsent.append(text)
                self.waiting.append(text)
                self._entered.set()

    async def steer(self, client: Client, turn_id: str) -> None:
        """Send each queued line with SteerTurn, in order, until this task is cancelled or the service refuses one."""
        while await self._entered.wait():
            self._entered.clear()
            async with self._sending:
                while self._unsent:
                    request = SteerTurnRequest(turn_id=turn_id, message=self._unsent[0], request_id=str(uuid.uuid4()))
                    if not await _send(client, request):
                        return
                    del self._unsent[0]

    async def wait_until_sent(self) -> None:
        """Wait up to three seconds for a SteerTurn call that is in progress to finish."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._sending.acquire(), 3)
            self._sending.release()

    def take_unsent(self) -> str:
        """Return and clear all the typed text that has not reached the service."""
        text = "\n".join([*self._unsent, self.line]).strip()
        self.line, self._unsent, self.waiting = "", [], []
        return text


async def _send(client: Client, request: SteerTurnRequest) -> bool:
    """Call SteerTurn, retrying transient errors forever. Returns False if the service refuses the message."""
    while True:
        try:
            await client.copilot.SteerTurn(request)
        except grpc.aio.AioRpcError as error:
            if not CallError(error).transient:
                return False
            await asyncio.sleep(1)
        else:
            return True
