"""What one process shares between its services."""

from dataclasses import dataclass

from workflow_copilot.llm import Model
from workflow_copilot.settings import Settings
from workflow_copilot.store import Database
from workflow_copilot.workers import Workers


@dataclass(frozen=True)
class Resources:
    settings: Settings
    database: Database
    workers: Workers
    model: Model | None
    """None when there are no credentials for one."""
