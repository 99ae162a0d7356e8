"""A scratch PostgreSQL server on loopback, from the binaries that are installed."""

import contextlib
import getpass
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import asyncpg

from tests.support.ports import free_port
from workflow_copilot.store import open_database

OWNER = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
# `user=` makes a true fork, and gRPC's handlers for one can crash the child. So a process without gRPC does that.
_AS_OWNER = [sys.executable, "-Sc", f"import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:], user={OWNER!r}))"]


def binaries():
    """The folder that holds initdb, or None."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    found = debian[-1] if debian else shutil.which("initdb")
    return found and Path(found).resolve().parent


@contextlib.asynccontextmanager
async def opened(url, **options):
    database = await open_database(url, **options)
    try:
        yield database
    finally:
        await database.close()


class Postgres:
    def __init__(self, durable=False, files=None, options=""):
        """Prepare a server. `files` go into its folder, beside `data`, before it starts."""
        self._files = files or {}
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="copilot-postgres-"))
        self._options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync={'on' if durable else 'off'} {options}"

    def __enter__(self):
        shutil.chown(self.folder, OWNER or getpass.getuser())
        self._run("initdb", "-D", "data", "-U", "copilot", "-A", "trust", "-E", "UTF8", "--no-sync", "--no-locale")
        for name, content in self._files.items():
            (self.folder / name).write_bytes(content)
            (self.folder / name).chmod(0o600)
            shutil.chown(self.folder / name, OWNER or getpass.getuser())
        self.start()
        return self

    def __exit__(self, *_):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", self._options)

    def stop(self):
        """Stop the server as a crash would: nothing is flushed or closed."""
        self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")

    def url(self, database="postgres"):
        return f"postgresql://copilot@127.0.0.1:{self.port}/{database}"

    async def execute(self, *statements):
        connection = await asyncpg.connect(self.url())
        try:
            for statement in statements:
                await connection.execute(statement)
        finally:
            await connection.close()

    async def new_database(self):
        """The URL of an empty schema, which is far quicker to make than a database."""
        name = f"test_{uuid.uuid4().hex}"
        await self.execute(f"CREATE SCHEMA {name}")
        return f"{self.url()}?search_path={name}"

    def _run(self, program, *arguments):
        command = [*(_AS_OWNER if OWNER else []), binaries() / program, *arguments]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)
