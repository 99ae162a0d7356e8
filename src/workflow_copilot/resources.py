"""What one process shares between its services."""

from dataclasses import dataclass, field

from workflow_copilot.llm import Model
from workflow_copilot.settings import Settings
from workflow_copilot.store import Database
from workflow_copilot.workers import cache
from workflow_copilot.workers.fairness import Tenants
from workflow_copilot.workers.pool import Workers
from workflow_copilot.workflow import WorkflowText


@dataclass(frozen=True)
class Resources:
    settings: Settings
    database: Database
    workers: Workers
    model: Model | None
    """None when there are no credentials for one."""
    tenants: Tenants = field(default_factory=Tenants)

    def text(self, organization: str, yaml: str) -> WorkflowText:
        """A workflow's text to give to workers, which read and check it once however many jobs they get."""
        return cache.get_text(organization, yaml, self.settings.limits)
