"""An incident shows how its new runs went, with no sync."""

from tests.support.calls import eventually
from tests.support.reruns import Invoices, states, went
from tests.support.skyvern import Reading
from workflow_copilot.v1 import activity_pb2 as pb


async def test_the_new_runs_are_followed_to_their_ends_and_wrong_data_is_no_success(start, skyvern, database_url):
    quick = {"rerun_interval_seconds": 0.001, "sync_interval_seconds": 0.05}
    invoices = await Invoices.of(await start(database_url, skyvern_url=skyvern.url, **quick), skyvern)
    for number in range(30):
        invoices.ran(f"B-{number + 100}", "")
    for number in range(4):
        invoices.ran(f"B-{number + 200}")
    await invoices.opened()
    assert not (await invoices.incidents())[0].HasField("reruns")

    emptied = went("B-201")
    emptied.timeline[-1]["block"]["output"]["body"]["lines"] = []
    skyvern.outcomes = [[went("B-200")], [emptied], [went("B-202", "read")], [Reading("running")]]
    *_, slow = await invoices.rerun()

    async def shows(**counts):
        return await invoices.counts() == pb.RerunCounts(**counts)

    await eventually(lambda: shows(completed=1, wrong_data=1, failed=1, running=1))
    skyvern.runs[slow.new_run_id].readings = [went("B-203")]
    await eventually(lambda: shows(completed=2, wrong_data=1, failed=1))
    assert len(invoices.started) == 4  # The one that failed again waits for a person.
    *before, failed_again = await invoices.rerun(validate_only=True)
    assert [pb.RerunResult.Name(rerun.result).removeprefix("RERUN_RESULT_") for rerun in before] == [
        "COMPLETED",
        "WRONG_DATA",
        "FAILED",
        "COMPLETED",
    ]
    assert states([failed_again]) == ["READY"]
