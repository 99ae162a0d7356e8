"""The model-driven workflows that are recorded, each with the script that stands in for Skyvern's model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from conformance.page_replay import sites
from conformance.testbed import Json


@dataclass(frozen=True)
class Move:
    kind: str
    element: str
    """An XPath in the page as Skyvern's prompt shows it, where `$name` is an input of the goal."""
    text: str = ""
    downloads: bool = False


def click(element: str, *, downloads: bool = False) -> Move:
    return Move("CLICK", element, downloads=downloads)


def fill(name: str, text: str) -> Move:
    return Move("INPUT_TEXT", f"//*[@name='{name}']", text)


def select(name: str, label: str) -> Move:
    return Move("SELECT_OPTION", f"//select[@name='{name}']", label)


def link(text: str) -> Move:
    return click(f"//a[normalize-space()='{text}']")


@dataclass(frozen=True)
class Step:
    """A block, and what the model does for it."""

    label: str
    goal: str
    moves: Sequence[Sequence[Move]] = ()
    """The moves for each page, in order."""
    until: str = ""
    """An XPath that finds something once the goal is reached."""
    read: Mapping[str, str] = field(default_factory=dict)
    """For an extraction, the XPath of each field."""
    rows: str = ""
    """If the extraction gives a list under `rows`, the XPath of each. Those of the fields then start from it."""
    path: str = ""
    """Where on the site the block starts."""
    block_type: str = "navigation"

    def block(self) -> Json:
        if self.read:
            schema = {"type": "object", "properties": {key: {} for key in self.read}}
            if self.rows:
                schema = {"type": "object", "properties": {"rows": {"type": "array", "items": schema}}}
            fields = {"block_type": "extraction", "data_extraction_goal": self.goal, "data_schema": schema}
        else:
            fields = {"block_type": self.block_type, "navigation_goal": self.goal}
        return {"label": self.label} | fields | ({"url": "{{ site }}" + self.path} if self.path else {})


@dataclass(frozen=True)
class Flow:
    name: str
    app: sites.App
    steps: Sequence[Step]
    inputs: Sequence[Mapping[str, str]]
    """Those of each run, but for `site` and the password, `word`."""
    variants: str = ""
    """The name of its file in variants/, if that is not its own."""

    @property
    def extraction(self) -> Step:
        return next(step for step in self.steps if step.read)

    def parameters(self, site: str, run: int) -> dict[str, str]:
        return {"site": site, "word": sites.PASSWORD, **self.inputs[run]}

    def document(self) -> Json:
        """Return the workflow: the steps, and a request that posts what they read."""
        blocks = [step.block() for step in self.steps]
        return self._workflow(blocks, f"{self.extraction.label}_output.extracted_information")

    def document_with(self, code: str) -> Json:
        """Return the workflow with one code block in place of all the steps."""
        keys = list(self.parameters("", 0))
        block = {"label": "browse", "block_type": "code", "code": code, "parameter_keys": keys}
        return self._workflow([block], "browse_output")

    def _workflow(self, blocks: list[Json], data: str) -> Json:
        body = {key: f"{{{{ {data}.{key} }}}}" for key in self.extraction.read}
        url = "{{ site }}" + sites.LEDGER
        post = {"label": "post", "block_type": "http_request", "method": "POST", "url": url, "body": body}
        parameters = [
            {"parameter_type": "workflow", "key": key, "workflow_parameter_type": "string"}
            for key in self.parameters("", 0)
        ]
        return {"title": self.name, "workflow_definition": {"parameters": parameters, "blocks": [*blocks, post]}}


PORTAL = Flow(
    "portal",
    sites.PORTAL,
    [
        Step(
            "sign_in",
            'Sign in to the portal as "ana" with the password "{{ word }}".',
            [[fill("user", "ana"), fill("password", "{word}"), click("//button[contains(., 'Sign in')]")]],
            until="//input[@name='supplier']",
            path="/",
            block_type="login",
        ),
        Step(
            "find_invoice",
            'Search for the supplier "{{ supplier }}", and open the invoice "{{ number }}".',
            [
                [fill("supplier", "{supplier}"), click("//button[contains(., 'Search')]")],
                [click("//a[normalize-space()=$number]")],
            ],
            until="//button[contains(., 'Dispute')]",
        ),
        Step(
            "read_invoice",
            "Read the number, the amount and the due date of this invoice.",
            read={key: f"string(//dt[.='{key.title()}']/following::dd)" for key in ("number", "amount", "due")},
        ),
    ],
    [
        {"supplier": "Borealis", "number": "INV-1001"},
        {"supplier": "Cobalt", "number": "INV-1006"},
        {"supplier": "Acme", "number": "INV-1012"},
    ],
)

DJANGO = Flow(
    "django",
    sites.DJANGO_4,
    [
        Step(
            "sign_in",
            'Sign in to the admin as "ana" with the password "{{ word }}".',
            [[fill("username", "ana"), fill("password", "{word}"), click("//input[@value='Log in']")]],
            until="//h1[contains(., 'Site administration')]",
            path="/admin/login/?next=/admin/",
            block_type="login",
        ),
        Step(
            "find",
            'Open the invoices, and search them for "{{ customer }}".',
            [[link("Invoices")], [fill("q", "{customer}"), click("//input[@value='Search']")]],
            until="//a[contains(., '60 total')]",
        ),
        Step(
            "open_row",
            'Open the row of the invoice "{{ number }}".',
            [[click("//a[normalize-space()=$number]")]],
            until="//h1[contains(., 'Change invoice')]",
        ),
        Step(
            "read",
            "Read the invoice's number, amount and tax.",
            read={
                "number": "string(//input[@name='number']/@value)",
                "amount": "string(//input[@name='amount']/@value)",
                "tax": "string(//label[contains(., 'Tax')]/following::text()[normalize-space()])",
            },
        ),
    ],
    [
        {"customer": "Borealis", "number": "INV-1003"},
        {"customer": "Cobalt", "number": "INV-1026"},
        {"customer": "Everest", "number": "INV-1052"},
        {"customer": "Garnet", "number": "INV-1038"},
        {"customer": "Acme", "number": "INV-1060"},
    ],
)

DJANGO_5 = replace(DJANGO, name="django_5", app=sites.DJANGO_5, variants="django")

SWAGGER = Flow(
    "swagger",
    sites.SWAGGER_UI,
    [
        Step(
            "open",
            'Try out the operation that reads an invoice, with the number "{{ number }}".',
            [
                [click("//button[contains(., 'Read an invoice')]")],
                [click("//button[contains(., 'Try it out')]")],
                [
                    Move("INPUT_TEXT", "//input[@placeholder='number']", "{number}"),
                    click("//button[contains(., 'Execute')]"),
                ],
            ],
            until="//*[contains(text(), 'Server response')]",
            path="/docs/",
        ),
        Step(
            "read",
            "Read the amount in the server's response.",
            read={"amount": """translate(//span[contains(., 'amount')]/following::span[contains(., '.')], '"', '')"""},
        ),
    ],
    [{"number": "INV-1003"}],
)

_ROUNDUP_SIGN_IN = Step(
    "sign_in",
    'Log in to the tracker as "ana" with the password "{{ word }}", and have it remember you.',
    [
        [
            *(fill("__login_name", "ana"), fill("__login_password", "{word}")),
            *(click("//input[@name='remember']"), click("//input[@type='submit'][@value='Login']")),
        ]
    ],
    until="//a[contains(., 'Logout')]",
    path="/",
    block_type="login",
)

ROUNDUP_EDIT = Flow(
    "roundup_edit",
    sites.ROUNDUP,
    [
        _ROUNDUP_SIGN_IN,
        Step(
            "search",
            'Search the issues for "{{ thing }}".',
            [[fill("@search_text", "{thing}"), click("//input[@value='Search']")]],
            until="//*[contains(text(), 'out of 6')][not(contains(text(), '60'))]",
        ),
        Step(
            "resolve",
            'Open the issue "{{ title }}", and resolve it with the note "{{ note }}".',
            [
                [click("//a[normalize-space()=$title]")],
                [select("status", "resolved"), fill("@note", "{note}"), click("//input[@value='Submit Changes']")],
            ],
            until="//*[contains(text(), 'edited ok')]",
        ),
        Step(
            "read",
            "Read the issue's title, and the note that was saved.",
            read={"title": "string(//input[@name='title']/@value)", "note": "string(//pre)"},
        ),
    ],
    [{"thing": "Router", "title": "Router is noisy", "note": "The fan was replaced"}],
)

ROUNDUP_LIST = Flow(
    "roundup_list",
    sites.ROUNDUP,
    [
        _ROUNDUP_SIGN_IN,
        Step(
            "sort",
            'Sort the issues by "{{ order }}", ascending.',
            [[select("@sort0", "{order}"), click("//input[@name='@sortdir0']"), click("//input[@value='Redisplay']")]],
            until="//body[not(.//*[contains(text(), 'Welcome')])]",
        ),
        Step(
            "turn_page",
            "Go to the second page of issues.",
            [[click("//a[contains(., 'next')]")]],
            until="//a[contains(., 'previous')]",
        ),
        Step(
            "read",
            "Read the title and the status of each issue in the table.",
            read={"titles": "//tr/td[3]/a/text()", "statuses": "//tr[td[3]/a]/td[4]/text()"},
        ),
        Step(
            "download",
            "Download the issues as CSV.",
            [[click("//a[contains(., 'Download as CSV')]", downloads=True)]],
            block_type="file_download",
        ),
    ],
    [{"order": "id"}],
)

_PICCOLO_SIGN_IN = Step(
    "sign_in",
    'Log in to the shop as "ana" with the password "{{ word }}", and open the orders.',
    [
        [fill("username", "ana"), fill("password", "{word}"), click("//button[contains(., 'Login')]")],
        [click("//a[svg]")],  # The window is narrow, so the tables are in a menu.
        [link("orders")],
    ],
    until="//*[contains(text(), 'ORD-201')]",
    path="/",
    block_type="login",
)

PICCOLO_EDIT = Flow(
    "piccolo_edit",
    sites.PICCOLO,
    [
        _PICCOLO_SIGN_IN,
        Step(
            "filter",
            'Filter the orders by the buyer "{{ buyer }}".',
            [[link("Show filters")], [fill("buyer", "{buyer}"), click("//button[contains(., 'Apply')]")]],
            until="//*[contains(text(), '5 of 5')]",
        ),
        Step(
            "open_order",
            'Open the order "{{ order }}".',
            [[click("//tr[contains(., $order)]//a[normalize-space()]")]],
            until="//button[contains(., 'Save')]",
        ),
        Step(
            "read",
            "Read the order's buyer and quantity.",
            read={key: f"string(//input[@name='{key}']/@value)" for key in ("buyer", "quantity")},
        ),
        Step(
            "ship",
            "Set the order's stage to Shipped, and save it.",
            [[select("stage", "Shipped"), click("//button[contains(., 'Save')]")]],
            until="//select[@name='stage'][@selected='Shipped']",
        ),
    ],
    [{"buyer": "Cobalt", "order": "ORD-210"}],
)

PICCOLO_LIST = Flow(
    "piccolo_list",
    sites.PICCOLO,
    [
        _PICCOLO_SIGN_IN,
        Step(
            "turn_page",
            "Go to the second page of orders.",
            [[click("//input[@type='number']/following::a")]],
            until="//*[contains(text(), 'ORD-216')]",
        ),
        Step(
            "read",
            "Read the code and the quantity of each order in the table.",
            read={
                key: f"//tr[contains(., 'ORD-')]/td[{column}]//text()"
                for key, column in (("codes", 3), ("quantities", 5))
            },
        ),
        Step(
            "download",
            'Export the orders as CSV, with the delimiter "{{ delimiter }}" and without their ids.',
            [
                [link("Export CSV")],
                [link("Columns")],
                [
                    Move("SELECT_OPTION", "//select[option[contains(., 'Comma')]]", "{delimiter}"),
                    click("//label[normalize-space()='id']/following::input"),
                    click("//button[contains(., 'Download')]", downloads=True),
                ],
            ],
            block_type="file_download",
        ),
    ],
    [{"delimiter": "Semicolon"}],
)

FLOWS = {
    flow.name: flow
    for flow in (PORTAL, DJANGO, DJANGO_5, SWAGGER, ROUNDUP_EDIT, ROUNDUP_LIST, PICCOLO_EDIT, PICCOLO_LIST)
}
