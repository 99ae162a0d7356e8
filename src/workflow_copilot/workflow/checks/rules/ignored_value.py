from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...wording import quote
from ..rule import rule

_LOST = {"file_upload": "azure_folder_path", "validation": "disable_cache", "task_v2": "disable_cache"}


@rule("ignored-value", Severity.WARNING)
def ignored_value(workflow: Analysis) -> Iterator[Finding]:
    """A value that Skyvern accepts and then does not use."""
    for block in workflow.of_type(*_LOST):
        if block.data.get(field := _LOST[block.type]):
            yield Finding(block, (field,), f"Skyvern drops the {field} of {block} when it saves", at_key=True)
    runner = workflow.settings.text("run_with") if workflow.settings else ""
    if workflow.settings and runner not in ("", "agent", "code", "ai", "code_v2"):
        message = f'run_with is {quote(runner)}, which Skyvern takes for "agent"; use "agent" or "code"'
        yield Finding(workflow.settings, ("run_with",), message)
