"""The HAProxy configuration that we ship, in front of real replicas."""

import asyncio
import contextlib
import itertools
import os
import random
import re
import shutil

import grpc
import pytest

from tests.chaos.audit import audit
from tests.chaos.model import Model
from tests.chaos.users import Ledger, User
from tests.support.calls import collect, eventually
from tests.support.paths import ROOT
from tests.support.ports import free_port
from tests.support.service import Process, Stubs
from tests.support.turns import DONE, kind, open_turn, send
from workflow_copilot.settings import Settings
from workflow_copilot.testing import Step

pytestmark = pytest.mark.slow

CONFIG = ROOT / "deploy/haproxy.cfg"
HAPROXY = shutil.which("haproxy") or shutil.which("haproxy", path="/usr/sbin")
QUIET_SECONDS = 6  # Longer than every timeout of the proxy but those for streams.


@pytest.fixture
async def proxy(tmp_path):
    if not HAPROXY:
        why = "haproxy is not installed"
        pytest.fail(why) if os.environ.get("REQUIRE_HAPROXY") else pytest.skip(why)
    async with contextlib.AsyncExitStack() as stack:

        async def start(first, second, config=CONFIG):
            front = Stubs(f"127.0.0.1:{free_port()}")
            stack.push_async_callback(front.channel.close)
            addresses = {"LISTEN": front.address, "REPLICA_1": first.address, "REPLICA_2": second.address}
            log = tmp_path / f"{front.address}.log"
            with log.open("w") as stream:
                child = await asyncio.create_subprocess_exec(HAPROXY, "-db", "-f", config, env=addresses, stderr=stream)
            stack.push_async_callback(child.wait)
            stack.callback(child.kill)
            front.is_up = lambda name: re.findall(rf"{name} is (UP|DOWN)", log.read_text())[-1:] != ["DOWN"]
            await eventually(front.health)
            return front

        yield start


@pytest.mark.timeout(300)
async def test_a_rolling_restart_under_load_loses_no_turn(proxy, postgres_url, model):
    ledger, numbers, done = Ledger(), itertools.count(), asyncio.Event()
    answer, to_stall = Model(random.Random(1), ledger, fault_rate=0), set()

    def script(request):
        named = {number for number in to_stall if f"Message {number} " in str(request["messages"])}
        to_stall.difference_update(named)
        return Step(fault="stall") if named else answer(request)

    model.script = script

    async def leave_a_turn_running(replica, number):
        """The proxy decides where the other turns run. This one waits on the model until its replica stops."""
        to_stall.add(number)
        user = User([replica.address], ledger, seed=1, drop_rate=0, steer_rate=0)
        users.create_task(user.take_turn(number))
        await eventually(lambda: not to_stall)

    async def work():
        user = User([front.address], ledger, seed=1, drop_rate=0)
        while not done.is_set():
            await user.take_turn(next(numbers))

    async def more_turns():
        wanted = ledger.tally["turns completed"] + 4
        await eventually(lambda: ledger.tally["turns completed"] >= wanted, seconds=60)

    # With so long a lease, only a handover can move a turn in time.
    settings = {"lease_seconds": 600, "model_backoff_seconds": 0.01}
    async with Process(postgres_url, model.url, **settings) as one, Process(postgres_url, model.url, **settings) as two:
        front = await proxy(one, two)
        async with asyncio.TaskGroup() as users:
            for _ in range(4):
                users.create_task(work())
            for name, replica, number in (("replica1", one, 10_005), ("replica2", two, 10_015)):
                await more_turns()
                await leave_a_turn_running(replica, number)
                assert await replica.stop() == 0
                await replica.start()
                await eventually(lambda name=name: front.is_up(name))
            await more_turns()
            done.set()
        takeovers = sum(line["event"] == "took over a turn" for replica in (one, two) for line in replica.logs())

    assert (await audit(postgres_url, ledger)).nonzero() == {}
    assert takeovers >= 2
    assert ledger.tally["streams attached again"] >= 2


async def test_a_quiet_stream_stays_open(proxy, start, model, tmp_path):
    """With plain stubs, which never attach again, and a replica that pings and retires connections meanwhile."""
    replica = await start(keepalive_seconds=1, max_connection_age_seconds=2)
    impatient = tmp_path / "impatient.cfg"
    impatient.write_text(CONFIG.read_text().replace("timeout server 1h", "timeout server 3s"))
    ours, other = await proxy(replica, replica), await proxy(replica, replica, impatient)
    model.script = lambda _: DONE.model_copy(update={"delay": QUIET_SECONDS})

    events, cut = await asyncio.gather(send(ours), collect(open_turn(other)), return_exceptions=True)
    assert kind(events[-1]) == "completed"
    assert isinstance(cut, grpc.aio.AioRpcError)


def test_the_proxy_waits_longer_than_any_turn_is_silent():
    hours = re.findall(r"timeout (?:client|server) (\d+)h", CONFIG.read_text())
    defaults = Settings()
    assert len(hours) == 2
    assert min(map(int, hours)) * 3600 > defaults.max_turn_seconds + defaults.test_run_seconds


async def test_a_replica_that_is_not_ready_gets_no_calls(proxy, start, tmp_path, monkeypatch):
    sick, well = await start(), await start(f"sqlite:///{tmp_path / 'well.sqlite3'}")
    front = await proxy(sick, well)
    monkeypatch.setattr(sick.database, "read", lambda *_: asyncio.Future())  # As a frozen database would.
    await eventually(lambda: not front.is_up("replica1"), seconds=60)
    await eventually(lambda: front.is_up("replica2"))
    assert [await front.health() for _ in range(6)] == [True] * 6
