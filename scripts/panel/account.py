"""The demo's Skyvern account: its workflows, and the runs that they have had in the last days."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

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


class PastRun(NamedTuple):
    hours_ago: float
    inputs: Json
    blocks: Blocks


@dataclass(frozen=True)
class Story:
    """A workflow, and what has become of its runs."""

    text: str
    past: list[PastRun]
    today: Callable[[Json, bool], Blocks]
    """Makes a new run from its inputs, and from whether an edit has been published, which is taken for a fix."""

    @property
    def title(self) -> str:
        return load(self.text)["title"]


def _text(file: str) -> str:
    return (EXAMPLES / file).read_text()


def _past(hours: float, make: Callable[..., Blocks], inputs: Json, **world: object) -> PastRun:
    return PastRun(hours, inputs, make(inputs, **world))


def stories() -> list[Story]:
    def shop(name: str) -> Json:
        return {"shop": f"https://{name}.shop.example"}

    billing = {"portal_url": "https://billing.example.com", "month": "2026-03"}
    portal = {"site": "https://portal.example", "word": "Tr0ub4dor-sample", "supplier": "Borealis"}
    return [
        Story(_text("invoices.yaml"), [_past(7, runs.download_invoices, billing)], runs.download_invoices),
        Story(
            _text("replay/orders.yaml"),
            [
                _past(31, runs.ship_orders, shop("north")),
                _past(28, runs.ship_orders, shop("south")),
                _past(9, runs.ship_orders, shop("north"), is_moved=True),
                _past(6, runs.ship_orders, shop("south"), is_moved=True),
                _past(3, runs.ship_orders, shop("east"), is_moved=True),
                _past(0.4, runs.ship_orders, shop("west"), is_moved=True),
            ],
            lambda inputs, is_fixed: runs.ship_orders(inputs, is_moved=True, is_fixed=is_fixed),
        ),
        Story(
            _text("panel/workflows/refunds.yaml"),
            [
                _past(26, runs.refund_parcels, {"depot": "leeds"}),
                _past(8, runs.refund_parcels, {"depot": "york"}, is_renamed=True),
                _past(5, runs.refund_parcels, {"depot": "hull"}, is_renamed=True),
                _past(2, runs.refund_parcels, {"depot": "derby"}, is_renamed=True),
            ],
            lambda inputs, is_fixed: runs.refund_parcels(inputs, is_renamed=True, is_fixed=is_fixed),
        ),
        Story(
            _text("panel/workflows/bills.yaml"),
            [
                _past(30, runs.bill_orders, {"customer": "alder"}),
                _past(27, runs.bill_orders, {"customer": "birch"}),
                _past(4.6, runs.bill_orders, {"customer": "cedar"}, times_out_after=2),
                _past(4.5, runs.bill_orders, {"customer": "elm"}, times_out_after=0),
                _past(4.3, runs.bill_orders, {"customer": "hazel"}, times_out_after=0),
                _past(4.1, runs.bill_orders, {"customer": "larch"}, times_out_after=1),
            ],
            lambda inputs, _: runs.bill_orders(inputs),
        ),
        Story(
            _text("panel/workflows/prices.yaml"),
            [
                _past(136 - 10 * index, runs.collect_prices, {"list": f"L-{index + 20}"}, is_swapped=index >= 12)
                for index in range(14)
            ],
            lambda inputs, is_fixed: runs.collect_prices(inputs, is_swapped=not is_fixed),
        ),
        Story(
            _text("panel/workflows/balance.yaml"),
            [
                _past(75, runs.read_balance, {}, fails_at="sign_in"),
                _past(58, runs.read_balance, {}, fails_at="read_balance"),
                _past(50, runs.read_balance, {}),
                _past(34, runs.read_balance, {}, fails_at="read_balance"),
                _past(25, runs.read_balance, {}),
            ],
            lambda inputs, _: runs.read_balance(inputs),
        ),
        Story(
            _text("pages/invoice.yaml"),
            [
                _past(49 - 24 * index, runs.post_invoice, portal | {"number": number})
                for index, number in enumerate(runs.INVOICES)
            ],
            lambda inputs, _: runs.post_invoice(inputs),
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
