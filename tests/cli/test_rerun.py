"""`rerun`, with a server and without one."""

import asyncio
import json

import pytest
from typer.testing import CliRunner

from tests.support.reruns import Invoices, went
from tests.support.terminal import piped
from workflow_copilot.cli.commands import rerun


@pytest.mark.slow
async def test_it_says_what_is_held_and_starts_the_rest_with_no_server(connected, skyvern, sqlite_url):
    invoices = await Invoices.of(connected, skyvern)
    posted = invoices.ran("A-1\x1b[2J", "confirm")
    invoices.ran("A-2", "confirm")
    await invoices.opened("confirm")
    await connected.stop()
    own = {"WORKFLOW_COPILOT_DATABASE": sqlite_url, "WORKFLOW_COPILOT_SKYVERN_URL": skyvern.url}

    dry = await piped("rerun", invoices.incident_id, "--dry-run", **own)
    assert dry.code == 1 and "2 runs: 2 held. Nothing was started." in dry.out and "\x1b" not in dry.out
    assert f"{posted}  held\n  Inputs:" in dry.out and "ledger.test/invoices" in dry.out and "Warning:" in dry.out

    skyvern.outcomes = [[went("A-1")]]
    started = await piped("rerun", invoices.incident_id, "--run", posted, "--anyway", posted, **own)
    assert started.code == 0 and f"{posted}  started anyway as wr_" in started.out and len(invoices.started) == 1
    assert "Run again: 1 run: 1 completed" in (await piped("incidents", "--sync", **own)).out


async def test_a_long_batch_takes_several_calls_and_gives_one_answer(start, skyvern, monkeypatch):
    monkeypatch.setattr("workflow_copilot.cli.actions.rerun.CALL_SECONDS", 1)
    invoices = await Invoices.of(await start(skyvern_url=skyvern.url, rerun_interval_seconds=0.7), skyvern)
    run_ids = [invoices.ran(f"A-{number}", "confirm") for number in range(4)]
    await invoices.opened("confirm")
    words = [invoices.incident_id, "--json", "--server", invoices.service.address]
    words += [word for run_id in run_ids[1:] for word in ("--anyway", run_id)]
    result = await asyncio.to_thread(CliRunner().invoke, rerun.app, words, catch_exceptions=False)
    listed = [(one["run_id"], one["state"]) for one in json.loads(result.stdout)["reruns"]]
    assert listed == list(zip(run_ids, ["RERUN_STATE_HELD", *["RERUN_STATE_STARTED"] * 3], strict=True))
    assert result.exit_code == 1 and invoices.started == ["A-1", "A-2", "A-3"]
