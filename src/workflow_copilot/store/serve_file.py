"""The file that `serve` keeps beside a SQLite database. Its lock keeps a second `serve` out, and its size keeps room.

Deleting needs room on the disk too, so when that is full, this file gives up its own.
"""

import contextlib
import fcntl
import os
from pathlib import Path

from workflow_copilot.settings import SettingsError

RESERVE_BYTES = 8 << 20
"""Twice what the write-ahead log holds before it is copied into the database."""


class ServeFile:
    def __init__(self, database: Path) -> None:
        """The lock ends with this process, however that ends."""
        try:
            self._descriptor = os.open(f"{database.resolve()}-serve", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise SettingsError(f"cannot open {error.filename}: {error.strerror}") from None
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._descriptor)
            raise SettingsError(
                f"another `serve` is already using {database}: stop it first, or use PostgreSQL for several replicas"
            ) from None

    def keep_room(self) -> None:
        size = os.fstat(self._descriptor).st_size
        with contextlib.suppress(OSError):  # There is none just now.
            os.pwrite(self._descriptor, bytes(max(0, RESERVE_BYTES - size)), size)

    def give_up_room(self) -> None:
        os.ftruncate(self._descriptor, 0)

    def close(self) -> None:
        self.give_up_room()
        os.close(self._descriptor)
