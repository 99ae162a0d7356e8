"""What the tests of the page around the chat share."""

import asyncio
import contextlib
import uuid

from tests.interop.panel.browser import NARROW, WIDE
from tests.support.runs import ran, run_of
from tests.support.turns import WORKFLOW
from workflow_copilot.v1.activity_pb2 import RecordRunRequest
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest

SCROLLS_SIDEWAYS = """() => [...document.querySelectorAll("html, .sidebar, .head, .body, .log")]
    .filter((part) => part.scrollWidth > part.clientWidth).map((part) => ["scrolls sideways", part.className])"""


async def faults_in_every_look(tab):
    """What axe finds and what is too wide, in light and dark, wide and narrow."""
    faults, size_before = [], tab.page.viewport_size
    for size, scheme in ((WIDE, "light"), (WIDE, "dark"), (NARROW, "dark"), (NARROW, "light")):
        await tab.page.set_viewport_size(size)
        await tab.page.emulate_media(color_scheme=scheme)
        faults += await tab.accessibility_faults() + await tab.page.evaluate(SCROLLS_SIDEWAYS)
    await tab.page.set_viewport_size(size_before)
    return faults


@contextlib.asynccontextmanager
async def held(tab, method):
    """Holds the page's next call of a method until the block is left. Yields a function that waits for that call."""
    arrived, released = asyncio.Event(), asyncio.Event()

    async def hold(route):
        arrived.set()
        await released.wait()
        await route.continue_()

    await tab.page.route(f"**/{method}", hold, times=1)
    yield arrived.wait
    released.set()


async def lose_answer(tab, method):
    """The service gets the page's next call of a method, and the page never hears."""

    async def forward(route):
        await route.fetch()
        await route.abort()

    await tab.page.route(f"**/{method}", forward, times=1)


async def second_click(tab, box):
    """The second click of a slow double click, on whatever is in that place by now."""
    await tab.page.mouse.move(box["x"] + 9, box["y"] + 9)
    await tab.page.mouse.down(click_count=2)
    await tab.page.mouse.up(click_count=2)


async def create(service, title="Report", text=WORKFLOW):
    request = CreateWorkflowRequest(yaml=text.replace("Report", title))
    return (await service.workflows.CreateWorkflow(request)).workflow.workflow_id


async def fail(service, workflow_id, reason="The table was empty", **fields):
    """Records a failed run, and returns its incident's id."""
    block = ran("pause", "failed", failure_reason=reason)
    run = run_of(block, **{"run_id": uuid.uuid4().hex, "error": reason, "workflow_id": workflow_id} | fields)
    return (await service.activity.RecordRun(RecordRunRequest(run=run))).run.incident_id
