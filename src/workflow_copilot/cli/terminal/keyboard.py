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
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from prompt_toolkit import PromptSession
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.input import create_input

from workflow_copilot.cli.files import FileError, read_file
from workflow_copilot.cli.output import valid_text
from workflow_copilot.cli.terminal.type_ahead import TypeAhead, option_or_text

_ACCENT = "bold ansicyan"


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
