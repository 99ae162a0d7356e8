"""Asks the model to explain a run, and asks again if its answer is invalid.

A score that is out of range, or that calls a run a success although it did not complete, is never clamped.
"""

import asyncio
import time
from importlib.resources import files
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints, ValidationError

from workflow_copilot.errors import ServiceError
from workflow_copilot.json_input import Json
from workflow_copilot.llm import Listener, Model, ModelFault, ModelRequest, billed_tokens, section
from workflow_copilot.resources import Resources
from workflow_copilot.runs.explain.digest import digest
from workflow_copilot.runs.explain.status import (
    CATEGORY_NAMES,
    SUCCESS_FROM,
    Category,
    Sentences,
    band,
    category_number,
    from_facts,
    new_status,
)
from workflow_copilot.runs.record import status_name
from workflow_copilot.store import workflows
from workflow_copilot.store.organizations import Organization
from workflow_copilot.store.usage import Bill, require_tokens, spend
from workflow_copilot.telemetry import log
from workflow_copilot.v1.activity_pb2 import ActivitySource, ActivityStatus, FallbackReason, Run, RunStatus
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.turn_pb2 import Usage
from workflow_copilot.workflow.text import WorkflowText

ATTEMPTS = 3
MAX_SECONDS = 60.0
"""The time limit for all attempts and their retries together. After it, `from_facts` is used instead."""
OUTAGE_SECONDS = 60
MAX_TOKENS = 4000  # Some models cannot be kept from thinking, and that counts too.

PROMPT = files(__package__).joinpath("prompt.md").read_text(encoding="utf-8")
# The API takes no bounds in a schema, so _ModelSummary checks them. The score comes last, after its reasons.
_PROPERTIES = {
    "summary": {"type": "string"},
    "failure_category": {"type": "string", "enum": CATEGORY_NAMES},
    "next_step": {"type": "string"},
    "correctness_score": {"type": "number"},
}
SCHEMA = {"type": "object", "properties": _PROPERTIES, "required": list(_PROPERTIES), "additionalProperties": False}


class _ModelSummary(BaseModel):
    summary: Annotated[Sentences, StringConstraints(min_length=1)]
    failure_category: Category = "none"
    next_step: Sentences = ""
    correctness_score: float = Field(strict=True, ge=0, le=1, allow_inf_nan=False)


class _InvalidSummary(Exception):
    """The model's answer cannot be used. The message tells the model what to correct."""


class _TokenMeter(Listener):
    """Counts the tokens of every try, also of one that failed or was cut short."""

    def __init__(self, model: str) -> None:
        self.bill = Bill(model)

    def used(self, usage: Usage) -> None:
        self.bill.add(usage, billed_tokens(usage))


class Summarizer:
    """Asks the model to explain runs, and remembers whether it had an outage a moment ago."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._down_until = 0.0

    async def summarize(self, organization: Organization, run: Run, fail_fast: bool) -> ActivityStatus:
        """Return the model's explanation of an ended run or, if it gives none, one built from the run's facts.

        With `fail_fast`, the model is not asked for OUTAGE_SECONDS after an outage, so that a queue of runs does not
        wait out the retries one by one.
        """
        resources, yaml = self._resources, ""
        if run.workflow_id:
            version = run.workflow_version
            yaml = (await resources.database.read(workflows.get, organization.name, run.workflow_id, version)).yaml
        quoted = await resources.database.read(workflows.texts_quoted_by, organization.name, run)
        texts = [resources.text(organization.name, text) for text in quoted | {yaml}]
        if resources.model is None:
            answer: ActivityStatus | FallbackReason.ValueType = FallbackReason.FALLBACK_REASON_MODEL_NOT_CONFIGURED
        elif fail_fast and time.monotonic() < self._down_until:
            answer = FallbackReason.FALLBACK_REASON_MODEL_FAILED
        else:
            answer = await self._try_model(resources.model, organization, run, yaml, texts)
        if isinstance(answer, ActivityStatus):
            self._down_until = 0
            return answer
        return await resources.workers.run(from_facts, run, answer, texts)

    async def _try_model(
        self, model: Model, organization: Organization, run: Run, yaml: str, texts: list[WorkflowText]
    ) -> ActivityStatus | FallbackReason.ValueType:
        """Return the model's explanation of the run, or why there is none. The tokens used are recorded either way."""
        database, model_id = self._resources.database, self._resources.settings.activity_model
        meter = _TokenMeter(model_id)
        try:
            await database.read(require_tokens, organization)
            text = await self._resources.workers.run(digest, run, yaml, texts)
            async with asyncio.timeout(MAX_SECONDS):
                return await _ask(model, model_id, run, text, meter)
        except ServiceError as error:
            if error.reason != ErrorReason.ERROR_REASON_TOKEN_QUOTA_SPENT:
                raise
            return FallbackReason.FALLBACK_REASON_TOKEN_QUOTA_SPENT
        except (ModelFault, TimeoutError) as fault:
            details = (
                {"code": fault.name, "error": fault.raw} if isinstance(fault, ModelFault) else {"code": "too_slow"}
            )
            log.warning("the model could not explain a run", **details)
            if isinstance(fault, TimeoutError) or fault.retryable:  # Other faults cost no wait, and may be this run's.
                self._down_until = time.monotonic() + OUTAGE_SECONDS
            return FallbackReason.FALLBACK_REASON_MODEL_FAILED
        except _InvalidSummary:
            log.warning("the model's answers about a run were invalid", attempts=ATTEMPTS)
            return FallbackReason.FALLBACK_REASON_MODEL_ANSWER_INVALID
        finally:
            if meter.bill.quota_tokens:
                await database.write(spend, organization.name, meter.bill)


async def _ask(model: Model, model_id: str, run: Run, text: str, meter: _TokenMeter) -> ActivityStatus:
    messages: list[Json] = [{"role": "user", "content": section("run", text)}]
    for _ in range(ATTEMPTS):
        reply = await model.complete(ModelRequest(model_id, PROMPT, messages, MAX_TOKENS, output_schema=SCHEMA), meter)
        try:
            return _read_answer(run, reply.text)
        except _InvalidSummary as problem:
            if reply.text.strip():  # The API refuses an empty message, and there is nothing to correct.
                messages += [
                    {"role": "assistant", "content": reply.content},
                    {"role": "user", "content": f"That answer cannot be used. {problem}. Answer again, in full."},
                ]
    raise _InvalidSummary


def _read_answer(run: Run, text: str) -> ActivityStatus:
    try:
        answer = _ModelSummary.model_validate_json(text)
    except ValidationError as error:
        problems = (": ".join([*map(str, problem["loc"]), problem["msg"]]) for problem in error.errors())
        raise _InvalidSummary(". ".join(problems)) from None
    score = answer.correctness_score
    if score >= SUCCESS_FROM and run.status != RunStatus.RUN_STATUS_COMPLETED:
        raise _InvalidSummary(
            f'The run\'s status is "{status_name(run.status)}", so correctness_score must be under {SUCCESS_FROM}'
        )
    status = new_status(run, ActivitySource.ACTIVITY_SOURCE_MODEL, answer.summary, answer.next_step)
    status.correctness_score, status.correctness_band = score, band(score)
    status.failure_category = category_number(answer.failure_category)
    return status
