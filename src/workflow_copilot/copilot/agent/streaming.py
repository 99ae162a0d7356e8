"""Puts a model call on the turn's stream."""

from datetime import timedelta

from workflow_copilot import telemetry
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.llm import Listener
from workflow_copilot.store.database import now_micros
from workflow_copilot.v1.turn_pb2 import Progress, Stage, TextReset, TurnEvent, Usage


class TurnListener(Listener):
    """Counts tokens and announces retries. It shows no text."""

    def __init__(self, turn: TurnContext) -> None:
        self._turn = turn

    def used(self, usage: Usage) -> None:
        self._turn.count_usage(usage)

    async def retrying(self, attempt: int, max_attempts: int, delay: float) -> None:
        message = f"The model call failed; trying again ({attempt} of {max_attempts})"
        progress = Progress(stage=Stage.STAGE_RETRYING, message=message, attempt=attempt, max_attempts=max_attempts)
        progress.delay.FromTimedelta(timedelta(seconds=delay))
        self._turn.journal.emit(TurnEvent(progress=progress))


class TextStreamer(TurnListener):
    def __init__(self, turn: TurnContext) -> None:
        super().__init__(turn)
        self._segment = turn.checkpoint.segment
        self._shown = False
        self._first_of_turn = turn.row.epoch == 1 and not any(turn.checkpoint.said)

    def text(self, text: str) -> None:
        if self._first_of_turn:
            self._first_of_turn = False
            telemetry.FIRST_TEXT.observe((now_micros() - self._turn.row.create_time) / 1e6)
        self._shown = True
        self._turn.journal.text(self._segment, text)

    async def retrying(self, attempt: int, max_attempts: int, delay: float) -> None:
        self.take_back()
        await super().retrying(attempt, max_attempts, delay)

    def take_back(self) -> None:
        if self._shown:
            self._shown = False
            self._turn.journal.emit(TurnEvent(text_reset=TextReset(segment=self._segment)))
