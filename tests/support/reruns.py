"""A workflow that reads an order, posts its invoice and confirms it, with runs that stop at each of those steps."""

from tests.support.account import TIMEOUT, Account
from tests.support.skyvern import Reading, ago, entry
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.workflow import load

INVOICES = """\
title: Post an invoice
workflow_definition:
  parameters:
    - {parameter_type: workflow, key: order, workflow_parameter_type: string}
  blocks:
    - {block_type: http_request, label: read, method: GET, url: "https://shop.test/orders/{{ order }}"}
    - block_type: http_request
      label: post
      method: POST
      url: https://ledger.test/invoices
      body: {order: "{{ order }}"}
    - {block_type: http_request, label: confirm, method: GET, url: "https://ledger.test/invoices/{{ order }}"}
"""
START = r"POST /api/v1/workflows/\w+/run"
_REQUESTS = {
    "read": ("GET", "https://shop.test/orders/{}"),
    "post": ("POST", "https://ledger.test/invoices"),
    "confirm": ("GET", "https://ledger.test/invoices/{}"),
}


def went(order, fails_at=""):
    """The reading of a run that completed, or that timed out in one block."""
    timeline = []
    for label, (method, url) in _REQUESTS.items():
        if label == fails_at:
            timeline.insert(0, entry(label, "failed", "http_request", failure_reason=TIMEOUT))
            return Reading("failed", timeline, f"http_request block failed. failure reason: {TIMEOUT}")
        body = {"id": order, "lines": [{"item": f"{order}-{line}"} for line in range(12)]}
        output = {"status_code": 200, "body": body, "request_method": method, "request_url": url.format(order)}
        output["request_body"] = {"order": order} if method == "POST" else None
        timeline.insert(0, entry(label, block_type="http_request", output=output))
    return Reading("completed", timeline)


class Invoices(Account):
    @classmethod
    async def of(cls, service, skyvern, text=INVOICES):
        account = cls(service, skyvern)
        account.skyvern_id = skyvern.save(load(text))
        account.workflow_id = await account.import_workflow(account.skyvern_id)
        return account

    def ran(self, order, fails_at="read", **listed):
        run_id = self.run(went(order, fails_at), listed=listed, started_at=ago())
        self.skyvern.runs[run_id].request["parameters"] = {"order": order}
        return run_id

    async def opened(self, label="read"):
        """Sync, and make the incident of this block the one to run again."""
        await self.sync()
        (incident,) = (found for found in await self.incidents() if found.failed_block_label == label)
        self.incident_id = incident.incident_id

    async def answer(self, service=None, timeout=None, metadata=(), **fields):
        request = pb.RerunIncidentRequest(incident_id=self.incident_id, **fields)
        return await (service or self.service).activity.RerunIncident(request, timeout=timeout, metadata=metadata)

    async def rerun(self, **options):
        return (await self.answer(**options)).reruns

    async def counts(self):
        request = pb.GetIncidentRequest(incident_id=self.incident_id)
        return (await self.service.activity.GetIncident(request)).incident.reruns

    @property
    def started(self):
        """The order of each run that Skyvern was made to start."""
        requests = (run.request for run in self.skyvern.runs.values())
        return [request["parameters"].get("order") for request in requests if "run_metadata" in request]


def states(reruns):
    return [pb.RerunState.Name(rerun.state).removeprefix("RERUN_STATE_") for rerun in reruns]


def reasons(rerun):
    return [pb.RerunHoldReason.Name(hold.reason).removeprefix("RERUN_HOLD_REASON_") for hold in rerun.holds]
