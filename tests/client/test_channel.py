"""Keys, the service config, and what the client makes of errors."""

import json
from importlib.resources import files

import grpc
import pytest
from google.protobuf.any_pb2 import Any
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.rpc import error_details_pb2, status_pb2

from tests.support.calls import collect, refused
from tests.support.relay import Relay
from tests.support.service import NOWHERE
from tests.support.turns import propose, waiting
from workflow_copilot.client import CallError, Client
from workflow_copilot.store import organizations
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest, ListWorkflowsRequest

HELP = pb.SendMessageRequest(message="/help")


async def test_the_key_and_the_actor_go_with_streams_and_plain_calls(service):
    key = await service.database.write(organizations.create_key, "acme")
    async with Client(service.address, api_key=key, actor="ada") as client:
        await collect(client.send(HELP))
        (chat,) = (await client.copilot.ListChats(pb.ListChatsRequest())).chats
        own = await client.workflows.CreateWorkflow(CreateWorkflowRequest(), metadata=[("x-actor", "grace")])
    assert (chat.actor, own.workflow.actor) == ("ada", "grace")
    for wrong in ("", key + "x"):
        async with Client(service.address, api_key=wrong) as client:
            with refused("UNAUTHENTICATED", "UNAUTHENTICATED"):
                await collect(client.send(HELP))


async def test_a_key_that_cannot_be_a_header_is_refused_without_being_shown():
    with pytest.raises(ValueError, match=r"^x-api-key goes into a header, so it must be printable ASCII$"):
        Client("127.0.0.1:9", api_key="secret\n")


async def test_loopback_is_reached_directly_though_a_proxy_is_set(service, monkeypatch):
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("grpc_proxy", NOWHERE)
    async with Client(service.address, patience=0) as client:
        assert (await collect(client.send(HELP)))[-1].HasField("completed")


def test_the_service_config_names_exactly_the_calls_that_the_contract_marks_as_safe():
    contract = FileDescriptorSet.FromString(files("workflow_copilot.v1").joinpath("descriptors.binpb").read_bytes())
    methods = {
        (f"{file.package}.{service.name}", method.name): method.options.idempotency_level
        for file in contract.file
        for service in file.service
        for method in service.method
        if file.package == "workflow_copilot.v1"
    }
    (config,) = json.loads(files("workflow_copilot.client").joinpath("service_config.json").read_text())["methodConfig"]
    named = set()
    for name in config["name"]:
        meant = {key for key in methods if key == (name["service"], name.get("method", key[1]))}
        assert meant, f"{name} is not in the contract"
        named |= meant
    assert named == {key for key, level in methods.items() if level}
    assert config["retryPolicy"]["retryableStatusCodes"] == ["UNAVAILABLE"]


async def test_a_safe_call_whose_answer_is_lost_is_made_again_and_no_other_is(service, model):
    proposal = await propose(service, model)
    async with Relay(service.address) as relay, Client(relay.address) as client:
        relay.cues = [b"application/grpc"]  # In the answer's headers: gRPC retries only until they have arrived.
        accepted = await client.copilot.AcceptProposal(pb.AcceptProposalRequest(proposal_id=proposal.proposal_id))
        assert (accepted.workflow.version, accepted.workflow.yaml, relay.cues) == (2, waiting(10), [])
    async with Relay(service.address) as relay, Client(relay.address) as client:
        relay.cues = [b"application/grpc"]
        with refused("UNAVAILABLE", ""):
            await client.workflows.CreateWorkflow(CreateWorkflowRequest())
    assert len((await service.workflows.ListWorkflows(ListWorkflowsRequest())).workflows) == 2


def status_with(domain):
    detail = Any()
    detail.Pack(error_details_pb2.ErrorInfo(reason="INTERNAL", domain=domain))
    return status_pb2.Status(details=[detail]).SerializeToString()


@pytest.mark.parametrize(
    ("details", "reason"),
    [(status_with("workflow-copilot"), "INTERNAL"), (status_with("a-mesh"), ""), (b"\xff\xff", ""), (b"", "")],
)
def test_only_the_service_gives_reasons_and_its_own_fault_is_not_a_drop(details, reason):
    trailers = grpc.aio.Metadata(("grpc-status-details-bin", details))
    error = CallError(grpc.aio.AioRpcError(grpc.StatusCode.INTERNAL, grpc.aio.Metadata(), trailers, "Oh"))
    assert (error.reason, error.transient, str(error)) == (reason, not reason, "Oh")
