"""ReplayRuns judges a text against stored runs, in batches and within a time limit."""

import json

from tests.support.calls import refused
from tests.support.replay import (
    API,
    ASSUMED,
    BOTH_FORMATS,
    NEW_FORMAT_ONLY,
    ORDERS,
    changed,
    completed,
    name,
    parameter,
    post,
    recorded,
    requested,
    with_runs,
    workflow,
)
from tests.support.runs import run_of
from workflow_copilot.proof import prover
from workflow_copilot.store import organizations
from workflow_copilot.v1.activity_pb2 import RecordRunRequest, ReplayRunsRequest
from workflow_copilot.v1.replay_pb2 import ReplayVerdict


async def replay(service, workflow_id, text, metadata=()):
    request = ReplayRunsRequest(workflow_id=workflow_id, workflow_yaml=text)
    return (await service.activity.ReplayRuns(request, metadata=metadata)).report


def copies(count):
    runs = [recorded(ORDERS)[1] for _ in range(count)]
    for number, run in enumerate(runs):
        run.run_id = f"copy-{number}"
    return runs


async def test_the_report_tells_the_two_fixes_apart(either_service):
    service = either_service
    workflow_id = await with_runs(service)
    await service.activity.RecordRun(RecordRunRequest(run=run_of(workflow_id=workflow_id, engine="temporal")))

    report = await replay(service, workflow_id, NEW_FORMAT_ONLY)
    assert report.summary == f"breaks 2, at each_order; cannot tell for 1 run; fixes 1 failed run; {ASSUMED}"
    verdicts = [ReplayVerdict.Name(run.verdict).removeprefix("REPLAY_VERDICT_") for run in report.runs]
    assert verdicts == ["BROKEN", "BROKEN", "UNKNOWN", "FIXED"]
    assert (report.broken_count, report.fixed_count, report.unknown_count, report.stored_run_count) == (2, 1, 1, 4)
    both = await replay(service, workflow_id, BOTH_FORMATS)
    assert both.summary == f"cannot tell for 1 run; fixes 1 failed run; 2 good runs unchanged; {ASSUMED}"


async def test_bad_requests_and_other_organizations_are_refused(service):
    keys = [await service.database.write(organizations.create_key, name) for name in ("ours", "theirs")]
    ours, theirs = ([("x-api-key", key)] for key in keys)
    workflow_id = await with_runs(service, metadata=ours)
    with refused("NOT_FOUND", "WORKFLOW_NOT_FOUND"):
        await replay(service, workflow_id, ORDERS, theirs)
    for request in (("", ORDERS), (workflow_id, " ")):
        with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
            await replay(service, *request, ours)
    report = await replay(service, workflow_id, changed(ORDERS, {"for_loop": "for_lop"}), ours)
    assert report.unknown_count == 3 and "The text has an error, at 12:" in report.runs[0].reason
    empty = await replay(service, await with_runs(service, runs=[], metadata=ours), ORDERS, ours)
    assert (empty.summary, len(empty.runs)) == ("the workflow has no stored runs", 0)


async def test_many_runs_are_replayed_in_rounds_up_to_the_limit(start, monkeypatch):
    monkeypatch.setattr(prover, "ROUND_RUNS", 10)
    service = await start(replay_runs=13)
    workflow_id = await with_runs(service, runs=[*recorded(ORDERS), *copies(12)])
    report = await replay(service, workflow_id, BOTH_FORMATS)
    assert report.summary.startswith("fixes 1 failed run; 12 good runs unchanged; covered 13 of 15 runs, chosen for")
    assert len({run.run_id for run in report.runs}) == 13 and not report.stopped_early


async def test_past_the_time_limit_the_report_says_how_many_it_covered(start):
    endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    service = await start(replay_seconds=1, workers=1)
    good, other, failed = recorded(ORDERS)
    workflow_id = await with_runs(service, runs=[good, other, failed])
    text = changed(ORDERS, {'"{{ current_value.id }}"': json.dumps(endless)})  # The failed run never gets there.
    await replay(service, workflow_id, ORDERS)  # The worker has started.
    report = await replay(service, workflow_id, text)
    assert report.stopped_early and [run.run_id for run in report.runs] == [failed.run_id]
    assert report.summary == "stopped at a limit, having covered 1 of 3 runs; 1 failed run not fixed"


async def test_a_batch_that_meets_its_cap_keeps_the_verdicts_that_it_had(start):
    hog = "{% if current_value.id == 'b1' %}{{ (['x' * 200000000] * 4) | join | length }}{% endif %}{{ a.b.c }}"
    service = await start(workers=1)
    breaks, hogs, _ = recorded(ORDERS)
    workflow_id = await with_runs(service, runs=[hogs, breaks])  # The newest is replayed first.
    report = await replay(service, workflow_id, changed(ORDERS, {'"{{ current_value.id }}"': json.dumps(hog)}))
    assert report.stopped_early and [(run.run_id, name(run), run.stopped) for run in report.runs] == [
        (breaks.run_id, "BROKEN", False),
        (hogs.run_id, "UNKNOWN", True),
    ]


async def test_a_read_key_cannot_guess_a_secret_from_verdicts(service):
    def text(guess):
        body = {"n": f"{{{{ 1 if password.startswith('{guess}') else 2 }}}}"}
        return workflow(post("send", "/out", body), parameters=[parameter("password")])

    keys = [await service.database.write(organizations.create_key, "default", scope=one) for one in ("edit", "read")]
    edit, read = ([("x-api-key", key)] for key in keys)
    run = completed(requested("send", "POST", f"{API}/out", {"n": "1"}), inputs_json='{"password": "swordfish"}')
    workflow_id = await with_runs(service, text(""), [run], edit)
    for key, verdicts in ((edit, ["SAME", "CHANGED"]), (read, ["CHANGED", "CHANGED"])):
        reports = [await replay(service, workflow_id, text(guess), key) for guess in "st"]
        assert [name(report.runs[0]) for report in reports] == verdicts
