"""Lets a `chat` command go on from the one before it on the same file.

A server stores the chats. Without one, the command's own service works in a temporary database, which is copied to the
user's data folder when the command ends and back when the next begins. Two commands thus never share a database, and
one that is killed leaves no half-done turn for the next to take over.
"""

import contextlib
import os
import shutil
import sqlite3
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_data_path

from workflow_copilot.cli.connect import ignoring
from workflow_copilot.cli.output import bad_input
from workflow_copilot.cli.terminal.document import Document
from workflow_copilot.client import Client
from workflow_copilot.settings import ENV_PREFIX
from workflow_copilot.v1.copilot_pb2 import DeleteChatRequest, GetChatHistoryRequest, GetChatHistoryResponse
from workflow_copilot.v1.turn_pb2 import ResponseType

KEEP_DAYS = 7
DAY_SECONDS = 86_400


class KeptDatabase:
    """The copy of the database in which a command with no server chatted about a file. Make it in a private folder."""

    def __init__(self, document: Document, folder: Path) -> None:
        days = os.environ.get(f"{ENV_PREFIX}KEEP_CHAT_DAYS", "").strip() or str(KEEP_DAYS)
        if not (days.isascii() and days.isdigit()):
            bad_input(f"{ENV_PREFIX}KEEP_CHAT_DAYS must be a whole number of days, or 0 to keep no chat")
        self._days = int(days[:9])
        self._in_use = folder / "scratch.sqlite3"
        self.url = f"sqlite:///{self._in_use}"
        # The name has the release in it, since an older one could not open the database.
        name = f"{document.external_id.removeprefix('file:')}-{version('workflow-copilot')}.sqlite3"
        self._kept = user_data_path("workflow-copilot") / "chats" / name

    def restore(self) -> None:
        """Erase the expired copies of all files, and start from this file's copy if it has a sound one."""
        with contextlib.suppress(OSError):
            for path in sorted(self._kept.parent.iterdir()):
                with contextlib.suppress(OSError):  # Another command may have just moved or erased it.
                    if self._has_expired(path):
                        path.unlink()
        with contextlib.suppress(OSError):
            if not self._has_expired(self._kept):
                shutil.copyfile(self._kept, self._in_use)
                if _is_sound(self._in_use):
                    return
        self._in_use.unlink(missing_ok=True)

    def _has_expired(self, path: Path) -> bool:
        return time.time() - path.stat().st_mtime >= self._days * DAY_SECONDS

    def keep(self) -> None:
        """Replace the copy, once the service has stopped. Raises OSError or sqlite3.Error."""
        if not self._days:
            return
        self._kept.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, new = tempfile.mkstemp(dir=self._kept.parent)
        os.close(handle)
        try:
            with contextlib.closing(sqlite3.connect(self._in_use)) as database:
                database.execute("VACUUM INTO ?", (new,))
            Path(new).replace(self._kept)
        finally:
            Path(new).unlink(missing_ok=True)


def _is_sound(path: Path) -> bool:
    try:
        with contextlib.closing(sqlite3.connect(path)) as database:
            return bool(database.execute("PRAGMA quick_check").fetchone() == ("ok",))
    except sqlite3.Error:
        return False


async def chat_to_continue(
    client: Client, document: Document, *, is_asked_for: bool, keeps_others: bool
) -> GetChatHistoryResponse | None:
    """Return the latest chat about the file if the user asked to continue it, or if it waits for their answer.

    Unless the service `keeps_others`, a chat that is not continued is erased, since nothing could reach it again.
    """
    if not (stored := await document.stored(client)):
        return None
    chat = await client.copilot.GetChatHistory(GetChatHistoryRequest(workflow_id=stored.workflow_id))
    if not chat.HasField("chat"):
        return None
    if is_asked_for or _waits_for_answer(chat, is_shared=bool(document.linked_id)):
        return chat
    if not keeps_others:
        with ignoring("TURN_IN_PROGRESS"):
            await client.copilot.DeleteChat(DeleteChatRequest(chat_id=chat.chat.chat_id))
    return None


def _waits_for_answer(chat: GetChatHistoryResponse, *, is_shared: bool) -> bool:
    """Whether a chat lately ended with a question to this user, and has no proposal that --yes would accept unseen."""
    is_own = bool(chat.chat.actor) or not is_shared
    is_recent = time.time() - chat.chat.update_time.seconds < DAY_SECONDS
    is_question = chat.latest_turn.response_type == ResponseType.RESPONSE_TYPE_QUESTION
    return is_own and is_recent and is_question and not chat.HasField("pending_proposal")
