"""Brings a workflow's text up to date with Skyvern's copy, and keeps its comments and layout. Pure."""

from workflow_copilot.json_input import Json
from workflow_copilot.skyvern import documents
from workflow_copilot.workflow import ExportError, Limits, Source, SourceError, export, load, read_workflow
from workflow_copilot.workflow.compare.graft import graft
from workflow_copilot.workflow.compare.lines import merge
from workflow_copilot.workflow.document.splice import SpliceError, dump
from workflow_copilot.workflow.document.tree import plain, same


class NotRefreshed(Exception):
    """The message says why."""


def refreshed(text: str, theirs: str, limits: Limits) -> str:
    """`text`, changed as little as it takes to say what `theirs` does."""
    source = _read(text, limits)
    ignored = documents.settings_left_alone(source.root)
    wanted = _unmasked(documents.comparable(theirs, ignored), source.root)
    as_written = {name: value for name, value in plain(source.root).items() if name not in ignored}
    try:
        result = graft(source, _as_shown(text, ignored, limits), wanted)
        if same(_as_shown(result, ignored, limits), wanted):
            return result
        # Something that is written, and that Skyvern did not show, has come to matter.
        return graft(source, as_written, wanted)
    except (SpliceError, SourceError, ExportError) as error:
        raise NotRefreshed(str(error)) from None


def merged(text: str, base: str, theirs: str, limits: Limits) -> str:
    """`text`, with the changes that lead from `base` to `theirs` as well as its own."""
    written = _read(text, limits).root
    ignored = documents.settings_left_alone(written)
    try:
        sides = [dump(_unmasked(_as_shown(side, ignored, limits), written)) for side in (base, text, theirs)]
    except (SourceError, ExportError) as error:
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
    try:
        shown = documents.as_shown(text, documents.to_document(text, limits), limits)
    except documents.Unsendable:  # Skyvern holds workflows that our checks would not publish.
        shown = export(load(text, limits=limits))
    return documents.comparable(shown, ignored)


def _unmasked(workflow: Json, written: Json) -> Json:
    """A header that Skyvern hides keeps the value that is written."""
    for setting in documents.HEADER_SETTINGS:
        theirs, ours = workflow.get(setting), written.get(setting)
        if isinstance(theirs, dict) and isinstance(ours, dict):
            theirs |= {name: ours[name] for name, value in theirs.items() if value == documents.MASK and name in ours}
    return workflow
