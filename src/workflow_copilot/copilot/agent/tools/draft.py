"""The tools that edit and read the draft, and the one that looks up Skyvern's format."""

from collections.abc import Awaitable
from typing import Any

from pydantic import Field

from workflow_copilot.copilot import cached_scripts, draft_jobs
from workflow_copilot.copilot.agent.tools.base import Tool, ToolOutput
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.llm import section
from workflow_copilot.text import clip, plural
from workflow_copilot.workflow import Diagnostic, EditError, Severity
from workflow_copilot.workflow.secrets.masking import MaskError
from workflow_copilot.workflow.views.guide import describe

MAX_EXCERPT_CHARS = 40_000
MAX_SEARCH_HITS = 40


class EditWorkflow(Tool):
    name = "edit_workflow"
    changes_draft = True

    edits: list[dict[str, Any]] = Field(min_length=1)

    def summary(self) -> str:
        return "; ".join(_summarize_edit(edit) for edit in self.edits[:20])

    async def run(self, turn: TurnContext) -> ToolOutput:
        return await _apply_edit(turn, turn.on_draft(draft_jobs.edit, self.edits))


class ReplaceWorkflow(Tool):
    name = "replace_workflow"
    changes_draft = True

    yaml: str = Field(min_length=1)

    def summary(self) -> str:
        return "Write the whole workflow"

    async def run(self, turn: TurnContext) -> ToolOutput:
        return await _apply_edit(turn, turn.on_draft(draft_jobs.replace, self.yaml), is_rewrite=True)


class ReplaceText(Tool):
    name = "replace_text"
    changes_draft = True

    old: str = Field(min_length=1)
    new: str

    def summary(self) -> str:
        return "Fix the text"

    async def run(self, turn: TurnContext) -> ToolOutput:
        return await _apply_edit(turn, turn.on_draft(draft_jobs.replace_part, self.old, self.new))


def _summarize_edit(edit: dict[str, Any]) -> str:
    """Describe an edit to the user by its operation and target, without its value, which may be long or secret."""
    whole = edit.get("block") or edit.get("parameter")
    named = whole if isinstance(whole, dict) else edit
    target = ".".join(str(part) for part in (named.get("label") or named.get("key"), edit.get("field")) if part)
    return f"{str(edit.get('op', 'edit')).replace('_', ' ')} {target}"


async def _apply_edit(turn: TurnContext, job: Awaitable[draft_jobs.Edited], is_rewrite: bool = False) -> ToolOutput:
    """Await a worker's edit, make its text the draft, and return the tool's output.

    An edit that is rejected, or that leaves errors and does not reduce them, counts towards the turn's failed attempts.
    """
    try:
        result = await job
    except (EditError, draft_jobs.NoSingleMatch) as refusal:
        return _refuse(turn, str(refusal))
    except MaskError as refusal:  # Its message is about placeholders, which only the model sees.
        return _refuse(turn, str(refusal), "the workflow's secrets could not be kept safely in their places")
    text = result.draft.text
    if len(text.encode()) > turn.settings.max_workflow_bytes:
        return _refuse(turn, f"the workflow would pass the limit of {turn.settings.max_workflow_bytes:,} bytes")

    errors_before, has_changed = len(await turn.checker.own_errors()), text != turn.draft.text
    if is_rewrite and has_changed:
        turn.draft.replace(text)
    turn.draft.edit(text, result.repairs)
    turn.checker.remember(result.draft)
    own = await turn.checker.own_errors()
    if own and len(own) >= errors_before:
        turn.budget.record_failure(own[0].message, own[0].block_label)
    elif has_changed:
        turn.budget.record_progress()
    lines = ["Applied." if has_changed else "The draft is the same as before.", *await _edit_report(turn, result, own)]
    summary = f"{plural(len(own), 'error')}: {own[0].message}" if own else "Applied and checked"
    return ToolOutput("\n".join(lines), summary, ok=not own)


async def _edit_report(turn: TurnContext, result: draft_jobs.Edited, own_errors: list[Diagnostic]) -> list[str]:
    """Return the paragraphs that tell the model what its edit changed, what was repaired, and what is still wrong."""
    old = {(found.rule, found.message) for found in await turn.checker.old_diagnostics()}
    new = [found for found in result.draft.diagnostics if (found.rule, found.message) not in old]
    own, listed = set(own_errors), draft_jobs.list_diagnostics
    base = turn.draft.base
    dropped = await cached_scripts.find_dropped(
        turn.resources, turn.organization.name, base.workflow_id, base.yaml, result.draft.text
    )
    parts = {
        "Changes": result.changes,
        "Placeholders that have new numbers, which later edits must use": result.renumbered_placeholders,
        "Repaired for you": draft_jobs.list_repairs(result.repairs),
        "Errors that you must fix before this can be proposed": listed(own_errors),
        "Errors from before this turn": listed([error for error in result.draft.errors if error not in own]),
        "New warnings": listed([found for found in new if found.severity is Severity.WARNING]),
        "Cached scripts, as the proposal will tell the user": dropped.message if dropped else "",
    }
    details = [f"{title}:\n{text}" for title, text in parts.items() if text]
    return details if result.draft.errors else [*details, "The draft has no errors."]


def _refuse(turn: TurnContext, problem: str, for_user: str = "") -> ToolOutput:
    turn.budget.record_failure(f"The model's edit was refused: {for_user or problem}")
    return ToolOutput(f"Refused, and nothing was changed: {problem}", f"Refused: {for_user or problem}", ok=False)


def excerpt(section_name: str, text: str) -> ToolOutput:
    """Wrap a text as a tool's output, cut to MAX_EXCERPT_CHARS. It is not redacted, so it must already be masked."""
    more = "\nThat was cut short: ask for less at a time." if len(text) > MAX_EXCERPT_CHARS else ""
    return ToolOutput(section(section_name, clip(text, MAX_EXCERPT_CHARS)) + more, "Done", masked=True)


class ReadBlocks(Tool):
    name = "read_blocks"

    labels: list[str] = Field(min_length=1, max_length=100)

    def summary(self) -> str:
        return f"Read {', '.join(self.labels)}"

    async def run(self, turn: TurnContext) -> ToolOutput:
        return excerpt("blocks", await turn.on_draft(draft_jobs.read_blocks, self.labels))


class ReadLines(Tool):
    name = "read_lines"

    first: int = Field(ge=1)
    last: int = Field(ge=1)

    def summary(self) -> str:
        return f"Read lines {self.first} to {self.last}"

    async def run(self, turn: TurnContext) -> ToolOutput:
        return excerpt("lines", await turn.on_draft(draft_jobs.read_lines, self.first, self.last))


class SearchWorkflow(Tool):
    name = "search_workflow"

    query: str = Field(min_length=1)

    def summary(self) -> str:
        return f"Search the workflow for {self.query!r}"

    async def run(self, turn: TurnContext) -> ToolOutput:
        return excerpt("matches", await turn.on_draft(draft_jobs.search, self.query, MAX_SEARCH_HITS))


class Describe(Tool):
    name = "describe"

    names: list[str] = Field(min_length=1, max_length=12)

    def summary(self) -> str:
        return f"Look up {', '.join(self.names)}"

    async def run(self, turn: TurnContext) -> ToolOutput:
        return ToolOutput(describe(self.names), "Done", masked=True)
