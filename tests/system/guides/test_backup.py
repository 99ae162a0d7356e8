"""The commands of docs/guides/backup.md, on both databases."""

import contextlib
import json
import sqlite3

import asyncpg
import pytest

from tests.released import dumps
from tests.support.calls import refused
from tests.support.guides import Page
from tests.support.paths import RELEASED
from tests.support.programs import require
from tests.support.turns import WORKFLOW, propose
from workflow_copilot.store import migrate
from workflow_copilot.v1.copilot_pb2 import AcceptProposalRequest
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest, GetWorkflowRequest

pytestmark = pytest.mark.slow

FIRST_RELEASE = RELEASED / "5d4bdf1"


class Guide:
    """The page, with the variables that it tells a reader to set."""

    def __init__(self, kind, url, restored_url, folder, **variables):
        self.page, self.kind, self.url, self.restored_url = Page("guides/backup.md"), kind, url, restored_url
        self._where = {"cwd": folder, "DATABASE": url, **variables}

    async def follow(self, heading):
        return await self.page.follow(heading.format(self.kind), **self._where)


@pytest.fixture(params=["SQLite", "PostgreSQL"])
async def guide(request, tmp_path, sqlite_url):
    if request.param == "SQLite":
        require("sqlite3")
        return Guide("SQLite", sqlite_url, sqlite_url, tmp_path, FILE=sqlite_url.removeprefix("sqlite:///"))
    postgres = request.getfixturevalue("postgres")
    await postgres.execute("DROP DATABASE IF EXISTS copilot", "DROP DATABASE IF EXISTS copilot_restored")
    await postgres.execute("CREATE DATABASE copilot")
    url, new_url = postgres.url("copilot"), postgres.url("copilot_restored")
    return Guide("PostgreSQL", url, new_url, tmp_path, URL=url, NEW_URL=new_url)


async def schema_version(url):
    sql = "SELECT max(version) FROM schema_versions"
    if url.startswith("sqlite"):
        with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
            return database.execute(sql).fetchone()[0]
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(sql)
    finally:
        await connection.close()


async def test_a_backup_of_a_running_service_restores_what_it_had_then(guide, start, model, tmp_path):
    service = await start(guide.url)
    proposal = await propose(service, model)
    await guide.follow("Back up {}")
    (backup,) = [*tmp_path.glob("copilot.backup"), *tmp_path.glob("copilot.dump")]
    assert backup.stat().st_mode & 0o077 == 0
    later = (await service.workflows.CreateWorkflow(CreateWorkflowRequest(yaml=WORKFLOW))).workflow
    await service.stop()

    await guide.follow("Restore {}")
    service = await start(guide.restored_url)
    accepted = await service.copilot.AcceptProposal(AcceptProposalRequest(proposal_id=proposal.proposal_id))
    assert accepted.workflow.yaml == proposal.workflow_yaml
    with refused("NOT_FOUND", "WORKFLOW_NOT_FOUND"):
        await service.workflows.GetWorkflow(GetWorkflowRequest(workflow_id=later.workflow_id))


async def test_the_first_release_is_upgraded_and_its_backup_takes_it_back(guide):
    await dumps.load(guide.url, (FIRST_RELEASE / f"{guide.kind.lower()}.sql").read_text(encoding="utf-8"))
    await guide.follow("Back up {}")
    listed = await guide.follow("Upgrade")
    assert "acme" in [json.loads(line)["name"] for line in listed.splitlines()]
    assert await schema_version(guide.url) == len(migrate.migrations())
    await guide.follow("Restore {}")
    assert await schema_version(guide.restored_url) == 3
    other = {"SQLite": "PostgreSQL", "PostgreSQL": "SQLite"}[guide.kind]
    assert guide.page.not_run == [f"Back up {other}", f"Restore {other}"]
