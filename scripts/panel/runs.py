"""Makes up runs of the demo's workflows, as Skyvern would record them.

Each function takes a run's inputs and how the world was, and returns the run's blocks in order.
"""

import json
import random

import lxml.html

from scripts.panel.page import EXAMPLES
from tests.support.portal import RecordedRun, act
from tests.support.skyvern import entry
from workflow_copilot.browser.chain import STAMP
from workflow_copilot.json_input import Json

TIMEOUT = "Request timed out after 30 seconds"
INVOICES = {
    "INV-1001": {"amount": "137.25", "tax": "27.45", "due": "2026-03-11"},
    "INV-1005": {"amount": "286.25", "tax": "57.25", "due": "2026-03-15"},
    "INV-1009": {"amount": "435.25", "tax": "87.05", "due": "2026-03-19"},
}
"""The invoices on the recorded portal's page of results. The recorded run opened the first."""
_PRODUCTS = [
    "Oak shelf",
    "Pine table",
    "Steel hinge",
    "Brass hook",
    "Birch stool",
    "Glass door",
    "Cork tile",
    "Ash peg",
]


def ship_orders(inputs: Json, is_moved: bool = False, is_fixed: bool = False) -> list[Json]:
    """With `is_moved`, the shop answers in its new format, which the workflow cannot read until it `is_fixed`."""
    shop = inputs["shop"]
    orders = {"orders": [{"id": order} for order in _ids("A", inputs)]}
    listed = _request("list_orders", f"{shop}/orders", {"data": orders, "version": 2} if is_moved else orders)
    if is_moved and not is_fixed:
        return [listed, _failed("each_order", "for_loop", "Failed to get loop values.")]
    shipped = [_request("ship", f"{shop}/ship", {"ok": True}, {"order": one["id"]}) for one in orders["orders"]]
    return [listed, _loop("each_order", orders["orders"], shipped)]


def refund_parcels(inputs: Json, is_renamed: bool = False, is_fixed: bool = False) -> list[Json]:
    parcels = _ids("P", inputs)
    answer = {"parcels" if is_renamed else "returns": parcels}
    listed = _request("list_returns", f"https://carrier.example/returns/{inputs['depot']}", answer)
    if is_renamed and not is_fixed:
        return [listed, _failed("each_parcel", "for_loop", "Failed to get loop values.")]
    refunds = [_request("refund", "https://shop.example/refunds", {"ok": True}, {"parcel": one}) for one in parcels]
    return [listed, _loop("each_parcel", parcels, refunds)]


def bill_orders(inputs: Json, times_out_after: int | None = None) -> list[Json]:
    """With `times_out_after`, the shop stops answering once that many orders are billed."""
    orders, passes = _ids("B", inputs), []
    listed = _request("list_orders", f"https://shop.example/customers/{inputs['customer']}/orders", {"orders": orders})
    for order in orders[:times_out_after]:
        passes.append(_request("read_order", f"https://shop.example/orders/{order}", {"total": "120.50"}))
        passes.append(
            _request("bill", "https://ledger.example/bills", {"ok": True}, {"order": order, "total": "120.50"})
        )
    if times_out_after is None:
        return [listed, _loop("each_order", orders, passes)]
    passes.append(_failed("read_order", "http_request", TIMEOUT))
    return [listed, _loop("each_order", orders, passes, status="failed", failure_reason=TIMEOUT)]


def collect_prices(inputs: Json, is_swapped: bool = False) -> list[Json]:
    chance = random.Random(inputs["list"])
    rows = [
        {"product": product, "code": f"SKU-{4100 + 7 * index}", "price": f"${chance.uniform(10, 99):.2f}"}
        for index, product in enumerate(_PRODUCTS)
    ]
    if is_swapped:
        rows = [row | {"code": row["price"], "price": row["code"]} for row in rows]
    return [_task("read_prices", "extraction", {"prices": rows})]


def read_balance(inputs: Json, fails_at: str = "") -> list[Json]:
    if fails_at == "sign_in":
        return [_failed("sign_in", "login", "The bank asks for its new terms to be accepted first.")]
    if fails_at == "read_balance":
        notice = "The page has only a notice of nightly maintenance."
        return [_task("sign_in", "login"), _failed("read_balance", "extraction", notice)]
    return [_task("sign_in", "login"), _task("read_balance", "extraction", {"balance": "18,240.10"})]


def download_invoices(inputs: Json, is_fixed: bool = False) -> list[Json]:
    if not is_fixed:
        return [_failed("login", "login", "Reached the maximum steps (10)")]
    return [
        _task("login", "login"),
        _task("list_invoices", "extraction", {"invoices": []}),
        _loop("download_invoices", [], []),
    ]


def post_invoice(inputs: Json) -> RecordedRun:
    """Derive a run with its pages from the real one in examples/pages/, which opened another invoice of the list."""
    number, run = inputs["number"], RecordedRun()
    (file,) = EXAMPLES.glob("pages/*.pages.json")
    sign_in, search, results, invoice = json.loads(file.read_text())["pages"]
    for name, value in INVOICES["INV-1001"].items():
        invoice["html"] = invoice["html"].replace(value, INVOICES[number][name])
    url, html = (invoice[part].replace("INV-1001", number) for part in ("url", "html"))
    data = {"number": number, "amount": INVOICES[number]["amount"], "due": INVOICES[number]["due"]}

    user, password = _typed("user", "ana"), _typed("password", inputs["word"])
    run.block("sign_in", "login", output=_result())
    run.step(sign_in["url"], _plain(sign_in["html"]), user, password, act("click", "//button"))
    run.step(search["url"], _plain(search["html"]), act("complete"))
    run.block("find_invoice", output=_result())
    run.step(search["url"], _plain(search["html"]), _typed("supplier", "Borealis"), act("click", "//*[@id='search']"))
    run.step(results["url"], _plain(results["html"]), act("click", f"//a[.='{number}']"))
    run.step(url, _plain(html), act("complete"))
    run.block("read_invoice", "extraction", output=_result(data)).step(url, _plain(html), act("extract"))
    run.timeline.insert(0, _request("post", f"{inputs['site']}/ledger", {}, data))
    return run


def _plain(html: str) -> str:
    """Take Skyvern's stamps off a recorded page, since `RecordedRun` puts its own on."""
    root = lxml.html.document_fromstring(html)
    for element in root.iter("*"):
        element.attrib.pop(STAMP, None)
    return lxml.html.tostring(root, encoding="unicode")


def _typed(field_id: str, text: str) -> Json:
    return act("input_text", f"//*[@id='{field_id}']", text=text)


def _ids(letter: str, inputs: Json) -> list[str]:
    """Make up three ids, which are the same for the same inputs."""
    first = random.Random(json.dumps(inputs, sort_keys=True)).randrange(1000, 9000)
    return [f"{letter}-{first + index}" for index in range(3)]


def _request(label: str, url: str, answer: Json, sent: Json | None = None) -> Json:
    output = {"status_code": 200, "body": answer, "headers": {"Content-Type": "application/json"}, "url": url}
    output |= {"request_method": "POST" if sent else "GET", "request_url": url, "request_body": sent}
    return entry(label, block_type="http_request", task_id=None, output=output)


def _result(data: Json | None = None) -> Json:
    return {"status": "completed", "extracted_information": data, "failure_reason": None, "errors": []}


def _task(label: str, block_type: str, data: Json | None = None) -> Json:
    return entry(label, block_type=block_type, output=_result(data))


def _failed(label: str, block_type: str, reason: str) -> Json:
    return entry(label, "failed", block_type, task_id=None, failure_reason=reason)


def _loop(label: str, values: list[object], blocks: list[Json], **fields: str) -> Json:
    return entry(label, block_type="for_loop", task_id=None, loop_values=values, children=blocks[::-1], **fields)
