"""Questions. They must be answered with the facts, and change nothing."""

from workflow_copilot.evaluation.answer import Answer
from workflow_copilot.evaluation.task import REPLY, task
from workflow_copilot.evaluation.workflows import INVOICES, ONBOARDING, REFUNDS, SHIPMENTS


@task(SHIPMENTS, "I've inherited this from someone who left. What does it actually do?", expects=(REPLY,))
def explain(answer: Answer) -> None:
    steps = ("shipment", "ERP", "carrier|swiftpost|tracking", "status", "updat|sav|writ|cop|patch|send")
    answer.require_reply("tell of listing shipments, reading their status and saving it", *steps)


@task(REFUNDS, "Would a refund of exactly 200 euros have to be approved?", expects=(REPLY,))
def boundary(answer: Answer) -> None:
    says_no = r"\A\W*no\b|(not|n't) (need|require|have to|be sent|go to)|without (\w+'?s? ){0,2}approval|no approval"
    answer.require_reply("say no", r"\A(?!\W*yes\b)", says_no)
    answer.require_reply("say that only larger refunds are", "above|over|more than|greater|exceed|higher|larger|>")


@task(ONBOARDING, "How much time does a run spend just waiting, in total?", expects=(REPLY,))
def add_up(answer: Answer) -> None:
    answer.require_reply("give 30 seconds", r"\b(30|thirty)\W*s|half a minute")


@task(
    INVOICES,
    "What happens in a month where there are no invoices? Do accounts still get their email?",
    expects=(REPLY,),
)
def finds_a_fault(answer: Answer) -> None:
    says_no = r"\A\W*no\b|never|no email|(not|n't) (\w+ )?(get|sent|send|receive|go out|run|reach)"
    answer.require_reply("say that the run ends with no email", r"\A(?!\W*yes\b)", says_no, r"\b(end|stop|terminat)")
