"""The tasks, a module for each kind. tests/evaluation holds right and wrong answers to every one."""

from importlib import import_module

from workflow_copilot.evaluation.task import Task

_KINDS = (
    "edit step loop branch credential rename repair large build debug injection question vague follow_up "
    "flow attachment page"
)


def _tasks_of(kind: str) -> list[Task]:
    """A module lists those that have hidden cases, and defines each of the others as a function."""
    names = vars(import_module(f"{__name__}.{kind}"))
    return [*names.get("TASKS", ()), *(found for found in names.values() if isinstance(found, Task))]


TASKS = {task.name: task for kind in _KINDS.split() for task in _tasks_of(kind)}
