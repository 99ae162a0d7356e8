"""Storage. Each query is written once, as a function of a `Tx`, and runs on SQLite and PostgreSQL."""

from workflow_copilot.store.database import Database, Tx
from workflow_copilot.store.migrate import open_database

__all__ = ["Database", "Tx", "open_database"]
