"""Everything that a person is asked. Ctrl-D is no answer, and so is Ctrl-C at a question."""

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
from workflow_copilot.cli.terminal.typing_ahead import TypingAhead

_ACCENT = "bold ansicyan"


class Keyboard:
    def __init__(self) -> None:
        self._history = InMemoryHistory()
        self.ahead = TypingAhead()
        self._unsent = ""
        """Typed during a turn that ended first. The next prompt begins with it."""

    async def message(self, options: Sequence[str] = ()) -> str | None:
        """The next message. An option's number stands for its text, and Ctrl-C clears the line."""
        numbered = {str(number): option for number, option in enumerate(options, 1)}
        while True:
            session: PromptSession[str] = PromptSession([(_ACCENT, "> ")], history=self._history)
            begun, self._unsent = self._unsent, ""
            text = await _read(session, begun)
            if text is None and not session.default_buffer.text:
                return None
            if text and text.strip():
                return numbered.get(text.strip(), text)

    async def line(self, question: str) -> str | None:
        return await _read(PromptSession([("bold", f"{question} ")]))

    async def choose(self, **choices: str) -> str | None:
        """Offer choices by key, and return the key of the one that was typed, by its key or in full."""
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
        """During a turn, keys go to `ahead`. The terminal must not echo them into the text that is being redrawn."""
        before: list[Any] = termios.tcgetattr(sys.stdin)
        tty.setcbreak(sys.stdin, termios.TCSANOW)  # Unlike in raw mode, Ctrl-C stays a signal.
        keys = create_input()
        try:
            with keys.attach(lambda: self.ahead.press(keys.read_keys())):
                yield
        finally:
            self._unsent = "\n".join([self._unsent, self.ahead.take_back()]).strip()
            with contextlib.suppress(termios.error):  # The terminal was closed.
                termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


async def _read(session: PromptSession[str], begun: str = "") -> str | None:
    try:
        text = await session.prompt_async(default=begun, handle_sigint=False, set_exception_handler=False)
    except (KeyboardInterrupt, EOFError):
        return None
    return text.encode(errors="replace").decode()  # Bytes that are not UTF-8 arrive as lone surrogates.
