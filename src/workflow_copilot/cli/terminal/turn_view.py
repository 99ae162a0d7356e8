"""Shows a turn's events as they arrive. Ctrl-C cancels the turn, and lines typed meanwhile are sent to the model.

The model's reply streams in numbered segments, and the service may take back an unfinished one (`text_reset`). So on a
terminal the current segment is shown in a "live region" at the bottom, which is redrawn, and a pipe gets nothing yet. A
segment is printed permanently once the next segment or a tool call begins, or the turn ends.
"""

import asyncio
import contextlib
import signal
from collections.abc import Callable, Iterable, Iterator

import grpc
from rich.console import Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from workflow_copilot.cli.output import in_words
from workflow_copilot.cli.terminal.screen import Screen
from workflow_copilot.cli.terminal.type_ahead import TypeAhead
from workflow_copilot.client import CallError, Client, Events
from workflow_copilot.text import one_line, printable
from workflow_copilot.v1.change_pb2 import ChangeKind
from workflow_copilot.v1.copilot_pb2 import CancelTurnRequest
from workflow_copilot.v1.turn_pb2 import DraftChanged, Progress, Stage, TurnEvent


class TurnView:
    """The display of one turn: its text so far, its tool calls and a status line."""

    def __init__(self, screen: Screen, type_ahead: TypeAhead | None = None) -> None:
        self._screen = screen
        self.type_ahead = type_ahead or TypeAhead()
        self._edit_summary = ""
        self._printed: dict[int, str] = {}
        self._segment, self._text = 0, ""
        self._tool_summary = ""
        self._status = ""
        self._ascii = screen.out.options.ascii_only or not screen.out.is_terminal
        self._spinner = Spinner("line" if self._ascii else "dots", style="cyan")

    @contextlib.contextmanager
    def live(self) -> Iterator[None]:
        self._status = "Sending"
        out, err = self._screen.out, self._screen.err
        with contextlib.ExitStack() as stack:
            if out.is_interactive:
                # Rich's own thread for redrawing races with printing, and then erases printed lines.
                live = Live(console=out, get_renderable=self._draw, transient=True, auto_refresh=False)
                stack.enter_context(live)
                stack.callback(asyncio.create_task(_redraw(live)).cancel)
                if err.is_terminal:  # Only the region's own console can print above it.
                    self._screen.err = out
                    stack.callback(setattr, self._screen, "err", err)
            stack.callback(self._print_segment)
            yield

    def status(self, text: str) -> None:
        """Set the status line under the reply. Without a terminal there is no such line, so print the text instead."""
        if text != self._status and not self._screen.out.is_interactive:
            self._screen.note(text)
        self._status = text

    def replay(self, steps: Iterable[TurnEvent]) -> None:
        """Print the stored events of a past turn."""
        for event in steps:
            self.show(event)
        self._print_segment()

    def show(self, event: TurnEvent) -> None:
        match event.WhichOneof("event"):
            case "started":
                for warning in event.started.run_warnings:
                    self._screen.note(f"Warning: {warning.message}", "yellow")
                for note in event.started.attachment_notes:
                    self._screen.note(note)
            case "text_delta":
                if event.text_delta.segment != self._segment:
                    self._print_segment()
                    self._segment = event.text_delta.segment
                self._text += event.text_delta.text
                self._status = "Writing"
            case "text_reset":
                self._discard_segment(event.text_reset.segment)
            case "progress":
                self._progress(event.progress)
            case "tool_call":
                self._print_segment()
                self._status = self._tool_summary = event.tool_call.summary
                self._edit_summary = ""
            case "tool_result" if event.tool_result.name != "ask_user" or not event.tool_result.ok:
                done = event.tool_result
                mark = ("*!" if self._ascii else "✓✗")[not done.ok]
                self._screen.note(
                    f"{mark} {self._tool_summary or done.name}: {done.summary}", "dim" if done.ok else "yellow"
                )
                if self._edit_summary:
                    self._screen.note(f"  {self._edit_summary}")
            case "draft_changed":
                self._edit_summary = _describe(event.draft_changed)
            case "steered":
                self._print_segment()
                del self.type_ahead.waiting[:1]
                self._screen.note(f"You added: {event.steered.message}", "cyan")
            case "compaction":
                self._screen.note(event.compaction.message)
            case "completed":
                self._print_segment()
                if not "\n\n".join(self._printed.values()).endswith(event.completed.message):
                    self._screen.reply(event.completed.message)

    def _progress(self, progress: Progress) -> None:
        if progress.stage in (Stage.STAGE_RETRYING, Stage.STAGE_TESTING, Stage.STAGE_LOOKING):
            self.status(progress.message)
        else:
            self._status = progress.message

    def _discard_segment(self, segment: int) -> None:
        if segment == self._segment:
            self._text = ""
        if self._printed.pop(segment, None):
            self._screen.note("The unfinished text above was taken back.")

    def _print_segment(self) -> None:
        text, self._text = self._text.strip(), ""
        if text:
            self._printed[self._segment] = text
            self._screen.reply(text)

    def _draw(self) -> Group:
        """Render the live region: the last lines of the current segment, the status, and what the user is typing.

        It must fit on the screen, since lines that have scrolled off cannot be erased.
        """
        width, height = self._screen.out.size
        typed = [Text(one_line(f"Waiting: {text}", max(width - 2, 4)), "dim") for text in self.type_ahead.waiting[-2:]]
        if self.type_ahead.line:
            end = printable(self.type_ahead.line).replace("\n", " ")[-max(width - 8, 4) :]
            typed.append(Text.assemble(("Add: ", "bold cyan"), end, no_wrap=True, overflow="ellipsis"))
        rows = max(height - 3 - len(typed), 1)
        tail = "\n".join(self._text.strip().rsplit("\n", rows)[-rows:])[-rows * width :]
        self._spinner.text = Text(one_line(self._status, max(width - 4, 4)), "dim")
        return Group(*(self._screen.reply_lines(tail)[-rows:] if tail else []), self._spinner, *typed)


def _describe(edit: DraftChanged) -> str:
    """Summarize an edit of the draft by the names of what changed. Values are left out, as they may be secret."""
    changes = (f"{c.name or 'settings'} {in_words(ChangeKind, c.kind)}" for c in edit.changes)
    marks = [line[:1] for line in edit.unified_diff.split("\n")[2:]]
    size = "many lines" if edit.diff_omitted else f"+{marks.count('+')} -{marks.count('-')} lines"
    return f"Draft: {one_line(', '.join(changes), 200) or 'text changed'} ({size} so far)"


async def _redraw(live: Live) -> None:
    while True:
        live.refresh()
        await asyncio.sleep(0.06)


async def follow(client: Client, events: Events, view: TurnView) -> TurnEvent:
    """Show a turn's events until the stream ends, and return the last, which says how the turn ended or paused.

    Ctrl-C cancels the turn. A second Ctrl-C cancels the calling task, in case the service does not answer.
    """
    last = TurnEvent()
    started, interrupted = asyncio.Event(), asyncio.Event()
    caller = asyncio.current_task()

    def interrupt() -> None:
        if interrupted.is_set() and caller:
            caller.cancel()
        interrupted.set()
        view.status("Cancelling; Ctrl-C again leaves at once")

    def dropped(error: CallError) -> None:
        if not interrupted.is_set():
            view.status(f"{error if error.reason else 'The connection was lost'}; reconnecting")

    async def cancel_when_asked() -> None:
        await interrupted.wait()
        await started.wait()
        while True:  # This task is cancelled once the stream shows that the turn has stopped.
            with contextlib.suppress(grpc.aio.AioRpcError):
                await client.copilot.CancelTurn(CancelTurnRequest(turn_id=last.turn_id))
            await asyncio.sleep(1)

    async def steer() -> None:
        await started.wait()
        await view.type_ahead.steer(client, last.turn_id)

    client.on_drop = dropped
    cancelling, steering = asyncio.create_task(cancel_when_asked()), asyncio.create_task(steer())
    try:
        with _on_ctrl_c(interrupt), view.live():
            async with contextlib.aclosing(events):
                async for last in events:
                    started.set()
                    view.show(last)
        await view.type_ahead.wait_until_sent()
    finally:
        cancelling.cancel()
        steering.cancel()
    return last


@contextlib.contextmanager
def _on_ctrl_c(handle: Callable[[], None]) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    before = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(handle))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
