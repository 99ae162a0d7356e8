"""The `keys` and `organizations` commands, used directly on a database."""

import re
import subprocess

import pytest

from tests.support.calls import refused
from tests.support.service import COMMAND, environment
from tests.support.turns import send
from workflow_copilot.v1.workflow_pb2 import ListWorkflowsRequest


def command(*arguments, **variables):
    return subprocess.run([*COMMAND, *arguments], env=environment(**variables), capture_output=True, text=True)


@pytest.mark.slow
async def test_keys_and_organizations_from_the_command_line(service, sqlite_url):
    database = ("--database", sqlite_url)
    printed = command("keys", "create", "--organization", "acme", "--name", "ci", *database).stdout
    assert re.fullmatch(r"wck_\w+\n", printed)
    key = [("x-api-key", printed.strip())]
    await service.workflows.ListWorkflows(ListWorkflowsRequest(), metadata=key)

    options = ("--max-concurrent-turns", "0", "--skyvern-url", "http://127.0.0.1:9")
    variables = {"SKYVERN_API_KEY": "hunter2", "WORKFLOW_COPILOT_ENCRYPTION_KEY": "e" * 32}
    shown = command("organizations", "set", "acme", *options, *database, **variables).stdout
    assert "127.0.0.1:9" in shown and "hunter2" not in shown
    with refused("RESOURCE_EXHAUSTED", "TOO_MANY_TURNS"):
        await send(service, "/help", metadata=key)
    command("organizations", "unset", "acme", "max-concurrent-turns", *database)
    await send(service, "/help", metadata=key)

    key_id, *rest = command("keys", "list", *database).stdout.split()
    assert (rest[:2], rest[3:]) == (["acme", "full"], ["active", "ci"])
    assert command("keys", "revoke", key_id, *database).returncode == 0
    with refused("UNAUTHENTICATED", "UNAUTHENTICATED"):
        await service.workflows.ListWorkflows(ListWorkflowsRequest(), metadata=key)


@pytest.mark.slow
def test_a_command_can_call_its_own_service_after_a_key_was_created(sqlite_url, tmp_path):
    command("keys", "create", "--organization", "acme", "--database", sqlite_url)
    (tmp_path / "run.json").write_text('{"status": "RUN_STATUS_CANCELLED"}')
    assert command("explain", str(tmp_path / "run.json"), "--database", sqlite_url).returncode == 0


@pytest.mark.slow
def test_a_mistyped_database_or_organization_is_not_created(sqlite_url, tmp_path):
    assert "there is no database" in command("keys", "list", "--database", sqlite_url).stderr
    assert not list(tmp_path.glob("*.sqlite3"))
    command("organizations", "set", "acme", "--database", sqlite_url)
    assert "no organization" in command("organizations", "unset", "acmee", "model", "--database", sqlite_url).stderr
