"""The release history, rollbacks, and the warnings before a publish, through their RPCs."""

import pytest

from tests.support.calls import collect, refused
from tests.support.skyvern import Fault
from tests.support.turns import WORKFLOW, waiting
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.v1.account_pb2 import ListReleasesRequest, RollBackWorkflowRequest
from workflow_copilot.v1.event_pb2 import StreamEventsRequest
from workflow_copilot.workflow import load
from workflow_copilot.workflow.document.splice import dump


async def imported(service, skyvern_id):
    request = pb.ImportWorkflowRequest(skyvern_workflow_id=skyvern_id)
    return (await service.workflows.ImportWorkflow(request)).workflow.workflow_id


async def store(service, workflow_id, text):
    latest = (await service.workflows.GetWorkflow(pb.GetWorkflowRequest(workflow_id=workflow_id))).workflow
    update = pb.UpdateWorkflowRequest(workflow_id=workflow_id, yaml=text, base_version=latest.version)
    await service.workflows.UpdateWorkflow(update)


async def publish(service, workflow_id, text, **fields):
    await store(service, workflow_id, text)
    request = pb.PublishWorkflowRequest(workflow_id=workflow_id, **fields)
    return await service.workflows.PublishWorkflow(request, metadata=[("x-actor", "ada")])


async def roll_back(service, workflow_id, **fields):
    return await service.account.RollBackWorkflow(RollBackWorkflowRequest(workflow_id=workflow_id, **fields))


async def test_each_rollback_goes_one_release_further_back(start, database_url, skyvern):
    service = await start(database_url, skyvern_url=skyvern.url)
    skyvern_id = skyvern.save(load(waiting(3)))
    workflow_id = await imported(service, skyvern.save(load(waiting(4)), skyvern_id))
    for seconds in (7, 8):
        await publish(service, workflow_id, f"# Ours.\n{waiting(seconds)}")
    answers = [await roll_back(service, workflow_id) for _ in range(3)]
    assert [answer.restored_skyvern_version for answer in answers] == [3, 2, 1]
    assert answers[0].publish.workflow.yaml == f"# Ours.\n{waiting(7)}"
    assert skyvern.versions[skyvern_id][-1]["workflow_definition"]["blocks"][-1]["wait_sec"] == 3
    for fields in ({}, {"to_skyvern_version": 99}):
        with refused("NOT_FOUND", "VERSION_NOT_FOUND"):
            await roll_back(service, workflow_id, **fields)
    repeated = await roll_back(service, workflow_id, to_skyvern_version=1)
    assert repeated.publish.outcome == pb.PUBLISH_OUTCOME_UNCHANGED

    first = await service.account.ListReleases(ListReleasesRequest(workflow_id=workflow_id, page_size=4))
    rest = ListReleasesRequest(skyvern_workflow_id=skyvern_id, page_token=first.next_page_token)
    history = [*first.releases, *(await service.account.ListReleases(rest)).releases]
    assert [(r.skyvern_version, r.version, r.actor, r.restored_skyvern_version, len(r.changes)) for r in history] == [
        *((7, 6, "", 1, 1), (6, 5, "", 2, 1), (5, 4, "", 3, 1), (4, 3, "ada", 0, 1), (3, 2, "ada", 0, 1)),
        *((2, 0, "", 0, 1), (1, 0, "", 0, 0)),
    ]
    (page,) = await collect(service.events.StreamEvents(StreamEventsRequest()))
    published = [event.workflow_published for event in page.events if event.HasField("workflow_published")]
    assert [one.restored_skyvern_version for one in published] == [0, 0, 3, 2, 1]
    await service.workflows.DeleteWorkflow(pb.DeleteWorkflowRequest(workflow_id=workflow_id))
    assert not await service.database.read(lambda tx: tx.all("SELECT * FROM releases"))


async def test_a_rollback_buries_no_work_unasked(connected, skyvern):
    workflow_id = await imported(connected, skyvern_id := skyvern.save(load(WORKFLOW)))
    await publish(connected, workflow_id, waiting(7))
    await store(connected, workflow_id, waiting(8))
    with refused("ABORTED", "STALE_VERSION"):
        await roll_back(connected, workflow_id)
    skyvern.save(load(waiting(9)), skyvern_id)
    with refused("ABORTED", "SKYVERN_COPY_CHANGED"):
        await roll_back(connected, workflow_id, base_version=3)
    assert len(skyvern.versions[skyvern_id]) == 3


def with_inputs(*inputs):
    data = load(WORKFLOW)
    data["workflow_definition"]["parameters"] += [
        {"parameter_type": "workflow", "workflow_parameter_type": "string"} | each for each in inputs
    ]
    return dump(data)


@pytest.mark.parametrize(
    ("inputs", "keys"),
    [
        ([{"key": "period"}], ["month", "period"]),
        ([{"key": "period", "default_value": "May"}], ["month"]),
        ([{"key": "month"}, {"key": "shop"}], ["shop"]),
        ([{"key": "month", "workflow_parameter_type": "integer"}], ["month"]),
        ([{"key": "month"}, {"key": "shop", "default_value": ""}], None),
        ([{"key": "month"}, {"key": "login", "workflow_parameter_type": "credential_id"}], None),
    ],
)
async def test_a_broken_schedule_is_told_before_it_breaks(connected, skyvern, inputs, keys):
    workflow_id = await imported(connected, skyvern_id := skyvern.save(load(with_inputs({"key": "month"}))))
    nightly = {"workflow_schedule_id": "wfs_1", "name": "Nightly", "parameters": {"month": "May"}}
    skyvern.schedules[skyvern_id] = [nightly, nightly | {"workflow_schedule_id": "wfs_2", "dispatch_status": "fired"}]
    trial = await publish(connected, workflow_id, with_inputs(*inputs), validate_only=True)
    assert [(each.schedule_id, each.parameter_keys) for each in trial.warnings] == ([("wfs_1", keys)] if keys else [])
    if keys:
        with refused("FAILED_PRECONDITION", "PUBLISH_HAS_WARNINGS") as refusal:
            await publish(connected, workflow_id, with_inputs(*inputs), strict=True)
        assert refusal.metadata["kinds"] == "BREAKS_SCHEDULE" and not skyvern.sent("(POST|PUT) .*")


async def test_a_skyvern_with_no_schedules_can_be_published_to(connected, skyvern):
    skyvern.faults.append(Fault("GET .*/schedules", status=501))
    workflow_id = await imported(connected, skyvern.save(load(WORKFLOW)))
    assert not (await publish(connected, workflow_id, with_inputs({"key": "month"}), strict=True)).warnings


async def test_browser_settings_go_when_the_text_drops_them(connected, skyvern):
    data = load(WORKFLOW)
    data["workflow_definition"]["browser_settings"] = {"timezone_id": "Europe/Paris"}
    workflow_id = await imported(connected, skyvern_id := skyvern.save(data))
    await publish(connected, workflow_id, WORKFLOW)
    assert skyvern.versions[skyvern_id][-1]["workflow_definition"]["browser_settings"] is None


async def test_lists_show_the_latest_title(either_service):
    texts = [WORKFLOW, '{"title": "Two\\nlines\\u0000"}', "title: [", "", WORKFLOW + "  bad: [\n"]
    created = [await either_service.workflows.CreateWorkflow(pb.CreateWorkflowRequest(yaml=text)) for text in texts]

    async def titles():
        return [
            each.title for each in (await either_service.workflows.ListWorkflows(pb.ListWorkflowsRequest())).workflows
        ]

    assert await titles() == await titles() == ["Report", "Two lines", "", "", "Report"]
    await store(either_service, created[0].workflow.workflow_id, "title: New")
    assert await titles() == ["Two lines", "", "", "Report", "New"]


async def test_titles_are_right_when_their_texts_take_several_jobs(service):
    for number in range(5):
        text = WORKFLOW.replace("Report", f"Report {number}") + "# padding\n" * 6000
        await service.workflows.CreateWorkflow(pb.CreateWorkflowRequest(yaml=text, external_id=str(number)))
    listed = (await service.workflows.ListWorkflows(pb.ListWorkflowsRequest())).workflows
    assert {one.external_id: one.title for one in listed} == {str(number): f"Report {number}" for number in range(5)}


async def test_our_own_release_is_fetched_only_to_describe_one_made_in_skyvern(connected, skyvern):
    workflow_id = await imported(connected, skyvern_id := skyvern.save(load(WORKFLOW)))
    for seconds in range(6, 12):
        await publish(connected, workflow_id, waiting(seconds))
    skyvern.save(load(waiting(20)), skyvern_id)
    skyvern.requests.clear()
    listed = (await connected.account.ListReleases(ListReleasesRequest(workflow_id=workflow_id))).releases
    ours = [(number, "ada", 1) for number in range(7, 1, -1)]
    assert [(one.skyvern_version, one.actor, len(one.changes)) for one in listed] == [(8, "", 1), *ours, (1, "", 0)]
    assert len(skyvern.requests) == 4  # The latest version's number, and then versions 8, 7 and 1.
