"""Finds the blocks whose cached scripts Skyvern drops when it saves a changed workflow.

With `run_with: code`, Skyvern records what its agent did in a block as a script, and later runs use that script. On a
save it compares the two stored definitions, top-level block by block in list order, and the first of these decides:

1. A block differs from the one with its label in the same place. That block and all after it lose their scripts.
2. A label is new. All blocks from its place on lose theirs.
3. A label is gone. The other blocks keep theirs.
4. Anything else in the definition differs. All blocks lose theirs.

A stored block holds the parameters that it lists. Its branches get new ids at each save, so a conditional always
differs. The settings outside the definition are not compared.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from ..model.parts import Block, Workflow
from ..stored_form.to_stored import Data, converted_definition
from ..wording import either, quote

_WITH_SCRIPTS = ("code", "code_v2")
_SCRIPTED_TYPES = frozenset(["task", "task_v2", "action", "navigation", "extraction", "login", "file_download"])
_KEEP_A_LOOP_UNSCRIPTED = frozenset(
    {"conditional", "terminate", "human_interaction", "web_search", "email_inbox", "data_export", "print_page"}
    | {"download_to_s3", "upload_to_s3", "google_sheets_read", "google_sheets_write", "pdf_fill", "split_pdf"}
)
_NOT_COMPARED = frozenset(
    {"completion_contract", "disable_cache", "next_block_label", "version", "model", "created_at", "modified_at"}
)
"""Skyvern leaves these keys out at any depth, even in a request's body, and also the ids of parameters."""
_BRANCH_ID = frozenset(["id"])


class Cause(Enum):
    BLOCK_CHANGED = auto()
    BLOCK_ADDED = auto()
    CONDITIONAL = auto()
    DEFINITION_CHANGED = auto()


_REASONS = {
    Cause.BLOCK_CHANGED: "it does so from the first changed block on, which is {}",
    Cause.BLOCK_ADDED: "it does so from the place of the new block {} on",
    Cause.CONDITIONAL: "it does so at every save from the first conditional on, which is at {}",
    Cause.DEFINITION_CHANGED: "it drops them all for a change outside the blocks, or in their order",
}


@dataclass(frozen=True)
class DroppedScripts:
    labels: list[str]
    cause: Cause
    cause_label: str

    @property
    def message(self) -> str:
        labels, reason = either(self.labels, word="and"), _REASONS[self.cause].format(quote(self.cause_label))
        return (
            f"Once this is published, Skyvern drops the cached scripts of {labels}: {reason}. "
            "Its agent does that work until it has made new ones, which is slower and costs more."
        )


def dropped_scripts(before: Workflow, after: Workflow, *, runs_ask_for_scripts: bool = False) -> DroppedScripts | None:
    """Find the scripts that saving `after` over `before` drops, of those that a later run would have used.

    A run can ask for scripts whatever its workflow says. `runs_ask_for_scripts` tells that recent ones did.
    """
    was_set, is_set = _is_set_to_scripts(before), _is_set_to_scripts(after)
    if not (is_set if was_set else runs_ask_for_scripts):
        return None
    try:
        old, new = (_compared(converted_definition(workflow, "")) for workflow in (before, after))
    except (KeyError, TypeError, ValueError, AttributeError):  # Skyvern could not save one of them either.
        return None
    if old == new or not (found := _first_difference(old["blocks"], new["blocks"])):
        return None
    start, cause, cause_label = found
    had_one = {block.label for block in before.top.blocks[start:] if _has_a_script(block)}
    labels = [block.label for block in after.top.blocks if block.label in had_one and _has_a_script(block)]
    return DroppedScripts(labels, cause, cause_label) if labels else None


def _is_set_to_scripts(workflow: Workflow) -> bool:
    """Tell whether runs use scripts by default. `code_version` and `adaptive_caching` only choose their kind."""
    return bool(workflow.settings and workflow.settings.text("run_with") in _WITH_SCRIPTS)


def _first_difference(old: list[Data], new: list[Data]) -> tuple[int, Cause, str] | None:
    """Return the place in `old` from which scripts are dropped, the cause, and the label that it is about."""
    for index, (was, now) in enumerate(zip(old, new, strict=False)):
        if was["label"] == now["label"] and was != now:
            is_edited = _compared(was, _BRANCH_ID) != _compared(now, _BRANCH_ID)
            return index, Cause.BLOCK_CHANGED if is_edited else Cause.CONDITIONAL, now["label"]
    old_labels = {block["label"] for block in old}
    for index, block in enumerate(new):
        if block["label"] not in old_labels:
            return index, Cause.BLOCK_ADDED, block["label"]
    return (0, Cause.DEFINITION_CHANGED, "") if len(old) == len(new) else None


def _compared(value: Any, ignored: frozenset[str] = _NOT_COMPARED) -> Any:
    """Copy a stored definition, or a part of it, without what Skyvern does not compare."""
    if isinstance(value, list):
        return [_compared(item, ignored) for item in value]
    if not isinstance(value, dict):
        return value
    keys = (key for key in value if key not in ignored and not key.endswith("_parameter_id"))
    kept = {key: _compared(value[key], ignored) for key in keys}
    if "block_type" in kept and kept.get("engine") == "skyvern-1.0":  # It is the same as no engine.
        del kept["engine"]
    return kept


def _has_a_script(block: Block) -> bool:
    """Tell whether a top-level block is run from a script, once it has one."""
    if block.body:
        return not any(inner.type in _KEEP_A_LOOP_UNSCRIPTED for inner in block.walk())
    return block.type in _SCRIPTED_TYPES and not (block.flag("disable_cache") or block.flag("export_enabled"))
