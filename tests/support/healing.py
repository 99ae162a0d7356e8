"""The portal's workflow as code with a fallback, and its runs before and after the site changes."""

from unittest import mock

from tests.support import portal
from tests.support.page_replay import code
from tests.support.portal import INVOICES, PASSWORD, WORKFLOW, PortalAccount, RecordedRun
from tests.support.replay import changed
from tests.support.skyvern import ago, entry
from workflow_copilot.workflow import apply_edits, load, parse_edits

TIMEOUT = 'Failed to execute code block. Locator.click: Timeout 30000ms exceeded, waiting for get_by_role("button")'


def guarded(block):
    """The workflow with this code in front of its model-driven blocks."""
    returned = {
        'return {"amount"': 'return {"extracted_information": {"amount"',
        ".text_content()}": ".text_content()}}",
    }
    block = block | {"code": changed(block["code"], returned)} if ".text_content()}" in block["code"] else block
    edit = {"op": "try_code_first", "block": block, "first": "sign_in", "last": "read"}
    return apply_edits(WORKFLOW, parse_edits([edit]))


def by_model(number="INV-1002", changes=None):
    """A run of the model-driven blocks, on pages whose HTML has these replacements."""

    def edited(html):
        for old, new in (changes or {}).items():
            html = html.replace(old, new)
        return html

    invoice = portal.invoice
    pages = {"LOGIN": edited(portal.LOGIN), "LIST": edited(portal.LIST), "invoice": lambda one: edited(invoice(one))}
    with mock.patch.multiple(portal, **pages):
        return portal.portal_run(number)


def by_code(number="INV-1002"):
    data = {"extracted_information": {"amount": INVOICES[number]}}
    run = RecordedRun(number=number, password=PASSWORD).block("fast", "code", output=data)
    return run.block("fast_worked", "conditional", output={"branch_index": 0}).block("read", "code", output=data)


def by_fallback(number="INV-1002", changes=None, error=TIMEOUT):
    run = by_model(number, changes)
    (last := run.timeline[0]["block"])["label"] = "read_by_model"
    times = dict.fromkeys(("created_at", "modified_at"), "2026-01-01T09:59:00")
    run.timeline += [
        entry("fast_worked", block_type="conditional", output={"branch_index": 1}, task_id=None, **times),
        entry("fast", "failed", "code", failure_reason=error, task_id=None, **times),
    ]
    return run.block("read", "code", output=last["output"])


class HealingAccount(PortalAccount):
    """The portal's workflow, which ran with a model before it got its code."""

    @classmethod
    async def after(cls, service, skyvern, *by_model):
        account = await cls.of(service, skyvern, WORKFLOW)
        account.minutes_ago = 1000
        await account.runs(*by_model)
        skyvern.save(load(guarded(code())), account.skyvern_id)
        await account.import_workflow(account.skyvern_id)
        return account

    async def runs(self, *runs):
        """Sync these runs, each later than the one before, and return their ids."""
        run_ids = [run.add_to(self.skyvern, self.skyvern_id) for run in runs]
        for run_id in run_ids:
            self.minutes_ago -= 1
            times = dict.fromkeys(("started_at", "finished_at"), ago(minutes=self.minutes_ago))
            vars(self.skyvern.runs[run_id]).update(times)
        await self.sync()
        return run_ids
