"""What a person types while a turn runs. Each line steers the turn."""

import asyncio
import uuid
from collections.abc import Iterable

import grpc
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

from workflow_copilot.client import CallError, Client
from workflow_copilot.v1.copilot_pb2 import SteerTurnRequest


class TypingAhead:
    def __init__(self) -> None:
        self.line = ""
        """What is being typed."""
        self.waiting: list[str] = []
        """Lines that were entered, and that the turn has not taken in yet."""
        self._unsent: list[str] = []
        self._entered = asyncio.Event()
        self._sending = asyncio.Lock()

    def press(self, keys: Iterable[KeyPress]) -> None:
        """Keys that came together. A line end among them was pasted, so only one at the end sends."""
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
                self.line += press.data.encode(errors="replace").decode()
        if entered:
            text, self.line = self.line.strip(), ""
            if text:
                self._unsent.append(text)
                self.waiting.append(text)
                self._entered.set()

    async def steer(self, client: Client, turn_id: str) -> None:
        """Send each line, in order, until cancelled or refused."""
        while await self._entered.wait():
            self._entered.clear()
            async with self._sending:
                while self._unsent:
                    request = SteerTurnRequest(turn_id=turn_id, message=self._unsent[0], request_id=str(uuid.uuid4()))
                    if not await _send(client, request):
                        return
                    del self._unsent[0]

    async def settle(self) -> None:
        """Give a line that is on its way a moment to be stored or refused."""
        try:
            await asyncio.wait_for(self._sending.acquire(), 3)
        except TimeoutError:
            return
        self._sending.release()

    def take_back(self) -> str:
        """All that the service does not have, for the next prompt."""
        text = "\n".join([*self._unsent, self.line]).strip()
        self.line, self._unsent, self.waiting = "", [], []
        return text


async def _send(client: Client, request: SteerTurnRequest) -> bool:
    while True:
        try:
            await client.copilot.SteerTurn(request)
        except grpc.aio.AioRpcError as error:
            if not CallError(error).transient:
                return False
            await asyncio.sleep(1)
        else:
            return True
