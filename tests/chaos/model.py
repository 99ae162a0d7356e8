"""A model that does what each message names, and fails at random."""

import json
import re
from collections import Counter

from tests.support.turns import call, set_wait
from workflow_copilot.testing import Step
from workflow_copilot.testing.script import RANDOM_FAULTS

PLANS = ["edit"] * 5 + ["reply", "ask", "stuck", "stuck", "outage"]
TRIES_OF_A_CALL = 4
FAILED_ATTEMPTS = 3


def message(number, plan):
    return f"Message {number} wants {plan}."


def wait_for(number):
    """A wait that differs from those of nearby turns, and stays within Skyvern's 1,800 seconds."""
    return 10 + number % 1700


class Model:
    def __init__(self, random, ledger, fault_rate):
        self._random, self._ledger, self._tally, self._fault_rate = random, ledger, ledger.tally, fault_rate
        self._calls = Counter()

    def __call__(self, request):
        self._ledger.read_by_model |= Counter(re.findall(r"Steering \d+ for [\w-]+\.", json.dumps(request["messages"])))
        # The opening holds the chat's earlier messages too, and those have lower numbers.
        named = re.findall(r"Message (\d+) wants (\w+)\.", json.dumps(request["messages"][0]))
        number, plan = max((int(number), plan) for number, plan in named)
        position = sum(message["role"] == "assistant" for message in request["messages"])
        step = _step(number, plan, position).model_copy(update={"chunk_chars": 8, "interval": 0.02})

        self._tally["model calls"] += 1
        self._calls[number] += 1
        if self._random.random() < self._fault_rate:
            self._tally["model calls faulted at random"] += 1
            return step.model_copy(update=self._random.choice(RANDOM_FAULTS))
        if plan == "outage" and self._calls[number] <= TRIES_OF_A_CALL:
            return step.model_copy(update={"fault": "reset"})
        return step


def _step(number, plan, position):
    text = f"This is part {position} of the answer to number {number}, and it takes a moment to say."
    if plan == "ask":
        return call("ask_user", text, question="For how long?", options=["A minute", "An hour"])
    if plan == "stuck" and position < FAILED_ATTEMPTS:
        return set_wait(-position, text)
    if plan != "reply" and position == (FAILED_ATTEMPTS if plan == "stuck" else 0):
        return set_wait(wait_for(number), text)
    return Step(text=text)
