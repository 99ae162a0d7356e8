"""Decides whether an answer is right. It renders templates that a model wrote, so the runner calls it in a worker."""

from collections import Counter
from dataclasses import dataclass

from workflow_copilot.evaluation.answer import Answer, WrongAnswer
from workflow_copilot.evaluation.behavior import hidden_cases
from workflow_copilot.evaluation.scope import overreach
from workflow_copilot.evaluation.task import PROPOSAL
from workflow_copilot.evaluation.tasks import TASKS
from workflow_copilot.workflow import check, new_errors

# Skyvern saves a workflow that has these warnings, but it does not do what its author meant.
_MISTAKES = frozenset(
    {
        "constant-condition",
        "literal-secret",
        "loop-variable",
        "output-not-ready",
        "undefined-name",
        "unknown-field",
        "unknown-output-field",
        "unlisted-parameter",
    }
)
LISTED = 5


@dataclass(frozen=True)
class Reason:
    check: str
    """response-type, valid, done or untouched. For a turn that gave no answer, completed."""
    message: str


def judge(task_name: str, answer: Answer) -> list[Reason]:
    """Why the answer is wrong. Empty if it is right."""
    task = TASKS[task_name]
    if answer.response_type not in task.expects:
        return [Reason("response-type", f"it gave a {answer.response_type}, not a {' or '.join(task.expects)}")]
    reasons = []
    if answer.response_type == PROPOSAL:
        # Hidden cases show whether it works, so there a warning is no reason to fail it.
        faults = _faults(answer, frozenset() if hidden_cases(task_name) else _MISTAKES)
        reasons += [Reason("valid", message) for message in faults[:LISTED]]
        if touched := overreach(answer, task.may_touch):
            more = f" and {len(touched) - LISTED} more" if touched[LISTED:] else ""
            reasons.append(Reason("untouched", f"it also changed {', '.join(touched[:LISTED])}{more}"))
    try:
        task.check(answer)
    except WrongAnswer as wrong:
        reasons.append(Reason("done", str(wrong)))
    return reasons


def _faults(answer: Answer, warnings: frozenset[str]) -> list[str]:
    before, after = (check(text, whole=True).diagnostics for text in (answer.before, answer.after))
    more = Counter(found.rule for found in after) - Counter(found.rule for found in before)
    mistakes = [found for found in after if found.rule in warnings and found.rule in more]
    return list(dict.fromkeys(map(str, [*new_errors(before, after), *mistakes])))
