"""Skyvern keys are stored encrypted, under a key that is not in the database."""

import asyncio
import contextlib
import json
import sqlite3
import sys

import pytest

from tests.released import dumps
from tests.support.admin import NEW, OLD, SECRET, new_key, update
from tests.support.calls import refused
from tests.support.paths import RELEASED
from tests.support.service import environment
from tests.support.skyvern import KEY
from tests.support.terminal import piped
from workflow_copilot.encryption import decrypt
from workflow_copilot.settings import Settings
from workflow_copilot.store import organizations
from workflow_copilot.v1.account_pb2 import ListSkyvernWorkflowsRequest

VARIABLE = "WORKFLOW_COPILOT_ENCRYPTION_KEY"
RELEASE = RELEASED / "2392ba2"


@pytest.fixture
def url(skyvern):
    return skyvern.url


@pytest.fixture
def restart(start):
    """Stops the service that it last started, and starts another."""
    running = []

    async def restart(database, **settings):
        if running:
            await running.pop().stop()
        running.append(await start(database, operator_key=SECRET, **settings))
        return running[0]

    return restart


async def call_skyvern(service):
    await service.account.ListSkyvernWorkflows(ListSkyvernWorkflowsRequest(), metadata=await new_key(service))


async def stored_settings(service):
    return str(
        [row["settings"] for row in await service.database.read(lambda tx: tx.all("SELECT * FROM organizations"))]
    )


def files_with(folder, text):
    return [file.name for file in folder.glob("copilot.sqlite3*") if text.encode() in file.read_bytes()]


async def test_a_key_is_rotated_and_a_wrong_one_gives_a_clear_error(restart, database_url, url):
    service = await restart(database_url, encryption_key=OLD)
    await update(service, skyvern_url=url, skyvern_key=KEY)
    assert KEY not in await stored_settings(service)
    await call_skyvern(service)

    for wrong in ({"encryption_key": NEW}, {}):
        with refused("FAILED_PRECONDITION", "ENCRYPTION_NOT_CONFIGURED") as refusal:
            await call_skyvern(await restart(database_url, **wrong))
        assert "cannot be decrypted" in refusal.message and VARIABLE in refusal.message
    for keys in (f"{OLD},{NEW}", f"{NEW},{OLD}", NEW):
        await call_skyvern(await restart(database_url, encryption_key=keys))

    service = await restart(database_url, encryption_key=OLD)
    with refused("FAILED_PRECONDITION", "ENCRYPTION_NOT_CONFIGURED"):
        await call_skyvern(service)
    await update(service, skyvern_key=KEY)
    await call_skyvern(service)


@pytest.mark.slow
async def test_sqlite_makes_a_private_key_of_its_own_which_the_setting_can_replace(restart, sqlite_url, url, tmp_path):
    command = "organizations", "set", "acme", "--skyvern-url", url, "--database", sqlite_url
    service = await restart(sqlite_url)
    assert (await piped(*command, SKYVERN_API_KEY=KEY)).code == 0
    await call_skyvern(service)
    file = tmp_path / "copilot.sqlite3-key"
    assert file.stat().st_mode & 0o077 == 0 and not files_with(tmp_path, KEY)

    await restart(sqlite_url, encryption_key=NEW)
    file.unlink()
    await call_skyvern(await restart(sqlite_url, encryption_key=NEW))
    assert not file.exists()


@pytest.mark.slow
async def test_processes_that_make_the_key_at_once_agree_on_it(sqlite_url, tmp_path):
    program = """
import sys
from workflow_copilot import encryption, settings
given = settings.Settings(database=sys.argv[1])
print(flush=True)
input()
print(encryption.encrypt(given, "value"))
"""
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "env": environment()}
    children = [await asyncio.create_subprocess_exec(sys.executable, "-c", program, sqlite_url, **pipes) for _ in "abc"]
    for child in children:
        await child.stdout.readline()
    printed = await asyncio.gather(*(child.communicate(b"\n") for child in children))
    assert len((tmp_path / "copilot.sqlite3-key").read_text().split()) == 1
    assert [decrypt(Settings(database=sqlite_url), out.decode().strip()) for out, _ in printed] == ["value"] * 3


@pytest.mark.slow
async def test_postgresql_with_no_key_stores_no_new_one_but_uses_what_it_has(restart, postgres_url, url):
    service = await restart(postgres_url)
    with refused("FAILED_PRECONDITION", "ENCRYPTION_NOT_CONFIGURED") as refusal:
        await update(service, skyvern_url=url, skyvern_key=KEY)
    assert refusal.metadata == {"setting": VARIABLE} and await stored_settings(service) == "[]"
    command = "organizations", "set", "other", "--skyvern-url", url, "--database", postgres_url
    denied = await piped(*command, SKYVERN_API_KEY=KEY)
    assert denied.code == 1 and VARIABLE in denied.err

    await service.database.write(organizations.update, "acme", skyvern_url=url, skyvern_key=KEY)
    service = await restart(postgres_url)
    await update(service, model="another")
    await call_skyvern(service)
    assert (await piped(*command, SKYVERN_API_KEY=KEY, **{VARIABLE: NEW})).code == 0
    assert (await stored_settings(service)).count(KEY) == 1


async def test_what_a_release_stored_is_encrypted_and_still_opens(restart, database_url, tmp_path):
    dump = "sqlite.sql" if database_url.startswith("sqlite") else "postgresql.sql"
    await dumps.load(database_url, (RELEASE / dump).read_text(encoding="utf-8"))
    service = await restart(database_url, encryption_key=NEW)
    stored = (await service.database.read(organizations.get, "acme")).skyvern_key
    assert decrypt(service.resources.settings, stored) == KEY
    assert KEY not in await stored_settings(service) and not files_with(tmp_path, KEY)


@pytest.mark.slow
async def test_a_command_on_sqlite_encrypts_them_and_leaves_no_stale_copy(restart, sqlite_url, url, tmp_path):
    await (await restart(sqlite_url)).stop()
    with contextlib.closing(sqlite3.connect(tmp_path / "copilot.sqlite3")) as database, database:
        database.execute("PRAGMA secure_delete = OFF")  # So that a copy surely stays, as it may when rows are moved.
        for name, rules in (("gone", "x" * 2000), ("acme", "")):
            settings = json.dumps({"skyvern_url": url, "skyvern_key": KEY, "extra_rules": rules})
            database.execute("INSERT INTO organizations (name, settings) VALUES (?, ?)", (name, settings))
        database.execute("UPDATE organizations SET settings = '{}' WHERE name = 'gone'")
    assert (tmp_path / "copilot.sqlite3").read_bytes().count(KEY.encode()) == 2

    assert (await piped("organizations", "list", "--database", sqlite_url)).code == 0
    assert not files_with(tmp_path, KEY)
    # A command that was given some other key takes no row away from the service.
    assert (await piped("organizations", "list", "--database", sqlite_url, **{VARIABLE: NEW})).code == 0
    await call_skyvern(await restart(sqlite_url))
