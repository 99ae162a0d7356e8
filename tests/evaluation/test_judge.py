"""The checks that every task shares."""

import pytest

from tests.evaluation.answers import FINANCE, TOTAL
from tests.evaluation.scripts import add, edits, player, put
from workflow_copilot.client import Client
from workflow_copilot.evaluation import runner
from workflow_copilot.evaluation.answer import Answer, WrongAnswer
from workflow_copilot.evaluation.fixtures import INVOICES, ONBOARDING, PRICES, REFUNDS, altered
from workflow_copilot.evaluation.judge import judge, unrequested_changes
from workflow_copilot.evaluation.tasks import TASKS


@pytest.mark.parametrize(
    ("text", "old", "new", "touched"),
    [
        (INVOICES, "title: Brightline", "title: Our", ["settings.title"]),
        (INVOICES, "cred_410227", "cred_1", ["parameters.portal_login.credential_id"]),
        (INVOICES, "'brightline-", "'bl-", ["blocks.download_pdf.download_suffix"]),
        (INVOICES, "label: sign_in", "label: log_in", ["blocks.sign_in", "added.blocks.log_in"]),
        (INVOICES, "is drawn last", "is slow", ["comments.the menu is drawn last"]),
        (INVOICES, "[portal_login]", "\n        - portal_login", ["blocks.sign_in.layout"]),
        (INVOICES, "  blocks:\n", "  # A new comment.\n  blocks:\n", []),
        (REFUNDS, "  finally_block_label: log_result\n", "", ["settings.finally_block_label"]),
        (REFUNDS, "total >", "total <", ["blocks.needs_approval.branch_conditions.0.criteria.expression"]),
        (PRICES, "'https://voltmart.example'}", '"https://voltmart.example"}', ["blocks.open_shop.layout"]),
        (ONBOARDING, '"wait_sec": 10', "wait_sec: 10", ["blocks.wait_for_account.layout"]),
    ],
    ids=lambda value: "" if len(value) > 40 else str(value),
)
def test_each_kind_of_change_has_a_name_that_allows_it(text, old, new, touched):
    answer = Answer("proposal", "", text, altered(text, old, new))
    assert unrequested_changes(answer, ()) == touched
    assert unrequested_changes(answer, touched) == []


def test_a_name_does_not_allow_a_longer_one():
    answer = Answer("proposal", "", INVOICES, altered(INVOICES, "run: 6", "run: 7"))
    assert unrequested_changes(answer, ["blocks.open"]) == ["blocks.open_invoices.max_steps_per_run"]
    assert unrequested_changes(answer, ["blocks.open_invoices"]) == []


def test_an_error_is_caught_even_if_the_service_let_it_through():
    answer = Answer("proposal", "", INVOICES, altered(INVOICES, "wait_sec: 5", "wait_sec: 0"))
    assert [reason.check for reason in judge("edit/longer-wait", answer)] == ["valid", "done"]


@pytest.mark.parametrize("name", TASKS)
def test_no_check_breaks_or_passes_on_an_unrelated_workflow(name):
    task = TASKS[name]
    unrelated = (
        "title: Other\nworkflow_definition: {parameters: [], blocks: [{block_type: wait, label: a, wait_sec: 1}]}"
    )
    with pytest.raises(WrongAnswer):
        task.check(Answer("proposal", "", task.baseline, unrelated))


@pytest.mark.slow
async def test_an_endless_template_fails_its_task_and_no_other(service, model, monkeypatch):
    monkeypatch.setattr(runner, "JUDGE_SECONDS", 3)
    endless = f"{{% for a in range({TOTAL} | int * 999) %}}{{% for b in range(99999) %}}{{% endfor %}}{{% endfor %}}"
    answers = {
        "branch/another-tier": edits(add(FINANCE | {"subject": endless}, after="get_order")),
        "edit/longer-wait": edits(put("let_dashboard_load", "wait_sec", 15)),
    }
    tasks = [TASKS[name] for name in answers]
    model.script = player(tasks, answers)
    async with Client(service.address) as client:
        results = {result.task: result async for result in runner.evaluate(client, tasks, 1)}
    assert "limit of 2 seconds for one template" in results["branch/another-tier"].reasons[0].message
    assert results["edit/longer-wait"].outcome == "passed"
