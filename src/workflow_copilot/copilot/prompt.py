"""What the model reads. The words are in prompts/."""

import functools
import json
import tomllib
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

from workflow_copilot.copilot import debugging, drafts, runs
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.llm.sections import section
from workflow_copilot.workflow.guide import format_guide
from workflow_copilot.workflow.outline import outline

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
def system_prompt(*operator_rules: str) -> str:
    """Only trusted text, and the same bytes for every turn, so that it is cached."""
    parts = [text_of("system.md"), "# Format reference", format_guide()]
    if rules := [text.strip() for text in operator_rules if text.strip()]:
        parts += ["# The operator's rules", *rules]
    return "\n\n".join(parts)


def json_lines(items: list[dict[str, Any]]) -> str:
    # As JSON, no message can pose as the next one, or as another sender.
    return "\n".join(json.dumps(item, ensure_ascii=False) for item in items)


async def draft_sections(turn: TurnContext) -> list[str]:
    if not turn.checkpoint.draft.strip():
        return [notice("no_workflow")]
    masked = await turn.masked_draft()
    if len(masked) > WHOLE_WORKFLOW_CHARS:
        parts = [
            section("outline", await turn.resources.workers.run(outline, masked, OUTLINE_CHARS)),
            notice("outline"),
        ]
    else:
        parts = [section("workflow", masked)]
    if diagnostics := await turn.diagnostics():
        parts.append(section("diagnostics", await turn.without_secrets(drafts.listing(diagnostics))))
    return parts


async def opening(turn: TurnContext) -> str:
    """The first message of a conversation: everything that changes from turn to turn, and last the request."""
    checkpoint = turn.checkpoint
    parts = [notice("date", date=datetime.now(UTC).date().isoformat())]
    earlier = {"notes": checkpoint.notes, "history": json_lines(checkpoint.history), "summary": checkpoint.summary}
    parts += [section(name, await turn.without_secrets(text)) for name, text in earlier.items() if text]
    parts += await draft_sections(turn)
    if checkpoint.draft != checkpoint.starting_draft:
        parts.append(notice("draft_in_progress"))
    elif checkpoint.inherited_yaml is not None:
        parts.append(notice("draft_is_pending"))
    if checkpoint.request.run_id and (run := await runs.stored_run(turn, checkpoint.request.run_id)):
        parts.append(section("run", await runs.look(turn, run, debugging.overview)))
    if checkpoint.request.allow_test_run:
        parts.append(notice("tests_allowed"))
    parts += [section("request", text) for text in (checkpoint.request.message, *checkpoint.guidance)]
    return "\n\n".join(parts)
