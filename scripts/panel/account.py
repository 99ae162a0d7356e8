"""The demo's Skyvern account: its workflows, and the runs that they have had in the last days."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from scripts.panel import runs
from scripts.panel.page import EXAMPLES
from tests.support.portal import RecordedRun
from tests.support.skyvern import FakeSkyvern, Reading
from workflow_copilot.json_input import Json
from workflow_copilot.workflow import load
from workflow_copilot.workflow.model.fallbacks import MODEL_DRIVEN_TYPES

STEP_SECONDS, STEP_TOKENS = 9, 4200
"""About what one step of Skyvern's model takes in the made-up runs."""

Blocks = list[Json] | RecordedRun


@dataclass(frozen=True)
class Story:
    """A workflow, and what has become of its runs."""

    text: str
    past: list[tuple[float, Json, Blocks]]
    """For each run, how many hours ago it ended, its inputs and its blocks."""
    today: Callable[[Json, bool], Blocks]
    """Makes a new run from its inputs, and from whether an edit has been published, which is taken for a fix."""

    @property
    def title(self) -> str:
        return load(self.text)["title"]


def _story(file: str, make: Callable[..., Blocks], today: Callable[[Json, bool], Blocks], *past: tuple) -> Story:
    """Each of `past` is the hours since a run, its inputs, and then any further arguments of `make`."""
    made = [(hours, inputs, make(inputs, *world)) for hours, inputs, *world in past]
    return Story((EXAMPLES / file).read_text(), made, today)


def stories() -> list[Story]:
    def shop(name: str) -> Json:
        return {"shop": f"https://{name}.shop.example"}

    portal = {"site": "https://portal.example", "word": "Tr0ub4dor-sample", "supplier": "Borealis"}
    return [
        _story(
            "invoices.yaml",
            runs.download_invoices,
            runs.download_invoices,
            (7, {"portal_url": "https://billing.example.com", "month": "2026-03"}),
        ),
        _story(
            "replay/orders.yaml",
            runs.ship_orders,
            lambda inputs, is_fixed: runs.ship_orders(inputs, True, is_fixed),
            *[(hours, shop(name)) for hours, name in [(31, "north"), (28, "south")]],
            *[(hours, shop(name), True) for hours, name in [(9, "north"), (6, "south"), (3, "east"), (0.4, "west")]],
        ),
        _story(
            "panel/workflows/refunds.yaml",
            runs.refund_parcels,
            lambda inputs, is_fixed: runs.refund_parcels(inputs, True, is_fixed),
            (26, {"depot": "leeds"}),
            *[(hours, {"depot": depot}, True) for hours, depot in [(8, "york"), (5, "hull"), (2, "derby")]],
        ),
        _story(
            "panel/workflows/bills.yaml",
            runs.bill_orders,
            lambda inputs, _: runs.bill_orders(inputs),
            (30, {"customer": "alder"}),
            (27, {"customer": "birch"}),
            (4.6, {"customer": "cedar"}, 2),
            (4.5, {"customer": "elm"}, 0),
            (4.3, {"customer": "hazel"}, 0),
            (4.1, {"customer": "larch"}, 1),
        ),
        _story(
            "panel/workflows/prices.yaml",
            runs.collect_prices,
            lambda inputs, is_fixed: runs.collect_prices(inputs, not is_fixed),
            *[(136 - 10 * index, {"list": f"L-{index + 20}"}, index >= 12) for index in range(14)],
        ),
        _story(
            "panel/workflows/balance.yaml",
            runs.read_balance,
            lambda inputs, _: runs.read_balance(inputs),
            (75, {}, "sign_in"),
            (58, {}, "read_balance"),
            (50, {}),
            (34, {}, "read_balance"),
            (25, {}),
        ),
        _story(
            "pages/invoice.yaml",
            runs.post_invoice,
            lambda inputs, _: runs.post_invoice(inputs),
            *[(49 - 24 * index, portal | {"number": number}) for index, number in enumerate(runs.INVOICES)],
        ),
    ]


class DemoSkyvern(FakeSkyvern):
    """The tests' stand-in for Skyvern on loopback, with the demo's account in it."""

    def __init__(self) -> None:
        super().__init__()
        self.stories = {self.save(load(story.text)): story for story in stories()}
        for skyvern_id, story in self.stories.items():
            for hours, inputs, blocks in story.past:
                self._record(self.add_run(skyvern_id, parameters=inputs), blocks, timedelta(hours=hours))

    def _start(self, request: Json) -> Json:
        started, skyvern_id = super()._start(request), request["workflow_id"]
        blocks = self.stories[skyvern_id].today(request.get("parameters", {}), len(self.versions[skyvern_id]) > 1)
        self._record(started["run_id"], blocks, timedelta())
        return started

    def _record(self, run_id: str, blocks: Blocks, age: timedelta) -> None:
        """Give a run its blocks, its times and its model's steps. It ends as its last block does."""
        run, end = self.runs[run_id], datetime.now(UTC).replace(tzinfo=None) - age
        if isinstance(blocks, RecordedRun):
            run.artifacts, blocks = blocks.artifacts, blocks.timeline[::-1]
        start = end - (self._time(blocks, end) - end)  # The first pass only finds how long the run takes.
        self._time(blocks, start)
        run.created_at, run.started_at, run.finished_at = _written(start), _written(start), _written(end)
        last = blocks[-1]["block"]
        reason = last["failure_reason"]
        error = reason and f"{last['block_type']} block failed. failure reason: {reason}"
        run.readings = [Reading(last["status"], blocks[::-1], error)]

    def _time(self, blocks: list[Json], now: datetime) -> datetime:
        """Let the blocks run one after another from `now`, and return when the last ends."""
        for entry in blocks:
            block, seconds = entry["block"], 0.4
            block["created_at"] = _written(now)
            if block["block_type"] in MODEL_DRIVEN_TYPES and block["task_id"]:
                count = len({action["step_id"] for action in block.get("actions", [])}) or 1
                step = {"status": "completed", "input_token_count": STEP_TOKENS - 300, "output_token_count": 300}
                self.steps[block["task_id"]], seconds = [step] * count, STEP_SECONDS * count
            now = self._time(entry["children"][::-1], now + timedelta(seconds=seconds))
            block["modified_at"] = _written(now)
        return now


def _written(time: datetime) -> str:
    return time.isoformat(timespec="microseconds")
