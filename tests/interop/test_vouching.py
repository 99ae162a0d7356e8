"""The two filters of the guide to embedding the panel, as printed, in real Envoy."""

import asyncio
import base64
import hmac
import json
import re

import yaml

from scripts import envoy
from tests.interop.forms import Grpc, GrpcWeb, refusal
from tests.support.paths import ROOT
from tests.support.turns import WORKFLOW
from workflow_copilot.store import organizations

GUIDE = (ROOT / "docs/guides/embedding-the-panel.md").read_text()
FORGED = {"x-organization": "other", "x-actor": "someone else"}


def add_filter(config, name):
    (block,) = (block for block in re.findall(r"(?ms)^```yaml\n(.*?)^```", GUIDE) if name in block)
    envoy.http(config)["http_filters"][1:1] = added = yaml.safe_load(block)
    return added[0]["typed_config"]


async def assert_only_the_cookie_counts(replica, address, good, bad):
    signed_in = GrpcWeb(address, FORGED | {"cookie": good})
    made = (await signed_in.call("WorkflowService/CreateWorkflow", yaml=WORKFLOW)).workflow
    as_acme = Grpc(replica.address, {"x-organization": "acme"})
    assert (await as_acme.call("WorkflowService/GetWorkflow", workflow_id=made.workflow_id)).workflow.actor == "ada"
    for headers in (FORGED, FORGED | {"cookie": bad}):
        error = await refusal(GrpcWeb(address, headers).call("WorkflowService/ListWorkflows"))
        assert error.code == "UNAUTHENTICATED"


async def test_a_backend_vouches(proxy, start):
    replica = await start(organization_header="x-organization")
    key = await replica.database.write(lambda tx: organizations.create_key(tx, "acme", scope="edit"))

    async def backend(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        is_ada = head.startswith(b"POST /copilot-auth/workflow_copilot.v1.") and b"cookie: session=ada\r\n" in head
        answer = f"200 OK\r\nx-api-key: {key}\r\nx-actor: ada" if is_ada else "401 Unauthorized"
        writer.write(f"HTTP/1.1 {answer}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n".encode())
        writer.close()

    def change(config):
        add_filter(config, "ext_authz")
        endpoints = envoy.endpoints(f"127.0.0.1:{server.sockets[0].getsockname()[1]}")
        cluster = {"name": "backend", "load_assignment": {"cluster_name": "backend", "endpoints": endpoints}}
        config["static_resources"]["clusters"].append(cluster)

    async with await asyncio.start_server(backend, "127.0.0.1", 0) as server:
        await assert_only_the_cookie_counts(replica, await proxy(replica, change=change), "session=ada", "session=x")


async def test_the_mesh_vouches(proxy, start):
    def encoded(data):
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    def cookie(secret):
        claims = {"iss": "https://sign-in.example.com", "aud": "workflow-copilot", "org": "acme", "sub": "ada"}
        signed = ".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "HS256"}, claims))
        return f"session={signed}.{encoded(hmac.digest(secret, signed.encode(), 'sha256'))}"

    def change(config):
        keys = json.dumps({"keys": [{"kty": "oct", "alg": "HS256", "k": encoded(b"right" * 8)}]})
        add_filter(config, "jwt_authn")["providers"]["sign_in"]["local_jwks"] = {"inline_string": keys}

    replica = await start(organization_header="x-organization")
    address = await proxy(replica, change=change)
    await assert_only_the_cookie_counts(replica, address, cookie(b"right" * 8), cookie(b"wrong" * 8))
