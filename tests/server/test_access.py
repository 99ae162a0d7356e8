"""Keys, scopes, and the wall between organizations."""

import grpc
import pytest
import trustme

from tests.support.access import METHODS, invoke, new_key, status_of
from tests.support.calls import eventually, refused
from tests.support.turns import DONE, HANG, WORKFLOW, open_turn, propose, read_until, resume, send, set_wait
from workflow_copilot.client import Client
from workflow_copilot.server import access
from workflow_copilot.settings import SettingsError
from workflow_copilot.store import organizations
from workflow_copilot.v1 import activity_pb2, copilot_pb2, workflow_pb2

LIST = workflow_pb2.ListWorkflowsRequest()


async def test_once_a_key_exists_every_call_needs_one_even_after_the_last_is_revoked(either_service):
    service = either_service
    await service.workflows.ListWorkflows(LIST)
    ((_, key),) = await new_key(service)
    await service.workflows.ListWorkflows(LIST, metadata=[("authorization", f"Bearer {key}")])
    assert key not in str(
        [tuple(row) for row in await service.database.read(lambda tx: tx.all("SELECT * FROM api_keys"))]
    )
    await service.database.write(organizations.revoke_key, key)
    for metadata in ((), [("x-api-key", key)], [("x-api-key", "guess")]):
        assert {await status_of(service, method, metadata) for method in METHODS} == {"UNAUTHENTICATED"}
    assert await service.health()


async def test_scopes(service):
    async def denied(scope):
        key = await new_key(service, scope=scope)
        return {method.name for method in METHODS if await status_of(service, method, key) == "PERMISSION_DENIED"}

    assert await denied("full") == set()
    assert await denied("edit") == {
        "PublishWorkflow",
        "RollBackWorkflow",
        "LinkWorkflow",
        "DeleteWorkflow",
        "DeleteChat",
        "DeleteRun",
        "RerunIncident",
    }
    reads = ("Get", "List", "Watch", "Stream", "Replay")
    stored = {method.name for method in METHODS if method.containing_service.name != "ConversionService"}
    assert await denied("read") == {name for name in stored if not name.startswith(reads)}
    assert await denied("convert") == stored


def test_every_rpc_has_its_own_row_in_the_table_of_scopes():
    assert sorted(access.REQUIRED_SCOPES) == sorted(method.name for method in METHODS)


async def test_an_rpc_that_the_table_lacks_is_refused_to_every_scope(service, monkeypatch):
    monkeypatch.delitem(access.REQUIRED_SCOPES, "ListWorkflows")
    for scope in access.SCOPES:
        with refused("PERMISSION_DENIED", "SCOPE_DENIED"):
            await service.workflows.ListWorkflows(LIST, metadata=await new_key(service, scope=scope))


# What makes a request sound, so that only its id can be at fault.
FILLERS = {"message": "/help", "base_version": 1, "version": 1, "skyvern_workflow_id": "wpid_1"}
SPECIAL = {
    "ReplayRuns": {"workflow_yaml": WORKFLOW},
    "UpdateWorkflow": {"yaml": WORKFLOW},
    "UpdateCases": {"yaml": "cases: [{name: theirs}]"},
    "GetWorkflow": {"skyvern_workflow_id": ""},
    "ListReleases": {"skyvern_workflow_id": ""},
    "ResumeTurn": {"message": "", "action": "USER_ACTION_STOP"},
    "UpdateIncident": {"state": "INCIDENT_STATE_MUTED"},
}
NEED_AN_ID_OR_SKYVERN = {"ListWorkflowVersions", "ListReleases", "ListSkyvernWorkflows"}
IDS_OF_NO_ROW = {
    "request_id",
    "expected_turn_id",
    "skyvern_workflow_id",
    "CreateWorkflow.external_id",
    "ImportWorkflow.external_id",
}


async def test_another_organizations_id_is_not_found_in_every_rpc(either_service, model):
    service = either_service
    ours, theirs = await new_key(service, "acme"), await new_key(service, "rival")
    request = workflow_pb2.CreateWorkflowRequest(yaml=WORKFLOW, external_id="private")
    workflow_id = (await service.workflows.CreateWorkflow(request, metadata=ours)).workflow.workflow_id
    proposal = await propose(service, model, workflow_id=workflow_id, metadata=ours)
    run = activity_pb2.Run(run_id="run_private", workflow_id=workflow_id, status="RUN_STATUS_FAILED")
    await service.activity.RecordRun(activity_pb2.RecordRunRequest(run=run), metadata=ours)
    (incident,) = (await service.activity.ListIncidents(activity_pb2.ListIncidentsRequest(), metadata=ours)).incidents
    ids = {
        "incident_id": incident.incident_id,
        "workflow_id": workflow_id,
        "external_id": "private",
        "chat_id": proposal.chat_id,
        "turn_id": proposal.turn_id,
        "proposal_id": proposal.proposal_id,
        "run_id": run.run_id,
    }

    walked = []
    for method in METHODS:
        if method.containing_service.name == "ConversionService":  # It stores nothing.
            continue
        names = method.input_type.fields_by_name
        sound = {name: value for name, value in FILLERS.items() if name in names} | SPECIAL.get(method.name, {})
        for name in names:
            if name.endswith("_id") and not {name, f"{method.name}.{name}"} & IDS_OF_NO_ROW:
                walked.append(
                    (method.name, name, await status_of(service, method, theirs, **sound, **{name: ids[name]}))
                )
        if "run" in names:
            walked.append((method.name, "run", await status_of(service, method, theirs, run=run)))
        if method.name.startswith(("List", "Backfill", "Stream")) and method.name not in NEED_AN_ID_OR_SKYVERN:
            answer = await invoke(service, method, theirs)
            assert not [secret for secret in ids.values() if secret.encode() in answer]
    assert [entry for entry in walked if entry[2] != "NOT_FOUND"] == [] and len(walked) > 25


async def test_a_mesh_vouches_only_through_a_header_that_was_configured(start):
    vouched = [("x-org", "acme")]
    plain = await start()
    key = await new_key(plain)
    await send(plain, "/help", metadata=key)
    with refused("UNAUTHENTICATED", "UNAUTHENTICATED"):
        await plain.workflows.ListWorkflows(LIST, metadata=vouched)
    meshed = await start(organization_header="X-Org")
    assert len((await meshed.workflows.ListWorkflows(LIST, metadata=vouched)).workflows) == 1
    with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
        await meshed.workflows.ListWorkflows(LIST, metadata=[("x-org", "rival"), *vouched])


async def test_with_a_mesh_header_nobody_is_anonymous(start):
    with refused("UNAUTHENTICATED", "UNAUTHENTICATED"):
        await (await start(organization_header="x-org")).workflows.ListWorkflows(LIST)


async def test_it_refuses_to_listen_beyond_loopback_unauthenticated(start, monkeypatch):
    # The socket stays on loopback whatever happens.
    monkeypatch.setattr(
        "workflow_copilot.server.transport.listen",
        lambda server, _: f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}",
    )
    with pytest.raises(SettingsError, match="--allow-unauthenticated"):
        await start(listen="0.0.0.0:0")
    await new_key(await start(listen="0.0.0.0:0", allow_unauthenticated=True))
    assert await (await start(listen="0.0.0.0:0")).health()


async def test_an_organization_has_its_own_model_and_rules(service, model):
    await service.database.write(organizations.update, "acme", model="claude-opus-5-6", extra_rules="Write in Dutch.")
    model.play(DONE, DONE)
    for name in ("acme", "rival"):
        await send(service, metadata=await new_key(service, name))
    assert [(r["model"], "Dutch" in r["system"][0]["text"]) for r in model.requests] == [
        ("claude-opus-5-6", True),
        ("claude-sonnet-5-6", False),
    ]


async def test_the_limit_on_concurrent_turns_spans_replicas(start, database_url, model):
    first, second = await start(database_url), await start(database_url)
    await first.database.write(organizations.update, "default", max_concurrent_turns=1)
    model.play(HANG)
    turn_id = (await read_until(open_turn(first), "text_delta"))[0].turn_id
    with refused("RESOURCE_EXHAUSTED", "TOO_MANY_TURNS") as refusal:
        await send(second, "/help")
    assert refusal.retry_after
    await first.copilot.CancelTurn(copilot_pb2.CancelTurnRequest(turn_id=turn_id))
    await send(second, "/help")


async def test_the_daily_quota_stops_model_work_but_not_commands(start, database_url, model):
    service = await start(database_url, max_model_calls=1)
    await service.database.write(organizations.update, "default", daily_token_quota=1000)
    model.play(set_wait(10))
    pause = (await send(service))[-1]
    for attempt in (send(service), resume(service, pause, "CONTINUE")):
        with refused("RESOURCE_EXHAUSTED", "TOKEN_QUOTA_SPENT") as refusal:
            await attempt
        assert 0 < refusal.retry_after <= 86_400
    await send(service, "/check")


@pytest.mark.parametrize("limit", ["max_running_turns", "max_open_calls"])
async def test_a_full_replica_sheds_with_a_retryable_status(start, model, limit):
    service = await start(**{limit: 1})
    model.play(HANG)
    stream = open_turn(service)
    await read_until(stream, "text_delta")
    with refused("UNAVAILABLE", "OVERLOADED") as refusal:
        await send(service)
    assert refusal.retry_after and await service.health()


async def test_tls_and_mutual_tls(start, tmp_path):
    authority = trustme.CA()
    server, client = authority.issue_cert("127.0.0.1"), authority.issue_cert("client.example")
    files = {
        "tls_cert": server.cert_chain_pems[0],
        "tls_key": server.private_key_pem,
        "tls_client_ca": authority.cert_pem,
    }
    for name, pem in files.items():
        pem.write_to_path(tmp_path / name)
    paths = {name: tmp_path / name for name in files}
    anonymous = grpc.ssl_channel_credentials(authority.cert_pem.bytes())
    known = grpc.ssl_channel_credentials(
        authority.cert_pem.bytes(), client.private_key_pem.bytes(), client.cert_chain_pems[0].bytes()
    )

    async def gets_in(service, credentials):
        async with Client(service.address, credentials=credentials) as caller:
            return (
                await status_of(caller, workflow_pb2.DESCRIPTOR.services_by_name["WorkflowService"].methods[0]) == "OK"
            )

    one_way, mutual = await start(**paths | {"tls_client_ca": None}), await start(**paths)
    assert [await gets_in(one_way, credentials) for credentials in (None, anonymous)] == [False, True]
    assert [await gets_in(mutual, credentials) for credentials in (anonymous, known)] == [False, True]
    with pytest.raises(SettingsError, match="not a matching certificate"):
        await start(**paths | {"tls_key": paths["tls_cert"]})


async def test_a_cancelled_call_counts_toward_the_quota(service, model):
    await service.database.write(organizations.update, "default", daily_token_quota=1000)
    model.play(HANG)
    turn_id = (await read_until(open_turn(service), "text_delta"))[0].turn_id
    await service.copilot.CancelTurn(copilot_pb2.CancelTurnRequest(turn_id=turn_id))
    await eventually(
        lambda: service.database.read(lambda tx: tx.all("SELECT * FROM daily_usage WHERE quota_tokens > 0"))
    )
    with refused("RESOURCE_EXHAUSTED", "TOKEN_QUOTA_SPENT"):
        await send(service)
