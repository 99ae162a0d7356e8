"""A send is ordered with others, and leaves a true record whatever is lost on the way."""

import asyncio
import threading

import pytest
from structlog.testing import capture_logs

from tests.support.calls import collect, eventually, refused
from tests.support.service import Process
from tests.support.skyvern import KEY, UPDATE, Fault
from tests.support.turns import WORKFLOW, stored, update, waiting
from workflow_copilot.catalog import sending
from workflow_copilot.skyvern import client
from workflow_copilot.store.database import storage_full
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.v1.account_pb2 import ListReleasesRequest, RollBackWorkflowRequest
from workflow_copilot.v1.event_pb2 import StreamEventsRequest
from workflow_copilot.workflow import load


def waits(skyvern, skyvern_id):
    return [version["workflow_definition"]["blocks"][1]["wait_sec"] for version in skyvern.versions[skyvern_id]]


def in_skyvern(skyvern, *seconds):
    skyvern_id = None
    for each in seconds:
        skyvern_id = skyvern.save(load(waiting(each)), skyvern_id)
    return skyvern_id


async def imported(service, skyvern_id, *later):
    """The workflow's id. It has a stored version for each of the `later` waits."""
    request = pb.ImportWorkflowRequest(skyvern_workflow_id=skyvern_id)
    workflow_id = (await service.workflows.ImportWorkflow(request)).workflow.workflow_id
    for base, seconds in enumerate(later, 1):
        await update(service, workflow_id, waiting(seconds), base)
    return workflow_id


def publish(service, workflow_id, version=0):
    request = pb.PublishWorkflowRequest(workflow_id=workflow_id, version=version, note="Mine")
    return service.workflows.PublishWorkflow(request, metadata=[("x-actor", "ana")])


async def published(service):
    """Skyvern's version and the actor of each publish in the event log."""
    pages = await collect(service.events.StreamEvents(StreamEventsRequest()))
    events = [event for page in pages for event in page.events if event.HasField("workflow_published")]
    return [(event.workflow_published.skyvern_version, event.actor) for event in events]


def hold_write(skyvern, *, is_saved):
    """Holds the next write, before or after it takes effect. Gives events for its arrival and its release."""
    arrived, go_on, answer = threading.Event(), threading.Event(), skyvern.answer

    def held(line, *rest):
        if arrived.is_set() or line.startswith("GET"):
            return answer(line, *rest)
        result = answer(line, *rest) if is_saved else None
        arrived.set()
        go_on.wait(30)
        return result or answer(line, *rest)

    skyvern.answer = held
    return arrived, go_on


@pytest.mark.slow
@pytest.mark.parametrize("gives_up", [False, True], ids=["waited for", "given up on"])
async def test_a_slow_send_does_not_land_after_a_later_one(start, database_url, skyvern, gives_up):
    one = await start(database_url, skyvern_url=skyvern.url, skyvern_timeout_seconds=1 if gives_up else 30)
    other = await start(database_url, skyvern_url=skyvern.url) if database_url.startswith("postgres") else one
    workflow_id = await imported(one, skyvern_id := in_skyvern(skyvern, 5), 7, 8)
    skyvern.checks_version = False
    arrived, go_on = hold_write(skyvern, is_saved=False)
    slow = asyncio.ensure_future(publish(one, workflow_id, 2))
    await eventually(arrived.is_set)
    if gives_up:
        with refused("UNAVAILABLE", "SKYVERN_UNAVAILABLE"):
            await slow
    reads = len(skyvern.sent("GET .*"))
    later = asyncio.ensure_future(publish(other, workflow_id, 3))
    await eventually(lambda: len(skyvern.sent("GET .*")) > reads + 1)  # It has looked twice for the first send's end.
    assert waits(skyvern, skyvern_id) == [5]
    go_on.set()
    await asyncio.gather(later, *([] if gives_up else [slow]))
    assert waits(skyvern, skyvern_id) == [5, 7, 8] and await published(one) == [(2, "ana"), (3, "ana")]
    with refused("ABORTED", "SKYVERN_COPY_CHANGED"):
        await publish(one, workflow_id, 2)


async def test_a_caller_that_leaves_still_gets_its_release_recorded(connected, skyvern):
    workflow_id = await imported(connected, in_skyvern(skyvern, 5), 7)
    arrived, go_on = hold_write(skyvern, is_saved=True)
    call = publish(connected, workflow_id)
    await eventually(arrived.is_set)
    call.cancel()
    go_on.set()
    assert await eventually(lambda: published(connected)) == [(2, "ana")]


async def test_a_send_that_fails_after_its_caller_left_is_only_a_warning(connected, skyvern):
    workflow_id = await imported(connected, in_skyvern(skyvern, 5), 7)
    skyvern.faults.append(Fault(UPDATE, status=400, until=(go_on := threading.Event())))
    with capture_logs() as logs:
        call = publish(connected, workflow_id)
        await eventually(lambda: skyvern.sent(UPDATE))
        call.cancel()
        await published(connected)  # Once this later call is answered, the service has seen the cancellation.
        go_on.set()
        (line,) = await eventually(lambda: [line for line in logs if "its caller left" in line["event"]])
    assert line["log_level"] == "warning"


@pytest.mark.slow
@pytest.mark.parametrize("is_new", [False, True], ids=["an update", "a new workflow"])
async def test_a_send_whose_service_was_killed_is_recorded_by_the_next(
    start, database_url, skyvern, monkeypatch, is_new
):
    monkeypatch.setattr(sending, "SETTLE_EVERY_SECONDS", 0.05)
    async with Process(database_url, env={"SKYVERN_API_KEY": KEY}, skyvern_url=skyvern.url) as doomed:
        if is_new:
            created = await doomed.workflows.CreateWorkflow(pb.CreateWorkflowRequest(yaml=waiting(7)))
        workflow_id = created.workflow.workflow_id if is_new else await imported(doomed, in_skyvern(skyvern, 5), 7)
        arrived, go_on = hold_write(skyvern, is_saved=True)
        call = publish(doomed, workflow_id)
        await eventually(arrived.is_set)
        await doomed.kill()
    call.cancel()
    go_on.set()
    service = await start(database_url, skyvern_url=skyvern.url)
    assert await eventually(lambda: published(service)) == [(1 if is_new else 2, "ana")]
    (release, *_) = (await service.account.ListReleases(ListReleasesRequest(workflow_id=workflow_id))).releases
    assert (release.actor, release.note) == ("ana", "Mine")
    assert (await publish(service, workflow_id)).outcome == pb.PUBLISH_OUTCOME_UNCHANGED
    assert len(skyvern.sent("(POST|PUT) .*")) == 1


async def test_anothers_save_is_not_taken_for_a_send_that_failed(connected, skyvern):
    workflow_id = await imported(connected, skyvern_id := in_skyvern(skyvern, 5), 7)
    skyvern.faults.append(Fault(UPDATE, times=1))
    with refused("UNAVAILABLE", "SKYVERN_UNAVAILABLE"):
        await publish(connected, workflow_id)
    skyvern.save(load(waiting(9)), skyvern_id)
    with refused("ABORTED", "SKYVERN_COPY_CHANGED"):
        await publish(connected, workflow_id)
    assert await published(connected) == []


async def test_on_a_full_disk_the_answer_says_what_became_of_skyvern(connected, skyvern, monkeypatch):
    workflow_id = await imported(connected, skyvern_id := in_skyvern(skyvern, 5), 7)
    write, is_full = connected.database.write, lambda: True

    async def write_unless_full(*arguments, **options):
        if is_full():
            raise storage_full()
        return await write(*arguments, **options)

    monkeypatch.setattr(connected.database, "write", write_unless_full)
    with refused("RESOURCE_EXHAUSTED", "STORAGE_FULL"):
        await publish(connected, workflow_id)
    assert waits(skyvern, skyvern_id) == [5]

    is_full = lambda: waits(skyvern, skyvern_id) == [5, 7]  # noqa: E731
    result = await publish(connected, workflow_id)
    assert result.record_pending and result.revision.skyvern_version == 2
    is_full = lambda: False  # noqa: E731
    assert (await publish(connected, workflow_id)).outcome == pb.PUBLISH_OUTCOME_UNCHANGED
    assert await published(connected) == [(2, "ana")]


async def test_numbers_that_skyverns_copilot_reserved_are_no_race(connected, skyvern):
    workflow_id = await imported(connected, skyvern_id := in_skyvern(skyvern, 5), 7)
    save = skyvern.save
    skyvern.gaps |= {(skyvern_id, 2), (skyvern_id, 3)}
    skyvern.save = lambda document, _: save(document, save(load(WORKFLOW), save(load(WORKFLOW), skyvern_id)))
    result = await publish(connected, workflow_id)
    assert (result.revision.skyvern_version, result.raced) == (4, False)


# Rolling back


async def fresh_database(command, start, skyvern, folder):
    folder.mkdir()
    command.server = (await start(f"sqlite:///{folder}/copilot.sqlite3", skyvern_url=skyvern.url)).address


async def test_a_rollback_from_a_fresh_database_never_brings_the_bad_version_back(command, start, skyvern, tmp_path):
    skyvern_id = in_skyvern(skyvern, 3, 4, 9, 4, 8)  # The 9 was rolled back long ago.
    for number, status in enumerate([0, 0, 1]):
        await fresh_database(command, start, skyvern, tmp_path / str(number))
        await command("rollback", skyvern_id, status=status)
    assert waits(skyvern, skyvern_id)[5:] == [4, 3]


@pytest.mark.parametrize("flags", [[], ["--force"]])
@pytest.mark.parametrize("by", ["file", "file, on a fresh database", "id"])
async def test_a_rollback_whose_answer_was_lost_is_not_done_twice(command, start, skyvern, tmp_path, by, flags):
    skyvern_id, file = in_skyvern(skyvern, 3, 4, 9), tmp_path / "report.yaml"
    await command("import", skyvern_id, file)
    target = skyvern_id if by == "id" else file
    skyvern.faults.append(Fault(UPDATE, lose_answer=True, times=1))
    assert "will not roll back twice" in (await command("rollback", target, status=1)).stderr
    if "fresh" in by:
        await fresh_database(command, start, skyvern, tmp_path / "fresh")
    assert "back to 2" in (await command("releases", skyvern_id)).stdout or "fresh" in by
    assert "Nothing to roll back" in (await command("rollback", target, *flags)).stdout
    assert waits(skyvern, skyvern_id) == [3, 4, 9, 4] and (by == "id" or "wait_sec: 4" in file.read_text())
    await command("rollback", target)
    assert waits(skyvern, skyvern_id) == [3, 4, 9, 4, 3]


async def test_versions_that_are_too_large_together_can_be_listed_and_rolled_back(connected, skyvern, monkeypatch):
    monkeypatch.setattr(client, "MAX_ANSWER_BYTES", 3000)
    workflow_id = await imported(connected, skyvern_id := in_skyvern(skyvern, *range(1, 30)))
    skyvern.gaps.add((skyvern_id, 28))
    history = (await connected.account.ListReleases(ListReleasesRequest(workflow_id=workflow_id, page_size=3))).releases
    assert [(release.skyvern_version, len(release.changes)) for release in history] == [(29, 1), (27, 1), (26, 1)]
    await connected.account.RollBackWorkflow(RollBackWorkflowRequest(workflow_id=workflow_id))
    assert waits(skyvern, skyvern_id)[-1] == 27 and "wait_sec: 27" in (await stored(connected, workflow_id)).yaml
