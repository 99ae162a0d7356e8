"""Finds the steps of a run's browser in its timeline, each with the artifacts that show it. Workers run this.

A step is one look at the page, and the actions that Skyvern's model then chose. Whatever else may have used the browser
becomes a step that is `missing`, so that no code is ever judged as if that had not happened.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from workflow_copilot.browser.chain import RecordedPage
from workflow_copilot.json_input import Json
from workflow_copilot.skyvern.capture.pages import Reader, kept_page
from workflow_copilot.skyvern.lenient import as_list, as_mapping, as_text
from workflow_copilot.skyvern.run_json import walk
from workflow_copilot.skyvern.task_v2 import CHILD_RUN, TASK_V2
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.model.blocks import BLOCKS, TASK_TYPES
from workflow_copilot.workflow.model.blocks.browser_state import left_by
from workflow_copilot.workflow.model.blocks.row import Browser
from workflow_copilot.workflow.model.last_page import is_keeper
from workflow_copilot.workflow.model.parts import Block

PAGE, VISIBLE, AFTER, SCREENSHOT = "html_scrape", "visible_elements_id_css_map", "html_action", "screenshot_action"
PROMPT, ANSWER = "llm_prompt", "llm_response_parsed"
ARTIFACT_TYPES = [PAGE, VISIBLE, AFTER, SCREENSHOT, PROMPT, ANSWER]

MAX_PAGES = 100
READING = ("complete", "terminate", "extract", "wait", "null_action")
"""The types of action that leave the page alone."""


@dataclass
class Step:
    """One page of the chain that is to be. `page`, `visible`, `prompt` and `answers` are the ids of artifacts."""

    block: str
    execution: int
    missing: str = ""
    url: str = ""
    goto: str = ""
    follows_gap: bool = False
    actions: list[Json] = field(default_factory=list)
    page: str = ""
    visible: str = ""
    prompt: str = ""
    """A prompt that has the page's address, if nothing else has it."""
    answers: list[str] = field(default_factory=list)
    """The model's answers, where they may tell of more than the timeline does."""
    is_ending: bool = False
    """This is the page after a block's last action."""
    captured: RecordedPage | None = None
    """The whole page, if a test's code captured it."""


def find_steps(timeline: list[Json], folded: list[Json], artifacts: list[Json], ran: WorkflowText | None) -> list[Step]:
    """List a run's steps in order. `folded` is the timeline after `task_v2.fold`, and `ran` is the text, if known."""
    finder = _Finder(timeline, artifacts, ran)
    executions: Counter[str] = Counter()
    for block, _ in walk(folded):
        label = as_text(block.get("label"))
        finder.add_block(block, label, executions[label])
        executions[label] += 1
    return _within_limit(finder.steps)


class _Finder:
    """Collects the `steps` of a run, as it is given each execution of a block in order."""

    def __init__(self, timeline: list[Json], artifacts: list[Json], ran: WorkflowText | None) -> None:
        self.steps: list[Step] = []
        self._written: dict[str, Block] = ran.workflow_or_empty.by_label if ran else {}
        self._blocks = [block for block, _ in walk(timeline)]
        self._by_step: dict[str, list[Json]] = defaultdict(list)
        for item in artifacts:
            self._by_step[as_text(item.get("step_id"))].append(item)
        # A block that is retried gets a new task, and the timeline has only the last one.
        tasks = {as_text(block.get("task_id")) for block in self._blocks}
        self._retried_at = [
            as_text(item.get("created_at"))
            for item in artifacts
            if item["artifact_type"] == AFTER and as_text(item.get("task_id")) not in tasks
        ]
        self._has_made_a_task = False
        self._captured = Reader()

    def add_block(self, block: Json, label: str, execution: int) -> None:
        kind, written = as_text(block.get("block_type")), self._written.get(label)
        start = Step(label, execution)
        if kind == TASK_V2:
            self._add_task_v2(block, start)
        elif kind in TASK_TYPES:
            # The timeline gives a block that has no url the address at which it began.
            opens = kind == "goto_url" or (bool(written.text("url").strip()) if written else None)
            if not self._has_made_a_task and opens is not False:  # The first task opens it only on a blank page.
                opens = None if self.steps else True
            self._add_task(block, start, opens)
        elif (pages := self._captured.pages_of(block, execution)) is not None:
            self.steps += [Step(label, execution, missing=page.missing, captured=page) for page in pages]
        elif why := _why_not_recorded(block, written):
            self._add_missing(start, why)
        self._has_made_a_task |= kind in TASK_TYPES or kind == "code"

    def _add_task_v2(self, block: Json, start: Step) -> None:
        parts = [one for one in self._blocks if one.get("workflow_run_id") == block.get(CHILD_RUN, "")]
        tasks = [part for part in parts if as_text(part.get("block_type")) in TASK_TYPES]
        if not tasks or tasks[0].get("block_type") != "goto_url":
            self._add_missing(start, "Skyvern did not record how this task_v2 block began")
        for task in tasks:
            is_in_loop = bool(task.get("parent_workflow_run_block_id"))  # It may have opened a link of its own.
            self._add_task(task, start, True if task.get("block_type") == "goto_url" else None if is_in_loop else False)

    def _add_task(self, block: Json, start: Step, opens: bool | None) -> None:
        """Add a task's steps. `opens` says whether it began by opening its url, and is None if that is not known."""
        url = as_text(block.get("url"))
        began, ended = as_text(block.get("created_at")), as_text(block.get("modified_at"))
        if block.get("script_run"):
            self._add_missing(start, "Skyvern keeps no pages of a cached script")
        elif any(began <= time <= ended for time in self._retried_at):
            self._add_missing(start, "the block was retried, and Skyvern lists only its last try")
        steps = [self._step(start, actions) for actions in _actions_by_step(block)]
        if block.get("block_type") == "goto_url" and block.get("status") == "completed":
            steps = [Step(start.block, start.execution)]  # It takes no look, so it gets the next block's first page.
        elif not any(step.page for step in steps):
            engine = as_text(block.get("engine"))
            self._add_missing(start, f"Skyvern recorded no pages{', on engine 3.0' * ('3' in engine)}")
            return
        first, last = steps[0], steps[-1]
        first.goto, first.follows_gap = url if opens else "", opens is None
        if opens is False:
            first.url, first.prompt = first.url or url, "" if url else first.prompt
        self.steps += steps
        if any(action.get("action_type") not in READING for action in last.actions):
            self.steps.append(Step(start.block, start.execution, page=self._page_after(last), is_ending=True))

    def _add_missing(self, start: Step, why: str) -> None:
        self.steps.append(Step(start.block, start.execution, missing=why))

    def _step(self, start: Step, actions: list[Json]) -> Step:
        items = self._by_step.get(as_text(actions[0].get("step_id")) or "none", [])
        types = [item["artifact_type"] for item in items]
        before = items[: next((index for index, kind in enumerate(types) if kind in (SCREENSHOT, AFTER)), len(items))]
        addresses = (as_text(as_mapping(action.get("skyvern_element_data")).get("page_url")) for action in actions)
        step = Step(start.block, start.execution, url=next(filter(None, addresses), ""), actions=actions)
        step.page, step.visible = _last(before, PAGE), _last(before, VISIBLE)
        step.prompt = "" if step.url else _last(before, PROMPT)
        # The timeline leaves out which key was pressed, and what Skyvern chose in a menu that a click opened.
        # Choosing one takes at least two more answers than the plan and the check of the goal.
        answers = [item["artifact_id"] for item in items if item["artifact_type"] == ANSWER]
        kinds = {as_text(action.get("action_type")) for action in actions}
        step.answers = answers if "keypress" in kinds or ("click" in kinds and len(answers) > 2) else []
        return step

    def _page_after(self, step: Step) -> str:
        """Return the id of the HTML that was saved after a step's last action. It follows that action's screenshot."""
        items = self._by_step.get(as_text(step.actions[0].get("step_id")) or "none", [])
        acted = max(index for index, action in enumerate(step.actions) if action.get("action_type") not in READING)
        screenshots = [action.get("screenshot_artifact_id") for action in step.actions[acted:]]
        start = next((index for index, item in enumerate(items) if item["artifact_id"] in screenshots), len(items))
        return _last(items[start:], AFTER)


def _last(artifacts: list[Json], kind: str) -> str:
    return next((str(item["artifact_id"]) for item in reversed(artifacts) if item["artifact_type"] == kind), "")


def _why_not_recorded(block: Json, written: Block | None) -> str:
    """Say why nothing is known of what a block that is no task did in the browser, or return "" if it did nothing."""
    kind = as_text(block.get("block_type"))
    if kind == "human_interaction":
        return "a person may have used the browser"
    if is_keeper(written) if written else kept_page(block):
        return ""
    if kind in ("code", "workflow_trigger"):
        may_have = written is None or Browser.PAGE in left_by(written) or block.get("actions")
        return f"Skyvern keeps no pages of a {kind} block" if may_have else ""
    return "" if kind in BLOCKS else "the block is of a type that is not known"


def _actions_by_step(block: Json) -> Iterator[list[Json]]:
    def order(action: Json) -> tuple[int, ...]:
        return tuple(n if isinstance(n := action.get(key), int) else 0 for key in ("step_order", "action_order"))

    by_step: dict[str, list[Json]] = defaultdict(list)
    # A step that is tried again keeps its order, so the timeline's own, which is newest first, decides between those.
    for action in sorted(map(as_mapping, reversed(as_list(block.get("actions")))), key=lambda one: order(one)[0]):
        by_step[as_text(action.get("step_id"))].append(action)
    return (sorted(actions, key=order) for actions in by_step.values())


def _within_limit(steps: list[Step]) -> list[Step]:
    """Leave out each ending that the next step shows too, and keep only the first `MAX_PAGES` pages."""
    kept: list[Step] = []
    room = MAX_PAGES
    for step, following in zip(steps, [*steps[1:], None], strict=False):
        if step.is_ending and following and following.page and not (following.goto or following.follows_gap):
            continue
        room -= bool(step.page or step.captured)
        if room >= 0:
            kept.append(step)
        elif not kept[-1].missing or (kept[-1].block, kept[-1].execution) != (step.block, step.execution):
            kept.append(Step(step.block, step.execution, missing=f"only a run's first {MAX_PAGES} pages are kept"))
    return kept
