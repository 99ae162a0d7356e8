"""The settings, database, workers and model that all parts of one replica share."""

from dataclasses import dataclass, field

from workflow_copilot.http_pool import HttpPool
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
    """The language model, or None if there are no credentials for one."""
    tenants: Tenants = field(default_factory=Tenants)
    http: HttpPool = field(default_factory=HttpPool)
    """The connections to the organizations' Skyverns."""

    def text(self, organization: str, yaml: str) -> WorkflowText:
        """Wrap a workflow's YAML as an argument for workers' jobs. A worker caches its parsed form for later jobs."""
        return cache.get_text(organization, yaml, self.settings.limits)
