"""Whatever Skyvern does, the caller gets a typed error that quotes no secret."""

import contextlib
import socket

import pytest

from tests.support.skyvern import KEY, FakeSkyvern, Fault
from workflow_copilot.errors import ServiceError
from workflow_copilot.resources import Resources
from workflow_copilot.settings import Settings
from workflow_copilot.skyvern import client
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.connection import connect
from workflow_copilot.store.organizations import Organization
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.workers.pool import Workers

SECRET = "hunter2-Zq81xLmP"
DOCUMENT = {
    "title": "T",
    "extra_http_headers": {"X-Api-Key": SECRET},
    "workflow_definition": {"parameters": [], "blocks": []},
}


def resources(**settings):
    return Resources(Settings(**settings), None, Workers(1), None)


async def fault_of(url, timeout=10):
    async with contextlib.AsyncExitStack() as stack, Skyvern(url, KEY, timeout, workers := Workers(1)) as skyvern:
        stack.push_async_callback(workers.close)
        with pytest.raises(ServiceError) as caught:
            await skyvern.create_workflow(DOCUMENT, "key")
    return ErrorReason.Name(caught.value.reason).removeprefix("ERROR_REASON_SKYVERN_"), caught.value


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [
        (503, {"error": "database down"}, "UNAVAILABLE"),
        (502, b"<html>Bad gateway</html>", "UNAVAILABLE"),
        (500, {"error": "unexpected"}, "UNAVAILABLE"),
        (429, None, "UNAVAILABLE"),
        (409, {"detail": "still in progress"}, "UNAVAILABLE"),
        (500, {"detail": "a block is a string"}, "REFUSED"),
        (403, {"detail": "bad key"}, "REFUSED"),
        (404, b"", "UNAVAILABLE"),
        (404, {"detail": "Workflow not found. workflow_permanent_id=wpid_1"}, "REFUSED"),
        (422, {"detail": [7]}, "REFUSED"),
        (422, {"detail": "half a pair: \ud83d"}, "REFUSED"),
        (200, b"<html>Sign in</html>", "REFUSED"),
        (200, [], "REFUSED"),
        (200, {"version": "1"}, "REFUSED"),
        pytest.param(200, b"[" * 100_000, "REFUSED", id="deep"),
    ],
)
async def test_an_answer_is_typed(skyvern, status, body, reason):
    skyvern.faults.append(Fault(".*", status, body))
    found, error = await fault_of(skyvern.url)
    assert found == reason
    assert (error.retry_after is not None) == (reason == "UNAVAILABLE")
    assert error.message.encode()


@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("999999", 300), ("soon", 2)])
async def test_retry_after_is_passed_on(skyvern, header, seconds):
    skyvern.faults.append(Fault(".*", headers={"retry-after": header}))
    assert (await fault_of(skyvern.url))[1].retry_after == seconds


async def test_down_slow_and_cut_off_are_retryable(skyvern):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert (await fault_of(f"http://127.0.0.1:{deaf.getsockname()[1]}"))[0] == "UNAVAILABLE"
    skyvern.faults += [Fault(".*", lose_answer=True, times=1), Fault(".*", delay=2)]
    assert (await fault_of(skyvern.url))[0] == "UNAVAILABLE"
    reason, error = await fault_of(skyvern.url, timeout=0.1)
    assert (reason, error.message) == ("UNAVAILABLE", "Skyvern did not answer within 0.1 seconds")


@pytest.mark.parametrize(
    "detail",
    [
        [{"loc": ["body", "title"], "msg": "Bad value", "input": DOCUMENT}],
        f"Bad value [type=string_type, input_value={DOCUMENT!r}, input_type=dict]",
        f"Bad value. Value: {SECRET}. Sent with {KEY}",
    ],
)
async def test_a_refusal_gives_the_reason_without_what_skyvern_echoes(skyvern, detail):
    skyvern.faults.append(Fault(".*", 422, {"detail": detail}))
    _, error = await fault_of(skyvern.url)
    assert "Bad value" in error.message
    assert SECRET not in error.message and KEY not in error.message


async def test_a_redirect_is_not_followed(skyvern):
    with FakeSkyvern() as elsewhere:
        skyvern.faults.append(Fault(".*", 307, headers={"location": f"{elsewhere.url}/v1/workflows"}))
        assert (await fault_of(skyvern.url))[0] == "REFUSED"
        assert not elsewhere.requests


async def test_an_answer_is_bounded(skyvern, monkeypatch):
    monkeypatch.setattr(client, "MAX_ANSWER_BYTES", 1 << 20)
    skyvern.faults.append(Fault(".*", 200, b" " * (2 << 20)))
    assert "larger than 1 MiB" in (await fault_of(skyvern.url))[1].message


@pytest.mark.parametrize("identifier", ["", "..", "wr_1/timeline", "wr_1?x=1", "wr_1%2Ftimeline", "wr 1", "é"])
async def test_an_id_cannot_change_the_path(skyvern, identifier):
    async with Skyvern(skyvern.url, KEY, 10, Workers(1)) as api:
        assert await api.get_run(identifier) is None
    assert not skyvern.requests


async def test_a_key_file_is_read_on_each_use(skyvern, tmp_path):
    path = tmp_path / "key"
    organization = Organization(name="acme", skyvern_url=skyvern.url, skyvern_key_file=str(path))
    with pytest.raises(ServiceError, match="cannot be read"):
        connect(resources(), organization)
    for skyvern.key in ("first", "second"):
        path.write_text(skyvern.key + "\n")
        async with contextlib.aclosing((shared := resources()).http), connect(shared, organization) as api:
            assert await api.list_credentials("", 1) == []


@pytest.mark.parametrize(
    "organization",
    [Organization(name="acme"), Organization(name="default", skyvern_url="http://127.0.0.1:1")],
    ids=["another organization", "another address"],
)
def test_the_services_own_key_goes_nowhere_else(skyvern, organization):
    with pytest.raises(ServiceError) as caught:
        connect(resources(skyvern_url=skyvern.url), organization)
    assert caught.value.reason == ErrorReason.ERROR_REASON_SKYVERN_NOT_CONFIGURED
