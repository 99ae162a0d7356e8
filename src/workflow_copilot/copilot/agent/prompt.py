"""What the model reads. The words are in prompts/.

What the model is told beside the run that it debugs: the run's incident, and how the run and the workflow differ.
"""

import functools
import json
import tomllib
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

from workflow_copilot.copilot import attachments, draft_jobs, evidence
from workflow_copilot.copilot.checkpoint import HistoryEntry
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.errors import ServiceError
from workflow_copilot.json_input import Json
from workflow_copilot.llm import section
from workflow_copilot.runs import views
from workflow_copilot.runs.views import incident_overview
from workflow_copilot.store import Tx, incidents, runs, workflows
from workflow_copilot.text import clip
from workflow_copilot.v1.activity_pb2 import Incident
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.workflow.format.guide import format_guide

WHOLE_WORKFLOW_CHARS = 24_000
"""A larger workflow goes to the model as an outline."""
OUTLINE_CHARS = 12_000


@functools.cache
def text_of(name: str) -> str:
    return files(__package__).joinpath("prompts", name).read_text(encoding="utf-8").strip()


@functools.cache
def table(name: str) -> dict[str, Any]:
    return tomllib.loads(text_of(name))


def notice(name: str, /, **values: object) -> str:
    """One of the service's own remarks to the model. The values are put in as plain text."""
    return str(table("notices.toml")[name]).strip().format(**values)


@functools.lru_cache(maxsize=256)
def system_prompt(*operator_rules: str, simulator_tools: bool) -> str:
    """Only trusted text, and the same bytes for every turn, so that it is cached."""
    lines = [line for line in text_of("system.md").splitlines() if simulator_tools or "`dry_run`" not in line]
    parts = ["\n".join(lines), "# Format reference", format_guide()]
    if rules := [text.strip() for text in operator_rules if text.strip()]:
        parts += ["# The operator's rules", *rules]
    return "\n\n".join(parts)


def json_lines(entries: list[HistoryEntry]) -> str:
    # As JSON, no message can pose as the next one, or as another sender.
    return "\n".join(json.dumps(entry.model_dump(exclude_defaults=True), ensure_ascii=False) for entry in entries)


async def draft_sections(turn: TurnContext) -> list[str]:
    if not turn.checkpoint.draft.strip():
        return [notice("no_workflow")]
    checked = await turn.draft.checked()
    if len(checked.masked) > WHOLE_WORKFLOW_CHARS:
        parts = [section("outline", await turn.draft.work(draft_jobs.summarize, OUTLINE_CHARS)), notice("outline")]
    else:
        parts = [section("workflow", checked.masked)]
    if checked.diagnostics:
        parts.append(section("diagnostics", await turn.redact(draft_jobs.list_diagnostics(checked.diagnostics))))
    return parts


async def _selection(turn: TurnContext) -> str:
    labels = turn.checkpoint.request.selected_blocks
    source = await turn.draft.work(draft_jobs.read_blocks, labels)
    return section("selection", f"{json.dumps(labels, ensure_ascii=False)}\n\n{clip(source, OUTLINE_CHARS)}")


async def opening(turn: TurnContext) -> list[Json]:
    """The first message of a conversation: everything that changes from turn to turn, and last the request."""
    checkpoint = turn.checkpoint
    parts: list[str | Json] = [notice("date", date=datetime.now(UTC).date().isoformat())]
    earlier = {"notes": checkpoint.notes, "history": json_lines(checkpoint.history), "summary": checkpoint.summary}
    parts += [section(name, await turn.redact(text)) for name, text in earlier.items() if text]
    parts += await draft_sections(turn)
    if checkpoint.draft != checkpoint.starting_draft:
        parts.append(notice("draft_in_progress"))
    elif checkpoint.inherited_yaml is not None:
        parts.append(notice("draft_is_pending"))
    if checkpoint.request.selected_blocks:
        parts.append(await _selection(turn))
    parts += await _run_context(turn)
    parts += await attachments.opening(turn)
    if checkpoint.request.run_id and (run := await evidence.stored_run(turn, checkpoint.request.run_id)):
        parts.append(section("run", await evidence.look(turn, run, views.overview)))
        parts += await evidence.screenshot(turn, run.page.screenshot)
    if checkpoint.request.allow_test_run:
        parts.append(notice("tests_allowed"))
    if checkpoint.request.allow_live_pages:
        parts.append(notice("live_pages_allowed"))
    parts += [section("request", text) for text in (checkpoint.request.message, *checkpoint.guidance)]
    return blocks(parts)


def blocks(parts: list[str | Json]) -> list[Json]:
    """Texts in a row become the paragraphs of one block. An image or a document stays where it is."""
    made: list[Json] = []
    for part in parts:
        if not isinstance(part, str):
            made.append(part)
        elif made and made[-1]["type"] == "text":
            made[-1]["text"] += f"\n\n{part}"
        else:
            made.append({"type": "text", "text": part})
    return made


async def _run_context(turn: TurnContext) -> list[str]:
    request, parts = turn.checkpoint.request, []
    if request.run_warnings:
        parts.append(section("run_warnings", "\n".join(warning.message for warning in request.run_warnings)))
    if request.incident_id:
        try:
            found = await turn.resources.database.read(_read_incident, turn.organization.name, request.incident_id)
        except ServiceError as error:
            if error.reason != ErrorReason.ERROR_REASON_INCIDENT_NOT_FOUND:
                raise
        else:
            overview = await turn.resources.workers.run(incident_overview, *found)
            parts.append(section("incident", await turn.redact(overview)))
    return parts


async def _read_incident(tx: Tx, organization: str, incident_id: str) -> tuple[Incident, str | None, str | None]:
    """With the texts that its last good run and its latest failure ran, if those were different versions."""
    incident = await incidents.describe(tx, organization, incident_id)
    if not incident.HasField("version_change"):
        return incident, None, None
    good = await runs.get(tx, organization, incident.last_good_run_id)
    failed = await runs.get(tx, organization, incident.sample_run_ids[0])
    text_of = workflows.text_that_ran
    return incident, await text_of(tx, organization, good), await text_of(tx, organization, failed)
