"""Keeps secrets out of workflow files: a file has a placeholder where Skyvern's copy has a secret."""

from collections.abc import Collection

from workflow_copilot.workflow.checks.read import read_or_empty
from workflow_copilot.workflow.compare.changes import Renames, Subject, compare
from workflow_copilot.workflow.compare.destinations import Destinations
from workflow_copilot.workflow.compare.risk import risks_between
from workflow_copilot.workflow.secrets.in_workflow import Secrets
from workflow_copilot.workflow.secrets.masking import restore
from workflow_copilot.workflow.secrets.shapes import has_placeholders
from workflow_copilot.workflow.wording import either


def mask(text: str, file_text: str = "", shown: Collection[str] = ()) -> str:
    """Replace each secret in `text` with a placeholder, except those that `file_text` holds already or are `shown`."""
    return Secrets(text).masked_but_for({*shown, *(secret.value for secret in Secrets(file_text).found)})


def fill(text: str, source: str) -> str:
    """Replace each placeholder in `text` with the secret in the same field of `source`. Raises MaskError."""
    return restore(text, Secrets(source)) if has_placeholders(text) else text


def where_secrets_move(text: str, filled: str, source: str) -> list[str]:
    """Describe each new place to which `filled`, the result of `fill(text, source)`, would send a secret.

    This is stricter than `workflow.compare.risk`, which lets any secret go to any host that the workflow already uses.
    """
    if filled == text:
        return []
    old, new, written = read_or_empty(source), read_or_empty(filled), read_or_empty(text)
    before, after = Destinations(old), Destinations(new)
    old_labels = Renames(compare(old, new)).old_names[Subject.BLOCK]
    # The general check finds what leaves a block: a secret in a setting or a default, or one for a new host.
    with_own_secrets = {risk.message for risk in risks_between(old, written, source)}
    found = [risk.message for risk in risks_between(old, new, source) if risk.message not in with_own_secrets]
    for block, as_written in zip(new.blocks, written.blocks, strict=True):
        earlier = old.by_label.get(old_labels.get(block.label, block.label))
        is_filled = not block.body and block.data != as_written.data
        if earlier and is_filled and (hosts := after.of(block) - before.of(earlier)):
            shown = [new.secrets.redactor.redact(host, "***") for host in sorted(hosts)]
            found.append(f"The placeholder in {block} stands for a secret that did not go to {either(shown)}")
    return found
