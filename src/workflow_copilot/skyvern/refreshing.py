"""Brings a workflow's text up to date with Skyvern's copy, and keeps the text's comments and layout."""

from workflow_copilot.json_input import Json
from workflow_copilot.skyvern import documents
from workflow_copilot.skyvern.documents import ENCRYPTED, is_masked
from workflow_copilot.skyvern.placeholders import mask
from workflow_copilot.workflow import Limits, Source, SourceError, WorkflowText, read_workflow
from workflow_copilot.workflow.compare.lines import merge
from workflow_copilot.workflow.compare.patch import apply_change
from workflow_copilot.workflow.document.splice import SpliceError, dump
from workflow_copilot.workflow.document.tree import plain, same
from workflow_copilot.workflow.model.parts import Workflow
from workflow_copilot.workflow.secrets.in_workflow import Secrets


class NotRefreshed(Exception):
    """A text could not be brought up to date. The message says why."""


def for_file(theirs: str, file_text: str, base: str) -> str:
    """Mask Skyvern's text `theirs` for writing to a file: each secret that the file lacks becomes a placeholder.

    An encrypted password that is the same as in `base` stays, so that `refreshed` keeps the file's value for it. One
    that has changed becomes a placeholder, or else a push would restore the file's old password.
    """
    unchanged = [secret.value for secret in Secrets(base).found if secret.value.startswith(ENCRYPTED)]
    return mask(theirs, file_text, unchanged)


def refreshed(text: str, theirs: str, limits: Limits) -> str:
    """Edit `text` as little as possible to make it equivalent to Skyvern's text `theirs`. Raises NotRefreshed."""
    source = _read(text, limits)
    ignored = documents.settings_left_alone(source.root)
    wanted = _restore_masked(documents.comparable(WorkflowText(theirs, limits).workflow_or_empty, ignored), source.root)
    as_written = {name: value for name, value in plain(source.root).items() if name not in ignored}
    try:
        result = apply_change(source, _as_shown(text, ignored, limits), wanted)
        if same(_as_shown(result, ignored, limits), wanted):
            return result
        # A field in the text that Skyvern used to ignore now has an effect, so compare with the text as written.
        return apply_change(source, as_written, wanted)
    except (SpliceError, SourceError, documents.Unsendable) as error:
        raise NotRefreshed(str(error)) from None


def merged(text: str, base: str, theirs: str, limits: Limits) -> str:
    """Apply to `text` the changes that lead from `base` to `theirs`. Raises NotRefreshed if they conflict."""
    written = _read(text, limits).root
    ignored = documents.settings_left_alone(written)
    try:
        sides = [dump(_restore_masked(_as_shown(side, ignored, limits), written)) for side in (base, text, theirs)]
    except documents.Unsendable as error:
        raise NotRefreshed(str(error)) from None
    if (both := merge(*sides)) is None:
        raise NotRefreshed("the two changes are in the same place")
    return refreshed(text, both, limits)


def _read(text: str, limits: Limits) -> Source:
    try:
        return read_workflow(text, limits=limits).source
    except SourceError as error:
        raise NotRefreshed(f"it cannot be read: {error.diagnostic}") from None


def _as_shown(text: str, ignored: list[str], limits: Limits) -> Json:
    return documents.comparable(documents.as_published(WorkflowText(text, limits)), ignored)


def _restore_masked(workflow: Json, written: Json) -> Json:
    """Replace each masked header or password in `workflow` with its value in `written`, in place."""
    pairs = [(workflow.get(setting), written.get(setting)) for setting in documents.HEADER_SETTINGS]
    our_blocks = Workflow(Source(""), written).by_label
    pairs += [
        (one.data, our_blocks[one.label].data)
        for one in Workflow(Source(""), workflow).blocks
        if one.label in our_blocks
    ]
    for theirs, ours in pairs:
        if isinstance(theirs, dict) and isinstance(ours, dict):
            theirs |= {name: ours[name] for name, value in theirs.items() if is_masked(value) and ours.get(name)}
    return workflow
