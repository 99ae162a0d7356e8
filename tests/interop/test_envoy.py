"""The Envoy configuration that we ship, in front of the real service, in all three forms."""

import asyncio
import contextlib
import io
import random
from types import SimpleNamespace

import httpx2
import pytest
from PIL import Image

from scripts import envoy
from tests.interop.contract import PACKAGE, routed_services
from tests.interop.forms import FORMS, Grpc, Json, Refused, refusal
from tests.support.calls import collect, eventually
from tests.support.guides import Page
from tests.support.paths import ROOT
from tests.support.ports import free_port
from tests.support.programs import require, run_beside
from tests.support.service import COMMAND
from tests.support.turns import DONE, HANG, WORKFLOW, kind, seen_files, set_wait, shown, whole
from workflow_copilot.settings import Settings
from workflow_copilot.store import organizations

SEND = "CopilotService/SendMessage"
DEFAULT_TIMEOUT_SECONDS = 15  # Envoy's, for a route.
each_form = pytest.mark.parametrize("form", FORMS)


def turn(client, **fields):
    return client.stream(SEND, **{"message": "Wait longer", "workflow_yaml": WORKFLOW} | fields)


def drop_the_timeout(config):
    del envoy.virtual_host(config)["routes"][1]["route"]["timeout"]


async def test_a_turn_outlasts_the_default_timeouts(proxy, start, model):
    replica = await start(keepalive_seconds=1)
    ours = await proxy(replica)
    with_default = await proxy(replica, change=drop_the_timeout)
    # The default is five minutes. This shows that the service's pings would not keep it off.
    impatient = await proxy(replica, change=lambda config: envoy.http(config).update(stream_idle_timeout="5s"))
    model.script = lambda _: DONE.model_copy(update={"delay": DEFAULT_TIMEOUT_SECONDS + 3})

    *turns, _, _ = await asyncio.gather(
        *(collect(turn(form(ours))) for form in FORMS),
        *(refusal(collect(turn(Grpc(other)))) for other in (with_default, impatient)),
    )
    assert [whole(events)[-1].completed.message for events in turns] == ["Done."] * 3


def test_it_waits_longer_than_any_turn_is_silent():
    idle, defaults = envoy.http(envoy.configuration(0))["stream_idle_timeout"], Settings()
    assert int(idle.removesuffix("s")) > defaults.max_turn_seconds + defaults.test_run_seconds


@each_form
async def test_errors_keep_their_typed_details(proxy, service, form):
    client = form(await proxy(service))
    made = (await client.call("WorkflowService/CreateWorkflow", yaml=WORKFLOW)).workflow
    update = {"workflow_id": made.workflow_id, "base_version": 1}
    await client.call("WorkflowService/UpdateWorkflow", **update, yaml=WORKFLOW + "# one\n")
    stale = await refusal(client.call("WorkflowService/UpdateWorkflow", **update, yaml=WORKFLOW + "# two\n"))
    assert (stale.code, stale.info.reason, stale.info.domain) == ("ABORTED", "STALE_VERSION", "workflow-copilot")
    assert "2" in stale.info.metadata.values()

    missing = await refusal(client.call("CopilotService/WatchTurn", turn_id="turn_0"))
    assert (missing.code, missing.info.reason) == ("NOT_FOUND", "TURN_NOT_FOUND")


@each_form
async def test_with_no_replica_ready_a_call_is_unavailable(proxy, form):
    client = form(await proxy(SimpleNamespace(address=f"127.0.0.1:{free_port()}")))
    assert (await refusal(client.call("WorkflowService/ListWorkflows"))).code == "UNAVAILABLE"
    assert (await refusal(collect(turn(client)))).code == "UNAVAILABLE"


@each_form
async def test_a_client_attaches_again_after_its_replica_drains(proxy, start, postgres_url, model, form):
    # With so long a lease, only a handover can move the turn.
    first, second = await start(postgres_url, lease_seconds=600), SimpleNamespace(address=f"127.0.0.1:{free_port()}")
    client = form(await proxy(first, second))
    model.play(HANG, DONE)
    stream = turn(client)
    events = [await anext(stream)]
    while shown(events) != HANG.text:
        events.append(await anext(stream))

    await start(postgres_url, lease_seconds=600, listen=second.address)
    await first.stop()
    try:
        async for event in stream:
            events.append(event)
    except Refused as error:
        assert (error.code, error.info.reason, error.retry.HasField("retry_delay")) == ("UNAVAILABLE", "DRAINING", True)
    else:
        assert form is Json  # Its status was sent with the first line, so the stream just ends.

    async def attach_again():
        with contextlib.suppress(Refused):
            watch = {"turn_id": events[0].turn_id, "after_sequence": events[-1].sequence}
            async for event in client.stream("CopilotService/WatchTurn", **watch):
                events.append(event)
        return kind(events[-1]) == "completed"

    await eventually(attach_again, seconds=60)
    assert shown(whole(events)) == "Done."


@each_form
async def test_a_workflow_of_the_largest_size_goes_there_and_back(proxy, service, model, form):
    room = Settings().max_workflow_bytes - len(WORKFLOW)
    text = WORKFLOW + ('# A line of "notes", which JSON must escape.\n' * room)[: room - 1] + "\n"
    assert len(text.encode()) == 1 << 20
    client = form(await proxy(service))
    model.play(set_wait(7), DONE)
    proposal = (await collect(turn(client, workflow_yaml=text)))[-1].completed.proposal
    accepted = await client.call("CopilotService/AcceptProposal", proposal_id=proposal.proposal_id)
    assert accepted.workflow.yaml == text.replace("wait_sec: 5", "wait_sec: 7")


@each_form
async def test_an_attachment_reaches_the_model(proxy, service, model, form):
    noise = io.BytesIO()
    Image.frombytes("RGB", (1000, 1000), random.Random(1).randbytes(3_000_000)).save(noise, "PNG", compress_level=0)
    model.script = lambda _: DONE
    await collect(turn(form(await proxy(service)), attachments=[{"name": "page.png", "content": noise.getvalue()}]))
    assert seen_files(model.requests[0]) == [("image/png", noise.getvalue())]


@each_form
async def test_a_caller_cannot_forge_the_organization_header(proxy, start, form):
    replica = await start(organization_header="x-organization")
    vouched = Grpc(replica.address, {"x-organization": "acme"})
    await vouched.call("WorkflowService/CreateWorkflow", yaml=WORKFLOW)
    assert (await vouched.call("WorkflowService/ListWorkflows")).workflows

    address = await proxy(replica)
    for forged in ([("x-organization", "acme")], [("X-Organization", "acme"), ("x-organization", "acme")]):
        error = await refusal(form(address, forged).call("WorkflowService/ListWorkflows"))
        assert error.info.reason == "UNAUTHENTICATED"
    key = await replica.database.write(lambda tx: organizations.create_key(tx, "other"))
    with_own_key = form(address, {"x-organization": "acme", "x-api-key": key})
    assert not (await with_own_key.call("WorkflowService/ListWorkflows")).workflows


async def test_another_site_cannot_call_through_a_browser(proxy, service):
    url = f"http://{await proxy(service)}/{PACKAGE}.WorkflowService/ListWorkflows"
    async with httpx2.AsyncClient() as client:
        for site, status in {"cross-site": 403, "same-site": 403, "same-origin": 200}.items():
            assert (await client.post(url, content="{}", headers={"sec-fetch-site": site})).status_code == status


async def test_the_admin_service_is_out_of_reach_even_with_the_operators_key(proxy, start, monkeypatch):
    headers = {"x-api-key": "operator" * 8}
    monkeypatch.setenv("WORKFLOW_COPILOT_OPERATOR_KEY", headers["x-api-key"])
    replica = await start()
    await Grpc(replica.address, headers).call("AdminService/ListOrganizations")
    error = await refusal(Grpc(await proxy(replica), headers).call("AdminService/ListOrganizations"))
    assert error.code == "UNIMPLEMENTED"


def test_every_service_but_the_operators_is_routed_and_transcoded():
    config = envoy.configuration(0)
    prefixes = {route["match"]["prefix"] for route in envoy.virtual_host(config)["routes"] if "route" in route}
    assert prefixes == {f"/{name}/" for name in routed_services()} | {"/grpc.health.", "/grpc.reflection."}
    assert set(envoy.http(config)["http_filters"][1]["typed_config"]["services"]) == routed_services()


async def test_the_curl_lines_of_the_docs_work(proxy, service):
    require("curl", "jq")
    output = await Page("clients.md").follow("JSON", cwd=ROOT, replace={"localhost:8080": await proxy(service)})
    assert output.split() == ['"VERSION_SOURCE_ACCEPT"', '"TURN_NOT_FOUND"']


async def test_the_file_is_valid_as_it_is_shipped(tmp_path):
    require(str(envoy.TESTS_BUILD))
    await run_beside(*COMMAND, "descriptors", "descriptors.binpb", cwd=tmp_path)
    await run_beside(envoy.TESTS_BUILD, "--mode", "validate", "-c", ROOT / "deploy/envoy.yaml", cwd=tmp_path)


async def test_grpcurl_works_through_it(proxy, service):
    require("grpcurl")
    address = await proxy(service)
    assert "SERVING" in await run_beside("grpcurl", "-plaintext", address, "grpc.health.v1.Health/Check")
