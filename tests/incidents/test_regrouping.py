"""The incidents of an earlier release are grouped again, and keep their mutes and chats."""

from unittest.mock import AsyncMock

import pytest

from tests.support.account import Account
from tests.support.calls import eventually
from tests.support.runs import ran, run_of
from tests.support.turns import DONE, send
from workflow_copilot.runs import repository
from workflow_copilot.store import incidents
from workflow_copilot.store.event_log import Author
from workflow_copilot.v1 import activity_pb2 as pb

CAPTCHA, OUTAGE = (
    f"Max retries per step (3) exceeded. Possible failure reasons: {guess}"
    for guess in ("A captcha.", "The task failed due to LLM service errors.")
)


def exists(name):
    return f"HTTP 409: {{'error': \"Customer '{name}' already exists\"}}"


@pytest.fixture
async def account(start, database_url, skyvern):
    return await Account.of(await start(database_url, skyvern_url=skyvern.url), skyvern)


async def record(account, run_id, reason):
    run = run_of(ran("pause", "failed", failure_reason=reason), run_id=run_id, workflow_id=account.workflow_id)
    await account.service.activity.RecordRun(pb.RecordRunRequest(run=run))


async def as_released(account, *groups):
    """Put each group of runs in an incident with an old fingerprint, in place of those that they have."""

    async def write(tx):
        await tx.run("UPDATE run_outcomes SET incident_id = NULL")
        await tx.run("DELETE FROM incidents")
        ids = []
        for number, (run_ids, state, fields) in enumerate(groups):
            old = pb.Incident(workflow_id=account.workflow_id, failed_block_label="pause", cause="Old", **fields)
            row = await incidents.create(tx, "default", f"1:{number}", old)
            await incidents.set_state(tx, row, state, Author())
            await incidents.save(tx, row)
            ids.append(row.incident.incident_id)
            await tx.run("UPDATE run_outcomes SET incident_id = $1 WHERE run_id {in $2}", ids[-1], run_ids)
        return ids

    return await account.service.database.write(write)


async def new_chat(account, model):
    model.script(DONE)
    return (await send(account.service, workflow_id=account.workflow_id))[0].chat_id


@pytest.mark.parametrize("state", [incidents.OPEN, incidents.MUTED, incidents.RESOLVED])
async def test_a_mixed_incident_is_split_and_stays_with_the_run_that_it_explained(account, model, state):
    for run_id, reason in [("a", CAPTCHA), ("b", OUTAGE), ("c", CAPTCHA), ("d", OUTAGE)]:
        await record(account, run_id, reason)
    chat_id = await new_chat(account, model)
    (old,) = await as_released(account, (list("abcd"), state, {"explained_run_id": "a", "chat_id": chat_id}))

    outage, captcha = await account.incidents()
    assert (captcha.incident_id, captcha.chat_id, captcha.sample_run_ids) == (old, chat_id, ["c", "a"])
    assert (outage.chat_id, outage.sample_run_ids, outage.failed_block_label) == ("", ["d", "b"], "pause")
    assert (outage.state, outage.resolve_time) == (captcha.state, captcha.resolve_time) and outage.state == state
    assert "provider" in outage.cause and "captcha" in captcha.cause

    events = await account.changes()
    assert await account.incidents() == [outage, captcha] and await account.changes() == events


async def test_split_incidents_are_joined_with_the_chat_of_one_and_the_mute_of_another(account, model):
    for name in ("Ann", "Bo", "Cy"):
        await record(account, name, exists(name))
    chat_id = await new_chat(account, model)
    groups = [(["Ann"], incidents.MUTED, {}), (["Bo"], incidents.OPEN, {"chat_id": chat_id})]
    _, with_chat, _ = await as_released(account, *groups, (["Cy"], incidents.RESOLVED, {}))
    await record(account, "Di", exists("Di"))  # It comes before the regrouping.

    (joined,) = await account.incidents()
    assert (joined.incident_id, joined.chat_id, joined.state) == (with_chat, chat_id, incidents.MUTED)
    assert (joined.run_count, joined.cause) == (4, "HTTP 409: {error: Customer # already exists}")
    assert (await account.changes()).count("DELETED") == 3
    await record(account, "Ed", exists("Ed"))
    assert [(one.run_count, one.state) for one in await account.incidents()] == [(5, incidents.MUTED)]


async def test_runs_that_were_stored_with_the_random_labels_of_a_tasks_steps_are_joined(account, monkeypatch):
    error = "task_v2 block failed. failure reason: Reached the max number of 5 steps"
    with monkeypatch.context() as released:
        released.setattr(repository, "_texts_of", AsyncMock(return_value=("", set())))
        for suffix in ("aaaaa", "bbbbb"):
            step = ran(f"navigation_{suffix}", "failed", block_type="navigation", failure_reason="Lost")
            run = run_of(step, run_id=suffix, error=error, workflow_id=account.workflow_id)
            await account.service.activity.RecordRun(pb.RecordRunRequest(run=run))
    assert len(await account.incidents()) == 2
    await as_released(account, (["aaaaa"], incidents.OPEN, {}), (["bbbbb"], incidents.OPEN, {}))
    assert [one.run_count for one in await account.incidents()] == [2]


async def test_a_service_regroups_at_its_start_unasked(account, start, database_url):
    for name in ("Ann", "Bo"):
        await record(account, name, exists(name))
    await as_released(account, (["Ann"], incidents.OPEN, {}), (["Bo"], incidents.RESOLVED, {}))
    await account.service.stop()
    service = await start(database_url)

    async def is_joined():
        rows = await service.database.read(lambda tx: tx.all("SELECT state FROM incidents"))
        return [row["state"] for row in rows] == [incidents.OPEN]

    await eventually(is_joined)
