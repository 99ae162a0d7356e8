"""Storage, with a module for each group of tables.

Each query is written once, as a function whose first argument is a transaction, and runs on SQLite and PostgreSQL:
`await database.read(chats.get, organization, chat_id)`. The `database` module has the rules for writing one.
"""

from workflow_copilot.store.database import Database, Tx
from workflow_copilot.store.migrate import open_database

__all__ = ["Database", "Tx", "open_database"]
