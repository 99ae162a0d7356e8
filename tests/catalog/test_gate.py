"""The one gate: what it refuses by default on every way to Skyvern, and how a caller overrides that."""

import asyncio
import json

import pytest

from tests.support.calls import refused
from tests.support.replay import BOTH_FORMATS, NEW_FORMAT_ONLY, ORDERS, SHIPS_NOTHING, changed, recorded
from tests.support.skyvern import Reading, ago, entry
from tests.support.turns import DONE, WORKFLOW, accept, call, propose, send, stored, update, waiting
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.v1.account_pb2 import ListReleasesRequest
from workflow_copilot.v1.cases_pb2 import GetCasesRequest
from workflow_copilot.workflow import load

ENDLESS = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "workflows").mkdir()
    return tmp_path / "workflows/orders.yaml"


@pytest.fixture
async def orders(command, skyvern, file):
    """The id of a workflow in Skyvern that has been imported, and whose runs the service has not seen."""
    skyvern_id = skyvern.save(load(ORDERS))
    *good, failed = recorded(ORDERS)
    for age, run in enumerate([*[failed] * 12, *good]):  # It has been a bad night.
        status = "completed" if run in good else "failed"
        timeline = [
            entry(
                block.label,
                "completed" if block.output else "failed",
                block.block_type,
                output=json.loads(block.output or "null"),
            )
            for block in reversed(run.blocks)
        ]
        run_id = skyvern.add_run(skyvern_id, Reading(status, timeline), parameters=json.loads(run.inputs_json))
        skyvern.runs[run_id].created_at = ago(minutes=age)
    await command("import", skyvern_id, file)
    return skyvern_id


@pytest.fixture(params=["push", "publish"])
def release(request, command, file):
    """Sends the file by either command, and gives all that was said."""

    async def release(text, *flags, status=0):
        file.write_text(text)
        target = file.parent if request.param == "push" else file
        return (await command(request.param, target, *flags, status=status)).output

    return release


async def linked(service, skyvern_id):
    return (await service.workflows.GetWorkflow(pb.GetWorkflowRequest(skyvern_workflow_id=skyvern_id))).workflow


async def test_a_break_is_refused_until_it_is_named_and_a_good_fix_needs_no_flag(
    release, command, connected, skyvern, orders
):
    for flags in ([], ["--dry-run"], ["--allow-warnings"], ["--allow", "failing-case"]):
        said = await release(NEW_FORMAT_ONLY, *flags, status=1)
        assert "Replay: breaks 2, at each_order; fixes 3 failed runs" in said and "  BROKEN wr_" in said
        assert "--allow broken-run" in said
    assert not skyvern.sent("(POST|PUT) .*") and (await linked(connected, orders)).version == 1

    await release(NEW_FORMAT_ONLY, "--allow", "broken-run")
    assert "before this change too" in await release(NEW_FORMAT_ONLY + "cache_key: a later change\n")
    assert "2 good runs unchanged" in await release(BOTH_FORMATS)
    history = (await connected.account.ListReleases(ListReleasesRequest(skyvern_workflow_id=orders))).releases
    assert [list(one.overridden) for one in history] == [[], [], [pb.REFUSAL_KIND_BROKEN_RUN], []]
    assert "allowed broken-run" in (await command("releases", orders)).stdout


async def test_the_rpc_passes_the_same_gate(connected, skyvern, orders):
    workflow_id = (await linked(connected, orders)).workflow_id
    await update(connected, workflow_id, NEW_FORMAT_ONLY)
    request = pb.PublishWorkflowRequest(workflow_id=workflow_id, force=True)
    with refused("FAILED_PRECONDITION", "PUBLISH_REFUSED") as refusal:
        await connected.workflows.PublishWorkflow(request)
    assert refusal.metadata["kinds"] == "BROKEN_RUN" and not skyvern.sent("(POST|PUT) .*")
    request.allow.append(pb.REFUSAL_KIND_BROKEN_RUN)
    result = await connected.workflows.PublishWorkflow(request)
    assert result.replay.broken_count == 2 and [one.allowed for one in result.refusals] == [True]


async def test_what_only_changes_is_told_and_the_stricter_flags_refuse_more(command, skyvern, file, orders):
    file.write_text(SHIPS_NOTHING)
    assert "--allow does-less" in (await command("publish", file, "--strict", status=1)).stderr
    assert "does less in 2 good runs" in (await command("publish", file)).stderr
    file.write_text(NEW_FORMAT_ONLY)
    await command("publish", file, "--allow", "broken-run")
    file.write_text(changed(NEW_FORMAT_ONLY, {"Ask the shop": "Ask our shop"}))
    await command("publish", file, "--refuse-broken", status=1)
    await command("publish", file)


@pytest.mark.slow
async def test_a_replay_that_stopped_refuses(release, command, start, skyvern, orders, tmp_path):
    hasty = await start(f"sqlite:///{tmp_path}/hasty.sqlite3", skyvern_url=skyvern.url, replay_seconds=1)
    command.server = hasty.address
    said = await release(changed(ORDERS, {'"{{ current_value.id }}"': json.dumps(ENDLESS)}), status=1)
    assert "--allow replay-stopped" in said and not skyvern.sent("(POST|PUT) .*")


async def test_a_case_that_only_needs_a_browser_does_not_refuse(release, command, skyvern, file):
    await command("import", skyvern.save(load(WORKFLOW)), file)
    page_code = "    - {block_type: code, label: read, code: \"return {'n': await page.title()}\"}\n"
    request = "    - {block_type: http_request, label: read, url: 'https://shop.example'}\n"
    file.with_suffix(".cases.yaml").write_text("cases: [{name: it, expect: {outputs: {read: {body: 1}}}}]")
    assert "--allow failing-case" in await release(WORKFLOW + request, status=1)
    file.with_suffix(".cases.yaml").write_text("cases: [{name: it, expect: {outputs: {read: {n: Shop}}}}]")
    assert "UNDECIDED" in await release(WORKFLOW + page_code)


async def test_a_secret_for_a_new_host_refuses_but_not_on_a_first_push(release, command, skyvern, file):
    login = "[{parameter_type: credential, key: login, credential_id: cred_1}]"
    block = "    - {block_type: login, label: enter, url: 'https://shop.example', parameter_keys: [login]}\n"
    file.write_text(text := WORKFLOW.replace("[]", login) + block)
    await command("push", file.parent)
    moved = text.replace("shop.example", "elsewhere.example")
    assert "--allow exposes-secret" in await release(moved, status=1)
    await release(moved, "--allow-warnings")


async def test_a_file_that_brings_back_what_was_rolled_back_is_refused(release, command, skyvern, file):
    await command("import", skyvern.save(load(WORKFLOW)), file)
    await release(waiting(7) + "description: New\n")
    await command("rollback", file)
    assert "--allow undoes-rollback" in await release(waiting(7) + "description: New\n", status=1)
    await release(waiting(8) + "description: New\n")


# Newer work


async def test_two_people_publish_through_one_service(command, skyvern, tmp_path):
    skyvern_id, (ana, bo) = skyvern.save(load(WORKFLOW)), (tmp_path / name / "report.yaml" for name in ("ana", "bo"))
    for file in (ana, bo):
        file.parent.mkdir()
        await command("import", skyvern_id, file)
    ana.write_text(waiting(7, ana.read_text()))
    bo.write_text(bo.read_text().replace("title: Report", "title: Reports"))
    await command("publish", ana, "--to", skyvern_id)
    assert "--allow stale-base" in (await command("publish", bo, "--to", skyvern_id, status=1)).stderr
    await command("pull", bo.parent, "--merge")
    await command("publish", bo, "--to", skyvern_id)
    latest = skyvern.versions[skyvern_id][-1]
    assert (latest["title"], latest["workflow_definition"]["blocks"][1]["wait_sec"]) == ("Reports", 7)


async def test_a_file_with_no_base_overwrites_nothing_and_gets_one_if_it_matches(command, connected, skyvern, file):
    skyvern_id = skyvern.save(load(waiting(9)))
    file.write_text(WORKFLOW)
    for _ in range(2):
        assert "--allow unknown-base" in (await command("publish", file, "--to", skyvern_id, status=1)).stderr
    file.write_text(waiting(9))
    assert "Nothing to publish" in (await command("publish", file, "--to", skyvern_id)).stderr
    file.write_text(WORKFLOW)
    await command("publish", file)
    assert len(skyvern.versions[skyvern_id]) == 2


async def test_a_later_write_does_not_hide_an_accepted_fix(release, command, connected, model, skyvern, file):
    await command("import", skyvern_id := skyvern.save(load(WORKFLOW)), file)
    workflow_id, text = (await linked(connected, skyvern_id)).workflow_id, file.read_text()
    accepted = await accept(connected, await propose(connected, model, workflow_id=workflow_id))
    await update(connected, workflow_id, accepted.yaml.replace("reports.example", "reports.example/all"), 2)
    assert "pull --accepted" in await release(text + "cache_key: mine\n", status=1)
    await command("pull", file.parent, "--accepted")
    await release(file.read_text())
    assert "wait_sec: 10" in (await stored(connected, workflow_id)).yaml and len(skyvern.versions[skyvern_id]) == 2


@pytest.mark.parametrize("seconds", [5, 7], ids=["with nothing to push", "with a change"])
async def test_push_keeps_a_case_that_was_accepted_in_the_service(command, connected, model, skyvern, file, seconds):
    async def saved():
        cases = (await connected.workflows.GetCases(GetCasesRequest(workflow_id=workflow_id))).cases
        return [case["name"] for case in load(cases.yaml)["cases"]]

    await command("import", skyvern_id := skyvern.save(load(WORKFLOW)), file)
    (cases := file.with_suffix(".cases.yaml")).write_text("cases:\n  - {name: mine}\n  - {name: old}\n")
    await command("push", file.parent)
    workflow_id = (await linked(connected, skyvern_id)).workflow_id
    model.play(call("offer_cases", cases=[{"name": "new", "expect": {"outcome": "completed"}}]), DONE)
    await accept(connected, (await send(connected, workflow_id=workflow_id))[-1].completed.proposal)

    file.write_text(waiting(seconds))
    cases.write_text("cases:\n  - {name: mine}\n")
    for _ in range(2):
        assert 'keeps "new"' in (await command("push", file.parent)).stdout
        assert await saved() == ["mine", "new"]
    cases.write_text("cases: [")
    await command("push", file.parent, status=1)
    assert await saved() == ["mine", "new"]


async def test_of_two_texts_from_one_base_only_one_is_sent(start, database_url, skyvern):
    service = await start(database_url, skyvern_url=skyvern.url)
    imported = await service.workflows.ImportWorkflow(
        pb.ImportWorkflowRequest(skyvern_workflow_id=skyvern.save(load(WORKFLOW)))
    )
    link = imported.workflow.skyvern_link
    seen = pb.SkyvernRevision(
        skyvern_workflow_id=link.skyvern_workflow_id, skyvern_version=1, skyvern_digest=link.skyvern_digest
    )
    calls = [
        service.workflows.PublishWorkflow(pb.PublishWorkflowRequest(yaml=waiting(n), seen=seen)) for n in range(6, 12)
    ]
    results = await asyncio.gather(*calls, return_exceptions=True)
    assert sorted(one.code().name if isinstance(one, Exception) else "OK" for one in results) == [
        *["ABORTED"] * 5,
        "OK",
    ]
    assert (
        len(skyvern.sent("(POST|PUT) .*")) == 1 and (await stored(service, imported.workflow.workflow_id)).version == 2
    )
