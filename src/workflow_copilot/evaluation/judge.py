"""Decides whether an answer is right. This renders templates that a model wrote, so the runner calls it in a worker.

Besides the task's own check, an answer must be valid and must change nothing that it was not asked to. Everything that
can change has a dotted name, and a task's `may_touch` lists those that it allows. A name covers all names below it, and
* matches any text:

    settings.title    parameters.month.default_value    blocks.sign_in.url    comments.<its text>
    blocks.sign_in.position    blocks.sign_in.layout    blocks.sign_in (its removal too)    added.blocks.<label>
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from workflow_copilot.evaluation.answer import Answer, WrongAnswer
from workflow_copilot.evaluation.task import PROPOSAL, hidden_cases
from workflow_copilot.evaluation.tasks import TASKS
from workflow_copilot.workflow import check, new_errors
from workflow_copilot.workflow.compare.changes import ChangeKind, Subject, compare
from workflow_copilot.workflow.document.tree import span_of

# Skyvern saves a workflow that has these warnings, but it does not do what its author meant.
_MISTAKES = frozenset(
    {
        "always-raises",
        "constant-condition",
        "credential-in-code",
        "field-as-attribute",
        "literal-secret",
        "loop-variable",
        "output-not-ready",
        "undefined-name",
        "undefined-variable",
        "unknown-field",
        "unknown-output-field",
        "unlisted-parameter",
    }
)
LISTED = 5
# This pattern is enough for the tasks' own workflows, in which no value holds " # ".
_COMMENT = re.compile(r"(?:^|[ \t])# (.*)", re.MULTILINE)
_GROUPS = {Subject.BLOCK: "blocks", Subject.PARAMETER: "parameters", Subject.SETTINGS: "settings"}


@dataclass(frozen=True)
class Reason:
    """One reason why a task did not pass."""

    check: str
    """The check that failed: response-type, valid, done or untouched, or `completed` if the turn gave no answer."""
    message: str


def judge(task_name: str, answer: Answer) -> list[Reason]:
    """Return the reasons why the answer is wrong. The list is empty if it is right."""
    task = TASKS[task_name]
    if answer.response_type not in task.expects:
        return [Reason("response-type", f"it gave a {answer.response_type}, not a {' or '.join(task.expects)}")]
    reasons = []
    if answer.response_type == PROPOSAL:
        # Hidden cases or runs show whether the workflow works, so with them a warning is no reason to fail.
        faults = _added_problems(answer, frozenset() if hidden_cases(task_name) or task.history else _MISTAKES)
        reasons += [Reason("valid", message) for message in faults[:LISTED]]
        if touched := unrequested_changes(answer, task.may_touch):
            more = f" and {len(touched) - LISTED} more" if touched[LISTED:] else ""
            reasons.append(Reason("untouched", f"it also changed {', '.join(touched[:LISTED])}{more}"))
    try:
        task.check(answer)
    except WrongAnswer as wrong:
        reasons.append(Reason("done", str(wrong)))
    return reasons


def _added_problems(answer: Answer, warnings: frozenset[str]) -> list[str]:
    """Return the messages of the answer's new errors, and of its new warnings from the rules named in `warnings`."""
    before, after = (check(text, whole=True).diagnostics for text in (answer.before, answer.after))
    more = Counter(found.rule for found in after) - Counter(found.rule for found in before)
    mistakes = [found for found in after if found.rule in warnings and found.rule in more]
    return list(dict.fromkeys(map(str, [*new_errors(before, after), *mistakes])))


def unrequested_changes(answer: Answer, allowed: Sequence[str]) -> list[str]:
    """Return the dotted names, such as blocks.sign_in.url, of the changes that no pattern in `allowed` matches."""
    changed = list(_changed_names(answer))
    patterns = [pattern + below for pattern in allowed for below in ("", ".*")]
    touched = [*changed, *_lost_comments(answer), *_reformatted_blocks(answer, changed)]
    return [name for name in dict.fromkeys(touched) if not any(fnmatchcase(name, pattern) for pattern in patterns)]


def _changed_names(answer: Answer) -> Iterator[str]:
    renamed = set()
    for change in compare(answer.old, answer.new):
        group = _GROUPS[change.subject]
        name = f"{group}.{change.name}" if change.name else group
        # The diff can only guess at a rename, so one counts as a removal and an addition.
        if change.kind is ChangeKind.RENAMED:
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


def _reformatted_blocks(answer: Answer, changed: list[str]) -> Iterator[str]:
    """Yield blocks.<label>.layout for each block whose data is unchanged, but whose quoting or field order is not."""
    edited = {name.split(".")[1] for name in changed if name.startswith("blocks.")}
    after = _without_comments_or_spaces(answer.after)
    for block in answer.old.blocks:
        span = span_of(block.scope.owner.data[block.scope.key], block.steps[-1])
        if span and not block.body and block.label not in edited:
            written = _without_comments_or_spaces(answer.before[span.start : span.end])
            yield from [] if written in after else [f"blocks.{block.label}.layout"]


def _without_comments_or_spaces(text: str) -> str:
    return "".join(_COMMENT.sub("", text).split())
