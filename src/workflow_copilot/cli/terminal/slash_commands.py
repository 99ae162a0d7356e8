"""The slash commands that the terminal client handles itself: /attach, /select and /steps."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from workflow_copilot.cli.files import FileError, read_bytes
from workflow_copilot.cli.output import valid_text
from workflow_copilot.cli.terminal.screen import Screen
from workflow_copilot.cli.terminal.turn_view import TurnView
from workflow_copilot.client import Client
from workflow_copilot.v1 import copilot_pb2 as pb

HELP = "Here you also have /attach FILE, /select LABEL..., /steps and /exit. A line typed during a turn steers it."
MAX_ATTACHED_BYTES = 15_000_000
"""The client's limit on a message's files. gRPC refuses a request over 16 MiB without saying which file is too big."""


def attach(request: pb.SendMessageRequest, paths: Iterable[Path]) -> None:
    """Add the files to the request's attachments. Raises FileError, and adds none, if one is unreadable or too big."""
    files = []
    size = sum(len(file.content) for file in request.attachments)
    for path in paths:
        name, content = read_bytes(path.expanduser().absolute())
        if (size := size + len(content)) > MAX_ATTACHED_BYTES:
            raise FileError(f"cannot attach {name}: a message's files may have {MAX_ATTACHED_BYTES:,} bytes in all")
        files.append(pb.Attachment(name=valid_text(path.name), content=content))
    request.attachments.extend(files)


class SlashCommands:
    """Runs the client's own slash commands. /attach and /select modify `request`, which is the next message."""

    def __init__(self, client: Client, screen: Screen, request: pb.SendMessageRequest) -> None:
        self._client = client
        self._screen = screen
        self._request = request

    async def run(self, line: str) -> bool:
        """Run the line if it is one of the client's commands, and return whether it was."""
        name, _, rest = line.strip().partition(" ")
        match name.lower():
            case "/attach":
                self._attach(rest.strip())
            case "/select":
                self._request.selected_block_labels[:] = labels = rest.replace(",", " ").split()
                self._screen.note(f"Selected: {', '.join(labels) or 'nothing'}.")
            case "/steps" if not rest:
                await self._show_steps()
            case _:
                return False
        return True

    def _attach(self, typed: str) -> None:
        try:
            # A terminal quotes or escapes the path of a file that is dropped on it; a person may not.
            paths = [typed] if Path(typed).expanduser().is_file() else shlex.split(typed)
            attach(self._request, map(Path, paths))
        except FileError as error:
            return self._screen.error(str(error))
        except (ValueError, OSError, RuntimeError) as error:
            return self._screen.error(f"cannot read {typed}: {error}")
        names = ", ".join(file.name for file in self._request.attachments)
        return self._screen.note(f"With your next message: {names}." if names else "Name a file: /attach FILE")

    async def _show_steps(self) -> None:
        """Print the events of the chat's latest turn. Before the first message, use the last chat about this file."""
        asked = pb.GetChatHistoryRequest(chat_id=self._request.chat_id, workflow_id=self._request.workflow_id)
        if not (turn_id := (await self._client.copilot.GetChatHistory(asked)).latest_turn.turn_id):
            return self._screen.note("There has been no turn yet.")
        answer = await self._client.copilot.GetTurn(pb.GetTurnRequest(turn_id=turn_id, include_steps=True))
        if answer.steps.truncated:
            self._screen.note("The turn's first steps are no longer kept.")
        return TurnView(self._screen).replay(answer.steps.events)
