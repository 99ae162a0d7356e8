"""Plays examples/panel/script.yaml in the model's place."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from workflow_copilot.incidents import triage
from workflow_copilot.json_input import Json
from workflow_copilot.testing import Step

SCRIPT = Path(__file__).resolve().parent.parent / "examples/panel/script.yaml"
PACE = {"chunk_chars": 6, "interval": 0.03}


class PanelScript:
    def __init__(self) -> None:
        script = yaml.safe_load(SCRIPT.read_text())
        self.messages = list(script["scenes"])
        scenes = script["scenes"] | {triage.FIX_MESSAGE: script["fix"]}
        self._scenes = {_words(message): [_tries(step) for step in steps] for message, steps in scenes.items()}
        self._otherwise, self._refused = (Step(**PACE | script[name]) for name in ("otherwise", "refused"))

    def __call__(self, request: Json) -> Step:
        opening, *since = request["messages"]
        text = "".join(block.get("text", "") for block in opening["content"])
        asked = re.search(r"(?s)<request-\w+>(.*?)</request-", text)
        scene = self._scenes.get(_words(asked[1]), []) if asked else []
        position = sum(message["role"] == "assistant" for message in since)
        if position >= len(scene):
            return self._otherwise
        step = next(scene[position])
        was_refused = any(block.get("is_error") for block in request["messages"][-1]["content"])
        return self._refused if was_refused and not step.tools else step


def _words(message: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", message.lower()))


def _tries(step: Json | list[Json]) -> Iterator[Step]:
    return itertools.cycle(Step(**PACE | each) for each in (step if isinstance(step, list) else [step]))
