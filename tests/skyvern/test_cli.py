"""`import` and `publish`, as someone who keeps the file in git uses them."""

import asyncio

import pytest
from typer.testing import CliRunner

from tests.support.service import COMMAND, environment
from tests.support.skyvern import KEY, Fault
from tests.support.turns import WORKFLOW, accept, propose, waiting
from workflow_copilot.cli.skyvern import app
from workflow_copilot.v1.workflow_pb2 import ListWorkflowsRequest
from workflow_copilot.workflow import load


@pytest.fixture
def file(tmp_path):
    return tmp_path / "report.yaml"


@pytest.fixture
def command(connected):
    async def command(*arguments, status=0):
        words = [*map(str, arguments), "--server", connected.address]
        result = await asyncio.to_thread(CliRunner().invoke, app, words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return command


async def all_stored(service):
    return (await service.workflows.ListWorkflows(ListWorkflowsRequest())).workflows


async def test_import_edit_try_and_publish(command, connected, skyvern, file):
    skyvern_id = skyvern.save(load(WORKFLOW))
    await command("import", skyvern_id, file)
    assert (await command("import", skyvern_id)).stdout == file.read_text()
    assert "Nothing to publish" in (await command("publish", file, "--to", skyvern_id)).stderr

    file.write_text(text := "# Mine.\n" + waiting(7, file.read_text()))
    trial = await command("publish", file, "--to", skyvern_id, "--dry-run")
    assert f"Would change version 1 of {skyvern_id}:\n  changed block pause: wait_sec\n" in trial.stderr
    assert not skyvern.sent("POST .*") and (await all_stored(connected))[0].version == 1
    assert "Published as version 2" in (await command("publish", file, "--to", skyvern_id)).stderr
    assert "Up to date" in (await command("import", skyvern_id, file)).stderr and file.read_text() == text


async def test_when_both_sides_changed_neither_command_overwrites_the_other(command, skyvern, file):
    skyvern_id = skyvern.save(load(WORKFLOW))
    await command("import", skyvern_id, file)
    file.write_bytes(waiting(7).replace("\n", "\r\n").encode())
    skyvern.save(load(waiting(9)), skyvern_id)
    assert "not published" in (await command("import", skyvern_id, file, status=1)).stderr
    assert "SKYVERN_COPY_CHANGED" in (await command("publish", file, "--to", skyvern_id, status=1)).stderr
    assert file.read_text() == waiting(7) and not skyvern.sent("POST .*")
    await command("import", skyvern_id, file, "--force")
    assert b"wait_sec: 9\r\n" in file.read_bytes()


async def test_an_old_file_does_not_undo_an_accepted_proposal(command, connected, model, skyvern, file):
    file.write_text(WORKFLOW)
    skyvern_id = (await command("publish", file, "--new")).stdout.strip()
    await accept(connected, await propose(connected, model, workflow_id=(await all_stored(connected))[0].workflow_id))
    file.write_text(WORKFLOW + "description: New\n")
    assert "would undo version 2 (accept)" in (await command("publish", file, "--to", skyvern_id, status=1)).stderr
    file.write_text(waiting(11) + "description: New\n")
    await command("publish", file, "--to", skyvern_id)


async def test_new_makes_one_copy_however_often_it_is_repeated(command, connected, skyvern, file):
    file.write_text(WORKFLOW)
    await command("publish", file, "--new", "--dry-run")
    assert not await all_stored(connected)
    skyvern.faults.append(Fault("POST .*", lose_answer=True))
    assert "SKYVERN_UNAVAILABLE" in (await command("publish", file, "--new", status=1)).stderr
    skyvern.faults.clear()
    skyvern_id = (await command("publish", file, "--new")).stdout.strip()
    assert f"--to {skyvern_id}" in (await command("publish", file, "--new", status=1)).stderr
    assert skyvern.live == [skyvern_id]


async def test_mistakes_get_one_line_and_store_nothing(command, connected, file):
    assert "cannot read" in (await command("publish", file, "--new", status=1)).stderr
    assert "either --to" in (await command("publish", file, status=2)).stderr
    assert "no workflow 'wpid_404'" in (await command("import", "wpid_404", file, status=1)).stderr
    assert "folder does not exist" in (await command("import", "wpid_404", file / "x", status=1)).stderr
    file.write_text(waiting(0))
    assert "first at 11:" in (await command("publish", file, "--new", status=1)).stderr
    assert not await all_stored(connected)


async def test_with_no_server_the_command_starts_its_own(skyvern):
    env = environment(WORKFLOW_COPILOT_SKYVERN_URL=skyvern.url, SKYVERN_API_KEY=KEY)
    arguments = *COMMAND, "import", skyvern.save(load(WORKFLOW))
    child = await asyncio.create_subprocess_exec(*arguments, env=env, stdout=asyncio.subprocess.PIPE)
    assert load((await child.communicate())[0].decode())["title"] == "Report"
