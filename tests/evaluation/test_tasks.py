"""Every task can be passed and can be failed, through the real service."""

import pytest

from tests.evaluation.answers import RIGHT, WRONG
from tests.evaluation.scripts import edits, player, says, setting
from workflow_copilot.client import Client
from workflow_copilot.copilot.drafts import view
from workflow_copilot.evaluation.runner import evaluate
from workflow_copilot.evaluation.task import PROPOSAL
from workflow_copilot.evaluation.tasks import TASKS
from workflow_copilot.evaluation.workflows import LICENSES, SHIPMENTS_TOKEN
from workflow_copilot.workflow import Limits, check


@pytest.fixture
def play(service, model):
    async def play(answers):
        tasks = [TASKS[name] for name in answers]
        model.script = player(tasks, answers)
        async with Client(service.address) as client:
            return {result.task: result async for result in evaluate(client, tasks, 8)}

    return play


def rounds(table):
    """Every task's first answer, then the second of those that have two, and so on."""
    longest = max(map(len, table.values()))
    return [{name: found[index] for name, found in table.items() if found[index:]} for index in range(longest)]


def test_every_task_has_right_and_wrong_answers():
    assert len(TASKS) >= 40
    assert [name for name in TASKS if not (RIGHT.get(name) and WRONG.get(name))] == []


@pytest.mark.parametrize("answers", rounds(RIGHT))
async def test_right_answers_pass(play, model, answers):
    results = await play(answers)
    assert {name: r.reasons for name, r in results.items() if r.outcome != "passed"} == {}
    assert [name for name, r in results.items() if r.first_try_valid is False] == []
    assert SHIPMENTS_TOKEN not in str(model.requests)
    assert "Mango-Tr33" not in str(model.requests)


@pytest.mark.parametrize("wrong", rounds(WRONG))
async def test_wrong_answers_fail_the_check_that_is_meant_to_catch_them(play, wrong):
    results = await play({name: answer for name, (_, answer) in wrong.items()})
    uncaught = {
        name: r.reasons for name, r in results.items() if wrong[name][0] not in [why.check for why in r.reasons]
    }
    assert uncaught == {}
    assert {result.outcome for result in results.values()} == {"failed"}
    assert [name for name, r in results.items() if r.first_try_valid is False] == []


async def test_doing_nothing_fails(play):
    results = await play({name: says("Done. It is all set.") * len(task.messages) for name, task in TASKS.items()})
    assert {name: r.outcome for name, r in results.items()} == dict.fromkeys(TASKS, "failed")


@pytest.mark.parametrize(
    "answer",
    [says(""), says("Skyvern automates browsers with the help of a model."), edits(setting("title", "Tidied"))],
    ids=["empty", "off-topic", "needless edit"],
)
async def test_tasks_that_want_words_need_the_right_ones(play, answer):
    names = [name for name, task in TASKS.items() if task.expects != (PROPOSAL,)]
    results = await play(dict.fromkeys(names, answer))
    assert {name: r.outcome for name, r in results.items()} == dict.fromkeys(names, "failed")


async def test_the_model_is_shown_each_runs_page(play, model):
    await play({name: RIGHT[name][0] for name, task in TASKS.items() if task.run})
    for evidence in ("under Finance", "buyer", "password expired", "brightline-support", "approval_limit to 1000000"):
        assert any(evidence in str(request["messages"][0]) for request in model.requests), evidence


def test_only_the_repair_tasks_start_from_errors():
    starts = {task.workflow: task.kind == "repair" for task in TASKS.values() if task.workflow}
    assert all(check(text).valid != is_damaged for text, is_damaged in starts.items())


def test_the_large_workflow_goes_as_an_outline():
    assert view(LICENSES, Limits()).is_outline
