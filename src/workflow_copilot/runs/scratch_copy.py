"""A draft as a scratch workflow: one that runs once, and leaves the rest of the user's Skyvern as it is."""

from dataclasses import dataclass

from workflow_copilot.json_input import Json
from workflow_copilot.skyvern.documents import CDP_HEADERS, Unsendable, to_document, without_masks
from workflow_copilot.text import clip
from workflow_copilot.workflow import Limits, read_workflow

UNLISTED = {"status": "auto_generated", "is_saved_task": False, "folder_id": None}
"""With these settings, Skyvern's list of workflows leaves one out."""

# Skyvern keeps a profile or a live browser for a workflow that asks for one, even once the workflow is deleted.
# A profile that is only named may be written to as well, and no option makes it read-only.
_FRESH_BROWSER = {
    "persist_browser_session": False,
    "reuse_browser_session": False,
    "pin_saved_session_ip": False,
    "browser_profile_id": None,
    "browser_profile_key": None,
}
_SAVED_BROWSER = ("persist_browser_session", "reuse_browser_session", "browser_profile_id")


@dataclass(frozen=True)
class ScratchCopy:
    document: Json
    differences: list[str]
    """How its run may go otherwise than a real one, for the model."""


def for_test(text: str, limits: Limits) -> ScratchCopy:
    """Raises Unsendable."""
    document = to_document(text, limits)
    for block in read_workflow(text, limits=limits).blocks:
        if block.type == "workflow_trigger":
            raise Unsendable(
                f"the block {clip(block.label, 100)!r} would start a real run of another workflow, "
                "with that workflow's own webhook, retries and saved browser"
            )

    differences = []
    if _remove_retries(document["workflow_definition"]):
        differences.append("It ran once, with no retry_policy and no fallback credentials.")
    if any(document[setting] for setting in _SAVED_BROWSER):
        differences.append("It had no saved browser profile or session, so it began signed out.")
    document |= _FRESH_BROWSER | UNLISTED
    document |= {"title": f"Copilot test: {document['title']}", "webhook_callback_url": None, "recording_id": None}
    document.pop(CDP_HEADERS, None)  # These are for a remote browser that a run names, and a test names none.
    return ScratchCopy(without_masks(document, None), differences)


def _remove_retries(definition: Json) -> bool:
    """Each of these has Skyvern run the whole workflow again, side effects and all. Returns whether there was one."""
    removed = [definition.pop("retry_policy", None)]
    for parameter in definition["parameters"]:
        removed += [parameter.pop("fallback_credential_ids", None), parameter.pop("fallback_trigger", None)]
    return any(removed)
