"""AdminService, over gRPC."""

import asyncio
import json
import time
from datetime import UTC, datetime

import pytest

from tests.support.access import status_of
from tests.support.admin import LIST, NEXT_SECRET, OPERATOR, SECRET, admin, new_key, update
from tests.support.calls import collect, refused
from tests.support.guides import DOCS, Page
from tests.support.service import NOWHERE
from tests.support.terminal import piped
from tests.support.turns import DONE, propose, send
from workflow_copilot.encryption import decrypt
from workflow_copilot.server import admin as changes
from workflow_copilot.settings import SettingsError, flag, load_settings
from workflow_copilot.store import organizations, usage
from workflow_copilot.v1 import admin_pb2 as pb
from workflow_copilot.v1.copilot_pb2 import AcceptProposalRequest, DeleteChatRequest
from workflow_copilot.v1.event_pb2 import StreamEventsRequest

METHODS = pb.DESCRIPTOR.services_by_name["AdminService"].methods


@pytest.fixture
async def service(start):
    return await start(operator_key=SECRET)


@pytest.fixture
async def either_service(start, database_url):
    return await start(database_url, operator_key=SECRET, encryption_key="e" * 32)


async def pages(service, method, field, **fields):
    found, token = [], ""
    while True:
        page = await admin(service, method, page_size=2, page_token=token, **fields)
        found += getattr(page, field)
        if not (token := page.next_page_token):
            return found


async def statuses(service, metadata):
    return {await status_of(service, method, metadata) for method in METHODS}


async def test_it_is_closed_when_there_is_no_operators_key(start):
    service = await start(allow_unauthenticated=True)
    for metadata in ((), OPERATOR, [("x-api-key", "")]):
        assert await statuses(service, metadata) == {"PERMISSION_DENIED"}
    with refused("PERMISSION_DENIED", "ADMIN_CLOSED"):
        await admin(service, "ListKeys")


async def test_nothing_stands_in_for_the_operators_key(start):
    service = await start(operator_key=f"{SECRET}, {NEXT_SECRET}\n", organization_header="x-org")
    for metadata in ((), await new_key(service), [("x-org", "default")], [("x-api-key", SECRET[:-1])]):
        assert await statuses(service, metadata) == {"UNAUTHENTICATED"}
    assert await statuses(service, [("authorization", f"Bearer {NEXT_SECRET}")]) == {
        "OK",
        "INVALID_ARGUMENT",
        "NOT_FOUND",
    }


async def test_the_operator_is_no_organization_and_nobody_is_anonymous(service):
    for metadata in ((), OPERATOR):
        with refused("UNAUTHENTICATED", "UNAUTHENTICATED"):
            await service.workflows.ListWorkflows(LIST, metadata=metadata)
    await admin(service, "ListKeys")
    await service.workflows.ListWorkflows(LIST, metadata=await new_key(service))
    await admin(service, "ListKeys")
    assert not service.resources.tenants.are_several


@pytest.mark.parametrize("key", ["hunter2", f"{SECRET},hunter2", ",", "hunter2é" * 5])
def test_a_weak_operators_key_is_refused_and_not_quoted(key):
    with pytest.raises(SettingsError, match=r"--operator-key.*32") as caught:
        load_settings(operator_key=key)
    assert "hunter2" not in str(caught.value)


async def test_settings_hold_at_once_and_null_unsets_one(either_service):
    service = either_service
    with refused("NOT_FOUND", "ORGANIZATION_NOT_FOUND"):
        await admin(service, "GetOrganization", organization="acme")
    given = {"max_concurrent_turns": 0, "daily_token_quota": 5_000_000_000, "screenshots": False, "extra_rules": "é\0"}
    assert await update(service, **given) == given | {"activity_status": True}
    key = await new_key(service)
    with refused("RESOURCE_EXHAUSTED", "TOO_MANY_TURNS"):
        await send(service, "/help", metadata=key)
    assert "max_concurrent_turns" not in await update(service, max_concurrent_turns=None, activity_status=False)
    await send(service, "/help", metadata=key)
    assert (await update(service, activity_status=None))["activity_status"] is True


async def test_a_wrong_setting_is_named_and_nothing_is_stored(service):
    for wrong in [
        {"name": "rival"},
        {"daily_quota": 1},
        {"daily_token_quota": -1},
        {"daily_token_quota": 1.5},
        {"daily_token_quota": 1e300},
        {"daily_token_quota": True},
        {"sync_runs": "no"},
        {"effort": "hard"},
        {"model": ["a"]},
        {"model": "a\0"},
        {"extra_rules": "x" * 200_001},
        {"skyvern_url": "ftp://127.0.0.1", "skyvern_key": "k"},
        {"skyvern_url": NOWHERE},
        {"skyvern_key": "k", "skyvern_key_file": "/k"},
        {"skyvern_key_file": "/k"},
    ]:
        with refused("INVALID_ARGUMENT", "INVALID_FIELD") as refusal:
            await update(service, draft_fixes=True, **wrong)
        assert next(iter(wrong)) in refusal.message
    assert not (await admin(service, "ListOrganizations")).organizations


async def test_a_stored_skyvern_key_is_never_shown_nor_sent_to_a_new_address(start, tmp_path):
    service = await start(operator_key=SECRET, skyvern_key_folder=tmp_path)
    shown = await update(service, skyvern_url=NOWHERE, skyvern_key="hunter2")
    assert shown["skyvern_key"] == "(stored)" and await update(service, **shown) == shown
    stored = (await service.database.read(organizations.get, "acme")).skyvern_key
    assert decrypt(service.resources.settings, stored) == "hunter2"
    for wrong in (
        shown | {"skyvern_url": f"{NOWHERE}/other"},
        {"skyvern_key_file": f"{tmp_path}/../key"},
        {"skyvern_key_file": f"{tmp_path}-other/key"},
    ):
        with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
            await update(service, **wrong)
    assert "skyvern_key" not in await update(service, skyvern_key_file=str(tmp_path / "key"))
    assert await update(service, skyvern_url=None) == {"activity_status": True}


async def test_what_a_newer_replica_stored_survives_a_change(service):
    await service.database.write(organizations.update, "acme", colour="red", effort="utmost")
    assert await update(service, model="m") == {
        "model": "m",
        "effort": "utmost",
        "activity_status": True,
        "colour": "red",
    }


async def test_lists_come_in_pages(either_service):
    names = ["a", "b", "c", "d", "e"]
    for name in [*names, "c"]:
        await new_key(either_service, name)
    assert [found.name for found in await pages(either_service, "ListOrganizations", "organizations")] == names
    assert [key.organization for key in await pages(either_service, "ListKeys", "keys")] == [*names, "c"]
    assert len(await pages(either_service, "ListKeys", "keys", organization="c")) == 2


async def test_a_key_expires_and_its_stream_ends(either_service):
    service, now = either_service, int(time.time())
    for seconds in (0, now - 1, 2**62):
        with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
            await new_key(service, expire_time={"seconds": seconds})
    key = await new_key(service, scope="read", expire_time={"seconds": now + 3600})
    stream = service.events.StreamEvents(StreamEventsRequest(follow=True), metadata=key)
    assert (await stream.read()).events[0].key_created.expire_time.seconds == now + 3600

    await service.database.write(lambda tx: tx.run("UPDATE api_keys SET expire_time = create_time"))
    for call in (stream.read(), service.workflows.ListWorkflows(LIST, metadata=key)):
        with refused("UNAUTHENTICATED", "UNAUTHENTICATED"):
            await call
    assert (await admin(service, "ListKeys")).keys[0].state == pb.KEY_STATE_EXPIRED


async def test_each_change_is_logged_once_in_its_own_organization_with_no_values(either_service):
    service = either_service
    for _ in range(2):
        await update(service, model="private", skyvern_url=NOWHERE, skyvern_key="private")
    key, rival = await new_key(service, scope="read"), await new_key(service, "rival")
    doomed = await admin(service, "CreateKey", organization="acme")
    revoked = await asyncio.gather(*(admin(service, "RevokeKey", key=it) for it in (doomed.secret, doomed.key.key_id)))
    assert revoked[0] == revoked[1] and revoked[0].key.state == pb.KEY_STATE_REVOKED

    (ours,), (theirs,) = [
        await collect(service.events.StreamEvents(StreamEventsRequest(), metadata=whose)) for whose in (key, rival)
    ]
    kinds = [event.WhichOneof("kind") for event in ours.events]
    assert kinds == ["organization_changed", "key_created", "key_created", "key_revoked"] and len(theirs.events) == 1
    assert ours.events[0].organization_changed.settings == ["model", "skyvern_url", "skyvern_key"]
    assert ours.events[3].key_revoked.key_id == doomed.key.key_id
    assert {(event.actor, event.key_id) for event in ours.events} == {("ada", "operator")}
    assert "private" not in str(ours) and doomed.secret not in str(ours)


async def test_usage_counts_turns_accepts_and_each_models_tokens(either_service, model):
    service = either_service
    key, rival = await new_key(service), await new_key(service, "rival")
    proposal = await propose(service, model, metadata=key)
    for _ in range(2):
        await service.copilot.AcceptProposal(AcceptProposalRequest(proposal_id=proposal.proposal_id), metadata=key)
    await service.copilot.DeleteChat(DeleteChatRequest(chat_id=proposal.chat_id), metadata=key)
    await update(service, model="claude-opus-5-6")
    model.play(DONE)
    spent = (await send(service, metadata=key))[-1].completed.usage
    await send(service, "/help", metadata=rival)

    ours, theirs = (await admin(service, "ListUsage")).days
    assert (ours.organization, ours.day) == ("acme", str(datetime.now(UTC).date()))
    assert (ours.turns, ours.accepted_proposals, theirs.turns, theirs.quota_tokens) == (2, 1, 1, 0)
    opus, sonnet = ours.models
    assert (opus.model, sonnet.model) == ("claude-opus-5-6", "claude-sonnet-5-6")
    assert [getattr(opus, kind) for kind in usage.TOKEN_KINDS] == [getattr(spent, kind) for kind in usage.TOKEN_KINDS]
    assert ours.quota_tokens > opus.input_tokens + opus.output_tokens > 0
    assert list((await admin(service, "ListUsage", organization="rival")).days) == [theirs]


async def test_usage_is_paged_between_two_days(either_service):
    rows = [(name, day) for name in ("a", "b") for day in range(5)]
    sql = "INSERT INTO daily_usage (organization, day, model, shard, quota_tokens) VALUES ($1, $2, '', 0, 7)"
    await either_service.database.write(lambda tx: tx.run_many(sql, rows))
    days = await pages(either_service, "ListUsage", "days", first_day="1970-01-02", last_day="1970-01-04")
    assert [(day.organization, day.day, day.quota_tokens) for day in days] == [
        (name, f"1970-01-0{day}", 7) for name in ("a", "b") for day in (2, 3, 4)
    ]
    for wrong in ({"first_day": "03/01/2026"}, {"first_day": "2026-03-02", "last_day": "2026-03-01"}):
        with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
            await admin(either_service, "ListUsage", **wrong)


@pytest.mark.parametrize(
    ("quota", "reason"),
    [
        ("daily_token_quota", "TOKEN_QUOTA_SPENT"),
        ("max_concurrent_turns", "TOO_MANY_TURNS"),
        ("max_versions", "TOO_MANY_VERSIONS"),
    ],
)
async def test_the_meshs_quotas_hold_where_an_organization_has_none_of_its_own(start, model, quota, reason):
    service = await start(operator_key=SECRET, organization_header="x-org", **{f"mesh_{quota}": 0})
    model.play(DONE, DONE, DONE)
    for name in ("acme", "rival"):
        with refused("RESOURCE_EXHAUSTED", reason):
            await send(service, metadata=[("x-org", name)])
    assert (await admin(service, "GetOrganization", organization="acme")).organization.mesh_quotas == {quota: 0}
    await send(service, metadata=await new_key(service, "keyed"))
    await update(service, **{quota: 10**9})
    await send(service, metadata=[("x-org", "acme")])
    await service.stop()
    await send(await start(organization_header="x-org"), metadata=[("x-org", "rival")])


async def test_an_organization_that_only_the_mesh_has_named_is_listed(start):
    service = await start(operator_key=SECRET, organization_header="x-org")
    await send(service, "/help", metadata=[("x-org", "acme")])
    (listed,) = (await admin(service, "ListOrganizations")).organizations
    assert listed == (await admin(service, "GetOrganization", organization="acme")).organization


@pytest.mark.slow
async def test_the_commands_of_the_manual_work_with_no_database(service, tmp_path):
    page = Page("organizations.md")
    await send(service, "/help", metadata=await new_key(service))
    where = {"cwd": tmp_path, "replace": {"localhost:50051": service.address}}
    output = await page.follow(*page.commands, **where, WORKFLOW_COPILOT_OPERATOR_KEY=SECRET)
    changed, _, key, used, _, listed = output.splitlines()
    assert changed == '{"name": "acme", "activity_status": true, "daily_token_quota": 5000000}'
    *_, created, state, name, expires = key.split("\t")
    assert (state, name) == ("active", "backend")
    assert round((datetime.fromisoformat(expires) - datetime.fromisoformat(created)).total_seconds() / 86_400) == 90
    assert json.loads(used)["turns"] == 1 and json.loads(listed) == {"name": "acme", "activity_status": True}
    assert (await admin(service, "ListKeys")).keys[1].state == pb.KEY_STATE_REVOKED
    assert not (tmp_path / "data").exists()

    denied = await piped("keys", "list", "--server", service.address)
    assert denied.code == 1 and "set WORKFLOW_COPILOT_OPERATOR_KEY" in denied.err


def test_every_setting_has_a_row_in_the_manual():
    text = (DOCS / "organizations.md").read_text()
    assert [name for name in changes.SETTINGS if f"`{flag(name)}`" not in text and f"| `{name}`" not in text] == []
