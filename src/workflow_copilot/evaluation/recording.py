"""Makes up a run as Skyvern's engine 1.0 records it: its state, its timeline, its steps and its pages.

The service reads such a run from the fake Skyvern, and the judge reads a hidden one directly. Both use the code that
reads real runs.
"""

import json
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from lxml import etree

from workflow_copilot.browser.chain import STAMP, Chain
from workflow_copilot.browser.dom import Element, parse, select, text_of
from workflow_copilot.json_input import Json
from workflow_copilot.skyvern import chain_steps, chains
from workflow_copilot.skyvern.run_json import to_run
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.workflow import WorkflowText, load
from workflow_copilot.workflow.model import last_page
from workflow_copilot.workflow.stored_form.to_stored import converted_definition

STEP_TIME = timedelta(seconds=9)
STEP_USAGE = {"input_token_count": 5200, "output_token_count": 300}
VERSION_ID = "w_1"

Page = tuple[str, str]
"""A page's address and its HTML."""


def click(selector: str) -> Json:
    return {"action_type": "click", "selector": selector}


def fill(selector: str, text: str) -> Json:
    return {"action_type": "input_text", "selector": selector, "text": text}


class Recording:
    """One run of the workflow `text`. Add its blocks in the order in which they ran."""

    def __init__(self, text: str, **inputs: str) -> None:
        self.text, self.run_id = text, _new_id("wr")
        self.ran = WorkflowText(text)
        self._now = datetime.now(UTC).replace(tzinfo=None) - timedelta(hours=1)
        self.state: Json = {"run_id": self.run_id, "status": "completed", "run_request": {"parameters": inputs}}
        self.state["started_at"] = self._now.isoformat()
        self._blocks: list[Json] = []
        self._steps: dict[str, list[Json]] = {}
        self._artifacts: list[Json] = []

    def drive(self, label: str, *steps: tuple[Page, Sequence[Json]], data: Json | None = None, **fields: Any) -> None:
        """Add a model-driven block. Each step is a page and the actions on it, and the last is only looked at."""
        task_id, actions = _new_id("tsk"), []
        for order, ((url, html), planned) in enumerate(steps):
            root, owners = _stamped(html), {"task_id": task_id, "step_id": _new_id("stp")}
            contents = {
                chain_steps.PAGE: etree.tostring(root, encoding="unicode", method="html", doctype="<!DOCTYPE html>"),
                chain_steps.VISIBLE: json.dumps(dict.fromkeys(root.xpath(f"//@{STAMP}"), "")),
                chain_steps.PROMPT: f"Current URL: {url}",
            }
            self._artifacts += [
                owners | {"artifact_id": _new_id("a"), "artifact_type": kind, "content": content}
                for kind, content in contents.items()
            ]
            for index, action in enumerate(planned or [{"action_type": "extract" if data else "complete"}]):
                place = {"status": "completed", "step_order": order, "action_order": index}
                actions.append(owners | place | _on_element(action, root, url))
        self._steps[task_id] = [STEP_USAGE] * len(steps)
        output: Json = {"status": "completed", "extracted_information": data, "failure_reason": None, "errors": []}
        fields |= {"task_id": task_id, "url": steps[0][0][0], "actions": actions[::-1]}
        self._add(label, STEP_TIME * len(steps), output=output, **fields)

    def post(self, label: str, url: str, body: Json) -> None:
        sent = {"request_method": "POST", "request_url": url, "url": url, "request_body": body}
        self._add(label, output=sent | {"status_code": 201, "headers": {}, "body": {}, "response_body": {}})

    def fail(self, label: str, reason: str, page: Page) -> None:
        """End the run in a code block, on a page that the workflow's finally block keeps."""
        url, html = page
        failed = {"action_type": "click", "status": "failed", "response": reason}
        self._add(label, status="failed", failure_reason=reason, final_url=url, actions=[failed])
        self.state |= {"status": "failed", "failure_reason": f"code block failed. failure reason: {reason}"}
        kept = {"url": url, "html": etree.tostring(_stamped(html), encoding="unicode", method="html"), "is_cut": False}
        carrier = {"action_type": "select_option", "status": "failed", "element_id": last_page.CARRIER}
        self._add(last_page.LABEL, actions=[carrier | {"option": {"value": json.dumps(kept)}}])

    def _add(self, label: str, took: timedelta = timedelta(seconds=1), **fields: Any) -> None:
        began, self._now = self._now, self._now + took
        block = {"label": label, "block_type": self.ran.workflow_or_empty.by_label[label].type}
        block |= {"status": "completed", "created_at": began.isoformat(), "modified_at": self._now.isoformat()}
        self._blocks.append(block | fields)
        self.state["finished_at"] = self._now.isoformat()

    def read(self) -> tuple[Run, Chain]:
        """Return the run and its pages as the service would store them."""
        timeline = _timeline(self._blocks)
        steps = chain_steps.find_steps(timeline, timeline, self._artifacts, self.ran)
        contents = {item["artifact_id"]: item["content"].encode() for item in self._artifacts}
        inputs = self.state["run_request"]["parameters"]
        chain = chains.build(chains.Recording(steps, contents, self._blocks), set(), inputs, [])
        return to_run(self.state, timeline), chain

    def responses(self, skyvern_id: str, with_pages: bool) -> dict[str, object]:
        """Return what Skyvern's API gives of this run, by path."""
        artifacts = self._artifacts if with_pages else []
        blocks = [
            block if with_pages or not _keeps_a_page(block) else block | {"actions": []} for block in self._blocks
        ]
        path, request = f"/v1/runs/{self.run_id}", self.state["run_request"] | {"workflow_id": skyvern_id}
        return {
            path: self.state | {"run_request": request},
            f"{path}/timeline": _timeline(blocks),
            f"{path}/artifacts": [item | {"content": None} for item in artifacts],
            **{f"/v1/artifacts/{item['artifact_id']}/content": item["content"].encode() for item in artifacts},
            **{f"/api/v1/tasks/{task_id}/steps": steps for task_id, steps in self._steps.items()},
        }


def account(skyvern_id: str, runs: Sequence[Recording], with_pages: bool) -> dict[str, object]:
    """Return what Skyvern's API gives, by path, of a workflow that has one version and these runs of it."""
    identity = {"workflow_permanent_id": skyvern_id, "workflow_id": VERSION_ID, "version": 1}
    definition = converted_definition(runs[0].ran.workflow_or_empty, VERSION_ID)
    listed = [{"workflow_run_id": run.run_id, "workflow_id": VERSION_ID} for run in runs]
    return {
        f"/v1/workflows/{skyvern_id}": load(runs[0].text) | identity | {"workflow_definition": definition},
        f"/v1/workflows/{skyvern_id}/runs": listed,
        **{path: answer for run in runs for path, answer in run.responses(skyvern_id, with_pages).items()},
    }


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().int % 10**18}"


def _stamped(html: str) -> Element:
    root = parse(html)
    for number, element in enumerate(select(root, "body *:not([type=hidden])")):
        element.set(STAMP, str(number))
    return root


def _on_element(action: Json, root: Element, url: str) -> Json:
    """Note an action's element as Skyvern does, in place of the selector that finds it here."""
    if "selector" not in action:
        return action
    (element,) = select(root, action["selector"])
    noted = {"id": element.get(STAMP), "tagName": element.tag, "attributes": dict(element.attrib)}
    noted |= {"text": text_of(element), "xpath": root.getroottree().getpath(element), "page_url": url}
    fields = {name: value for name, value in action.items() if name != "selector"}
    return fields | {"element_id": noted["id"], "skyvern_element_data": noted}


def _keeps_a_page(block: Json) -> bool:
    return any(action.get("element_id") == last_page.CARRIER for action in block.get("actions", ()))


def _timeline(blocks: list[Json]) -> list[Json]:
    return [{"type": "block", "block": block} for block in reversed(blocks)]
