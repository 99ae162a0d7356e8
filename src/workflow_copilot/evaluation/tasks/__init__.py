"""The tasks, a module for each kind. tests/evaluation holds right and wrong answers to every one."""

from importlib import import_module

from workflow_copilot.evaluation.task import Task

_KINDS = "edit step loop branch credential rename repair large build debug injection question vague follow_up"

TASKS = {
    task.name: task
    for kind in _KINDS.split()
    for task in vars(import_module(f"{__name__}.{kind}")).values()
    if isinstance(task, Task)
}
