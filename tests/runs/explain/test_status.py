"""A webhook that was not delivered is reported, whoever explains the run and however it went."""

import pytest

from tests.support.runs import NO_CREDITS, run_of, verdict
from tests.support.skyvern import Reading
from workflow_copilot.runs import views
from workflow_copilot.skyvern.run_json import to_run
from workflow_copilot.v1 import activity_pb2 as pb

REFUSED = "Webhook failed with status code 400, error message: no such customer"


async def explained(service, **subject):
    return (await service.activity.GenerateActivityStatus(pb.GenerateActivityStatusRequest(**subject))).activity_status


@pytest.mark.parametrize(
    ("run", "source"),
    [
        (run_of(error=NO_CREDITS), pb.ACTIVITY_SOURCE_RULE),
        (run_of(status="completed", error=""), pb.ACTIVITY_SOURCE_MODEL),
        (run_of(status="running", error=""), pb.ACTIVITY_SOURCE_FACTS),
    ],
)
async def test_every_explanation_says_so(service, model, run, source):
    model.play(*[verdict(), verdict()] * (source == pb.ACTIVITY_SOURCE_MODEL))
    plain = await explained(service, run=run)
    lost = pb.Run(webhook_error=REFUSED)
    lost.MergeFrom(run)
    await service.activity.RecordRun(pb.RecordRunRequest(run=lost))
    status = await explained(service, run_id=run.run_id)

    assert (status.source, status.webhook_undelivered, plain.webhook_undelivered) == (source, True, False)
    assert status.summary == f"{plain.summary} Its webhook was not delivered: the receiver answered with HTTP 400."


def test_the_model_sees_it_in_a_run_and_in_a_list_of_runs():
    run = to_run({"workflow_run_id": "wr_1", "status": "completed", "webhook_failure_reason": REFUSED})
    assert f'"webhook_not_delivered": "{REFUSED}"' in views.overview(run, [])
    assert '"webhook_not_delivered": true' in views.run_line(run)
    assert "webhook" not in views.overview(run_of(), []) + views.run_line(run_of())


async def test_skyvern_is_asked_about_it_only_for_a_run_that_has_a_webhook(start, database_url, skyvern):
    service = await start(database_url, skyvern_url=skyvern.url)
    skyvern_id = skyvern.save({"title": "T", "workflow_definition": {"parameters": [], "blocks": []}})
    plain, hooked = (skyvern.add_run(skyvern_id, Reading("completed", fields={"run_with": "code"})) for _ in range(2))
    skyvern.runs[hooked].request["webhook_url"] = "https://books.example/hook"
    skyvern.runs[hooked].details = {"webhook_failure_reason": REFUSED}

    runs = [(await service.activity.GetRun(pb.GetRunRequest(run_id=run_id))).run for run_id in (plain, hooked)]
    assert [(run.webhook_error, run.with_scripts) for run in runs] == [("", True), (REFUSED, True)]
    assert len(skyvern.sent(r"GET /v1/workflows/runs/\w+")) == 1
