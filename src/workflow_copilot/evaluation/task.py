"""What a task is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from workflow_copilot.evaluation.answer import Answer
from workflow_copilot.evaluation.behavior import hidden_cases, require_cases
from workflow_copilot.evaluation.scope import ANY_BLOCKS
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.v1.copilot_pb2 import Attachment

PROPOSAL, REPLY, QUESTION = "proposal", "reply", "question"

Check = Callable[[Answer], None]


@dataclass(frozen=True)
class Task:
    name: str
    """KIND/NAME."""
    workflow: str
    messages: tuple[str, ...]
    """One turn each, in one chat. The answer to the last is judged."""
    check: Check
    """Raises WrongAnswer unless what was asked for was done."""
    may_touch: tuple[str, ...]
    """All that an answer may change, as `scope` names it."""
    expects: tuple[str, ...]
    """The response types that are right."""
    baseline: str
    """What changes are measured from: the workflow, or for a damaged one, what its author meant."""
    run: Run | None
    attachments: Sequence[Attachment] = ()
    """They go with the first message."""
    pages: Mapping[str, str] = field(default_factory=dict)
    """The live pages that the model may open: HTML by address."""

    @property
    def kind(self) -> str:
        return self.name.partition("/")[0]


def task(
    workflow: str,
    *messages: str,
    may_touch: tuple[str, ...] = (),
    expects: tuple[str, ...] = (PROPOSAL,),
    meant: str | None = None,
    run: Run | None = None,
    pages: Mapping[str, str] | None = None,
) -> Callable[[Check], Task]:
    """Make a task of its check. `longer_wait` in tasks/edit.py is named edit/longer-wait."""

    def define(check: Check) -> Task:
        name = f"{check.__module__.rpartition('.')[2]}/{check.__name__}".replace("_", "-")
        return Task(name, workflow, messages, check, may_touch, expects, meant or workflow, run, (), pages or {})

    return define


def by_cases(
    name: str,
    workflow: str,
    message: str,
    *,
    run: Run | None = None,
    attachments: Sequence[Attachment] = (),
    pages: Mapping[str, str] | None = None,
) -> Task:
    """A task that is judged by its hidden cases. The blocks may be arranged in any way that passes them."""

    def check(answer: Answer) -> None:
        require_cases(answer.after, hidden_cases(name))

    return Task(name, workflow, (message,), check, ANY_BLOCKS, (PROPOSAL,), workflow, run, attachments, pages or {})
