"""What an answer touched that it was not asked to.

Everything that can be touched has a dotted name, and a task lists those that it allows. A name covers all below it,
and * stands for any text.

    settings.title    parameters.month.default_value    blocks.sign_in.url    comments.<its text>
    blocks.sign_in.position    blocks.sign_in.layout    blocks.sign_in (its removal too)    added.blocks.<label>
"""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from workflow_copilot.evaluation.answer import Answer
from workflow_copilot.workflow.compare.changes import ChangeKind, Subject, compare
from workflow_copilot.workflow.document.tree import span_of

LINKS = ("blocks.*.next_block_label", "settings.version")
"""A task that allows these checks the order of the run itself."""
NEW_BLOCKS = ("added.blocks", *LINKS)
NEW_PARAMETERS = ("added.parameters",)
ANY_BLOCKS = ("blocks", "settings.finally_block_label", *NEW_BLOCKS, *NEW_PARAMETERS)

# Enough for the tasks' own workflows, in which no value holds " # ".
_COMMENT = re.compile(r"(?:^|[ \t])# (.*)", re.MULTILINE)
_GROUPS = {Subject.BLOCK: "blocks", Subject.PARAMETER: "parameters", Subject.SETTINGS: "settings"}


def overreach(answer: Answer, allowed: Sequence[str]) -> list[str]:
    changed = list(_changed(answer))
    patterns = [pattern + below for pattern in allowed for below in ("", ".*")]
    touched = [*changed, *_lost_comments(answer), *_restyled(answer, changed)]
    return [name for name in dict.fromkeys(touched) if not any(fnmatchcase(name, pattern) for pattern in patterns)]


def _changed(answer: Answer) -> Iterator[str]:
    renamed = set()
    for change in compare(answer.old, answer.new):
        group = _GROUPS[change.subject]
        name = f"{group}.{change.name}" if change.name else group
        if (
            change.kind is ChangeKind.RENAMED
        ):  # Which the diff can only guess, so it counts as a removal and an addition.
            renamed.add(name)
            yield from (f"{group}.{change.old_name}", f"added.{name}")
        elif name not in renamed:
            yield from {
                ChangeKind.ADDED: [f"added.{name}"],
                ChangeKind.REMOVED: [name],
                ChangeKind.MOVED: [f"{name}.position"],
                ChangeKind.CHANGED: [f"{name}.{_dotted(field.field)}" for field in change.fields],
            }[change.kind]


def _dotted(path: str) -> str:
    return path.removeprefix("workflow_definition.").replace("[", ".").replace("]", "")


def _lost_comments(answer: Answer) -> list[str]:
    kept = _COMMENT.findall(answer.after)
    return [f"comments.{comment}" for comment in _COMMENT.findall(answer.before) if comment not in kept]


def _restyled(answer: Answer, changed: list[str]) -> Iterator[str]:
    """Blocks that mean the same, but whose quoting, order of fields or syntax is new."""
    edited = {name.split(".")[1] for name in changed if name.startswith("blocks.")}
    after = _bare(answer.after)
    for block in answer.old.blocks:
        span = span_of(block.scope.owner.data[block.scope.key], block.steps[-1])
        if span and not block.body and block.label not in edited:
            written = _bare(answer.before[span.start : span.end])
            yield from [] if written in after else [f"blocks.{block.label}.layout"]


def _bare(text: str) -> str:
    return "".join(_COMMENT.sub("", text).split())
