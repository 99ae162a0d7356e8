"""A message that names a run: which workflow its turn is about, and the warnings if the run is of another text."""

from tests.support.account import failing
from tests.support.calls import refused
from tests.support.skyvern import Fault, Reading
from tests.support.turns import DONE, WORKFLOW, send, set_wait, stored, told, update, waiting
from workflow_copilot.caller import Caller
from workflow_copilot.copilot import incoming
from workflow_copilot.store.organizations import Organization
from workflow_copilot.v1.activity_pb2 import GetRunRequest
from workflow_copilot.v1.copilot_pb2 import ListChatsRequest, SendMessageRequest
from workflow_copilot.v1.proposal_pb2 import RunWarningKind
from workflow_copilot.v1.workflow_pb2 import DeleteWorkflowRequest, ImportWorkflowRequest
from workflow_copilot.workflow import load


async def warned(account, model, run_id, **fields):
    model.play(DONE)
    warnings = (await send(account.service, run_id=run_id, **{"workflow_id": ""} | fields))[0].started.run_warnings
    assert all(warning.message in told(model.requests[-1]) for warning in warnings)
    return [RunWarningKind.Name(warning.kind).removeprefix("RUN_WARNING_KIND_") for warning in warnings]


async def test_another_version_and_a_newer_copy(account, model):
    first = account.run(failing())
    assert await warned(account, model, first) == []
    account.edit_in_skyvern()
    second = account.run(failing())
    assert await warned(account, model, first) == ["SKYVERN_COPY_CHANGED"]
    assert await warned(account, model, second) == ["OTHER_VERSION", "SKYVERN_COPY_CHANGED"]
    await account.import_workflow(account.skyvern_id)
    assert await warned(account, model, second) == []
    account.skyvern.faults.append(Fault(".*"))
    assert await warned(account, model, first) == ["OTHER_VERSION"]


async def test_the_proposal_keeps_the_warning(account, model):
    run_id = account.run(failing())
    await update(
        account.service, account.workflow_id, waiting(6, (await stored(account.service, account.workflow_id)).yaml)
    )
    model.play(set_wait(9), DONE)
    (warning,) = (await send(account.service, workflow_id="", run_id=run_id))[-1].completed.proposal.run_warnings
    assert warning.message == "This turn works on version 2 of the workflow, but the run used version 1."


async def test_a_run_of_another_workflow(account, model):
    theirs = account.run(failing(), account.skyvern.save(load(WORKFLOW)))
    assert await warned(account, model, theirs, workflow_id=account.workflow_id) == ["OTHER_WORKFLOW"]
    assert await warned(account, model, theirs, workflow_yaml=WORKFLOW) == []
    assert await warned(account, model, theirs, workflow_yaml=WORKFLOW.replace("pause", "nap")) == ["OTHER_WORKFLOW"]


async def test_a_run_that_was_fetched_before_its_workflow_was_imported_becomes_its_own(either_account, model):
    account = either_account
    skyvern_id = account.skyvern.save(load(WORKFLOW))
    run_id = account.run(failing(), skyvern_id)
    assert await warned(account, model, run_id) == ["NOT_IMPORTED"]
    workflow_id = await account.import_workflow(skyvern_id)
    assert (await account.service.activity.GetRun(GetRunRequest(run_id=run_id))).run.workflow_id == workflow_id
    assert await warned(account, model, run_id) == [] and "wait_sec: 5" in told(model.requests[-1])
    await account.service.workflows.DeleteWorkflow(DeleteWorkflowRequest(workflow_id=workflow_id))
    assert not await account.stored()


async def test_a_run_that_cannot_be_had_starts_no_turn(connected, model, skyvern):
    with refused("NOT_FOUND", "RUN_NOT_FOUND"):
        await send(connected, run_id="wr_404")
    skyvern.faults.append(Fault(".*"))
    with refused("UNAVAILABLE", "SKYVERN_UNAVAILABLE"):
        await send(connected, run_id="wr_1")
    assert not (await connected.copilot.ListChats(ListChatsRequest())).chats


async def test_a_run_id_alone_opens_a_chat_on_its_workflow(connected, model, skyvern):
    skyvern_id = skyvern.save(load(WORKFLOW))
    imported = await connected.workflows.ImportWorkflow(ImportWorkflowRequest(skyvern_workflow_id=skyvern_id))
    model.play(DONE)
    events = await send(connected, run_id=skyvern.add_run(skyvern_id, Reading("failed")), workflow_id="")
    assert events[0].started.workflow_id == imported.workflow.workflow_id


async def test_preparing_a_message_changes_no_request(account):
    token = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    fields = {"message": f"Use {token}", "run_id": account.run(failing())}
    sent = SendMessageRequest(**fields)
    new = await incoming.prepare(account.service.resources, Caller(Organization(name="default")), sent, None, False)
    assert new.workflow_id == account.workflow_id and token not in new.request.message
    assert sent == SendMessageRequest(**fields)
