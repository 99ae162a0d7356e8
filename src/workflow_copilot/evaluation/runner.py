"""Sends evaluation tasks to a service as a user would, and judges the answers in a worker process."""

import asyncio
import contextlib
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import grpc

from workflow_copilot.browser import chromium
from workflow_copilot.client import CallError, Client
from workflow_copilot.copilot.agent.tools import TOOLS
from workflow_copilot.evaluation.answer import Answer
from workflow_copilot.evaluation.judge import Reason, judge
from workflow_copilot.evaluation.task import Task
from workflow_copilot.v1.activity_pb2 import GetRunRequest, RecordRunRequest
from workflow_copilot.v1.copilot_pb2 import SendMessageRequest
from workflow_copilot.v1.turn_pb2 import ErrorCode, ResponseType, TurnCompleted, TurnEvent, Usage
from workflow_copilot.v1.workflow_pb2 import (
    CreateWorkflowRequest,
    DeleteWorkflowRequest,
    ImportWorkflowRequest,
    UpdateWorkflowRequest,
)
from workflow_copilot.workers.pool import CapExceeded, WorkerDied, Workers

EDITING_TOOLS = {name for name, tool in TOOLS.items() if tool.changes_draft}
USAGE = tuple(Usage.DESCRIPTOR.fields_by_name)
JUDGE_SECONDS = 30
JUDGE_MEMORY_BYTES = 512 << 20

Outcome = Literal["passed", "failed", "fault"]


@dataclass
class Result:
    """The outcome of one evaluation task, with the model's answer and its cost."""

    task: str
    outcome: Outcome = "passed"
    """Whether the task passed. "fault" says nothing about the model: the provider, the service or a check broke."""
    reasons: list[Reason] = field(default_factory=list)
    first_try_valid: bool | None = None
    """Whether each turn's first edit was applied and added no error. None if there was no edit."""
    usage: dict[str, int] = field(default_factory=lambda: dict.fromkeys(USAGE, 0))
    seconds: float = 0
    tools: list[str] = field(default_factory=list)
    response_type: str = ""
    reply: str = ""
    diff: str = ""

    def end(self, outcome: Outcome, why: str) -> None:
        """Record that the task ended without an answer to judge, and why."""
        self.outcome, self.reasons = outcome, [Reason("completed", why)]


async def evaluate(client: Client, tasks: Sequence[Task], concurrency: int) -> AsyncGenerator[Result, None]:
    """Run the tasks, and yield each result as it is ready.

    A gRPC error is raised if no task has ended yet, since the address or key is probably wrong. Later, it only gives
    its task the outcome "fault".
    """
    slots, workers, ended = asyncio.Semaphore(concurrency), Workers(1), 0

    async def attempt(task: Task) -> Result:
        result = Result(task.name)
        async with slots:
            try:
                await _run_task(client, workers, task, result)
            except (CallError, grpc.aio.AioRpcError) as error:
                if not ended:
                    raise
                result.end("fault", str(error if isinstance(error, CallError) else CallError(error)))
        return result

    attempts = [asyncio.create_task(attempt(task)) for task in tasks]
    try:
        for finished in asyncio.as_completed(attempts):
            yield await finished
            ended += 1
    finally:
        for running in attempts:
            running.cancel()
        await asyncio.gather(*attempts, return_exceptions=True)
        await workers.close()


async def _run_task(client: Client, workers: Workers, task: Task, result: Result) -> None:
    started = time.monotonic()
    async with _stored_fixtures(client, task) as request:
        for message in task.messages:
            request.message = message
            closing = _add_turn(result, [event async for event in client.send(request)])
            request.chat_id = closing.chat_id
            del request.attachments[:]
            if not closing.HasField("completed"):
                break
    result.seconds = round(time.monotonic() - started, 2)

    if closing.HasField("completed"):
        await _grade(workers, task, closing.completed, result)
    elif closing.HasField("user_action_required"):
        result.end("failed", f"the turn paused: {closing.user_action_required.last_error}")
    elif closing.HasField("error"):
        refused = closing.error.code == ErrorCode.ERROR_CODE_REFUSAL  # A refusal is the model's own answer.
        result.end("failed" if refused else "fault", closing.error.message)
    else:
        result.end("fault", "the turn was cancelled")


@contextlib.asynccontextmanager
async def _stored_fixtures(client: Client, task: Task) -> AsyncIterator[SendMessageRequest]:
    """Store the task's workflow and run in the service, yield a SendMessageRequest for them, and then delete them."""
    workflow_id = await _store_workflow(client, task)
    request = SendMessageRequest(
        workflow_id=workflow_id, attachments=task.attachments, allow_live_pages=bool(task.pages)
    )
    try:
        for past in task.history:
            await client.activity.GetRun(GetRunRequest(run_id=past.run_id))  # This fetches and stores it.
            request.run_id = past.run_id if past.state["status"] == "failed" else ""
        if task.run:
            recording = RecordRunRequest(run=task.run)
            request.run_id = recording.run.run_id = f"wr_{uuid.uuid4().hex}"
            recording.run.workflow_id = request.workflow_id
            await client.activity.RecordRun(recording)
        yield request
    finally:
        # A failed clean-up must not lose the answer. A key with the `edit` scope may not delete.
        with contextlib.suppress(grpc.aio.AioRpcError):
            await client.workflows.DeleteWorkflow(DeleteWorkflowRequest(workflow_id=request.workflow_id), timeout=10)


async def _store_workflow(client: Client, task: Task) -> str:
    """Store the task's workflow and return its id. One with a history is linked to the fake Skyvern."""
    if not task.history:
        return (await client.workflows.CreateWorkflow(CreateWorkflowRequest(yaml=task.workflow))).workflow.workflow_id
    that_ran = ImportWorkflowRequest(skyvern_workflow_id=task.skyvern_id, yaml=task.history[0].text)
    stored = (await client.workflows.ImportWorkflow(that_ran)).workflow
    if stored.yaml != task.workflow:
        update = UpdateWorkflowRequest(workflow_id=stored.workflow_id, yaml=task.workflow, base_version=stored.version)
        await client.workflows.UpdateWorkflow(update)
    return stored.workflow_id


def _add_turn(result: Result, events: list[TurnEvent]) -> TurnEvent:
    """Add a turn's tool calls and token usage to `result`, and return the turn's last event."""
    answered = [event.tool_result for event in events if event.HasField("tool_result")]
    result.tools += [tool.name for tool in answered]
    if first_edit := next((tool for tool in answered if tool.name in EDITING_TOOLS), None):
        result.first_try_valid = first_edit.ok and result.first_try_valid is not False
    closing = events[-1]
    usage = closing.completed.usage if closing.HasField("completed") else closing.user_action_required.usage
    for name in USAGE:
        result.usage[name] += getattr(usage, name)
    return closing


async def _grade(workers: Workers, task: Task, completed: TurnCompleted, result: Result) -> None:
    result.response_type = ResponseType.Name(completed.response_type).removeprefix("RESPONSE_TYPE_").lower()
    result.reply = "\n".join([completed.message, *completed.options])
    result.diff = completed.proposal.unified_diff
    after = completed.proposal.workflow_yaml if completed.HasField("proposal") else task.baseline
    answer = Answer(result.response_type, result.reply, task.baseline, after)
    try:
        if task.history:
            workers = workers.browsers
            await workers.run(chromium.start)  # So the start is not counted against the answer.
        result.reasons = await workers.run_capped(
            judge, task.name, answer, seconds=JUDGE_SECONDS, memory_bytes=JUDGE_MEMORY_BYTES
        )
    except (CapExceeded, WorkerDied) as error:
        result.reasons = [Reason("valid", f"its dry run was stopped: {error}")]
    except Exception as error:  # A bug in one check must not cost the other tasks' results.
        result.end("fault", f"the check broke on this answer: {error!r}")
        return
    result.outcome = "failed" if result.reasons else "passed"
