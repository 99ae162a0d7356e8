"""Handles what the user has typed. Unlike `keyboard`, it loads without prompt_toolkit, which is slow to import."""

import asyncio
import contextlib
import uuid
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import grpc

from workflow_copilot.cli.output import valid_text
from workflow_copilot.client import CallError, Client
from workflow_copilot.v1.copilot_pb2 import SteerTurnRequest

if TYPE_CHECKING:
    from prompt_toolkit.key_binding import KeyPress


def option_or_text(text: str, options: Sequence[str]) -> str:
    """Return the option whose number, from 1, the user wrote, or else what they wrote."""
    return {str(number): option for number, option in enumerate(options, 1)}.get(text.strip(), text)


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

    def press(self, keys: Iterable["KeyPress"]) -> None:
        """Add key presses that arrived together to the line being typed, and queue the line if they end with Enter.

        An Enter in the middle is a part of pasted text, so it only adds a line break.
        """
        from prompt_toolkit.keys import Keys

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
