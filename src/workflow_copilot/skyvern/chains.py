"""Reads a run's chain of pages from its timeline and artifacts in Skyvern.

What left no usable record is marked, so that code which stands in for it is UNKNOWN. For a block, that is engine 3.0, a
cached script, page code, a human_interaction, an earlier try, or a page that has expired or is too large. An action is
marked if it failed, if its element is in a frame or a shadow root, or if Skyvern chose from a list that scripts draw or
adapted the typed text. So is a hover, an upload, a captcha, a reload, a change of tab, a click by coordinates, and a
scroll that changed the page.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from workflow_copilot.browser import chain, tokens
from workflow_copilot.browser.chain import Action, Chain, RecordedPage, Source
from workflow_copilot.json_input import Json
from workflow_copilot.skyvern import parallel
from workflow_copilot.skyvern.capture.messages import SECRET
from workflow_copilot.skyvern.chain_steps import ARTIFACT_TYPES, Step, find_steps
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.last_page import ADDRESS_IN_PROMPT
from workflow_copilot.skyvern.lenient import as_list, as_mapping, as_text
from workflow_copilot.skyvern.run_json import walk
from workflow_copilot.skyvern.task_v2 import CHILD_RUN
from workflow_copilot.workers.pool import Workers
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.secrets.redact import parse
from workflow_copilot.workflow.simulation.unknown import leaves

MAX_PAGE_BYTES = 4 << 20
MAX_RUN_BYTES = 24 << 20
"""No further artifact of a run is read once this much has been."""

_PLACEHOLDER = re.compile(r"placeholder_[A-Za-z0-9]{4}(?:_\w+)?")
"""What Skyvern's model types in place of a stored secret. The timeline never has the value."""
_SCRAPER_MARKS = re.compile(rf' (?:{chain.STAMP}|style)="[^"]*"')


class Recording(NamedTuple):
    """What was read from Skyvern of one run's pages, with its secrets still in the clear."""

    steps: list[Step]
    contents: Mapping[str, bytes]
    """Each artifact by its id. One that was left out for its size is absent, and one that has expired is empty."""
    blocks: list[Json]


async def fetch(
    workers: Workers, skyvern: Skyvern, run_id: str, timeline: list[Json], folded: list[Json], ran: WorkflowText | None
) -> Recording:
    """Read the artifacts that a run's chain needs. `folded` is `timeline` after `task_v2.fold`. Raises ServiceError."""
    contents: dict[str, bytes] = {}

    async def list_artifacts(owner: str) -> list[Json]:
        return await skyvern.list_artifacts(owner, ARTIFACT_TYPES)

    async def read(artifact_id: str) -> None:
        if sum(map(len, contents.values())) < MAX_RUN_BYTES:
            content = await skyvern.read_artifact(artifact_id, MAX_PAGE_BYTES + 1)
            if len(content) <= MAX_PAGE_BYTES:
                contents[artifact_id] = content

    # The artifacts of a task_v2 are kept with its child run.
    owners = dict.fromkeys([run_id, *filter(None, (as_text(block.get(CHILD_RUN)) for block, _ in walk(folded)))])
    listed = [item for items in await parallel.map_calls(list_artifacts, owners) for item in items]
    steps = await workers.run(find_steps, timeline, folded, listed, ran)
    wanted = (name for step in steps if step.page for name in (step.page, step.visible, step.prompt, *step.answers))
    await parallel.map_calls(read, filter(None, wanted))
    return Recording(steps, contents, [block for block, _ in walk(timeline)])


def build(
    recording: Recording, known: set[str], inputs: Json, typed_passwords: list[str], source: Source = Source.MODEL
) -> Chain:
    """Make a run's chain, with tokens for its secrets and for those in `known`. Workers run this."""
    pages: list[RecordedPage] = []
    for step in recording.steps:
        page = _page(step, recording.contents, pages[-1] if pages else None)
        if pages and not step.captured and _is_passed_by(pages[-1], page):
            before = pages.pop()
            page = page.model_copy(update={"goto": before.goto, "follows_gap": before.follows_gap})
        pages.append(page)
    for index in reversed(range(len(pages))):
        if not (pages[index].html or pages[index].missing):
            pages[index] = _opened_page(pages[index], pages[index + 1 : index + 2])
    sources = {password: f"{tokens.TYPED}.{index}" for index, password in enumerate(typed_passwords)}
    sources |= dict.fromkeys(_secrets_typed(recording.blocks), "") | _stored_secrets(recording.blocks)
    texts = (text for page in pages for text in (page.html, page.goto, *(action.value for action in page.actions)))
    sources |= {found[0]: found[1] for text in texts for found in SECRET.finditer(text)}
    return tokens.hide_secrets(Chain(source=source, pages=tuple(pages)), known, inputs, sources)


def _page(step: Step, contents: Mapping[str, bytes], before: RecordedPage | None) -> RecordedPage:
    from workflow_copilot.skyvern.chain_actions import read_actions  # Only workers need lxml.

    if step.captured:
        follows_gap = step.captured.follows_gap or bool(before and before.missing)
        return step.captured.model_copy(update={"follows_gap": follows_gap})

    def text(artifact_id: str) -> str:
        return contents.get(artifact_id, b"").decode(errors="replace")

    def mapping(artifact_id: str) -> Json | None:
        return found if isinstance(found := parse(text(artifact_id)), dict) else None

    in_prompt = ADDRESS_IN_PROMPT.search(text(step.prompt))
    url = step.url or (in_prompt[1] if in_prompt else "")
    page = RecordedPage(
        block=step.block,
        execution=step.execution,
        url=url or step.goto or (before.url if before else ""),
        url_is_guess=not url,
        html=text(step.page),
        goto=step.goto,
        follows_gap=step.follows_gap or bool(before and before.missing),
    )
    if step.missing:
        return page.as_missing(step.missing)
    if not page.html:
        is_too_large = step.page and step.page not in contents
        why = "the page was too large to keep" if is_too_large else "Skyvern no longer has the page, or never kept it"
        return page.as_missing(why, has_acted=not step.is_ending) if step.actions or step.is_ending else page
    visible = mapping(step.visible)
    actions = read_actions(step.actions, page.html, list(map(mapping, step.answers)))
    return page.model_copy(update={"visible": None if visible is None else tuple(visible), "actions": tuple(actions)})


def _is_passed_by(page: RecordedPage, following: RecordedPage) -> bool:
    """Tell whether a block only waited on a page, or scrolled it to no effect, before it looked again."""
    if (page.block, page.execution) != (following.block, following.execution) or following.goto:
        return False
    if page.missing or following.missing or following.follows_gap or not following.html:
        return False
    if page.actions and all(action == Action(kind="other", value="scrolled") for action in page.actions):
        return _SCRAPER_MARKS.sub("", page.html) == _SCRAPER_MARKS.sub("", following.html)
    return not page.actions


def _opened_page(page: RecordedPage, following: list[RecordedPage]) -> RecordedPage:
    """Fill in the page that a goto_url block opened, which only the next block looked at."""
    if not following or following[0].missing or following[0].goto or following[0].follows_gap:
        return page.as_missing("no block looked at the page that was opened")
    return page.model_copy(update=following[0].model_dump(include={"url", "url_is_guess", "html", "visible", "styles"}))


def _stored_secrets(blocks: list[Json]) -> dict[str, str]:
    """Map each placeholder that Skyvern gave its model to the variable that it stands for, such as `login.password`."""
    given = (leaf for block in blocks for leaf in leaves(as_mapping(block.get("navigation_payload"))))
    return {value: path for path, value in given if _PLACEHOLDER.fullmatch(value)}


def _secrets_typed(blocks: list[Json]) -> Iterator[str]:
    """Yield the placeholders and the one-time codes that were typed."""
    for action in (as_mapping(action) for block in blocks for action in as_list(block.get("actions"))):
        text = as_text(action.get("text"))
        yield from [text] if action.get("totp_timing_info") else _PLACEHOLDER.findall(text)
