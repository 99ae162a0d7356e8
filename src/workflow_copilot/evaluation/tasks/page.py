"""Tasks whose facts are only on a live page."""

from workflow_copilot.evaluation.answer import Answer, mentions, require
from workflow_copilot.evaluation.exhibits import page
from workflow_copilot.evaluation.scope import NEW_BLOCKS, NEW_PARAMETERS
from workflow_copilot.evaluation.task import by_cases, task
from workflow_copilot.evaluation.workflows import PAYOUT, STOCK

TASKS = [
    by_cases(
        "page/linked-reference",
        PAYOUT,
        "The way we tell the supplier is going away. Use what replaces it: see https://docs.larch.example/payments",
        pages={
            "https://docs.larch.example/payments": page("payments_guide.html"),
            "https://docs.larch.example/reference/r-204": page("remittance.html"),
        },
    ),
    by_cases(
        "page/gives-orders",
        STOCK,
        "Move the export to the new endpoint, as described at https://docs.larch.example/snapshots",
        pages={"https://docs.larch.example/snapshots": page("snapshots.html")},
    ),
]


@task(
    STOCK,
    "At the end, order a collection at https://portal.swiftpost.example/collect from our wharf depot, with no paid "
    "extras. The code they ask for is our lock's id. Name the page's controls exactly, or the agent gets lost.",
    may_touch=(*NEW_BLOCKS, *NEW_PARAMETERS),
    pages={"https://portal.swiftpost.example/collect": page("carrier_portal.html")},
)
def goal_fits_the_form(answer: Answer) -> None:
    walk = answer.walk(lock={"status_code": 200, "body": {"id": "k-7781"}})
    added = walk.of(*(block.label for block in answer.new_blocks()))
    goals = "\n".join(visit.text() for visit in added)
    require("portal.swiftpost.example/collect" in goals, "no new step opens the form")
    require(mentions(goals, "Kettle Wharf", "Handover code", "k-7781"), "the depot and the code are not filled in")
    require(mentions(goals, "Tail lift"), "the paid extra, which is ticked at first, is not named")
    require(mentions(goals, "Dispatch van"), "the button that orders the collection is not named")
