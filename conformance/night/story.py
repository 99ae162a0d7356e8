"""The chapters of the night, in order. What a person would do is done with the command line."""

import json
import re

from conformance.night import workflow
from conformance.night.scene import Scene
from conformance.night.workflow import SkyvernModel
from conformance.page_replay.sites import PASSWORD
from conformance.testbed import expect
from workflow_copilot.runs.anomalies import MIN_RUNS
from workflow_copilot.store import open_database, organizations
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1 import replay_pb2
from workflow_copilot.v1.copilot_pb2 import GetProposalRequest
from workflow_copilot.workflow import apply_edits, parse_edits

FELL_BACK, WRONG_DATA, FAILED = pb.INCIDENT_KIND_FELL_BACK, pb.INCIDENT_KIND_WRONG_DATA, pb.INCIDENT_KIND_FAILED


async def code_runs_well(scene: Scene) -> None:
    testbed = scene.testbed
    login = {"name": "Admin", "credential_type": "password", "credential": {"username": "ana", "password": PASSWORD}}
    credential_id = (await testbed.ask("/v1/credentials", login))["credential_id"]
    scene.skyvern_id = await testbed.create(workflow.model_driven(scene.site.url, scene.ledger.url, credential_id))
    status, _ = await testbed.command("pull", testbed.folder)
    expect(status == 0 and scene.file.exists(), "a model-driven workflow is pulled into a folder")
    database = await open_database(testbed.database)
    await database.write(organizations.update, "default", sync_runs=True, draft_fixes=True)
    await database.close()

    scene.good_runs.append(await scene.run())
    expect(scene.went_well(scene.good_runs[0]) and SkyvernModel.prompts, "on Django 4.2, a model books two invoices")

    scene.file.write_text(apply_edits(scene.file.read_text(), parse_edits([workflow.code_first(scene.site.url)])))
    status, output = await testbed.command("push", testbed.folder)
    expect(status == 0 and "same on 1 recorded run" in output, "code with a fallback is proven on that run, and pushed")
    SkyvernModel.prompts.clear()
    scene.good_runs += await scene.run_many(MIN_RUNS)
    expect(all(map(scene.went_well, scene.good_runs)), f"it books the right amounts in {MIN_RUNS} runs")
    expect(not SkyvernModel.prompts and not testbed.model.requests, "with no call to either model")
    expect(not await scene.incidents(), "and with no incident")


async def the_site_is_upgraded(scene: Scene) -> None:
    scene.site.app_port = scene.upgraded.app_port
    ran = await scene.run()
    expect(scene.went_well(ran) and SkyvernModel.prompts, "on Django 5.2, the fallback completes a run")

    incident = await scene.incident(FELL_BACK, lambda now: now.fix_state >= pb.FIX_STATE_WAITING)
    status, output = await scene.testbed.command("incidents")
    expect(list(incident.sample_run_ids) == [ran.run_id], "that run opens an incident")
    expect(
        incident.failed_block_label == "fast" and workflow.FILTERS in output, "which names the code and its selector"
    )
    expect(status == 0 and "1 incident; 1 has a fix waiting" in output, "a fix is waiting")
    expect(PASSWORD not in json.dumps(scene.testbed.model.requests), "the model that drafted it never saw the password")

    request = GetProposalRequest(proposal_id=incident.proposal_id)
    replay = (await scene.testbed.service.copilot.GetProposal(request)).proposal.replay
    fixed = [run for run in replay.runs if run.verdict == replay_pb2.REPLAY_VERDICT_FIXED]
    expect([run.run_id for run in fixed if run.HasField("pages")] == [ran.run_id], "it is proven on the new pages")
    apart = {run.run_id: run.pages.exclusion_reason for run in replay.excluded_runs}
    expect(apart == {scene.good_runs[0].run_id: replay_pb2.EXCLUSION_REASON_SITE_CHANGED}, "the old ones are set apart")
    expect(replay.excluded_runs[0].does_less and not replay.does_less_count, "it fails on those, which is not counted")


async def the_fix_is_released(scene: Scene) -> None:
    testbed, incident = scene.testbed, await scene.incident(FELL_BACK)
    _, output = await testbed.command("add-case", scene.file, incident.sample_run_ids[0], "--name", "after the upgrade")
    expect(re.search("failed +after the upgrade", output), "the run becomes a case, which fails")
    status, _ = await testbed.command("chat", scene.file, "--incident", incident.incident_id, "--yes")
    expect(status == 0 and "nav#changelist-filter" in scene.file.read_text(), "the fix is accepted into the file")
    status, output = await testbed.command("push", testbed.folder, "--note", "Follow the upgrade")
    expect(status == 0 and "fixes 1 case" in output, "it passes that case, and the gate with no override")
    expect((await scene.incident(FELL_BACK)).state == pb.INCIDENT_STATE_OPEN, "the incident waits for a run")

    SkyvernModel.prompts.clear()
    scene.good_runs.append(ran := await scene.run())
    expect(scene.went_well(ran) and not SkyvernModel.prompts, "the next run books its invoices with no model call")
    incident = await scene.incident(FELL_BACK)
    expect(incident.state == pb.INCIDENT_STATE_RESOLVED and incident.resolving_run_id == ran.run_id, "and resolves it")
    expect(len(await scene.incidents()) == 1, "so far, no run was taken to have wrong data")


async def a_column_moves(scene: Scene) -> None:
    testbed = scene.testbed
    (scene.upgraded.data / "columns").write_text("number customer issued amount tax status")
    ran = await scene.run()
    amounts = list(scene.booked(ran.job).values())
    is_dates = len(amounts) == 2 and all(amount.endswith(", 2026") for amount in amounts)
    expect(ran.status == "completed" and is_dates, f"a column moves, and a run completes with the amounts {amounts}")

    incident = await scene.incident(WRONG_DATA, lambda now: now.fix_state == pb.FIX_STATE_NOT_PROPOSED)
    _, output = await testbed.command("incidents")
    expect(list(incident.sample_run_ids) == [ran.run_id], "that run opens an incident")
    expect(incident.failed_block_label == "fast" and "amount" in output, "which names the code and the field")
    expect(all(request.get("tools") for request in testbed.model.requests), "no model was asked to judge a run")
    expect(incident.last_good_run_id == scene.good_runs[-1].run_id, "the run before it is the last good one")

    scene.file.write_text(_replace_lines(scene.file.read_text(), workflow.BY_PLACE, workflow.BY_NAME))
    status, _ = await testbed.command("push", testbed.folder, "--note", "Read cells by name")
    expect(status == 0, "code that reads the cells by name passes the gate")


async def runs_fail_half_way(scene: Scene) -> None:
    testbed, ledger = scene.testbed, scene.ledger
    jobs = [next(scene.jobs) for _ in range(3)]
    ledger.down_at = {min(jobs[0].amounts), min(jobs[1].amounts), max(jobs[2].amounts)}
    runs = [await scene.run(job) for job in jobs]
    ledger.down_at = set()
    progress = [(ran.status, len(scene.booked(ran.job))) for ran in runs]
    expect(progress == [("failed", 0), ("failed", 0), ("failed", 1)], "three runs fail, one after it booked an invoice")
    incident = await scene.incident(FAILED, lambda now: now.explained_run_id)
    await testbed.command("incidents")
    expect(incident.run_count == 3 and not incident.fix_state, "they are one incident, and an outage gets no fix")
    expect(incident.last_good_run_id == scene.good_runs[-1].run_id, "the run with wrong data is no last good run")

    async def rerun(*flags: str) -> tuple[int, str, list[str]]:
        """Return the exit status, the output, and the runs that Skyvern gained, once they have ended."""
        before = len(scene.runs_in_skyvern())
        status, output = await testbed.command("rerun", incident.incident_id, *flags)
        for run_id in (started := scene.runs_in_skyvern()[before:]):
            await scene.end_of(run_id)
        return status, output, started

    first, second, held = runs
    status, output, started = await rerun("--dry-run")
    expect(not started and "2 would be started, 1 held" in output, "a dry run starts nothing")
    expect(all(job.inputs["customer"] in output for job in jobs), "it lists each run with its inputs")
    # Skyvern has one browser here, in which two runs would close each other's pages.
    status, output, started = await rerun("--run", first.run_id)
    expect(status == 0 and len(started) == 1 and scene.booked(first.job) == first.job.amounts, "one is tried first")
    status, output, started = await rerun()
    expect(len(started) == 1 and scene.booked(second.job) == second.job.amounts, "rerun completes the other safe one")
    about_it = output.partition(held.run_id)[2]
    is_named = all(words in about_it for words in ("held", f"POST {ledger.url}/entries", min(held.job.amounts)))
    expect(status == 1 and is_named, "it holds the third, and says what would be sent twice")
    status, output, started = await rerun()
    expect(not started and "2 started before, 1 held" in output, "a second rerun starts nothing")
    expect(len(set(ledger.numbers)) == len(ledger.numbers), f"none of the {len(ledger.numbers)} entries is there twice")

    _, output = await testbed.command("incidents", "--all")
    counts = (await scene.incident(FAILED)).reruns
    expect(
        counts == pb.RerunCounts(completed=2) and "2 completed" in output, "the incident shows how the new runs went"
    )
    expect((await scene.incident(WRONG_DATA)).state == pb.INCIDENT_STATE_RESOLVED, "their data resolves the other one")


async def a_rollback(scene: Scene) -> None:
    status, _ = await scene.testbed.command("rollback", scene.file, "--to", 2)
    expect(status == 0 and workflow.FILTERS in scene.file.read_text(), "a rollback brings the first code back")
    incident = await scene.incident(FELL_BACK)
    expect(incident.state == pb.INCIDENT_STATE_OPEN, "its incident is open again")
    expect(incident.fix_state != pb.FIX_STATE_ACCEPTED, "and its fix no longer stands")
    expect((await scene.testbed.command("status", scene.testbed.folder))[0] == 0, "the folder is in step with Skyvern")


def _replace_lines(text: str, old: str, new: str) -> str:
    """Replace lines of the code in a workflow's text, where they are indented further."""
    pattern = r"\s+".join(re.escape(line.strip()) for line in old.splitlines())
    return re.sub(pattern, new.strip(), text)


CHAPTERS = (code_runs_well, the_site_is_upgraded, the_fix_is_released, a_column_moves, runs_fail_half_way, a_rollback)
