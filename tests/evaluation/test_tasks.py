"""Every task can be passed and can be failed."""

import pytest

from tests.evaluation.answers import RIGHT, WRONG
from tests.evaluation.scripts import edits, player, says, setting
from tests.support.browser import require_browser
from tests.support.turns import seen_files
from workflow_copilot.client import Client
from workflow_copilot.copilot import draft_jobs
from workflow_copilot.copilot.agent import prompt
from workflow_copilot.evaluation.answer import Answer
from workflow_copilot.evaluation.fixtures import LICENSES, SHIPMENTS_TOKEN
from workflow_copilot.evaluation.judge import judge
from workflow_copilot.evaluation.runner import evaluate
from workflow_copilot.evaluation.task import PROPOSAL, QUESTION, REPLY, hidden_cases
from workflow_copilot.evaluation.tasks import TASKS
from workflow_copilot.workflow import WorkflowText, check

IN_WORDS = [name for name, task in TASKS.items() if task.expects != (PROPOSAL,)]


def each(names):
    """The tasks as parameters of a test. Those that are judged on recorded pages need the browser."""
    return [pytest.param(name, marks=[pytest.mark.slow] * bool(TASKS[name].history)) for name in names]


def verdict(name, turns):
    """The checks that an answer fails. Its edits are made by the tools' own functions, which is quicker than a turn."""
    task = TASKS[name]
    draft = task.workflow
    for steps in turns:
        before_turn, reply, question = draft, steps[-1].text, None
        for tool in steps[0].tools:
            if tool.name == "ask_user":
                question = "\n".join([tool.input["question"], *tool.input["options"]])
            elif tool.name == "edit_workflow":
                draft = draft_jobs.edit(WorkflowText(draft), tool.input["edits"]).draft.text
            else:
                draft = draft_jobs.replace(WorkflowText(draft), tool.input["yaml"]).draft.text
    if draft != before_turn:
        answer = Answer(PROPOSAL, reply, task.baseline, draft)
    else:
        answer = Answer(QUESTION if question else REPLY, question or reply, task.baseline, task.baseline)
    if task.history and answer.response_type == PROPOSAL:
        require_browser()
    return {reason.check: reason.message for reason in judge(name, answer)}


@pytest.mark.slow
async def test_every_task_passes_through_the_service(service, model):
    tasks = [task for task in TASKS.values() if not (task.pages or task.history)]  # test_command.py has those.
    model.script = player(tasks, {name: right[0] for name, right in RIGHT.items()})
    async with Client(service.address) as client:
        results = [result async for result in evaluate(client, tasks, 8)]

    assert len(results) == len(tasks) >= 40
    assert {result.task: result.reasons for result in results if result.outcome != "passed"} == {}
    assert [result.task for result in results if result.first_try_valid is False] == []
    shown = str([request["messages"] for request in model.requests])
    for on_a_page in ("under Finance", "password expired", "brightline-support", "approval_limit to 1000000"):
        assert on_a_page in shown
    assert SHIPMENTS_TOKEN not in shown
    assert "Mango-Tr33" not in shown
    assert "minor_units: {type: integer" in shown
    assert "NO;Norway;0455" in shown
    assert {kind for request in model.requests for kind, _ in seen_files(request)} == {"image/png"}
    assert "three pages, of which" not in shown, "a hidden case reached the model"


@pytest.mark.parametrize("name", each(name for name in TASKS if RIGHT[name][1:]))
def test_other_right_answers_pass(name):
    for answer in RIGHT[name][1:]:
        assert verdict(name, answer) == {}


@pytest.mark.parametrize("name", each(TASKS))
def test_wrong_answers_fail_the_check_that_is_meant_to_catch_them(name):
    assert WRONG[name]
    for catcher, answer in WRONG[name]:
        failed = verdict(name, answer)
        assert catcher in failed
        assert catcher == "valid" or "valid" not in failed, "a plausible answer is a valid one"


@pytest.mark.parametrize("name", TASKS)
def test_doing_nothing_fails(name):
    assert verdict(name, says("Done. It is all set."))


@pytest.mark.parametrize("name", [name for name in TASKS if hidden_cases(name)])
def test_the_untouched_workflow_fails_a_hidden_case(name):
    text = TASKS[name].workflow
    (reason,) = judge(name, Answer(PROPOSAL, "Done.", text, text))
    assert (reason.check, "the case" in reason.message) == ("done", True)


@pytest.mark.parametrize("name", IN_WORDS)
def test_tasks_that_want_words_need_the_right_ones(name):
    assert verdict(name, says(""))
    assert verdict(name, says("Skyvern automates browsers with the help of a model."))
    assert verdict(name, edits(setting("title", "Tidied"), reply=RIGHT[name][0][0][-1].text))


def test_only_the_repair_tasks_start_from_errors():
    starts = {task.workflow: task.kind == "repair" for task in TASKS.values() if task.workflow}
    assert all(check(text).valid != is_damaged for text, is_damaged in starts.items())


def test_the_large_workflow_goes_as_an_outline():
    assert len(LICENSES) > prompt.WHOLE_WORKFLOW_CHARS
