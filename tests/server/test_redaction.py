"""Nothing that a key with the `read` scope can call holds a secret."""

import json
from types import SimpleNamespace

import pytest

from tests.support.access import METHODS, invoke, new_key
from tests.support.turns import DONE, call, send, set_field, update
from workflow_copilot.server import access
from workflow_copilot.v1 import activity_pb2, cases_pb2, copilot_pb2, workflow_pb2
from workflow_copilot.workflow.compare.lines import unified_diff
from workflow_copilot.workflow.secrets.masking import mask

# But for the token, none looks like a secret by itself. Each is one only by where it stands.
TOKEN, OLD, PASSWORD = "q7Zk29xWm4Lp8Rt5Vb1N", "quietwalrus", "purplemonkey"
UNSAVED, INPUT, TYPED, IN_CASE, ON_PAGE = "sleepyotter", "greenbadger", "brownfalcon", "tinyheron", "wildlemur"
SECRETS = [TOKEN, OLD, PASSWORD, UNSAVED, INPUT, TYPED, IN_CASE, ON_PAGE, "pixels"]
WORKFLOW = f"""\
title: Report
workflow_definition:
  parameters:
    - {{parameter_type: workflow, key: password, workflow_parameter_type: string, default_value: {PASSWORD}}}
  blocks:
    - block_type: http_request
      label: post
      method: POST
      url: https://api.example/send
      headers: {{Authorization: Bearer {TOKEN}}}
      body: {{note: first, login: "{{{{ password }}}}"}}
"""
CASES = f"""\
cases:
  - name: sends
    parameters: {{password: {IN_CASE}}}
    expect:
      requests: [{{body: {{login: {PASSWORD}}}}}]
"""
READS = [method for method in METHODS if access.REQUIRED_SCOPES[method.name] == "read"]


@pytest.fixture
async def stored(start, database_url, skyvern, model):
    """A service in which every kind of row quotes a secret, and what to ask each RPC for."""
    service = await start(database_url, skyvern_url=skyvern.url, max_model_calls=2)
    created = await service.workflows.CreateWorkflow(
        workflow_pb2.CreateWorkflowRequest(yaml=WORKFLOW.replace(PASSWORD, OLD))
    )
    workflow = {"workflow_id": created.workflow.workflow_id}
    await service.workflows.PublishWorkflow(workflow_pb2.PublishWorkflowRequest(**workflow))
    await service.workflows.UpdateWorkflow(
        workflow_pb2.UpdateWorkflowRequest(**workflow, yaml=WORKFLOW, base_version=1, note=f"No longer {OLD}")
    )
    await service.workflows.PublishWorkflow(workflow_pb2.PublishWorkflowRequest(**workflow))
    await service.workflows.UpdateCases(cases_pb2.UpdateCasesRequest(**workflow, yaml=CASES))
    block = {"label": "post", "block_type": "http_request", "status": "RUN_STATUS_FAILED"}
    run = activity_pb2.Run(
        **workflow,
        run_id="run_1",
        workflow_version=2,
        status="RUN_STATUS_FAILED",
        error=f"Refused {INPUT} and {PASSWORD}",
        inputs_json=json.dumps({"password": INPUT, "month": 5}),
        blocks=[block | {"failure_reason": f"Refused {INPUT}", "output": json.dumps({"echo": [TOKEN, TYPED]})}],
        page_html=f"<p>Hello {TYPED}</p><input type=password value={ON_PAGE}>",
        page={"url": f"https://api.example/?as={INPUT}", "screenshot": b"pixels"},
        typed_passwords=[TYPED],
    )
    await service.activity.RecordRun(activity_pb2.RecordRunRequest(run=run))
    (incident,) = (await service.activity.ListIncidents(activity_pb2.ListIncidentsRequest())).incidents

    edit, unsaved = set_field("post", "body.note", "second"), WORKFLOW.replace(PASSWORD, UNSAVED)
    removal = call("edit_workflow", edits=[{"op": "set", "label": "post", "field": "headers", "value": {}}])
    model.play(removal, edit)
    paused = (await send(service, **workflow, workflow_yaml=unsaved))[-1]
    model.play(edit, DONE)
    proposal = (await send(service, **workflow, workflow_yaml=unsaved))[-1].completed.proposal
    assert paused.HasField("user_action_required") and proposal.proposal_id

    (skyvern_id,) = skyvern.live
    turns = [{"turn_id": turn.turn_id} for turn in (paused, proposal)]
    requests = {
        "WatchTurn": turns,
        "GetTurn": [turn | {"include_steps": True} for turn in turns],
        "GetChatHistory": [{"chat_id": turn.chat_id} for turn in (paused, proposal)],
        "ListChats": [{}],
        "GetCaller": [{}],
        "GetProposal": [{"proposal_id": proposal.proposal_id}],
        "GetWorkflow": [workflow, workflow | {"version": 1}],
        "ListWorkflows": [{}],
        "ListWorkflowVersions": [workflow],
        "GetCases": [workflow],
        "ListSkyvernWorkflows": [{"with_yaml": True}],
        "GetSkyvernWorkflow": [{"skyvern_workflow_id": skyvern_id, "skyvern_version": number} for number in (1, 2)],
        "ListReleases": [workflow, {"skyvern_workflow_id": skyvern_id}],
        "StreamEvents": [{}],
        "GetRun": [{"run_id": run.run_id}],
        "ListRuns": [{}],
        "ReplayRuns": [workflow | {"workflow_yaml": mask(WORKFLOW)}],
        "GetCosts": [workflow],
        "ListIncidents": [{}],
        "GetIncident": [{"incident_id": incident.incident_id}],
    }
    keys = {scope: await new_key(service, "default", scope) for scope in ("read", "edit")}
    return SimpleNamespace(service=service, requests=requests, proposal=proposal, **keys, **workflow)


async def test_no_rpc_that_it_may_call_gives_a_secret(stored):
    seen = {"read": set(), "edit": set()}
    for method in READS:
        for request in stored.requests[method.name]:  # A new RPC needs a request above.
            for scope, found in seen.items():
                answer = await invoke(stored.service, method, getattr(stored, scope), **request)
                found |= {(method.name, secret) for secret in SECRETS if secret.encode() in answer}
    assert seen["read"] == set()
    assert {secret for _, secret in seen["edit"]} == set(SECRETS)


async def test_what_is_masked_is_still_of_use(stored):
    service, key = stored.service, stored.read
    request = workflow_pb2.GetWorkflowRequest(workflow_id=stored.workflow_id)
    shown, whole = [(await service.workflows.GetWorkflow(request, metadata=it)).workflow for it in (key, stored.edit)]
    assert (shown.yaml, shown.version, shown.skyvern_link) == (mask(WORKFLOW), 2, whole.skyvern_link)

    request = copilot_pb2.GetProposalRequest(proposal_id=stored.proposal.proposal_id)
    proposal = (await service.copilot.GetProposal(request, metadata=key)).proposal
    assert proposal.workflow_yaml == mask(stored.proposal.workflow_yaml)
    assert proposal.unified_diff == unified_diff(proposal.base_yaml, proposal.workflow_yaml) != ""
    assert proposal.changes == stored.proposal.changes

    run = (await service.activity.GetRun(activity_pb2.GetRunRequest(run_id="run_1"), metadata=key)).run
    assert json.loads(run.inputs_json) == {"password": "__MASKED_redacted__", "month": 5}
    assert run.error.startswith("Refused") and "Hello" in run.page_html


async def test_a_text_that_does_not_parse_is_masked_too(service):
    created = await service.workflows.CreateWorkflow(workflow_pb2.CreateWorkflowRequest(yaml=WORKFLOW))
    workflow_id, broken = created.workflow.workflow_id, f"title: [\npassword: {UNSAVED}\n"
    await update(service, workflow_id, broken)
    request, key = workflow_pb2.GetWorkflowRequest(workflow_id=workflow_id), await new_key(service, "default", "read")
    assert UNSAVED not in (await service.workflows.GetWorkflow(request, metadata=key)).workflow.yaml
