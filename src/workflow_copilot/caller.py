"""Who is calling."""

from dataclasses import dataclass

from workflow_copilot.revocation import Access
from workflow_copilot.store.event_log import Author
from workflow_copilot.store.organizations import Organization, Scope


@dataclass(frozen=True)
class Caller:
    organization: Organization
    actor: str = ""
    """The end user, as the caller names them. It is for filtering and audit, never for access."""
    scope: Scope = "full"
    key_id: str = ""
    """Empty if the call came with no API key."""

    @classmethod
    def operator(cls, actor: str, key_id: str = "") -> "Caller":
        """The operator belongs to no organization."""
        return cls(Organization(name=""), actor, key_id=key_id)

    @property
    def org(self) -> str:
        """The name that the organization's rows carry."""
        return self.organization.name

    @property
    def access(self) -> Access:
        return Access(self.org, self.key_id)

    @property
    def author(self) -> Author:
        return Author(self.actor, self.key_id)
