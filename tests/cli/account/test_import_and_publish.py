"""`import` and `publish`, as someone who keeps the file in git uses them."""

import asyncio

import pytest

from tests.support.service import COMMAND, environment
from tests.support.skyvern import KEY, Fault
from tests.support.terminal import Terminal, piped
from tests.support.turns import DONE, WORKFLOW, accept, call, propose, send, set_wait, waiting
from workflow_copilot.store import organizations
from workflow_copilot.v1.cases_pb2 import UpdateCasesRequest
from workflow_copilot.v1.workflow_pb2 import ListWorkflowsRequest
from workflow_copilot.workflow import load


@pytest.fixture
def file(tmp_path):
    return tmp_path / "report.yaml"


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
    assert not skyvern.sent("(POST|PUT) .*") and (await all_stored(connected))[0].version == 1
    assert "Published as version 2" in (await command("publish", file, "--to", skyvern_id)).stderr
    assert "Up to date" in (await command("import", skyvern_id, file)).stderr and file.read_text() == text


async def test_when_both_sides_changed_neither_command_overwrites_the_other(command, skyvern, file):
    skyvern_id = skyvern.save(load(WORKFLOW))
    await command("import", skyvern_id, file)
    file.write_bytes(waiting(7).replace("\n", "\r\n").encode())
    skyvern.save(load(waiting(9)), skyvern_id)
    assert "not published" in (await command("import", skyvern_id, file, status=1)).stderr
    assert "SKYVERN_COPY_CHANGED" in (await command("publish", file, "--to", skyvern_id, status=1)).stderr
    assert file.read_text() == waiting(7) and not skyvern.sent("(POST|PUT) .*")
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
    skyvern.faults.append(Fault("(POST|PUT) .*", lose_answer=True))
    skyvern.faults.append(Fault("GET .*"))
    assert "SKYVERN_UNAVAILABLE" in (await command("publish", file, "--new", status=1)).stderr
    skyvern.faults.clear()
    skyvern_id = (await command("publish", file, "--new")).stdout.strip()
    assert f"--to {skyvern_id}" in (await command("publish", file, "--new", status=1)).stderr
    assert skyvern.live == [skyvern_id]


async def test_mistakes_get_one_line_and_store_nothing(command, connected, file):
    assert "cannot read" in (await command("publish", file, "--new", status=1)).stderr
    assert "no workflow 'wpid_404'" in (await command("import", "wpid_404", file, status=1)).stderr
    assert "folder does not exist" in (await command("import", "wpid_404", file / "x", status=1)).stderr
    file.write_text(waiting(0))
    assert "either --to" in (await command("publish", file, status=2)).stderr
    assert "report.yaml:11:" in (await command("publish", file, "--new", status=1)).stderr
    assert not await all_stored(connected)


@pytest.mark.slow
async def test_with_no_server_the_command_starts_its_own(skyvern):
    env = environment(WORKFLOW_COPILOT_SKYVERN_URL=skyvern.url, SKYVERN_API_KEY=KEY)
    arguments = *COMMAND, "import", skyvern.save(load(WORKFLOW))
    child = await asyncio.create_subprocess_exec(*arguments, env=env, stdout=asyncio.subprocess.PIPE)
    assert load((await child.communicate())[0].decode())["title"] == "Report"


async def test_a_mistyped_id_is_refused_even_with_force(command, skyvern, file):
    payroll, report = skyvern.save(load(WORKFLOW) | {"title": "Payroll"}), skyvern.save(load(WORKFLOW))
    await command("import", report, file)
    lock = (file.parent / "skyvern.lock").read_text()
    assert "version of 'Payroll'" in (await command("publish", file, "--to", payroll, status=1)).stderr
    refusal = await command("publish", file, "--to", payroll, "--force", status=1)
    assert "is titled 'Payroll', not 'Report'" in refusal.stderr and not skyvern.sent("(POST|PUT) .*")
    await command("publish", file, "--to", payroll, "--force", "--allow", "unrelated")
    assert (file.parent / "skyvern.lock").read_text() == lock
    file.write_text(WORKFLOW.replace("Report", "A new title"))
    await command("publish", file)
    assert skyvern.versions[report][-1]["title"] == "A new title"


@pytest.mark.parametrize(("restored", "more"), [(3, ""), (3, "description: More\n"), (4, "")])
async def test_a_first_publish_does_not_undo_a_rollback(command, skyvern, file, restored, more):
    skyvern_id = None
    for seconds in (3, 7, restored):
        skyvern_id = skyvern.save(load(waiting(seconds)), skyvern_id)
    file.write_text(waiting(7) + more)
    assert "may undo a rollback" in (await command("publish", file, "--to", skyvern_id, "--force", status=1)).stderr
    file.write_text(waiting(8))
    await command("publish", file, "--to", skyvern_id, "--force")
    file.write_text(waiting(7))  # Now it goes back on a publish of our own.
    await command("publish", file, "--to", skyvern_id)


async def test_a_dry_run_needs_no_full_scope_and_can_tell_by_its_status(command, connected, skyvern, file, monkeypatch):
    key = await connected.database.write(organizations.create_key, "default", scope="edit")
    monkeypatch.setenv("WORKFLOW_COPILOT_API_KEY", key)
    await command("import", skyvern.save(load(WORKFLOW)), file)
    arguments = "publish", file
    await command(*arguments, "--dry-run", "--exit-code")
    file.write_text(waiting(7))
    await command(*arguments, "--dry-run")
    await command(*arguments, "--dry-run", "--exit-code", status=3)
    assert "SCOPE_DENIED" in (await command(*arguments, status=1)).stderr


@pytest.mark.slow
async def test_a_chat_on_an_imported_file_is_on_its_linked_workflow(command, connected, model, skyvern, file):
    async def chat(*flags):
        model.play(set_wait(10), DONE)
        return await piped("chat", file, "Wait longer", "--yes", "--server", connected.address, *flags)

    await command("import", skyvern_id := skyvern.save(load(WORKFLOW)), file)
    file.write_text(imported := f"# Mine.\n{file.read_text()}description: New\n")
    assert f"is Skyvern's {skyvern_id}" in (await chat()).err
    assert [(each.version, each.skyvern_link.skyvern_workflow_id) for each in await all_stored(connected)] == [
        (3, skyvern_id)
    ]

    file.write_text(imported)
    assert "would undo version 3 (auto-accept)" in (await chat()).err
    await command("import", skyvern.save(load(WORKFLOW)))
    (file.parent / "skyvern.lock").unlink()
    assert "could be any of" in (await chat()).err
    await chat("--link", "none")
    assert [each.version for each in await all_stored(connected)] == [3, 1, 2]


@pytest.mark.slow
async def test_a_chat_with_no_server_says_that_it_lacks_the_runs_of_an_imported_file(command, connected, skyvern, file):
    await command("import", skyvern.save(load(WORKFLOW)), file)
    assert "does not have its past runs" in (await piped("chat", file, "/fix")).err
    (file.parent / "skyvern.lock").write_text("[")
    unlisted = await piped("chat", file, "/fix")
    assert "past runs" not in unlisted.err and "skyvern.lock" not in unlisted.err


async def test_publish_goes_by_the_cases_beside_the_file(command, connected, skyvern, file):
    skyvern_id = skyvern.save(load(WORKFLOW))
    await command("import", skyvern_id, file)
    (workflow,) = await all_stored(connected)
    saved = "cases: [{name: saved, expect: {path: [open, pause]}}]"
    await connected.workflows.UpdateCases(UpdateCasesRequest(workflow_id=workflow.workflow_id, yaml=saved))
    file.write_text(
        WORKFLOW.replace(
            "    - block_type: wait", "    - {block_type: wait, label: rest, wait_sec: 1}\n    - block_type: wait"
        )
    )
    flags = [file, "--to", skyvern_id]
    assert "breaks 1 case" in (await command("publish", *flags, status=1)).stderr

    cases = file.with_suffix(".cases.yaml")
    cases.write_text("cases: [{name: mine, expect: {outcome: failed}}]")
    for arguments in (flags, [file, "--new"], [*flags, "--dry-run"]):
        assert 'case "mine": expect.outcome' in (await command("publish", *arguments, status=1)).stderr
    assert len(skyvern.versions) == len(skyvern.versions[skyvern_id]) == 1

    cases.write_text("cases: [{name: mine, expect: {path: [open, rest, pause]}}]")
    said = (await command("publish", *flags)).stderr
    assert "Replay: fixes 1 case." in said and "breaks" not in said and len(skyvern.versions[skyvern_id]) == 2


async def test_pull_takes_an_accepted_proposal_that_only_adds_cases(command, connected, model, skyvern, tmp_path):
    folder = tmp_path / "workflows"
    skyvern.save(load(WORKFLOW))
    await command("pull", folder)
    (stored,) = await all_stored(connected)
    model.play(call("offer_cases", cases=[{"name": "new", "expect": {"outcome": "completed"}}]), DONE)
    proposal = (await send(connected, workflow_id=stored.workflow_id))[-1].completed.proposal
    await accept(connected, proposal)
    assert "Wrote 1 file" in (await command("pull", folder, "--accepted")).stdout
    assert (folder / "report.cases.yaml").read_text() == proposal.cases_change.yaml
    assert "Wrote 0 files" in (await command("pull", folder, "--accepted")).stdout


@pytest.mark.slow
async def test_a_workflow_that_is_printed_cannot_reorder_the_terminals_text(command, skyvern):
    skyvern_id = skyvern.save(load(WORKFLOW) | {"title": "Pay \u202eeve"})
    async with Terminal("import", skyvern_id, "--server", command.server) as terminal:
        assert await terminal.exit_code() == 0
    assert "Pay" in terminal.text and "\u202e" not in terminal.raw.decode()
