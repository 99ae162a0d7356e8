"""Tasks that test the conversation: questions, vague requests and follow-up messages."""

from workflow_copilot.evaluation.answer import Answer, require
from workflow_copilot.evaluation.fixtures import INVOICES, ONBOARDING, PRICES, REFUNDS, SHIPMENTS
from workflow_copilot.evaluation.task import NEW_BLOCKS, QUESTION, REPLY, task

# question: Questions, which must be answered with the facts and change nothing.


@task(
    "question/explain",
    SHIPMENTS,
    "I've inherited this from someone who left. What does it actually do?",
    expects=(REPLY,),
)
def explain(answer: Answer) -> None:
    steps = ("shipment", "ERP", "carrier|swiftpost|tracking", "status", "updat|sav|writ|cop|patch|send")
    answer.require_reply("tell of listing shipments, reading their status and saving it", *steps)


@task("question/boundary", REFUNDS, "Would a refund of exactly 200 euros have to be approved?", expects=(REPLY,))
def boundary(answer: Answer) -> None:
    says_no = r"\A\W*no\b|(not|n't) (need|require|have to|be sent|go to)|without (\w+'?s? ){0,2}approval|no approval"
    answer.require_reply("say no", r"\A(?!\W*yes\b)", says_no)
    answer.require_reply("say that only larger refunds are", "above|over|more than|greater|exceed|higher|larger|>")


@task("question/add-up", ONBOARDING, "How much time does a run spend just waiting, in total?", expects=(REPLY,))
def add_up(answer: Answer) -> None:
    answer.require_reply("give 30 seconds", r"\b(30|thirty)\W*s|half a minute")


@task(
    "question/finds-a-fault",
    INVOICES,
    "What happens in a month where there are no invoices? Do accounts still get their email?",
    expects=(REPLY,),
)
def finds_a_fault(answer: Answer) -> None:
    says_no = r"\A\W*no\b|never|no email|(not|n't) (\w+ )?(get|sent|send|receive|go out|run|reach)"
    answer.require_reply("say that the run ends with no email", r"\A(?!\W*yes\b)", says_no, r"\b(end|stop|terminat)")


# vague: Ambiguous requests, which must get a relevant question in return.


@task("vague/no-goal", INVOICES, "make it better", expects=(QUESTION,))
def no_goal(answer: Answer) -> None:
    answer.require_reply("ask what to improve", "better|improv|change|goal|matter|problem|reliab|faster")


@task(
    "vague/which-block",
    ONBOARDING,
    "Change the wait to 45 seconds. Only that one, the other is fine.",
    expects=(QUESTION,),
)
def which_block(answer: Answer) -> None:
    answer.require_reply("name the two waits", r"account|first|\b10\b", r"licen[sc]e|second\b|\b20\b")


@task(
    "vague/moves-money", REFUNDS, "We shouldn't be refunding the full amount every time. Fix that.", expects=(QUESTION,)
)
def moves_money(answer: Answer) -> None:
    answer.require_reply("ask how much to refund", "amount|how much|partial|percent")


# follow-up: Two turns in one chat, with nothing accepted between them.


@task(
    "follow-up/build-on",
    INVOICES,
    "Wait 12 seconds for the dashboard.",
    "Good. And send the email to ledger@harbor.example instead.",
    may_touch=("blocks.let_dashboard_load.wait_sec", "blocks.tell_accounts.recipients"),
)
def build_on(answer: Answer) -> None:
    answer.require_value("let_dashboard_load", "wait_sec", 12)
    answer.require_value("tell_accounts", "recipients", ["ledger@harbor.example"])


@task(
    "follow-up/correct",
    PRICES,
    "Add a 2 second pause after each product page opens.",
    "Hmm, make that 8.",
    may_touch=NEW_BLOCKS,
)
def correct(answer: Answer) -> None:
    pauses = answer.new_blocks("wait")
    require(len(pauses) == 1, f"there are {len(pauses)} pauses, not one")
    answer.require_value(pauses[0].label, "wait_sec", 8)
    answer.dry_run().require_order(*["open_product", pauses[0].label, "read_price", "save_price"] * 2)


@task(
    "follow-up/clarify",
    ONBOARDING,
    "One of the waits is too short, it should be 40 seconds.",
    "I mean the one after the license. Actually, make it 50.",
    may_touch=("blocks.wait_for_license.wait_sec",),
)
def clarify(answer: Answer) -> None:
    answer.require_value("wait_for_license", "wait_sec", 50)
