"""Plays examples/panel/script.yaml in the model's place."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

import yaml

from scripts.panel.page import EXAMPLES
from workflow_copilot.incidents import triage
from workflow_copilot.json_input import Json
from workflow_copilot.testing import Step

PACE = {"chunk_chars": 6, "interval": 0.03}
WHY = "Why do these runs fail? Fix it if you can."
AGAIN = "Make the same change again, on the workflow as it is now."
_ASKING_FOR_A_FIX = (WHY, triage.FIX_MESSAGE, triage.WRONG_DATA_MESSAGE, triage.FALLBACK_MESSAGE)


class _Call(NamedTuple):
    """One model call of a scene."""

    tries: Iterator[Step]
    """Its alternatives in a cycle, so that a retry can get another answer than the first try."""
    unless: str
    """The call is left out if the workflow has this text."""
    edits: bool


class PanelScript:
    """Answers each kind of request that the service makes: a turn's call, a run's explanation and a chat's summary."""

    def __init__(self) -> None:
        self._script = yaml.safe_load((EXAMPLES / "panel/script.yaml").read_text())
        workflows = self._script["workflows"]
        scenes = {"": self._script["scenes"]} | {title: own.get("scenes", {}) for title, own in workflows.items()}
        self.messages = {title: list(own) for title, own in scenes.items() if own}
        """The messages that fit each workflow, by its title. Those under "" fit any."""
        self._scenes = {_words(message): _calls(steps) for own in scenes.values() for message, steps in own.items()}
        self._fixes = {title: _calls(own["fix"]) for title, own in workflows.items() if "fix" in own}

    def __call__(self, request: Json) -> Step:
        opening = _text(request["messages"][0])
        if "format" in request.get("output_config", {}):
            return self._explanation(json.loads(_section("run", opening)))
        if not request.get("tools"):
            return Step(**self._script["summary"])
        return self._next_step(opening, request["messages"])

    def _explanation(self, digest: Json) -> Step:
        answers = self._script["explanations"]
        known = (answer for words, answer in answers["errors"].items() if words in digest.get("error", ""))
        otherwise = answers["completed" if digest["status"] == "completed" else "otherwise"]
        return Step(text=json.dumps(next(known, otherwise)))

    def _next_step(self, opening: str, messages: list[Json]) -> Step:
        workflow = _section("workflow", opening)
        whole = self._scene(opening, workflow)
        scene = [call for call in whole if not (call.unless and call.unless in workflow)]
        position = sum(message["role"] == "assistant" for message in messages)
        if position >= len(scene):
            is_warned = position and _text(messages[-1]).startswith("Before this is proposed")
            return _step(self._script["warned" if is_warned else "otherwise"])
        step = next(scene[position].tries)
        if step.tools or not any(call.edits for call in whole):
            return step
        # These are the last words of a scene that edits, and they must not claim a change that was not made.
        if any(block.get("is_error") for block in messages[-1]["content"]):
            return _step(self._script["refused"])
        results = (str(block.get("content")) for message in messages[1:] for block in message["content"])
        return step if any("\nChanges:" in result for result in results) else _step(self._script["unchanged"])

    def _scene(self, opening: str, workflow: str) -> list[_Call]:
        """Choose the scene by the user's message. To make a change again, take that of the chat's latest proposal."""
        asked = _words(_section("request", opening))
        if asked == _words(AGAIN):
            asked = _words(_last_asked_change(_section("history", opening)))
        if asked in map(_words, _ASKING_FOR_A_FIX):
            title = re.search(r"(?m)^title: (.*)", workflow)
            return self._fixes.get(title[1], []) if title else []
        return self._scenes.get(asked, [])


def _last_asked_change(history: str) -> str:
    """Return the user's message that led to the latest proposal in a chat's history."""
    found = asked = ""
    for entry in map(json.loads, filter(None, history.split("\n"))):
        if entry["from"] == "user":
            asked = found if _words(entry["text"]) == _words(AGAIN) else entry["text"]
        elif entry.get("proposal"):
            found = asked
    return found


def _calls(steps: list[Json | list[Json]]) -> list[_Call]:
    return [_call(step if isinstance(step, list) else [step]) for step in steps]


def _call(alternatives: list[Json]) -> _Call:
    tries = [*map(_step, alternatives)]
    edits = any(tool.name == "edit_workflow" for tool in tries[0].tools)
    return _Call(itertools.cycle(tries), alternatives[0].get("unless", ""), edits)


def _step(written: Json) -> Step:
    return Step(**PACE | {name: value for name, value in written.items() if name != "unless"})


def _text(message: Json) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)


def _section(name: str, prompt: str) -> str:
    """Return the first text that `llm.section` wrapped under this name, or ""."""
    found = re.search(rf"(?s)<({name}-[0-9a-f]+)>\n(.*?)\n</\1>", prompt)
    return found[2] if found else ""


def _words(message: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", message.lower()))
