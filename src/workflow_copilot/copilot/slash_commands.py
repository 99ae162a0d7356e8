"""Slash commands, which are turns that need no model."""

import re

from workflow_copilot.copilot import draft_jobs
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.store import workflows
from workflow_copilot.text import plural

HELP = """\
Describe a change or ask a question, and I will answer or propose an edit. These commands need no model:

- /check lists the workflow's errors and warnings.
- /fix proposes the repairs that have only one reading.
- /undo takes back the pending proposal, or else proposes the version before this one.
- /help shows this."""


def is_command(message: str) -> bool:
    """Whether a message is a slash and one word. "/fix the login step" and "/cart is wrong" are for the model."""
    return re.fullmatch(r"/[A-Za-z]{1,20}", message.strip()) is not None


async def run(turn: TurnContext) -> None:
    """Run the command that is the turn's message, and complete the turn."""
    name, before = turn.request.message.strip(), turn.draft.text
    if command := {"/check": _check, "/fix": _fix, "/undo": _undo}.get(name.lower()):
        reply = await command(turn)
    else:
        reply = HELP if name.lower() == "/help" else f"There is no command {name}.\n\n{HELP}"
    await turn.announce_draft(before)
    turn.say(reply)
    await turn.finish()


async def _check(turn: TurnContext) -> str:
    checked = await turn.checker.checked()
    diagnostics = checked.diagnostics
    subject = "The workflow" if turn.draft.inherited_yaml is None else "The pending proposal"
    if not diagnostics:
        return f"{subject} has no errors or warnings."
    errors = len(checked.errors)
    counts = f"{plural(errors, 'error')} and {plural(len(diagnostics) - errors, 'warning')}"
    return f"{subject} has {counts}:\n\n{draft_jobs.list_diagnostics(diagnostics)}"


async def _fix(turn: TurnContext) -> str:
    result = await turn.on_draft(draft_jobs.repair)
    turn.draft.edit(result.draft.text, result.repairs)
    errors = result.draft.errors
    if not result.repairs and not errors:
        return "There is nothing to repair."
    parts = [f"I made {plural(len(result.repairs), 'repair')}:", draft_jobs.list_repairs(result.repairs)]
    if not result.repairs:
        parts = ["No repair is safe to make."]
    if errors:
        parts += [f"You need to decide about {plural(len(errors), 'error')}:", draft_jobs.list_diagnostics(errors)]
    return "\n\n".join(parts)


async def _undo(turn: TurnContext) -> str:
    draft, base = turn.draft, turn.draft.base
    if draft.inherited_yaml is not None:
        draft.replace(base.yaml)
        draft.offered_cases = ""
        return "I have taken back the pending proposal. The workflow is as it was."
    if base.version == 1:
        return "This is the workflow's first version, so there is none to go back to."
    read = turn.resources.database.read
    earlier = await read(workflows.get, turn.row.organization, base.workflow_id, base.version - 1)
    if earlier.yaml == base.yaml:
        return f"Your text is the same as version {earlier.version} already."
    draft.replace(earlier.yaml)
    answer = f"This goes back to version {earlier.version}."
    if errors := (await turn.checker.checked()).errors:
        answer += f" That version had {plural(len(errors), 'error')}:\n\n{draft_jobs.list_diagnostics(errors)}"
    return answer
