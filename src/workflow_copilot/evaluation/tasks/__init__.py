"""Every evaluation task, by name. tests/evaluation holds right and wrong answers to each."""

from workflow_copilot.evaluation.task import Task
from workflow_copilot.evaluation.tasks import control_flow, conversation, edits, hard, recorded, repairs, security

_KINDS = (
    "edit step loop branch credential rename repair large build debug injection question vague follow-up "
    "flow attachment page recorded"
)
"""The kinds of task, in the order in which they are listed and reported."""

_DECORATED = [
    value
    for module in (control_flow, conversation, edits, hard, recorded, repairs, security)
    for value in vars(module).values()
    if isinstance(value, Task)
]

TASKS = {
    task.name: task for task in sorted([*hard.TASKS, *_DECORATED], key=lambda task: _KINDS.split().index(task.kind))
}
