"""Loops."""

from workflow_copilot.evaluation.answer import Answer, extracted, mentions, require
from workflow_copilot.evaluation.scope import NEW_BLOCKS, NEW_PARAMETERS
from workflow_copilot.evaluation.task import task
from workflow_copilot.evaluation.workflows import (
    INVOICE_LIST,
    INVOICE_STEPS,
    INVOICES,
    ONBOARDING,
    ONBOARDING_STEPS,
    PRICES,
)


@task(
    INVOICES,
    "In a month with no invoices the run just stops and accounts never hear from us. They should still get the email.",
    may_touch=("blocks.each_invoice.complete_if_empty", *NEW_BLOCKS),
)
def empty_list(answer: Answer) -> None:
    answer.walk(list_invoices=extracted(invoices=[])).require_order(*INVOICE_STEPS[:-1], "tell_accounts")
    answer.walk(list_invoices=INVOICE_LIST).require_order(*["download_pdf"] * 3, "tell_accounts")


@task(
    PRICES,
    "One dead product page kills the whole run. If anything goes wrong with a product, skip it and do the next one.",
    may_touch=("blocks.*.next_loop_on_failure", "blocks.save_price.continue_on_failure"),
)
def skip_failures(answer: Answer) -> None:
    loop = answer.block("each_product")
    for block in loop.walk()[1:]:
        # After the last block, carrying on is the same as skipping.
        carries_on = block.label == "save_price" and block.flag("continue_on_failure")
        skips = loop.flag("next_loop_on_failure") or block.flag("next_loop_on_failure")
        require(skips or carries_on, f"a failure of {block.label} does not lead to the next product")


@task(INVOICES, "The portal throttles us. Pause 3 seconds after each download.", may_touch=NEW_BLOCKS)
def add_inside(answer: Answer) -> None:
    pauses = answer.new_blocks("wait")
    require(len(pauses) == 1, "there is not exactly one new pause")
    answer.require_value(pauses[0].label, "wait_sec", 3)
    passes = ["download_pdf", pauses[0].label] * 3
    answer.walk(list_invoices=INVOICE_LIST).require_order(*INVOICE_STEPS, *passes, "tell_accounts")


@task(
    ONBOARDING,
    "People can be in several teams now. I want to pass in a list of teams, and have them added to each one in turn.",
    may_touch=("blocks.add_to_team", "parameters.team", *NEW_BLOCKS, *NEW_PARAMETERS),
)
def over_a_list(answer: Answer) -> None:
    lists = [found.key for found in answer.new.parameters if found.text("workflow_parameter_type") == "json"]
    require(lists, "no input takes a list")
    walk = answer.walk({lists[0]: ["Design", "Payroll"], "full_name": "Kim Osei"})
    passes = [visit for visit in walk.visits if visit.block.loops and mentions(visit.text(), "Kim Osei")]
    teams = [[team for team in ("Design", "Payroll") if team in visit.text()] for visit in passes]
    require(teams == [["Design"], ["Payroll"]], "the new hire is not added to each team in turn")
    walk.require_order(*ONBOARDING_STEPS[:3], *(visit.block.label for visit in passes), *ONBOARDING_STEPS[4:])


@task(
    INVOICES,
    'The invoice table only shows 20 rows, with a "Load more" button under it. '
    "Keep pressing that until it disappears, and only then read the list.",
    may_touch=("blocks.open_invoices", *NEW_BLOCKS),
)
def until_done(answer: Answer) -> None:
    walk = answer.walk(list_invoices=INVOICE_LIST)
    walk.require_order(*INVOICE_STEPS, "tell_accounts")
    between = walk.visits[walk.labels.index("open_invoices") : walk.labels.index("list_invoices")]
    presses = [visit for visit in between if mentions(visit.text("navigation_goal", "prompt"), "load more")]
    require(presses, "nothing presses the button before the list is read")
    in_loop = any(loop.type == "while_loop" for visit in presses for loop in visit.block.loops)
    by_agent = any(v.block.type != "action" and mentions(v.text(), "until|no longer|gone|disappear") for v in presses)
    require(in_loop or by_agent, "the button is pressed only once")
