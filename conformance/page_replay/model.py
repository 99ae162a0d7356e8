"""Skyvern's model, scripted to drive the flows.

It keeps no state. It knows a block by its goal, takes the run's inputs from that goal, and finds elements and data in
the page as Skyvern's prompt shows it.
"""

import re
import time
from collections.abc import Sequence
from typing import Any, ClassVar

import lxml.html

from conformance import browser_model
from conformance.page_replay.flows import FLOWS, Move, Step
from conformance.testbed import Json

_ELEMENTS = re.compile(r"(?s)(?:Clickable elements|Elements on the page|Option list):\n(?:```\n)?(.*?)\n```")


class FlowModel(browser_model.BrowserModel):
    steps: ClassVar[Sequence[Step]] = [step for flow in FLOWS.values() for step in flow.steps]
    prompts: ClassVar[list[str]] = []
    """What it was asked, but for the captions of blocks, which Skyvern asks for once and then remembers."""
    seconds: ClassVar[float] = 0
    """How long it takes over each of those."""

    def answer(self, prompt: str) -> Any:
        if browser_model.asks_for_a_description(prompt):
            return browser_model.answer(prompt)
        self.prompts.append(prompt)
        time.sleep(self.seconds)
        found, elements = _step_of(prompt, self.steps), _ELEMENTS.findall(prompt)
        if not found or not elements:
            return browser_model.answer(prompt)
        step, inputs = found
        page = lxml.html.fromstring(f"<html><body>{elements[-1]}</body></html>")
        if step.rows:
            return {"rows": [_record(step, row, inputs) for row in page.xpath(step.rows)]}
        if step.read:
            return _record(step, page, inputs)
        if "\nOption list:" in prompt:
            return _option(step, page, inputs)
        arrived = bool(step.until and page.xpath(step.until, **inputs))
        actions = [_action("COMPLETE", "The goal is reached.")] if arrived else _plan(step, page, inputs)
        return {"user_goal_achieved": arrived, "page_info": "", "thoughts": "", "action_plan": "", "actions": actions}


def _step_of(prompt: str, steps: Sequence[Step]) -> tuple[Step, dict[str, str]] | None:
    for step in steps:
        parts = re.split(r"\{\{ (?:\w+\.)?(\w+) \}\}", step.goal)
        pattern = "".join(f'(?P<{part}>[^"]+)' if n % 2 else re.escape(part) for n, part in enumerate(parts))
        if goal := re.search(pattern, prompt):
            return step, goal.groupdict()
    return None


def _record(step: Step, element: Any, inputs: dict[str, str]) -> Json:
    return {key: _read(element, path, inputs) for key, path in step.read.items()}


def _read(page: Any, path: str, inputs: dict[str, str]) -> str | list[str]:
    found = page.xpath(path, **inputs)
    return [text.strip() for text in found] if isinstance(found, list) else found.strip()


def _option(step: Step, page: Any, inputs: dict[str, str]) -> Json:
    label = next(move.text for moves in step.moves for move in moves if move.kind == "SELECT_OPTION").format(**inputs)
    index = int(page.xpath("//option[normalize-space()=$label]/@index", label=label)[0])
    return {"reasoning": "The goal asks for it.", "confidence_float": 1.0, "value": label, "index": index}


def _plan(step: Step, page: Any, inputs: dict[str, str]) -> list[Json]:
    """Return the last group of moves whose elements are all on the page."""
    for moves in reversed(step.moves):
        elements = [page.xpath(f"({move.element})/ancestor-or-self::*[@id][1]/@id", **inputs) for move in moves]
        if all(elements):
            return [_move(move, ids[0], inputs) for move, ids in zip(moves, elements, strict=True)]
    return [_action("TERMINATE", "This page has nothing that leads to the goal.")]


def _move(move: Move, element: str, inputs: dict[str, str]) -> Json:
    text = move.text.format(**inputs)
    action = _action(move.kind, "The goal asks for it.") | {"id": element}
    if move.kind == "INPUT_TEXT":
        return action | {"text": text, "context": {"field": "The field that the goal names"}}
    if move.kind == "SELECT_OPTION":
        return action | {"option": {"label": text}, "context": {"field": "The list that the goal names"}}
    return action | {"download": move.downloads, "click_context": {"single_option_click": True}}


def _action(kind: str, reasoning: str) -> Json:
    return {"action_type": kind, "reasoning": reasoning, "confidence_float": 1.0, "id": None}
