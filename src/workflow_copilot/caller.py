"""Who is calling."""

from dataclasses import dataclass

from workflow_copilot.store.organizations import Organization, Scope


@dataclass(frozen=True)
class Caller:
    organization: Organization
    actor: str = ""
    """The end user, as the caller names them. It is for filtering and audit, never for access."""
    scope: Scope = "full"

    @property
    def org(self) -> str:
        """The name that the organization's rows carry."""
        return self.organization.name
