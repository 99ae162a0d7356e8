"""A little supplier portal, and runs on it as Skyvern's engine 1.0 records them."""

import itertools
import json

import lxml.html

from tests.support.account import Account
from tests.support.skyvern import Reading, ago, entry
from workflow_copilot.browser.chain import STAMP
from workflow_copilot.skyvern import chain_steps, chains, task_v2
from workflow_copilot.v1.activity_pb2 import GetRunRequest
from workflow_copilot.workflow import WorkflowText, load

SITE = "https://portal.example"
PASSWORD = "Tr0ub4dor-sample"
CSRF = "Zq8xK2mVt7Lw9RbN4cYd6HsJ"
INVOICES = {"INV-1001": "120.50", "INV-1002": "87.00", "INV-1003": "2310.75"}

_HEAD = """\
title: Read an invoice
workflow_definition:
  parameters:
    - {key: number, parameter_type: workflow, workflow_parameter_type: string}
    - {key: password, parameter_type: workflow, workflow_parameter_type: string}
  blocks:
"""
WORKFLOW = f"""{_HEAD}\
    - label: sign_in
      block_type: navigation
      url: {SITE}/login
      navigation_goal: Sign in as ana with the password {{{{ password }}}}.
    - label: open_invoice
      block_type: navigation
      navigation_goal: Open the invoice {{{{ number }}}}.
    - label: read
      block_type: extraction
      data_extraction_goal: Read the invoice's amount.
      data_schema: {{type: object, properties: {{amount: {{type: string}}}}}}
"""
CODE = f"""{_HEAD}\
    - label: read
      block_type: code
      parameter_keys: [number, password]
      code: |
        await page.goto("{SITE}/login")
        await page.get_by_label("User name").fill("ana")
        await page.get_by_label("Password").fill(password)
        await page.get_by_role("button", name="Sign in").click()
        await page.get_by_role("link", name=number).click()
        return {{"amount": await page.locator("#amount").text_content()}}
"""
"""Does the same as WORKFLOW."""

_numbers = itertools.count(1)


def document(body, head=""):
    return f"<!DOCTYPE html><html><head><title>Portal</title>{head}</head><body>{body}</body></html>"


LOGIN = document(f"""<h1>Sign in</h1><form method="post" action="/login">
<input type="hidden" name="csrf" value="{CSRF}">
<label for="user">User name</label> <input id="user" name="user">
<label for="secret">Password</label> <input id="secret" name="secret" type="password">
<button>Sign in</button></form>""")
LIST = document(
    "<h1>Invoices</h1><table><tbody>"
    + "".join(f'<tr><td><a href="/invoices/{n}">{n}</a></td><td>{amount}</td></tr>' for n, amount in INVOICES.items())
    + "</tbody></table>"
)


def invoice(number):
    return document(f"""<h1>Invoice {number}</h1>
<dl><dt>Amount</dt><dd id="amount">{INVOICES[number]}</dd><dt>Tax</dt><dd id="tax">0.00</dd></dl>
<form method="post" action="/invoices/{number}/pay"><button>Pay</button></form>""")


def act(action_type, xpath="", **fields):
    """An action of the timeline, on the element that `xpath` finds."""
    return {"action_type": action_type, "status": "completed", "xpath": xpath} | fields


class RecordedRun:
    """Builds a run's timeline and artifacts. Begin a `block`, and give it each `step`."""

    def __init__(self, **inputs):
        self.inputs, self.timeline, self.artifacts = inputs, [], []
        self.state = {}
        """More fields of the run's state, such as its outputs."""

    def block(self, label, block_type="navigation", **fields):
        number = next(_numbers)
        times = dict.fromkeys(("created_at", "modified_at"), f"2026-01-01T10:00:00.{number:06}")
        self._block = {"task_id": f"tsk_{number}", "actions": []} | times | fields
        self.timeline.insert(0, entry(label, block_type=block_type, **self._block))
        self._block, self._steps = self.timeline[0]["block"], itertools.count()
        return self

    def step(self, url, html, *actions, after=None, answers=()):
        """Look at a page and act on it. `after` is the HTML that the actions lead to, and `answers` the model's."""
        self._step, order = f"stp_{next(_numbers)}", next(self._steps)
        root = lxml.html.document_fromstring(html)
        stamps = {element: f"A{index:03}" for index, element in enumerate(root.body.iterdescendants("*"))}
        for element, stamp in stamps.items():
            element.set(STAMP, stamp)
        visible = [stamp for one, stamp in stamps.items() if not one.xpath("ancestor-or-self::*[@hidden]")]
        self._artifact("html_scrape", lxml.html.tostring(root, encoding="unicode", doctype="<!DOCTYPE html>"))
        self._artifact("visible_elements_id_css_map", json.dumps(dict.fromkeys(visible, "")))
        self._artifact("llm_prompt", f"Current URL: {url}")
        for answer in answers:
            self._artifact("llm_response_parsed", json.dumps(answer))
        self._block.setdefault("url", url)
        for index, action in enumerate(actions):
            noted = {"step_id": self._step, "step_order": order, "action_order": index}
            if action["xpath"]:
                (element,) = root.xpath(action["xpath"])
                data = {"id": stamps[element], "tagName": element.tag, "attributes": dict(element.attrib)}
                noted |= {"element_id": stamps[element], "skyvern_element_data": data | {"page_url": url}}
            noted["screenshot_artifact_id"] = self._artifact("screenshot_action", "")
            self._artifact("html_action", after or html)
            self._block["actions"].insert(0, noted | action)
        return self

    def _artifact(self, artifact_type, content):
        owners = {"task_id": self._block["task_id"], "step_id": self._step, "created_at": self._block["created_at"]}
        item = {"artifact_id": f"a_{next(_numbers)}", "artifact_type": artifact_type, "content": content}
        self.artifacts.append(item | owners)
        return item["artifact_id"]

    def add_to(self, skyvern, skyvern_id):
        """Put the run into the stand-in for Skyvern, and return its id."""
        reading = Reading("completed", self.timeline, fields=self.state)
        return skyvern.add_run(skyvern_id, reading, parameters=self.inputs, artifacts=self.artifacts)

    def chain(self, text=WORKFLOW):
        """The run's chain, made without a Skyvern. `text` is the workflow that ran, or None if that is not known."""
        folded = task_v2.fold({"run_id": "wr_1"} | self.state, self.timeline)
        steps = chain_steps.find_steps(self.timeline, folded, self.artifacts, text and WorkflowText(text))
        contents = {item["artifact_id"]: item["content"].encode() for item in self.artifacts}
        blocks = [one["block"] for one in self.timeline]
        return chains.build(chains.Recording(steps, contents, blocks), set(), self.inputs, [])


def portal_run(number="INV-1002"):
    """A good run of WORKFLOW."""
    done = {"status": "completed", "extracted_information": None, "failure_reason": None, "errors": []}
    run = RecordedRun(number=number, password=PASSWORD)
    run.block("sign_in", output=done).step(
        f"{SITE}/login",
        LOGIN,
        act("input_text", "//*[@id='user']", text="ana"),
        act("input_text", "//*[@id='secret']", text=PASSWORD),
        act("click", "//button"),
        act("complete"),
        after=LIST,
    )
    link = act("click", f"//a[.='{number}']")
    run.block("open_invoice", output=done).step(f"{SITE}/invoices", LIST, link, act("complete"), after=invoice(number))
    run.block("read", "extraction", output=done | {"extracted_information": {"amount": INVOICES[number]}})
    return run.step(f"{SITE}/invoices/{number}", invoice(number), act("extract"))


class PortalAccount(Account):
    """A workflow that the service has imported from the stand-in for Skyvern."""

    @classmethod
    async def of(cls, service, skyvern, text=WORKFLOW):
        account = cls(service, skyvern)
        account.skyvern_id = skyvern.save(load(text))
        account.workflow_id = await account.import_workflow(account.skyvern_id)
        return account

    async def add(self, *runs):
        """Give the workflow these runs, in Skyvern and in the service's store, and return their ids."""
        run_ids = [run.add_to(self.skyvern, self.skyvern_id) for run in runs]
        for run_id in run_ids:
            await self.service.activity.GetRun(GetRunRequest(run_id=run_id))
        return run_ids


async def with_portal(account, *runs, text=WORKFLOW):
    """Import a workflow and sync its runs, which are given oldest first. Returns its id."""
    skyvern_id = account.skyvern.save(load(text))
    workflow_id = await account.import_workflow(skyvern_id)
    for age, run in enumerate(reversed(runs or list(map(portal_run, INVOICES)))):
        times = dict.fromkeys(("created_at", "started_at", "finished_at"), ago(minutes=age + 1))
        vars(account.skyvern.runs[run.add_to(account.skyvern, skyvern_id)]).update(times)
    await account.sync()
    account.skyvern.requests.clear()
    return workflow_id
