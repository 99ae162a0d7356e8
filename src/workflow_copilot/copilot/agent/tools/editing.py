"""The tools that change the draft."""

from collections.abc import Awaitable
from typing import Any

from pydantic import Field

from workflow_copilot.copilot import draft_jobs
from workflow_copilot.copilot.agent.tools.base import Tool, ToolOutput
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.text import plural
from workflow_copilot.workflow import EditError, Severity
from workflow_copilot.workflow.secrets.masking import MaskError


class EditWorkflow(Tool):
    name = "edit_workflow"
    changes_draft = True

    edits: list[dict[str, Any]] = Field(min_length=1)

    def summary(self) -> str:
        return "; ".join(_describe(edit) for edit in self.edits[:20])

    async def run(self, turn: TurnContext) -> ToolOutput:
        return await _change(turn, turn.draft.work(draft_jobs.edit, self.edits))


class ReplaceWorkflow(Tool):
    name = "replace_workflow"
    changes_draft = True

    yaml: str = Field(min_length=1)

    def summary(self) -> str:
        return "Write the whole workflow"

    async def run(self, turn: TurnContext) -> ToolOutput:
        return await _change(turn, turn.draft.work(draft_jobs.replace, self.yaml), rewrite=True)


class ReplaceText(Tool):
    name = "replace_text"
    changes_draft = True

    old: str = Field(min_length=1)
    new: str

    def summary(self) -> str:
        return "Fix the text"

    async def run(self, turn: TurnContext) -> ToolOutput:
        return await _change(turn, turn.draft.work(draft_jobs.replace_part, self.old, self.new))


def _describe(edit: dict[str, Any]) -> str:
    """Names only: a value may be long or secret."""
    whole = edit.get("block") or edit.get("parameter")
    named = whole if isinstance(whole, dict) else edit
    target = ".".join(str(part) for part in (named.get("label") or named.get("key"), edit.get("field")) if part)
    return f"{str(edit.get('op', 'edit')).replace('_', ' ')} {target}"


async def _change(turn: TurnContext, change: Awaitable[draft_jobs.Edited], rewrite: bool = False) -> ToolOutput:
    checkpoint = turn.checkpoint
    try:
        result = await change
    except (EditError, MaskError, draft_jobs.NoSingleMatch) as refusal:
        return _refuse(turn, str(refusal))
    if len(result.draft.text.encode()) > turn.settings.max_workflow_bytes:
        return _refuse(turn, f"the workflow would pass the limit of {turn.settings.max_workflow_bytes:,} bytes")

    errors_before = len(await turn.draft.own_errors())
    unchanged = result.draft.text == checkpoint.draft
    if rewrite and not unchanged:  # Earlier repairs were made to a text that is gone.
        checkpoint.repairs.clear()
    turn.draft.adopt(result)
    own = await turn.draft.own_errors()
    if own and len(own) >= errors_before:
        checkpoint.record_failure(own[0].message, own[0].block_label)
    elif not unchanged:
        checkpoint.record_progress()

    known = {(diagnostic.rule, diagnostic.message) for diagnostic in await turn.draft.old_diagnostics()}
    warnings = [
        d for d in result.draft.diagnostics if d.severity is Severity.WARNING and (d.rule, d.message) not in known
    ]
    mine = set(own)
    parts = {
        "Changes": result.changes,
        "Placeholders that have new numbers, which later edits must use": result.shifted_placeholders,
        "Repaired for you": draft_jobs.list_repairs(result.repairs),
        "Errors that you must fix before this can be proposed": draft_jobs.list_diagnostics(own),
        "Errors from before this turn": draft_jobs.list_diagnostics(
            [error for error in result.draft.errors if error not in mine]
        ),
        "New warnings": draft_jobs.list_diagnostics(warnings),
    }
    lead = "The draft is the same as before." if unchanged else "Applied."
    details = [f"{title}:\n{text}" for title, text in parts.items() if text]
    details += [] if result.draft.errors else ["The draft has no errors."]
    summary = f"{plural(len(own), 'error')}: {own[0].message}" if own else "Applied and checked"
    return ToolOutput("\n".join([lead, *details]), summary, ok=not own)


def _refuse(turn: TurnContext, problem: str) -> ToolOutput:
    turn.checkpoint.record_failure(problem)
    return ToolOutput(f"Refused, and nothing was changed: {problem}", f"Refused: {problem}", ok=False)
