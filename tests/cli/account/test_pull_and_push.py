"""`pull`, `status`, `push`, `releases` and `rollback`, as a team that keeps its account in git uses them."""

import pytest
from typer.testing import CliRunner

from tests.support.skyvern import Fault
from tests.support.turns import DONE, WORKFLOW, accept, call, propose, send, waiting
from workflow_copilot.cli.commands import add_case
from workflow_copilot.skyvern.client import WORKFLOWS_A_PAGE
from workflow_copilot.store import organizations
from workflow_copilot.v1.cases_pb2 import GetCasesRequest
from workflow_copilot.v1.workflow_pb2 import ListWorkflowsRequest
from workflow_copilot.workflow import load


def titled(title, text=WORKFLOW):
    return load(text) | {"title": title}


def seconds_in(skyvern, skyvern_id):
    return [version["workflow_definition"]["blocks"][-1]["wait_sec"] for version in skyvern.versions[skyvern_id]]


def edit(path, seconds):
    path.write_text("# Mine.\n" + waiting(seconds, WORKFLOW.replace("Report", load(path.read_text())["title"])))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "workflows"


@pytest.fixture
async def report(command, skyvern, folder):
    """The id of the account's one workflow, which has been pulled."""
    skyvern_id = skyvern.save(load(WORKFLOW))
    await command("pull", folder)
    return skyvern_id


async def test_pull_writes_and_links_every_workflow_but_scratch_ones(command, connected, skyvern, folder):
    titles = [f"Job {number}" for number in range(WORKFLOWS_A_PAGE + 2)]
    for title in titles:
        skyvern.save(titled(title))
    skyvern.save(titled("Copilot test: Job 1") | {"status": "auto_generated"})
    skyvern.save(titled("From a PDF") | {"status": "importing"})
    assert "[27/27]" in (await command("pull", folder)).stderr
    assert set(before := contents(folder)) == {"skyvern.lock", *(f"job-{title[4:]}.yaml" for title in titles)}
    assert b"wait" not in before["skyvern.lock"]
    stored = (await connected.workflows.ListWorkflows(ListWorkflowsRequest())).workflows
    assert sorted(workflow.title for workflow in stored) == sorted(titles)

    skyvern.requests.clear()
    for name in ("status", "pull", "push"):
        await command(name, folder)
    assert contents(folder) == before and [line for line, _ in skyvern.requests] == ["GET /v1/workflows"] * 6


async def test_each_state_is_told_and_neither_direction_loses_work(command, start, skyvern, folder, tmp_path):
    ids = {name: skyvern.save(titled(name)) for name in ("here", "there", "both", "dropped", "removed", "same")}
    await command("pull", folder)
    for name in ("here", "both"):
        edit(folder / f"{name}.yaml", 7)
    for name in ("there", "both"):
        skyvern.save(titled(name, waiting(9)), ids[name])
    for name in ("there", "same"):
        (folder / f"{name}.yaml").write_bytes(
            ("# Mine.\n" + WORKFLOW.replace("Report", name)).replace("\n", "\r\n").encode("utf-16")
        )
    (folder / "dropped.yaml").unlink()
    skyvern.deleted.add(ids["removed"])
    (folder / "fresh.yaml").write_text(WORKFLOW)
    (folder / "compose.yaml").write_text("services: {}")
    theirs = skyvern.save(titled("Theirs"))
    command.server = (await start(f"sqlite:///{tmp_path}/empty.sqlite3", skyvern_url=skyvern.url)).address

    assert (await command("status", folder, status=1)).stdout.splitlines() == [
        "both changed   both.yaml (Skyvern went from version 1 to 2)",
        "deleted here   dropped.yaml",
        "new here       fresh.yaml",
        "changed here   here.yaml",
        "deleted there  removed.yaml",
        "changed there  there.yaml (Skyvern went from version 1 to 2)",
        f"new there      'Theirs' ({theirs})",
        "7 of 8 workflows out of step.",
    ]
    before = contents(folder)
    assert "Would push 2 workflows; 3 not pushed" in (await command("push", folder, "--dry-run", status=1)).stdout
    assert contents(folder) == before and not skyvern.sent("(POST|PUT) .*")

    await command("push", folder, status=1)
    assert [seconds_in(skyvern, ids[name])[1:] for name in ("here", "there", "both")] == [[7], [9], [9]]
    assert skyvern.deleted == {ids["removed"]} and len(skyvern.sent("(POST|PUT) .*")) == 2
    await command("pull", folder, status=1)
    assert all(
        contents(folder)[name] == before[name] for name in ("here.yaml", "both.yaml", "removed.yaml", "same.yaml")
    )
    assert (folder / "there.yaml").read_bytes().decode("utf-16") == waiting(9, before["there.yaml"].decode("utf-16"))

    await command("pull", folder, "--keep", "both.yaml", "--keep", folder / "removed.yaml")
    await command("push", folder)
    assert seconds_in(skyvern, ids["both"])[1:] == [9, 7]
    assert "In step with Skyvern: 8 workflows" in (await command("status", folder)).stdout


async def test_both_changed_can_be_merged_or_given_up(command, skyvern, folder, report):
    edit(file := folder / "report.yaml", 7)
    skyvern.save(titled("Weekly report"), report)
    await command("pull", folder, "--merge")
    assert file.read_text() == "# Mine.\n" + waiting(7).replace("Report", "Weekly report")
    skyvern.save(titled("Weekly report", waiting(9)), report)
    assert "same place" in (await command("pull", folder, "--merge", status=1)).stdout
    await command("pull", folder, "--take", file)
    assert file.read_text() == "# Mine.\n" + waiting(9).replace("Report", "Weekly report")
    await command("status", folder)


@pytest.mark.parametrize("lock_was_committed", [True, False])
async def test_push_does_not_undo_a_rollback_made_in_skyvern(command, skyvern, folder, report, lock_was_committed):
    old_lock = (folder / "skyvern.lock").read_text()
    edit(folder / "report.yaml", 7)
    await command("push", folder)
    if not lock_was_committed:
        (folder / "skyvern.lock").write_text(old_lock)
    skyvern.save(load(WORKFLOW), report)
    await command("push", folder, "--allow-warnings", status=1)
    assert len(skyvern.versions[report]) == 3


async def test_push_refuses_a_mistyped_id_and_a_file_that_was_swapped(command, skyvern, folder, report):
    other = (
        "title: Other\nworkflow_definition:\n  parameters: []\n  blocks: [{block_type: wait, label: w, wait_sec: 1}]\n"
    )
    (folder / "report.yaml").write_text(other)
    assert "unrelated workflow" in (await command("push", folder, status=1)).stdout
    edit(folder / "report.yaml", 7)
    lock = folder / "skyvern.lock"
    lock.write_text(lock.read_text().replace(report, skyvern.save(load(other))))
    await command("push", folder, "--allow-warnings", status=1)
    assert not skyvern.sent("(POST|PUT) .*")


async def test_a_push_that_stopped_can_be_repeated_with_no_lock_and_no_database(
    command, start, skyvern, folder, report, tmp_path
):
    edit(folder / "report.yaml", 7)
    for name in "abcd":
        (folder / f"new-{name}.yaml").write_text(WORKFLOW.replace("Report", name))
    skyvern.faults.append(Fault("(POST|PUT) .*", lose_answer=True, times=1))
    skyvern.faults.append(Fault("(POST|PUT) .*", status=422, times=1))
    old_lock = (folder / "skyvern.lock").read_text()
    await command("push", folder, status=1)
    (folder / "skyvern.lock").write_text(old_lock)
    command.server = (await start(f"sqlite:///{tmp_path}/empty.sqlite3", skyvern_url=skyvern.url)).address
    await command("push", folder)
    assert sorted((versions[0]["title"], len(versions)) for versions in skyvern.versions.values()) == [
        ("Report", 2),
        *((name, 1) for name in "abcd"),
    ]
    await command("status", folder)


async def test_a_moved_file_stays_the_same_workflow(command, skyvern, folder, report):
    (folder / "team").mkdir()
    edit((folder / "report.yaml").rename(folder / "team/weekly.yml"), 7)
    await command("push", folder)
    assert skyvern.live == [report] and seconds_in(skyvern, report)[1:] == [7]
    assert "report.yaml" not in (folder / "skyvern.lock").read_text()


async def test_a_file_with_no_entry_does_not_double_a_workflow_of_its_title(command, skyvern, folder, report):
    (folder / "skyvern.lock").unlink()
    edit(folder / "report.yaml", 7)
    assert f"{report} has the same title" in (await command("push", folder, status=1)).stdout
    assert not skyvern.sent("(POST|PUT) .*")


async def test_one_bad_workflow_stops_no_other(command, skyvern, folder, report):
    skyvern.save({"title": "Odd", "workflow_definition": {"parameters": [], "blocks": [{"label": "x"}]}})
    skyvern.save(titled("Fine \ud83d"))
    assert "'Odd' (wpid_2): skipped" in (await command("pull", folder, status=1)).stdout
    assert (folder / "fine.yaml").exists()
    edit(folder / "report.yaml", 7)
    (folder / "broken.yaml").write_text(waiting(0).replace("Report", "Broken"))
    (folder / "latin.yaml").write_bytes(WORKFLOW.replace("Report", "Café").encode("latin-1"))
    said = (await command("push", folder, status=1)).stdout
    assert "broken.yaml:11:" in said and "save the file as UTF-8" in said
    assert seconds_in(skyvern, report)[1:] == [7] and len(skyvern.sent("(POST|PUT) .*")) == 1


async def test_no_title_leaves_the_folder_or_takes_anothers_name(command, skyvern, folder, tmp_path):
    titles = ["../../up", "/etc/passwd", "..", "", "C:\\x", "NUL", "a.cases", ".github/ci", "\x1b[2J\n", "語" * 300]
    titles += ["Orders", "orders", "ORDERS!", "orders-wpid-12", "Café", "Cafe\u0301", "Notes"]
    for title in titles:
        skyvern.save(titled(title))
    folder.mkdir()
    (folder / "Notes.yaml").write_text("mine")
    assert "\x1b" not in (await command("pull", folder)).output
    names = set(contents(folder)) - {"skyvern.lock", "Notes.yaml"}
    assert sorted(load((folder / name).read_text())["title"] for name in names) == sorted(titles)
    assert len({name.casefold() for name in contents(folder)}) == len(titles) + 2
    assert {"up.yaml", "nul-wpid-6.yaml", "a-cases.yaml", "orders.yaml", "orders-wpid-12.yaml", "café.yaml"} < names
    await command("status", folder)


async def test_pull_warns_of_a_secret_that_it_is_asked_to_write(command, skyvern, folder):
    skyvern.save(load(WORKFLOW) | {"extra_http_headers": {"Authorization": "Bearer 9f8e7d6c5b4a39281706"}})
    said = (await command("pull", folder, "--with-secrets")).output
    assert "report.yaml:3:" in said and "literal secret" in said and "9f8e" not in said


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "    version: 1\n",
            "<<<<<<< HEAD\n    version: 1\n=======\n    version: 2\n>>>>>>> b\n",
            "conflict at line 7",
        ),
        ("report.yaml", "../report.yaml", "not a workflow file inside its folder"),
        ("report.yaml", "/tmp/report.yaml", "not a workflow file inside its folder"),
        ("report.yaml", ".github/ci.yaml", "not a workflow file inside its folder"),
        ("version: 1", "version: one", "report.yaml version: Input should be a valid integer"),
        ("format: 1", "format: 2", "upgrade it"),
        ("format: 1", "", "is not a lock file"),
        ("workflows:\n", "workflows: [\n", "cannot read"),
        ("workflows:\n", "workflows:\n  b.yaml: {id: wpid_1, version: 1, hash: a}\n", "to both b.yaml and report.yaml"),
    ],
)
async def test_a_bad_lock_is_named_and_left_alone(command, folder, report, old, new, message):
    lock = folder / "skyvern.lock"
    lock.write_text(lock.read_text().replace(old, new))
    before = contents(folder)
    for name in ("status", "pull", "push"):
        assert message in (await command(name, folder, status=2)).stderr
    assert contents(folder) == before


async def test_an_outage_is_not_taken_for_a_difference(command, skyvern, folder, report):
    skyvern.key = "another"
    assert "SKYVERN_REFUSED" in (await command("status", folder, status=2)).stderr


async def test_an_accepted_fix_reaches_skyvern_through_the_file(command, connected, model, skyvern, folder, report):
    file = folder / "report.yaml"
    (stored,) = (await connected.workflows.ListWorkflows(ListWorkflowsRequest())).workflows
    await accept(connected, await propose(connected, model, workflow_id=stored.workflow_id))
    assert "accepted change is waiting" in (await command("pull", folder)).stdout
    file.write_text(text := f"# Mine.\n{file.read_text()}description: New\n")
    assert "lacks the change accepted" in (await command("push", folder, status=1)).stdout
    await command("pull", folder, "--accepted")
    assert file.read_text() == waiting(10, text)
    await command("push", folder)
    assert seconds_in(skyvern, report)[1:] == [10]


async def test_only_a_real_push_needs_the_full_scope(command, connected, skyvern, folder, report, monkeypatch):
    key = await connected.database.write(organizations.create_key, "default", scope="edit")
    monkeypatch.setenv("WORKFLOW_COPILOT_API_KEY", key)
    edit(folder / "report.yaml", 7)
    await command("push", folder, "--dry-run")
    assert "SCOPE_DENIED" in (await command("push", folder, status=2)).stderr
    assert not skyvern.sent("(POST|PUT) .*")


async def test_a_rollback_reaches_skyvern_the_file_and_the_history(command, skyvern, folder, report, monkeypatch):
    monkeypatch.setenv("WORKFLOW_COPILOT_ACTOR", "ada")
    for seconds in (7, 8):
        edit(file := folder / "report.yaml", seconds)
        await command("push", folder, "--note", f"Wait {seconds}")
    assert "Would roll back to version 2" in (await command("rollback", file, "--dry-run")).stdout
    await command("rollback", file)
    assert file.read_text() == "# Mine.\n" + waiting(7)
    await command("status", folder)
    lines = (await command("releases", file)).stdout.splitlines()
    assert lines[0].startswith("version 4") and lines[0].endswith("ada  back to 2  Rolled back to Skyvern's version 2")
    assert lines[1] == "  changed block pause: wait_sec" and lines[2].endswith("UTC  ada  Wait 8")

    skyvern.save(load(waiting(9)), report)
    assert "--force" in (await command("rollback", file, status=1)).stderr
    await command("rollback", report, "--to", 3, "--force")
    assert seconds_in(skyvern, report)[1:] == [7, 8, 7, 9, 8]


async def test_push_sends_nothing_whose_cases_do_not_pass(command, skyvern, folder, report):
    edit(folder / "report.yaml", 7)
    cases, before = folder / "report.cases.yaml", seconds_in(skyvern, report)
    for expect, words in [("outcome: failed", "expect.outcome"), ("outcom: failed", 'did you mean "outcome"')]:
        cases.write_text(f"cases: [{{expect: {{{expect}}}}}]")
        assert words in (await command("push", folder, status=1)).stdout
    assert seconds_in(skyvern, report) == before
    cases.write_text("cases: [{expect: {outcome: completed}}]")
    await command("push", folder)
    assert seconds_in(skyvern, report) == [*before, 7]


async def test_another_workflow_does_not_take_the_place_of_a_deleted_file_of_its_title(
    command, skyvern, folder, report
):
    (folder / "report.yaml").unlink()
    definition = "{parameters: [], blocks: [{block_type: wait, label: w, wait_sec: 1}]}"
    (folder / "other.yaml").write_text(f"title: Report\nworkflow_definition: {definition}\n")
    await command("push", folder)
    assert [len(versions) for versions in skyvern.versions.values()] == [1, 1]


async def test_neither_a_push_nor_a_rollback_breaks_a_schedule_unasked(command, skyvern, folder, report):
    month = "[{parameter_type: workflow, key: month, workflow_parameter_type: string}]"
    (file := folder / "report.yaml").write_text(WORKFLOW.replace("[]", month))
    for given, arguments in [({}, ("push", folder)), ({"month": "May"}, ("rollback", file))]:
        skyvern.schedules[report] = [{"workflow_schedule_id": "wfs_1", "parameters": given}]
        versions = len(skyvern.versions[report])
        assert "breaks the schedule wfs_1: 'month'" in (await command(*arguments, status=1)).stdout
        await command(*arguments, "--allow-warnings")
        assert len(skyvern.versions[report]) == versions + 1


async def test_pushed_cases_guard_proposals_and_follow_an_accepted_one(command, connected, model, folder, report):
    cases = folder / "report.cases.yaml"
    cases.write_text("cases:\n  - {name: mine, expect: {path: [open, pause]}}  # Mine.\n")
    await command("push", folder)
    (stored,) = (await connected.workflows.ListWorkflows(ListWorkflowsRequest())).workflows
    rename = call("edit_workflow", edits=[{"op": "rename_block", "label": "pause", "new_label": "rest"}])
    model.play(rename, call("offer_cases", cases=[{"name": "new", "expect": {"outcome": "completed"}}]), DONE)
    proposal = (await send(connected, workflow_id=stored.workflow_id))[-1].completed.proposal
    assert proposal.replay.summary == "1 case still passing; adds 1 passing case"
    await accept(connected, proposal)
    await command("pull", folder, "--accepted")
    assert cases.read_text() == proposal.cases_change.yaml and "[open, rest]}}  # Mine." in cases.read_text()

    cases.write_text("cases: [{name: mine}]")
    await command("push", folder)
    saved = await connected.workflows.GetCases(GetCasesRequest(workflow_id=stored.workflow_id))
    assert saved.cases.yaml == cases.read_text()


async def test_a_wrong_path_is_told_what_to_give(command, report, folder):
    for name in ("pull", "status", "push"):
        assert "`import` or `publish` for one file" in (await command(name, folder / "report.yaml", status=2)).stderr
    assert "id comes first" in (await command("import", folder / "report.yaml", report, status=2)).stderr
    assert "there is no folder" in (await command("push", folder / "typo", status=2)).stderr
    assert "is a folder; give one workflow's file" in (await command("releases", folder, status=1)).stderr
    assert "typo.yaml does not exist" in (await command("rollback", folder / "typo.yaml", status=1)).stderr


async def test_add_case_names_the_workflow_of_a_cases_file(command, report, folder):
    (cases := folder / "report.cases.yaml").write_text("cases: []")
    result = CliRunner().invoke(add_case.app, [str(cases), "wr_1", "--server", command.server])
    assert result.exit_code == 2 and f"give their workflow, {folder / 'report.yaml'}" in result.stderr


async def test_a_missing_skyvern_key_is_named(command, folder, monkeypatch):
    monkeypatch.setenv("SKYVERN_API_KEY", "")
    assert "no usable API key in SKYVERN_API_KEY" in (await command("pull", folder, status=2)).stderr


async def test_a_push_of_the_wrong_folder_does_not_pass(command, report, folder):
    edit(folder / "report.yaml", 7)
    (empty := folder.with_name("empty")).mkdir()
    for wrong in (folder.parent, empty):
        assert "holds no workflow to push" in (await command("push", wrong, status=2)).stderr
