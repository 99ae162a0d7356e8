"""Builds the system prompt and the first message of the model's conversation, from the texts in prompts/.

The system prompt holds only trusted text and is the same for every turn, so that the API caches it. All else goes into
the first message, where `llm.section` wraps each untrusted part in tags against prompt injection.
"""

import functools
import json
import tomllib
from importlib.resources import files
from typing import Any

from workflow_copilot.copilot import attachments, draft_jobs, evidence
from workflow_copilot.copilot.checkpoint import HistoryEntry
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.errors import ServiceError
from workflow_copilot.json_input import Json
from workflow_copilot.llm import section
from workflow_copilot.runs import views
from workflow_copilot.store import Tx, incidents, proposals, runs, workflows
from workflow_copilot.text import clip
from workflow_copilot.v1.activity_pb2 import Incident
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.proposal_pb2 import ProposalState
from workflow_copilot.workflow.views.guide import describe, format_guide

WHOLE_WORKFLOW_CHARS = 24_000
"""A workflow that is larger than this goes to the model as an outline."""
OUTLINE_CHARS = 12_000


@functools.cache
def read_text(name: str) -> str:
    """Return the text of a file in prompts/."""
    return files(__package__).joinpath("prompts", name).read_text(encoding="utf-8").strip()


@functools.cache
def read_toml(name: str) -> dict[str, Any]:
    return tomllib.loads(read_text(name))


def notice(name: str, /, **values: object) -> str:
    """Return the message to the model that has this key in prompts/notices.toml, formatted with `values`."""
    return str(read_toml("notices.toml")[name]).strip().format(**values)


@functools.lru_cache(maxsize=256)
def system_prompt(*operator_rules: str, simulator_tools: bool) -> str:
    lines = f"{read_text('system.md')}\n\n# Format reference\n\n{format_guide()}".splitlines()
    parts = ["\n".join(line for line in lines if simulator_tools or "`dry_run`" not in line)]
    if rules := [text.strip() for text in operator_rules if text.strip()]:
        parts += ["# The operator's rules", *rules]
    return "\n\n".join(parts)


def json_lines(entries: list[HistoryEntry]) -> str:
    """Format chat messages as JSON Lines, so that one message's text cannot pass for another message or sender."""
    return "\n".join(json.dumps(entry.model_dump(exclude_defaults=True), ensure_ascii=False) for entry in entries)


async def first_message(turn: TurnContext) -> list[Json]:
    """Build the first message to the model: the history, draft, files and run, and then the user's request."""
    request, conversation = turn.request, turn.conversation
    parts: list[str | Json] = [notice("date", date=turn.today)]
    past = {"notes": conversation.notes, "history": json_lines(conversation.history), "summary": conversation.summary}
    parts += [section(name, await turn.redact(text)) for name, text in past.items() if text]
    parts += await draft_sections(turn)
    if turn.draft.is_edited:
        parts.append(notice("draft_in_progress"))
    elif turn.draft.inherited_yaml is not None:
        parts.append(notice("draft_is_pending"))
    if turn.draft.outdated_proposal_id:
        parts += await _outdated_proposal_sections(turn)
    if labels := request.selected_blocks:
        source = clip(await turn.on_draft(draft_jobs.read_blocks, labels), OUTLINE_CHARS)
        parts.append(section("selection", f"{json.dumps(labels, ensure_ascii=False)}\n\n{source}"))
    if request.run_warnings:
        parts.append(section("run_warnings", "\n".join(warning.message for warning in request.run_warnings)))
    if request.incident_id:
        parts += await _incident_sections(turn)
    parts += await attachments.for_first_message(turn)
    if request.run_id and (run := await evidence.stored_run(turn, request.run_id)):
        parts.append(section("run", await evidence.show(turn, run, views.overview)))
        parts += await evidence.screenshot(turn, run.page.screenshot)
    if request.run_id or request.incident_id:
        parts.append(describe(["debugging"]))  # Such a turn always needs it, so this saves the model a call.
    if request.allow_test_run:
        parts.append(notice("tests_allowed"))
    if request.allow_live_pages:
        parts.append(notice("live_pages_allowed"))
    parts += [section("request", text) for text in (request.message, *conversation.guidance)]
    return _as_blocks(parts)


async def draft_sections(turn: TurnContext) -> list[str]:
    """Return the prompt's parts that show the masked draft (only its outline if it is large) and its diagnostics."""
    if not turn.draft.text.strip():
        return [notice("no_workflow")]
    checked = await turn.checker.checked()
    if len(checked.masked) > WHOLE_WORKFLOW_CHARS:
        parts = [section("outline", await turn.on_draft(draft_jobs.read_outline, OUTLINE_CHARS)), notice("outline")]
    else:
        parts = [section("workflow", checked.masked)]
    if checked.diagnostics:
        parts.append(section("diagnostics", await turn.redact(draft_jobs.list_diagnostics(checked.diagnostics))))
    return parts


async def _outdated_proposal_sections(turn: TurnContext) -> list[str]:
    """Return the prompt's parts that show what the pending proposal changed in the text that it was made from."""
    resources = turn.resources
    proposal = await resources.database.read(proposals.get, turn.organization.name, turn.draft.outdated_proposal_id)
    if proposal.state != ProposalState.PROPOSAL_STATE_PENDING or proposal.base_yaml == proposal.workflow_yaml:
        return []
    texts = turn.for_worker(proposal.base_yaml), turn.for_worker(proposal.workflow_yaml)
    diff = await turn.redact(await resources.workers.run(draft_jobs.masked_diff, *texts))
    return [section("outdated_proposal", clip(diff, OUTLINE_CHARS)), notice("proposal_is_outdated")]


async def _incident_sections(turn: TurnContext) -> list[str]:
    """Return the prompt's part that describes the request's incident, or nothing if that has been erased."""
    try:
        found = await turn.resources.database.read(_read_incident, turn.organization.name, turn.request.incident_id)
    except ServiceError as error:
        if error.reason != ErrorReason.ERROR_REASON_INCIDENT_NOT_FOUND:
            raise
        return []
    return [section("incident", await turn.redact(await turn.resources.workers.run(views.incident_overview, *found)))]


async def _read_incident(tx: Tx, organization: str, incident_id: str) -> tuple[Incident, str | None, str | None]:
    """Return an incident, with the workflow texts of its last good run and its latest failed run.

    Both texts are None unless the workflow changed between those runs.
    """
    incident = await incidents.describe(tx, organization, incident_id)
    if not incident.HasField("version_change"):
        return incident, None, None
    good, failed = [
        await workflows.text_that_ran(tx, organization, await runs.get(tx, organization, run_id))
        for run_id in (incident.last_good_run_id, incident.sample_run_ids[0])
    ]
    return incident, good, failed


def _as_blocks(parts: list[str | Json]) -> list[Json]:
    """Convert a prompt's parts to the API's content blocks, joining adjacent strings into one text block."""
    blocks: list[Json] = []
    for part in parts:
        if not isinstance(part, str):
            blocks.append(part)
        elif blocks and blocks[-1]["type"] == "text":
            blocks[-1]["text"] += f"\n\n{part}"
        else:
            blocks.append({"type": "text", "text": part})
    return blocks
