"""Saves the work of a chat that did not go into its file, in the temporary folder."""

from workflow_copilot.cli.files import FileError
from workflow_copilot.cli.terminal.document import Document
from workflow_copilot.cli.terminal.screen import Screen
from workflow_copilot.v1.proposal_pb2 import Proposal


class Leftovers:
    """Holds what would be lost if the command ended now. Each is saved at most once."""

    def __init__(self, document: Document, screen: Screen) -> None:
        self._document = document
        self._screen = screen
        self.proposal: Proposal | None = None
        """The proposal that the user has not decided on."""
        self.draft: str | None = None
        """The draft of a turn that paused, failed, asked or was cancelled, with any corrections by the user."""

    def save_proposal(self) -> None:
        if self.proposal:
            self._save(self.proposal.workflow_yaml, "proposal")
        self.proposal = None

    def save_draft(self) -> None:
        if self.draft and self.draft != self._document.text:
            self._save(self.draft, "draft")
        self.draft = None

    def _save(self, text: str, kind: str) -> None:
        try:
            self._screen.note(f"The {kind} is saved in {self._document.save_copy(text, kind)}", "yellow")
        except FileError as error:
            self._screen.error(f"{error}, so here it is:")
            self._screen.reply(text)
