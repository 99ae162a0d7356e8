"""The live pages that a turn has opened. Each is kept with the chat, in the shape of a run that ended on it."""

from workflow_copilot.copilot.turn.context import TurnContext
from workflow_copilot.store import chat_files
from workflow_copilot.v1.activity_pb2 import Run


async def keep(turn: TurnContext, address: str, page: Run) -> None:
    content = page.SerializeToString()
    file_id = chat_files.file_id(content)
    await turn.journal.commit(lambda tx: chat_files.add(tx, turn.row.organization, turn.row.chat_id, file_id, content))
    turn.checkpoint.live_pages.pop(address, None)  # So that the latest is last.
    turn.checkpoint.live_pages[address] = file_id


async def get(turn: TurnContext, address: str) -> Run:
    file_id = turn.checkpoint.live_pages[address]
    return Run.FromString(await turn.resources.database.read(chat_files.get, turn.row.chat_id, file_id))
