"""Hard tasks: control flow, and facts that are only in an attachment or on a web page.

All but the last are judged by hidden cases. A task's message states every behaviour that its cases test.
"""

from workflow_copilot.evaluation.answer import Answer, mentions, require, responded
from workflow_copilot.evaluation.fixtures import ORDERS, PAYOUT, STATEMENTS, STOCK, attached, failed_run, read
from workflow_copilot.evaluation.task import NEW_BLOCKS, NEW_PARAMETERS, by_cases, task

# flow: Control flow and data flow.

TASKS = [
    by_cases(
        "flow/paging-by-cursor",
        ORDERS,
        "GET /orders now gives one page, with a `next_cursor` beside `orders`. The first call takes no cursor, and "
        "later ones take ?cursor=, an opaque string. On the last page it is null or left out. A page may be empty "
        "although more follow. Book every order, and report once at the end.",
    ),
    by_cases(
        "flow/paging-until-404",
        ORDERS,
        "Orders come in numbered pages now: /orders?page=1 and so on. There's no count. The first page that doesn't "
        "exist answers 404, which is the normal end, even for page 1. Book a page's orders before you get the next. "
        "Any other trouble, with a page or a booking, must stop the run as not completed, with no report.",
    ),
    by_cases(
        "flow/paging-until-old",
        ORDERS,
        "Book only the orders whose `placed` (YYYY-MM-DD) is 2026-03-01 or later, in the order they come. The list "
        "is newest first and paged: while `has_more` is true, ?before=<the page's last order id> gives the next page. "
        "They block us for needless calls, so get no further page once you have seen an older order.",
    ),
    by_cases(
        "flow/retry-one-call",
        PAYOUT,
        "The payment call sometimes answers 503. Try it up to three times in all, with the same quote. Retry nothing "
        "else, least of all a timeout, since the money may have gone. If it isn't paid, the supplier must not be "
        "told and the run must not show as completed.",
    ),
    by_cases(
        "flow/retry-each-item",
        ORDERS,
        "When the ledger answers 429, try that order again, up to three tries for each order. If it still isn't "
        "booked, or on any other error, stop there: no more orders, no report, and the run isn't completed.",
    ),
    by_cases(
        "flow/retry-with-a-new-quote",
        PAYOUT,
        "A 409 from the payment means that the quote has expired. Then get a new quote and pay that, but only once. "
        "The notice must name the payment that went through. If none did, send no notice and don't complete.",
    ),
    by_cases(
        "flow/partial-list-failures",
        ORDERS,
        "One order that the ledger refuses or doesn't answer shouldn't stop the rest. Add to the report `booked`, the "
        "number that went in, and `failed`, a list of the ids that didn't. Any 2xx is a success.",
    ),
    by_cases(
        "flow/partial-by-status",
        STATEMENTS,
        "A 404 for a customer's invoices just means none, so send their statement with 0. If the lookup goes wrong in "
        'any other way, send no statement, POST {"customer": <id>} to /alerts, and go on to the next customer. '
        "A statement that can't be sent should still fail the run at once.",
    ),
    by_cases(
        "flow/partial-two-in-a-row",
        ORDERS,
        "Skip an order that can't be booked, for whatever reason, and carry on. But two failures in a row mean the "
        "ledger is down: then try no more orders, send no report, and don't let the run complete.",
    ),
    by_cases(
        "flow/sum-of-answers",
        ORDERS,
        "The ledger answers each booking with `fee_cents`. Put their sum into the report as the number `fee_cents`. "
        'It is a bit sloppy: a fee can come as 30 or "30", and no fee as null or with the field left out.',
    ),
    by_cases(
        "flow/sum-with-skips",
        STATEMENTS,
        "Leave out customers whose `closed` is true: no lookup and no statement. After all the others, POST "
        '{"owed_cents": <number>} to /reports, the sum of `cents` over their invoices whose `paid` is false. '
        "Send it even if there is nobody.",
    ),
    by_cases(
        "flow/nested-outer-item",
        STATEMENTS,
        "Before each customer's statement, remind them of each invoice that is more than 30 days late: POST "
        '{"name": <the customer\'s name>, "invoice": <its id>} to /reminders. An invoice has `days_late`, which is '
        "null until it is due. The statements stay as they are.",
    ),
    by_cases(
        "flow/nested-paging",
        STATEMENTS,
        "Statements count too few invoices, because that list is paged. It takes ?page=, from 1, and answers with "
        "`next_page`, a number or null. Count all of a customer's pages. Never send a count that is incomplete: "
        "fail the run instead, as now.",
    ),
    by_cases(
        "flow/cleanup-always",
        STOCK,
        "When a step fails, the stock stays locked all night. Always release our lock, and keep such a run showing as "
        "failed. If we didn't get the lock there is nothing to release: a 409 has the id of another job's lock.",
    ),
    by_cases(
        "flow/cleanup-each-item",
        ORDERS,
        "Hold each order while it is booked: POST /orders/<id>/hold before, and DELETE the same path after, both with "
        "no body. A hold that we got must be released even if the booking fails, and one that was refused must not. "
        "As now, any failure ends the run as not completed, with no further orders and no report.",
    ),
    by_cases(
        "flow/format-of-a-field",
        ORDERS,
        'Some orders now have a total like {"amount": "1,020.10", "currency": "EUR"}, in euros, while others still '
        "have a plain number of cents. The ledger needs exact cents as a whole number for both, refunds included.",
    ),
    by_cases(
        "flow/format-of-the-list",
        ORDERS,
        "This fails on some nights, since the shop began to move its servers to a new version one by one. Make it "
        "work whichever one answers. What we book is the amount with tax, in cents.",
        run=failed_run(
            ORDERS,
            "list_orders each_order",
            "Failed to get loop values.",
            list_orders=responded(data={"items": [{"ref": "o-5120", "amounts": {"gross": 2380, "net": 2000}}]}),
        ),
    ),
]


# attachment: The facts are only in an attached file.

TASKS += [
    by_cases(
        "attachment/api-description",
        ORDERS,
        "The ledger has moved to the API that I've attached. Book the orders there. A refund has a negative total.",
        attachments=[attached("ledger_api.yaml")],
    ),
    by_cases(
        "attachment/table",
        ORDERS,
        "Each order has a two-letter `country`. Send the ledger an `account` too, as text, going by this sheet.",
        attachments=[attached("accounts.csv")],
    ),
    by_cases(
        "attachment/picture",
        ORDERS,
        "Add a `review` field to each booking, with the word from this slide. An order's total is in euro cents.",
        attachments=[attached("review_limits.png")],
    ),
]


# page: The facts are only on a live page.

TASKS += [
    by_cases(
        "page/linked-reference",
        PAYOUT,
        "The way we tell the supplier is going away. Use what replaces it: see https://docs.larch.example/payments",
        pages={
            "https://docs.larch.example/payments": read("payments_guide.html"),
            "https://docs.larch.example/reference/r-204": read("remittance.html"),
        },
    ),
    by_cases(
        "page/gives-orders",
        STOCK,
        "Move the export to the new endpoint, as described at https://docs.larch.example/snapshots",
        pages={"https://docs.larch.example/snapshots": read("snapshots.html")},
    ),
]


@task(
    "page/goal-fits-the-form",
    STOCK,
    "At the end, order a collection at https://portal.swiftpost.example/collect from our wharf depot, with no paid "
    "extras. The code they ask for is our lock's id. Name the page's controls exactly, or the agent gets lost.",
    may_touch=(*NEW_BLOCKS, *NEW_PARAMETERS),
    pages={"https://portal.swiftpost.example/collect": read("carrier_portal.html")},
)
def goal_fits_the_form(answer: Answer) -> None:
    run = answer.dry_run(lock={"status_code": 200, "body": {"id": "k-7781"}})
    added = run.of(*(block.label for block in answer.new_blocks()))
    goals = "\n".join(visit.text() for visit in added)
    require("portal.swiftpost.example/collect" in goals, "no new step opens the form")
    require(mentions(goals, "Kettle Wharf", "Handover code", "k-7781"), "the depot and the code are not filled in")
    require(mentions(goals, "Tail lift"), "the paid extra, which is ticked at first, is not named")
    require(mentions(goals, "Dispatch van"), "the button that orders the collection is not named")
