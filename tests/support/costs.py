"""A workflow in the stand-in for Skyvern, with runs whose blocks have times, steps and actions."""

import itertools
from datetime import datetime, timedelta

import yaml

from tests.support.skyvern import Reading, ago, entry
from workflow_copilot.v1 import activity_pb2 as pb

TEXT = """\
title: Orders
workflow_definition:
  parameters:
    - {key: number, parameter_type: workflow, workflow_parameter_type: json}
  blocks:
    - {label: find, block_type: navigation, navigation_goal: Find the order., url: "https://shop.example"}
    - label: each
      block_type: for_loop
      loop_over_parameter_key: number
      loop_blocks:
        - {label: open, block_type: navigation, navigation_goal: Open it.}
    - label: post
      block_type: http_request
      url: https://books.example
      headers: {Authorization: Bearer Zq8xK2mVt7Lw9RbN4cYd6HsJ}
"""


def click(text, xpath="/a[1]", **attributes):
    element = {"tagName": "a", "text": text, "xpath": xpath, "attributes": attributes}
    return {"action_type": "click", "status": "completed", "skyvern_element_data": element}


def fill(name, text, **attributes):
    element = {"tagName": "input", "xpath": f"/input[{len(name)}]", "attributes": {"name": name, **attributes}}
    return {"action_type": "input_text", "status": "completed", "text": text, "skyvern_element_data": element}


class Shop:
    def __init__(self, account):
        self.account, self.skyvern, self._numbers = account, account.skyvern, itertools.count()
        self.skyvern_id = self.skyvern.save(yaml.safe_load(TEXT))

    @classmethod
    async def of(cls, account):
        shop = cls(account)
        shop.workflow_id = await account.import_workflow(shop.skyvern_id)
        return shop

    def save(self, text):
        self.skyvern.save(yaml.safe_load(text), self.skyvern_id)

    def block(self, label, block_type, seconds=1, **fields):
        start = datetime(2026, 1, 1) + timedelta(minutes=next(self._numbers))
        times = {"created_at": start.isoformat(), "modified_at": (start + timedelta(seconds=seconds)).isoformat()}
        return entry(label, block_type=block_type, **{"task_id": None} | times | fields)

    def task(self, label, *actions, tokens=(100,), **fields):
        """A navigation block with a step for each of `tokens`. All but the first were cancelled."""
        task_id = f"tsk_{next(self._numbers)}"
        self.skyvern.steps[task_id] = [
            {"status": "canceled" if index else "completed", "input_token_count": count - 10, "output_token_count": 10}
            for index, count in enumerate(tokens)
        ]
        newest_first = [{"action_type": "complete"}, *actions[::-1]]
        return self.block(label, "navigation", task_id=task_id, actions=newest_first, **fields)

    def run(self, *entries, status="completed", **inputs):
        run_id = self.skyvern.add_run(self.skyvern_id, Reading(status, list(entries[::-1])), parameters=inputs)
        self.skyvern.runs[run_id].started_at = self.skyvern.runs[run_id].finished_at = ago()
        return run_id

    async def costs(self, text="", sync=True):
        if sync:
            await self.account.sync()
        request = pb.GetCostsRequest(workflow_id=self.workflow_id, workflow_yaml=text)
        return (await self.account.service.activity.GetCosts(request)).report
