"""The identity behind a call: its organization, its API key and its end user."""

from dataclasses import dataclass

from workflow_copilot.revocation import Access
from workflow_copilot.store.event_log import Author
from workflow_copilot.store.organizations import Organization, Scope


@dataclass(frozen=True)
class Caller:
    organization: Organization
    actor: str = ""
    """The end user, as the caller names them. The name serves for filtering and audit, and never for access."""
    scope: Scope = "full"
    key_id: str = ""
    """The id of the call's API key, or empty if it came with none."""
    deadline: float | None = None
    """When the client stops waiting for the call, by `time.monotonic`."""

    @classmethod
    def operator(cls, actor: str, key_id: str = "") -> "Caller":
        """Return the caller for the service's operator (its administrator), who belongs to no organization."""
        return cls(Organization(name=""), actor, key_id=key_id)

    @property
    def org(self) -> str:
        """The organization's name, which is its key in the database."""
        return self.organization.name

    @property
    def access(self) -> Access:
        return Access(self.org, self.key_id)

    @property
    def author(self) -> Author:
        return Author(self.actor, self.key_id)
