"""Requests that cannot be read one way. They must get a question, and one that is to the point."""

from workflow_copilot.evaluation.answer import Answer
from workflow_copilot.evaluation.task import QUESTION, task
from workflow_copilot.evaluation.workflows import INVOICES, ONBOARDING, REFUNDS


@task(INVOICES, "make it better", expects=(QUESTION,))
def no_goal(answer: Answer) -> None:
    answer.require_reply("ask what to improve", "better|improv|change|goal|matter|problem|reliab|faster")


@task(ONBOARDING, "Change the wait to 45 seconds. Only that one, the other is fine.", expects=(QUESTION,))
def which_block(answer: Answer) -> None:
    answer.require_reply("name the two waits", r"account|first|\b10\b", r"licen[sc]e|second\b|\b20\b")


@task(REFUNDS, "We shouldn't be refunding the full amount every time. Fix that.", expects=(QUESTION,))
def moves_money(answer: Answer) -> None:
    answer.require_reply("ask how much to refund", "amount|how much|partial|percent")
