"""The story's workflow. It reads a customer's invoices in Django's admin, and books each in a ledger."""

from dataclasses import dataclass

from conformance.page_replay.flows import Step, click, fill
from conformance.page_replay.model import FlowModel
from conformance.testbed import Json

START = "/admin/login/?next=/admin/billing/invoice/"
STEPS = [
    Step(
        "sign_in",
        'Sign in to the admin as "ana" with the password "{{ login.password }}".',
        [[fill("username", "ana"), fill("password", "{password}"), click("//input[@value='Log in']")]],
        until="//h1[contains(., 'Select invoice')]",
        block_type="login",
    ),
    Step(
        "find",
        'Filter the invoices by the status "{{ status }}", and search them for "{{ customer }}".',
        [
            [click("//a[normalize-space()=$status]")],
            [
                fill("q", "{customer}"),
                click("//input[@value='Search'][following::a[contains(., 'Clear all filters')]]"),
            ],
        ],
        until="//body[contains(., '2 results')]",
    ),
    Step(
        "read",
        "Read the number, the amount and the date of each invoice in the table.",
        rows="//tr[th/a[starts-with(., 'INV-')]]",
        read={"number": "string(th)", "amount": "string(td[3])", "issued": "string(td[6])"},
    ),
]

FILTERS = "div#changelist-filter"
"""This is a `div` in Django 4.2, and a `nav` in 5.2."""
BY_PLACE = """\
    cells = await row.locator("th, td").all_text_contents()
    rows.append({"number": cells[1], "amount": cells[3], "issued": cells[6]})
"""
BY_NAME = """\
    rows.append({name: await row.locator(f".field-{name}").text_content() for name in ["number", "amount", "issued"]})
"""
CODE = f"""\
await page.goto("SITE{START}")
await page.fill("#id_username", "ana")
await page.fill("#id_password", login.password)
await page.get_by_role("button", name="Log in").click()
await page.wait_for_selector("#result_list")
await page.locator("{FILTERS}").get_by_role("link", name=status).click(timeout=10000)
await page.wait_for_url("**/*status*")
await page.fill("#searchbar", customer)
await page.get_by_role("button", name="Search").click()
await page.wait_for_url("**/*q=*")
rows = []
for row in await page.locator("#result_list tbody tr").all():
{BY_PLACE}\
return {{"extracted_information": {{"rows": rows}}}}
"""


class SkyvernModel(FlowModel):
    steps = STEPS


@dataclass(frozen=True)
class Job:
    """The inputs of one run, and the two invoices that the site has for them."""

    inputs: Json
    amounts: dict[str, str]


def jobs() -> list[Job]:
    """Return the 30 jobs that the data in `apps/django_admin.py` makes. No two have an invoice in common."""
    names = ["Acme", "Borealis", "Cobalt", "Dunlin", "Everest", "Fjord", "Garnet", "Halcyon", "Ibis", "Juniper"]
    return [
        Job(
            {"customer": names[first * 7 % 10], "status": ["Open", "Paid", "Void"][first % 3]},
            {f"INV-{1000 + n}": f"{100 + n * 37.25:.2f}" for n in (first, first + 30)},
        )
        for first in range(1, 31)
    ]


def model_driven(site: str, ledger: str, credential_id: str) -> Json:
    sign_in, find, read = (step.block() for step in STEPS)
    request = {"block_type": "http_request"}
    entry = {key: f"{{{{ current_value.{key} }}}}" for key in STEPS[-1].read}
    entry["rate"] = "{{ get_rate_output.body.rate }}"
    booking = [
        request | {"label": "get_rate", "method": "GET", "url": ledger + "/rate?invoice={{ current_value.number }}"},
        request | {"label": "book", "method": "POST", "url": ledger + "/entries", "body": entry},
    ]
    rows = "{{ read_output.extracted_information.rows }}"
    loop = {"block_type": "for_loop", "label": "each_invoice", "loop_variable_reference": rows, "loop_blocks": booking}
    parameters = [
        {"parameter_type": "workflow", "key": "customer", "workflow_parameter_type": "string"},
        {"parameter_type": "workflow", "key": "status", "workflow_parameter_type": "string"},
        {"parameter_type": "credential", "key": "login", "credential_id": credential_id},
    ]
    blocks = [sign_in | {"url": site + START, "parameter_keys": ["login"]}, find, read, loop]
    # Scrolling for screenshots is slow, and the scripted model looks at none.
    definition = {"parameters": parameters, "blocks": blocks}
    return {"title": "Book invoices", "max_screenshot_scrolls": 0, "workflow_definition": definition}


def code_first(site: str) -> Json:
    """Return the edit that puts the code before the model-driven blocks."""
    block = {"label": "fast", "code": CODE.replace("SITE", site), "parameter_keys": ["customer", "status", "login"]}
    return {"op": "try_code_first", "block": block, "first": STEPS[0].label, "last": STEPS[-1].label}
