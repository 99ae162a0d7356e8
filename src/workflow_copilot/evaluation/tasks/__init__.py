"""Every evaluation task, by name. tests/evaluation holds right and wrong answers to each.

To add a task, choose how it is judged:

- If an API would see the difference, use hidden cases. Add `by_cases(name, workflow, request)` to TASKS in hard.py, and
  write hidden_cases/<name>.yaml and a reference answer in tests/support/data/references/. List plausible mistakes in
  tests/evaluation/hard_answers.py. Each of them, and the untouched workflow, must fail a case. The request must state
  every rule that a case tests.
- For a task on recorded pages, give `@task` a `history` of runs, as in recorded.py, and put its answers in
  tests/evaluation/recorded_answers.py.
- Otherwise add a function under `@task` beside the others of its kind, such as those in edits.py. Add at least one
  right and one plausible wrong answer to tests/evaluation/answers.py. The first right answer must pass through the real
  service with the scripted model, and the others go straight to the judge. Each wrong one must fail the check that it
  is paired with, and doing nothing must fail.
"""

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
