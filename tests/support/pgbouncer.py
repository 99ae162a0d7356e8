"""A scratch PgBouncer in transaction mode, in front of a scratch PostgreSQL. It has its default strictness."""

import asyncio
import contextlib
import os
import shutil

from tests.support.calls import eventually
from tests.support.ports import free_port
from tests.support.postgres import OWNER

PROGRAM = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


@contextlib.asynccontextmanager
async def pgbouncer(postgres):
    """Start PgBouncer, and give its port.

    Transactions take turns on a few server connections, so none can count on the one before.
    """
    port = free_port()
    users, settings, log = (postgres.folder / f"pgbouncer-{port}.{kind}" for kind in ("users", "ini", "log"))
    users.write_text('"copilot" ""\n')
    settings.write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = trust\nauth_file = {users}\n"
        "pool_mode = transaction\ndefault_pool_size = 4\nserver_round_robin = 1\n"
    )
    with log.open("wb") as errors:
        child = await asyncio.create_subprocess_exec(
            PROGRAM, *(["-u", OWNER] if OWNER else []), settings, stderr=errors
        )
    try:
        await eventually(lambda: "process up" in log.read_text())
        yield port
    finally:
        child.kill()
        await child.wait()
