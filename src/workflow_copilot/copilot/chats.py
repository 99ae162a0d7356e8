"""What clients can do with chats, beside running turns in them."""

from dataclasses import dataclass

from workflow_copilot.caller import Caller
from workflow_copilot.copilot import proposals, snapshots
from workflow_copilot.resources import Resources
from workflow_copilot.store import Tx, chats, erasing, workflows
from workflow_copilot.store import proposals as stored_proposals
from workflow_copilot.store.paging import Page
from workflow_copilot.v1.copilot_pb2 import AcceptProposalResponse, Chat, GetChatHistoryResponse
from workflow_copilot.v1.proposal_pb2 import Proposal


@dataclass(frozen=True)
class Chats:
    resources: Resources

    async def history(self, caller: Caller, chat_id: str, workflow_id: str, page: Page) -> GetChatHistoryResponse:
        return await self.resources.database.read(snapshots.history, caller, chat_id, workflow_id, page)

    async def list_recent(self, caller: Caller, workflow_id: str, actor: str, page: Page) -> tuple[list[Chat], str]:
        async def read(tx: Tx) -> tuple[list[Chat], str]:
            if workflow_id:
                await workflows.latest_version(tx, caller.org, workflow_id)
            return await chats.list_recent(tx, caller.org, workflow_id or None, actor or None, page)

        return await self.resources.database.read(read)

    async def update(self, caller: Caller, chat_id: str, auto_accept: bool | None, title: str | None) -> Chat:
        async def write(tx: Tx) -> Chat:
            await chats.get(tx, caller.org, chat_id, lock=True)
            await chats.update(tx, chat_id, auto_accept=auto_accept, title=title)
            return (await chats.get(tx, caller.org, chat_id)).chat

        return await self.resources.database.write(write)

    async def delete(self, caller: Caller, chat_id: str) -> None:
        await erasing.write(self.resources.database, chats.delete, caller.org, chat_id, caller.author)
        await self.resources.database.scrub()

    async def get_proposal(self, caller: Caller, proposal_id: str) -> Proposal:
        return await self.resources.database.read(stored_proposals.get, caller.org, proposal_id)

    async def accept(
        self, caller: Caller, proposal_id: str, auto_accept: bool | None, *, merge: bool, validate_only: bool
    ) -> AcceptProposalResponse:
        if validate_only:
            return AcceptProposalResponse(proposal=await proposals.preview(self.resources, caller, proposal_id, merge))
        return await proposals.accept(self.resources, caller, proposal_id, auto_accept, merge)

    async def reject(self, caller: Caller, proposal_id: str, auto_accept: bool | None) -> None:
        await self.resources.database.write(proposals.reject, caller, proposal_id, auto_accept)
