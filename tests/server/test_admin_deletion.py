"""DeleteOrganization erases all of one organization, and nothing of another."""

import asyncio
import threading

import pytest

from tests.released import dumps
from tests.support.admin import LIST, NEW, SECRET, admin, new_key, update
from tests.support.calls import collect, eventually, refused
from tests.support.paths import RELEASED
from tests.support.service import NOWHERE
from tests.support.skyvern import KEY, Fault, Reading
from tests.support.terminal import piped
from tests.support.turns import HANG, WORKFLOW, call, open_turn, read_until, send, set_wait
from workflow_copilot.store import deletion, organizations
from workflow_copilot.testing import Step
from workflow_copilot.v1.event_pb2 import StreamEventsRequest
from workflow_copilot.v1.workflow_pb2 import ImportWorkflowRequest
from workflow_copilot.workflow import load

TABLES = {
    False: "SELECT name FROM sqlite_master WHERE type = 'table'",
    True: "SELECT tablename AS name FROM pg_tables WHERE schemaname = current_schema()",
}
MESH = [("x-org", "acme")]


@pytest.fixture
def fake(skyvern):
    return skyvern


@pytest.fixture
def replica(start, database_url):
    return lambda **settings: start(database_url, operator_key=SECRET, encryption_key=NEW, **settings)


async def rows_of(service, name):
    """How many rows the organization has in each table that the database has. One that names none is an error."""

    async def count(tx):
        counts = {}
        for table in {row["name"] for row in await tx.all(TABLES[service.database.shared])} - {"schema_versions"}:
            column = "name" if table == "organizations" else "organization"
            counts[table] = len(await tx.all(f"SELECT 1 FROM {table} WHERE {column} = $1", name))
        return {table: rows for table, rows in counts.items() if rows}

    return await service.database.read(count)


async def start_test_run(service, model, fake, metadata):
    await update(service, skyvern_url=fake.url, skyvern_key=KEY)
    fake.outcomes = [[Reading("running")]]
    model.play(set_wait(9), call("test_run"))
    stream = open_turn(service, metadata=metadata, allow_test_run=True)
    await eventually(lambda: fake.sent("GET .*/timeline"))
    return stream


@pytest.mark.parametrize(("doomed", "kept"), [("default", "acme"), ("acme", "default")])
async def test_every_kind_of_row_goes_and_no_other_organizations(replica, database_url, model, doomed, kept):
    dump = "sqlite.sql" if database_url.startswith("sqlite") else "postgresql.sql"
    await dumps.load(
        database_url, (RELEASED / "2392ba2" / dump).read_text(encoding="utf-8")
    )  # It has a row in each of its tables.
    model.script = lambda _: Step(fault="stall")
    service = await replica(lease_seconds=1)
    before = await rows_of(service, kept)
    assert await rows_of(service, doomed)
    for _ in range(2):
        await admin(service, "DeleteOrganization", organization=doomed)
        assert await rows_of(service, doomed) == {}
    # The other's own background work goes on, and may add rows or finish with its test runs.
    after = await rows_of(service, kept)
    assert [table for table, rows in before.items() if after.get(table, 0) < rows and table != "test_runs"] == []


async def test_each_table_is_erased_by_name_or_goes_with_one_that_is(service):
    async def parents(tx):
        tables = [row["name"] for row in await tx.all(TABLES[False])]
        sql = "SELECT \"table\" AS parent FROM pragma_foreign_key_list($1) WHERE on_delete = 'CASCADE'"
        return {table: {row["parent"] for row in await tx.all(sql, table)} for table in tables}

    left = await service.database.read(parents)
    erased = {*deletion.TABLES, "workflows", "test_runs", "api_keys", "organizations", "schema_versions"}
    while more := {table for table in left.keys() - erased if left[table] & erased}:
        erased |= more
    assert left.keys() == erased


@pytest.mark.slow
@pytest.mark.parametrize("through_mesh", [False, True])
async def test_its_work_stops_on_every_replica_and_writes_nothing_more(replica, model, fake, through_mesh):
    busy, other = await replica(organization_header="x-org", lease_seconds=3), await replica()
    ours, rival = MESH if through_mesh else await new_key(busy), await new_key(busy, "rival")
    streams = [await start_test_run(busy, model, fake, ours)]
    model.play(HANG, HANG)
    streams.append(open_turn(busy, metadata=ours))
    await read_until(streams[-1], "text_delta")
    theirs = open_turn(busy, metadata=rival)
    await read_until(theirs, "text_delta")
    streams.append(busy.events.StreamEvents(StreamEventsRequest(follow=True), metadata=ours))
    await streams[-1].read()
    own_id = fake.save(load(WORKFLOW))
    await busy.workflows.ImportWorkflow(ImportWorkflowRequest(skyvern_workflow_id=own_id), metadata=ours)
    fake.faults.append(Fault("GET /v1/agents/runs", delay=0.001, until=(deleted := threading.Event())))
    await update(busy, sync_runs=True)
    await eventually(lambda: fake.sent("GET /v1/agents/runs"))

    answers = await asyncio.gather(*(admin(it, "DeleteOrganization", organization="acme") for it in (other, busy)))
    deleted.set()
    for stream in streams:
        with refused("UNAUTHENTICATED", "UNAUTHENTICATED"):
            while await stream.read():
                pass
    (run,) = fake.runs.values()
    assert (run.readings[0].status, fake.live) == ("canceled", [own_id])
    assert not any(answer.scratch_workflow_ids_left for answer in answers) and not theirs.done()
    await busy.stop()
    assert await rows_of(other, "acme") == {}


async def test_while_skyvern_is_down_it_stays_closed_until_a_later_try(replica, model, fake):
    service = await replica(organization_header="x-org")
    stream = await start_test_run(service, model, fake, MESH)
    fake.faults.append(Fault("POST /v1/agents/.*"))
    with refused("UNAVAILABLE", "SKYVERN_UNAVAILABLE"):
        await admin(service, "DeleteOrganization", organization="acme")
    assert (await rows_of(service, "acme")).keys() == {"organizations", "test_runs"}
    for attempt in (collect(stream), send(service, "/help", metadata=MESH)):
        with refused("UNAUTHENTICATED", "UNAUTHENTICATED"):
            await attempt

    fake.faults.clear()
    await admin(service, "DeleteOrganization", organization="acme")
    assert not fake.live and await rows_of(service, "acme") == {}
    await send(service, "/help", metadata=MESH)


async def test_a_scratch_workflow_that_skyvern_keeps_is_named(replica, model, fake):
    service = await replica()
    stream = await start_test_run(service, model, fake, await new_key(service))
    fake.faults.append(Fault("POST /v1/agents/.*", 403))
    answer = await admin(service, "DeleteOrganization", organization="acme")
    assert answer.scratch_workflow_ids_left == fake.live != [] and await rows_of(service, "acme") == {}
    stream.cancel()


@pytest.mark.slow
async def test_the_command_erases_the_last_key_and_the_service_stays_closed(start, database_url, tmp_path):
    service = await start(database_url)
    await service.database.write(organizations.update, "initech", skyvern_url=NOWHERE, skyvern_key_file="/none")
    key = [("x-api-key", await service.database.write(organizations.create_key, "initech"))]
    await send(service, "/help", metadata=key)
    assert (await piped("organizations", "delete", "initech", "--database", database_url)).code == 0

    assert await rows_of(service, "initech") == {}
    assert not [file for file in tmp_path.glob("copilot.sqlite3*") if b"initech" in file.read_bytes()]
    for metadata in ((), key):
        with refused("UNAUTHENTICATED", "UNAUTHENTICATED"):
            await service.workflows.ListWorkflows(LIST, metadata=metadata)
    assert [(await piped(what, "list", "--database", database_url)).out for what in ("keys", "organizations")] == [
        ""
    ] * 2
