"""The workflow of the guide to a night on call, on a small site of our own, and its runs as Skyvern records them."""

from tests.support.portal import RecordedRun, act, document
from tests.support.skyvern import entry
from workflow_copilot.workflow import apply_edits, parse_edits

SITE, LEDGER = "https://billing.example/invoices", "https://ledger.example"
MODEL_DRIVEN = f"""\
title: Book invoices
workflow_definition:
  parameters:
    - {{key: customer, parameter_type: workflow, workflow_parameter_type: string}}
    - {{key: status, parameter_type: workflow, workflow_parameter_type: string}}
  blocks:
    - label: find
      block_type: navigation
      url: {SITE}
      navigation_goal: Show the invoices of {{{{ customer }}}} that are {{{{ status }}}}.
    - {{label: read, block_type: extraction, data_extraction_goal: Read the invoices.}}
    - label: each_invoice
      block_type: for_loop
      loop_variable_reference: read_output.extracted_information.rows
      loop_blocks:
        - {{label: get_rate, block_type: http_request, method: GET, url: "{LEDGER}/rate"}}
        - label: book
          block_type: http_request
          method: POST
          url: {LEDGER}/entries
          body: {{number: "{{{{ current_value.number }}}}", amount: "{{{{ current_value.amount }}}}"}}
"""
CODE = f"""\
await page.goto("{SITE}")
await page.get_by_role("link", name=customer).click()
await page.locator("div#changelist-filter").get_by_role("link", name=status).click(timeout=10000)
await page.wait_for_url("**/*status*")
rows = []
for row in await page.locator("tbody tr").all():
    cells = await row.locator("td").all_text_contents()
    rows.append({{"number": cells[0], "amount": cells[1], "issued": cells[2]}})
return {{"extracted_information": {{"rows": rows}}}}
"""
TIMEOUT = """\
Failed to execute code block. Reason: TimeoutError: Locator.click: Timeout 10000ms exceeded.
Call log:
waiting for locator("div#changelist-filter").get_by_role("link", name="Open")"""
OUTAGE = "HTTP 503: {'error': 'Down for maintenance'}"
NAMES = ["Acme", "Borealis", "Cobalt", "Dunlin", "Everest", "Fjord", "Garnet", "Halcyon", "Ibis", "Juniper"]


def with_code(text):
    block = {"label": "fast", "code": CODE, "parameter_keys": ["customer", "status"]}
    edit = {"op": "try_code_first", "block": block, "first": "find", "last": "read"}
    return apply_edits(text, parse_edits([edit]))


class Job:
    """One customer's invoices. Each method gives a run that books them."""

    def __init__(self, number):
        self.inputs = {"customer": NAMES[number * 7 % 10], "status": ["Open", "Paid", "Void"][number % 3]}
        self.rows = [
            {"number": f"INV-{1000 + n}", "amount": f"{100 + n * 37.25:.2f}", "issued": f"{month} {n % 28 + 1}, 2026"}
            for n, month in ((number, "March"), (number + 30, "April"))
        ]

    def by_model(self):
        return _book(self._browse(RecordedRun(**self.inputs), "div", "read"), self.rows)

    def by_code(self, down_at=None, is_shifted=False):
        """With `down_at`, the ledger fails in that pass of the loop."""
        shifted = [row | {"amount": row["issued"], "issued": self.inputs["status"]} for row in self.rows]
        rows = shifted if is_shifted else self.rows
        run = RecordedRun(**self.inputs).block("fast", "code", output=_data(rows), continue_on_failure=True)
        run.block("fast_worked", "conditional", output={"branch_index": 0, "next_block_label": "read"})
        return _book(run.block("read", "code", output=_data(rows)), rows, down_at)

    def by_fallback(self):
        """The site's filters have moved into a `nav`."""
        failure = {"status": "failed", "failure_reason": TIMEOUT}
        run = RecordedRun(**self.inputs).block("fast", "code", output=failure, continue_on_failure=True, **failure)
        run.block("fast_worked", "conditional", output={"branch_index": 1, "next_block_label": "find"})
        return _book(
            self._browse(run, "nav", "read_by_model").block("read", "code", output=_data(self.rows)), self.rows
        )

    def _browse(self, run, tag, reader):
        customer, status = self.inputs.values()
        cells = ("".join(f'<td class="{name}">{value}</td>' for name, value in row.items()) for row in self.rows)
        table = f"<table><tbody>{''.join(f'<tr>{row}</tr>' for row in cells)}</tbody></table>"
        filters = f'<{tag} id="changelist-filter"><a href="?status={status}">{status}</a></{tag}>'
        page = document(f'<a href="?q={customer}">{customer}</a>{filters}{table}')
        run.block("find", output={"status": "completed", "extracted_information": None})
        run.step(SITE, page, act("click", f"//a[.='{customer}']"))
        run.step(f"{SITE}?q={customer}", page, act("click", f"//a[.='{status}']"), act("complete"))
        run.block(reader, "extraction", output={"status": "completed"} | _data(self.rows))
        return run.step(f"{SITE}?status={status}", page, act("extract"))


def _data(rows):
    return {"extracted_information": {"rows": rows}}


def _book(run, rows, down_at=None):
    requests = []
    for index, row in enumerate(rows):
        requests.append(_request("get_rate", "GET", "/rate", None, 503 if index == down_at else 200))
        if index == down_at:
            break
        requests.append(_request("book", "POST", "/entries", {"number": row["number"], "amount": row["amount"]}, 201))
    ending = {} if down_at is None else {"status": "failed", "failure_reason": OUTAGE}
    return run.block("each_invoice", "for_loop", children=requests[::-1], loop_values=rows, **ending)


def _request(label, method, path, body, code):
    output = {"status_code": code, "body": {}, "request_method": method, "request_url": LEDGER + path}
    output |= {"request_headers": {"Content-Type": "application/json"}, "request_body": body, "headers": {}}
    ending = {"status": "failed", "failure_reason": OUTAGE} if code == 503 else {}
    return entry(label, block_type="http_request", output=output, **ending)
