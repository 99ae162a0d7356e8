"""An id of the wrong kind is NOT_FOUND, with what it is and what to use instead."""

import grpc
import pytest

from tests.support.access import METHODS, invoke, new_key
from tests.support.turns import WORKFLOW
from workflow_copilot.client import CallError
from workflow_copilot.v1 import workflow_pb2 as pb

# What makes a request sound, so that only its id can be at fault.
FILLERS = {"message": "/help", "base_version": 1, "version": 1}
SPECIAL = {
    "UpdateWorkflow": {"yaml": WORKFLOW},
    "ReplayRuns": {"workflow_yaml": WORKFLOW},
    "UpdateCases": {"yaml": "cases: [{name: one}]"},
    "LinkWorkflow": {"skyvern_workflow_id": "wpid_1"},
}
BY_NAME = {method.name: method for method in METHODS}


async def error_of(service, name, metadata=(), **fields):
    with pytest.raises(grpc.aio.AioRpcError) as raised:
        await invoke(service, BY_NAME[name], metadata, **fields)
    assert raised.value.code() == grpc.StatusCode.NOT_FOUND, (name, raised.value.details())
    return CallError(raised.value)


async def published(service):
    workflow = (await service.workflows.CreateWorkflow(pb.CreateWorkflowRequest(yaml=WORKFLOW))).workflow
    answer = await service.workflows.PublishWorkflow(pb.PublishWorkflowRequest(workflow_id=workflow.workflow_id))
    return workflow.workflow_id, answer.workflow.skyvern_link.skyvern_workflow_id


async def test_every_rpc_names_the_workflow_that_is_linked_to_a_wpid(connected):
    workflow_id, wpid = await published(connected)
    stores = [method for method in METHODS if method.containing_service.name != "ConversionService"]
    takers = [method for method in stores if "workflow_id" in method.input_type.fields_by_name]
    assert len(takers) > 15
    for method in takers:
        sound = {name: value for name, value in FILLERS.items() if name in method.input_type.fields_by_name}
        error = await error_of(connected, method.name, workflow_id=wpid, **sound | SPECIAL.get(method.name, {}))
        assert str(error).endswith(f"Skyvern's id of a workflow; use the workflow_id {workflow_id!r}"), method.name
        assert error.metadata == {"workflow_id": wpid, "right_workflow_id": workflow_id}


@pytest.mark.parametrize("name", ["GetWorkflow", "ImportWorkflow", "ListReleases"])
async def test_our_id_in_place_of_skyverns_gets_the_wpid(connected, name):
    workflow_id, wpid = await published(connected)
    error = await error_of(connected, name, skyvern_workflow_id=workflow_id)
    assert str(error).endswith(f"this service's id of a workflow; use the skyvern_workflow_id {wpid!r}")


async def test_another_organization_is_told_the_same_as_of_an_id_that_nobody_has(connected):
    workflow_id, wpid = await published(connected)
    rival = await new_key(connected, "rival")
    for field, ours, nobodys in [("workflow_id", wpid, "wpid_0"), ("skyvern_workflow_id", workflow_id, "wf_0")]:
        errors = [await error_of(connected, "GetWorkflow", rival, **{field: given}) for given in (ours, nobodys)]
        assert str(errors[0]).replace(ours, nobodys) == str(errors[1]) and errors[0].metadata == {field: ours}


@pytest.mark.parametrize(
    ("name", "field", "given", "ending"),
    [
        ("GetWorkflow", "workflow_id", "wpid_1", "with it as skyvern_workflow_id gives the workflow_id"),
        ("GetWorkflow", "workflow_id", "w_1", "wpid_ id, which is in its address in Skyvern"),
        ("ListRuns", "workflow_id", "wr_1", "GetRun with it as run_id gives the run's workflow_id"),
        ("GetRun", "run_id", "wpid_1", "which Skyvern and ListRuns show"),
        ("GetRun", "run_id", "inc_1", "one of its runs, which `incidents` and ListIncidents show"),
        ("GetTurn", "turn_id", "chat_1", "That looks like the id of a chat; it belongs in chat_id"),
        ("GetWorkflow", "workflow_id", "wf_1", "There is no workflow 'wf_1'"),
        ("GetRun", "run_id", "nightly_1", "There is no run 'nightly_1'"),
    ],
)
async def test_an_id_is_known_by_its_prefix(service, name, field, given, ending):
    assert str(await error_of(service, name, **{field: given})).endswith(ending)
