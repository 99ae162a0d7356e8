"""Finds, among a run's artifacts in Skyvern, the page as it was when the run failed or ended.

After the step limit, the newest page is the one to which the last action led. Skyvern keeps no address for it, so the
address can be one action old. A block that kept no elements, such as goto_url, gets those of the last block that did.
"""

import contextlib
import re

from workflow_copilot.json_input import Json
from workflow_copilot.media import MEMORY_BYTES, SECONDS, Unreadable, images
from workflow_copilot.skyvern import page
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.run_json import walk
from workflow_copilot.skyvern.task_v2 import CHILD_RUN, TASK_V2
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.workers.pool import CapExceeded, WorkerDied, Workers

# The artifacts that hold the page before a step's actions, the best first. The two trees have only what was visible,
# and only the first has the page's own ids.
BEFORE_A_STEP = ["visible_elements_tree", "visible_elements_tree_in_prompt", "html_scrape"]
AFTER_AN_ACTION = "html_action"
SCREENSHOTS = ["screenshot_final", "screenshot_action", "screenshot_llm"]
PROMPT = "llm_prompt"

MAX_ARTIFACT_BYTES = 8 << 20
MAX_PAGE_CHARS = 2 << 20
HEAD_BYTES = 256 << 10
ADDRESS_IN_PROMPT = re.compile(r"^Current URL: (https?://\S{1,5000})$", re.M)


async def add_artifacts(
    workers: Workers, skyvern: Skyvern, run: Run, timeline: list[Json], failed_index: int | None
) -> None:
    """Add the last page's elements to a run and, if a block failed, the page's title and screenshot.

    A run that has a page already, which its code kept, gets only the screenshot.
    `timeline` is folded, and `failed_index` is the position in it of the block that ended the run. Raises ServiceError.
    """
    if run.page_html and failed_index is None:
        return
    blocks = [block for block, _ in walk(timeline)]
    types = [*BEFORE_A_STEP, AFTER_AN_ACTION, *([] if failed_index is None else [*SCREENSHOTS, PROMPT])]
    listed = await skyvern.list_artifacts(run.run_id, types)
    # The pages of a task_v2 are kept with its child run. Only the last task's can be the last page.
    so_far = blocks if failed_index is None else blocks[: failed_index + 1]
    tasks = [block for block in so_far if block.get("block_type") == TASK_V2 and block.get(CHILD_RUN)]
    if tasks:
        child_run = str(tasks[-1][CHILD_RUN])
        listed += [item | {CHILD_RUN: child_run} for item in await skyvern.list_artifacts(child_run, types)]
    listed.sort(key=lambda item: str(item.get("created_at")))
    if failed_index is None:
        await _add_elements(workers, skyvern, run, listed)
        return

    # Take the failed block's artifacts, or else the latest before it. A later finally block may have signed out.
    position_of = {key: position for position, block in enumerate(blocks) for key in _block_ids(block)}
    by_block: dict[int, list[Json]] = {}
    for item in listed:
        position = next((position_of[key] for key in _block_ids(item) if key in position_of), failed_index)
        if position <= failed_index:
            by_block.setdefault(position, []).append(item)
    latest_first = sorted(by_block.items(), key=lambda pair: -pair[0])

    for position, artifacts in latest_first:
        if not run.page_html and _newest(artifacts, *BEFORE_A_STEP, AFTER_AN_ACTION):
            await _add_elements(workers, skyvern, run, artifacts)
            await _add_title_and_address(skyvern, run, artifacts, is_own=position == failed_index)
            run.page.earlier_block_label = "" if position == failed_index else run.blocks[position].label[:200]
            break
    if screenshot := next(filter(None, (_newest(artifacts, *SCREENSHOTS) for _, artifacts in latest_first)), None):
        await _add_screenshot(workers, run, await skyvern.read_artifact(screenshot["artifact_id"], MAX_ARTIFACT_BYTES))


def _block_ids(block_or_artifact: Json) -> list[str]:
    """Return the ids of a block or an artifact. An artifact belongs to the block that shares one."""
    names = ("task_id", "workflow_run_block_id", CHILD_RUN)
    return [str(key) for name in names if (key := block_or_artifact.get(name))]


def _newest(artifacts: list[Json], *types: str) -> Json | None:
    return next((item for item in reversed(artifacts) if item["artifact_type"] in types), None)


def _last_snapshot_follows_action(artifacts: list[Json]) -> bool:
    """Tell whether the newest snapshot of the page was taken after a browser action, and not before a step.

    The snapshots from before the step are then out of date. This happens when a block runs out of steps.
    """
    newest = _newest(artifacts, *BEFORE_A_STEP, AFTER_AN_ACTION)
    return newest is not None and newest["artifact_type"] == AFTER_AN_ACTION


async def _add_elements(workers: Workers, skyvern: Skyvern, run: Run, artifacts: list[Json]) -> None:
    best_first = [AFTER_AN_ACTION, *BEFORE_A_STEP] if _last_snapshot_follows_action(artifacts) else BEFORE_A_STEP
    content = b""
    for artifact in filter(None, (_newest(artifacts, kind) for kind in best_first)):
        content = await skyvern.read_artifact(artifact["artifact_id"], MAX_ARTIFACT_BYTES) or content
        # HTML can be read though it was cut short, and a tree cannot.
        if content and (len(content) < MAX_ARTIFACT_BYTES or artifact["artifact_type"] == AFTER_AN_ACTION):
            break
    html = content.decode(errors="ignore")
    run.page_html = html if len(html) <= MAX_PAGE_CHARS else await workers.run(page.shorten, html, MAX_PAGE_CHARS)


async def _add_title_and_address(skyvern: Skyvern, run: Run, artifacts: list[Json], is_own: bool) -> None:
    async def beginning(artifact: Json | None) -> str:
        content = await skyvern.read_artifact(artifact["artifact_id"], HEAD_BYTES) if artifact else b""
        return content.decode(errors="ignore")

    run.page.title = page.title_of(await beginning(_newest(artifacts, AFTER_AN_ACTION, "html_scrape")))
    # Skyvern stores no URL with a page. If its agent terminated without acting, that step's prompt has the URL.
    if is_own and run.page.actions and run.page.actions[-1].action_type == "terminate":
        step = (_newest(artifacts, *BEFORE_A_STEP) or {}).get("step_id")
        prompts = (item for item in artifacts if item["artifact_type"] == PROMPT and item.get("step_id") == step)
        is_only_action = len([item for item in artifacts if _is_action_of(item, step)]) <= 1
        if is_only_action and (found := ADDRESS_IN_PROMPT.search(await beginning(next(prompts, None)))):
            run.page.url, run.page.url_may_be_earlier = found[1], False


def _is_action_of(artifact: Json, step_id: object) -> bool:
    return artifact["artifact_type"] == AFTER_AN_ACTION and artifact.get("step_id") == step_id


async def _add_screenshot(workers: Workers, run: Run, content: bytes) -> None:
    if len(content) <= images.SCREENSHOT_BYTES:  # Most are never shown, so they are not decoded yet.
        run.page.screenshot = content
        return
    with contextlib.suppress(Unreadable, CapExceeded, WorkerDied):
        fitted = await workers.run_capped(images.fit_screenshot, content, seconds=SECONDS, memory_bytes=MEMORY_BYTES)
        run.page.screenshot = fitted.content
