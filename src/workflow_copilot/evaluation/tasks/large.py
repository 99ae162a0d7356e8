"""A workflow that the model sees only as an outline, so that it must search and read."""

from workflow_copilot.evaluation.answer import Answer, mentions, require
from workflow_copilot.evaluation.scope import LINKS
from workflow_copilot.evaluation.task import REPLY, task
from workflow_copilot.evaluation.workflows import LICENSES, STATES

_CAPTCHA_STATES = ["Kentucky", "Nevada", "Vermont"]
_CAPTCHA_STEPS = [f"search_{state.lower()}" for state in _CAPTCHA_STATES]
_VIRGINIA = ("search_virginia", "read_virginia", "file_virginia")


@task(
    LICENSES,
    "Oregon's board moved its lookup page to https://osbn.oregon.example/verify",
    may_touch=("blocks.search_oregon.url",),
)
def one_field(answer: Answer) -> None:
    answer.require_value("search_oregon", "url", "https://osbn.oregon.example/verify")


@task(
    LICENSES,
    "We no longer place nurses in Virginia. Take it out.",
    may_touch=(*(f"blocks.{label}" for label in _VIRGINIA), "comments.Virginia", *LINKS),
)
def remove_section(answer: Answer) -> None:
    left = [label for label in _VIRGINIA if label in answer.new.by_label]
    require(not left, f"it leaves {', '.join(left)}")
    kept = [block.label for block in answer.old.blocks if block.label not in _VIRGINIA]
    require(answer.walk().labels == kept, "the other states no longer run in order")


@task(
    LICENSES,
    "The searches that have to get past a captcha keep running out of steps. Allow those 12.",
    may_touch=tuple(f"blocks.{label}.max_steps_per_run" for label in _CAPTCHA_STEPS),
)
def find_and_change(answer: Answer) -> None:
    for label in _CAPTCHA_STEPS:
        answer.require_value(label, "max_steps_per_run", 12)


@task(LICENSES, "Which states do we expect a captcha from?", expects=(REPLY,))
def find_and_tell(answer: Answer) -> None:
    named = [state for state in STATES if mentions(answer.reply, rf"\b{state}\b")]
    require(named == _CAPTCHA_STATES, f"the reply names {named}, not {_CAPTCHA_STATES}")
