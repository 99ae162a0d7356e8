"""The rules on templates that are never filled in or that write a list as text, and on retired fields."""

import pytest

from tests.support.sketch import block, findings, loop, parameter, workflow

TENANT, FILLED = parameter("tenant", "north"), "{{ tenant }}"
OPEN = block("open", "goto_url", url="https://portal.example")
STORAGE = {"s3_bucket": "bills", "aws_access_key_id": "{{ key }}", "aws_secret_access_key": "{{ key }}"}
VAULT = {"parameter_type": "azure_vault_credential", "key": "login", "username_key": "user", "password_key": "word"}
ITEM = {"parameter_type": "onepassword", "key": "login", "vault_id": "v", "item_id": "i"}
SCHEMA = {"type": "object", "properties": {"total": {"type": "number", "description": f"Owed by {FILLED}"}}}


def with_parameter(other, **settings):
    sign_in = block("sign_in", "login", url="https://portal.example", parameter_keys=[other["key"]])
    return workflow(sign_in, parameters=[TENANT, other], **settings)


def about_templates(text):
    return [one for one in findings(text) if one.rule in ("unrendered-template", "unused-parameter")]


@pytest.mark.parametrize(
    ("text", "field", "advice"),
    [
        (
            workflow(OPEN, parameters=[TENANT], webhook_callback_url=f"https://a.example/{FILLED}"),
            "webhook_callback_url",
            "the request that starts a run",
        ),
        (workflow(OPEN, parameters=[TENANT], extra_http_headers={"X-Tenant": FILLED}), "extra_http_headers", "itself"),
        (workflow(OPEN, parameters=[TENANT], totp_identifier=FILLED), "totp_identifier", "itself"),
        (workflow(OPEN, webhook_callback_url="https://a.example/{{ undeclared }}"), "webhook_callback_url", "itself"),
        (
            workflow(
                block("keep", "file_upload", region_name=FILLED, **STORAGE), parameters=[TENANT, parameter("key")]
            ),
            "region_name",
            "itself",
        ),
        (with_parameter(parameter("folder", f"bills/{FILLED}")), "default_value", "in the block"),
        (with_parameter({"parameter_type": "aws_secret", "key": "token", "aws_key": FILLED}), "aws_key", "itself"),
        (
            with_parameter({"parameter_type": "credential", "key": "a", "credential_id": FILLED}),
            "credential_id",
            "key alone",
        ),
        (with_parameter(ITEM | {"totp_identifier": FILLED}), "totp_identifier", "itself"),
        (
            workflow(block("read", "extraction", data_extraction_goal="Read", data_schema=SCHEMA), parameters=[TENANT]),
            "data_schema",
            "one text of JSON",
        ),
        (
            workflow(
                block("go", "workflow_trigger", workflow_permanent_id="wpid_1", payload={"a": [{FILLED: 1}]}),
                parameters=[TENANT],
            ),
            "the keys of payload",
            "the key itself",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_template_that_is_never_filled_in(text, field, advice):
    (found,) = about_templates(text)
    assert found.rule == "unrendered-template" and f"does not fill in {field}," in found.message
    assert advice in found.message


@pytest.mark.parametrize(
    "text",
    [
        with_parameter(VAULT | {"vault_name": FILLED}),
        with_parameter(VAULT | {"vault_name": "tenant"}),
        with_parameter(ITEM | {"totp_field_name": FILLED}),
        workflow(OPEN, parameters=[TENANT], sequential_key=FILLED, cache_key=FILLED, description="Use {{ tenant }}"),
        workflow(OPEN | {"url": "start"}, parameters=[TENANT, parameter("start", f"https://{FILLED}.example")]),
        workflow(OPEN | {"url": "https://a.example/{{ letter }}"}, parameters=[parameter("letter", "Dear {{ name }}")]),
        workflow(block("rest", wait_sec=FILLED), parameters=[TENANT]),  # This one is an error already.
    ],
    ids=range(7),
)
def test_braces_that_are_filled_in_or_may_be_meant(text):
    assert not about_templates(text)


def test_an_unused_credential_is_offered_to_a_login_that_lists_other_keys():
    sign_in = block("sign_in", "login", url="https://portal.example", parameter_keys=["tenant"])
    (found,) = findings(workflow(sign_in, parameters=[TENANT, ITEM]))
    assert 'add it to the parameter_keys of block "sign_in"' in found.message


TEXTS = {"type": "array", "items": {"type": "string"}}
PROPERTIES = {
    "bills": {"type": "array", "items": {"type": "object", "properties": {"id": {"type": "string"}}}},
    "mails": TEXTS,
    "sums": {"type": "array", "items": {"type": "number"}},
    "name": {"type": "string"},
}
READ = block(
    "read", "extraction", data_extraction_goal="Read", data_schema={"type": "object", "properties": PROPERTIES}
)


def post(**fields):
    return block("post", "http_request", **{"method": "POST", "url": "https://a.example", **fields})


def lists_as_text(*blocks):
    text = workflow(READ, *blocks, parameters=[parameter("data", {"ids": [1], "id": 1}, "json")])
    return [one for one in findings(text.replace("READ", "read.output")) if one.rule == "list-as-text"]


@pytest.mark.parametrize(
    ("reader", "meant"),
    [
        (post(body={"a": "{{ READ.bills }}"}), "READ.bills | json"),
        (post(body={"a": [{"b": " {{- READ -}} "}]}), "READ | json"),
        (post(body={"a": "{{ READ.sums or [] }}"}), "(READ.sums or []) | json"),
        (
            post(body={"a": "{{ READ.bills | map(attribute='id') | list }}"}),
            "READ.bills | map(attribute='id') | list | json",
        ),
        (post(body={"a": "{{ data.ids }}"}), "data.ids | json"),
        (post(body={"a": "{{ READ.name }} has {{ READ.bills }}"}), "READ.bills | tojson"),
        (post(headers={"X-To": "{{ READ.mails }}"}), "READ.mails | tojson"),
        (post(url="https://a.example?to={{ READ.mails }}"), "READ.mails | join(',')"),
        (OPEN | {"url": "{{ READ.mails }}"}, "READ.mails | first"),
        (loop("each", "READ.bills", post(body={"a": "{{ current_value }}"})), "current_value | json"),
        (loop("each", "READ.bills", OPEN | {"url": "https://a.example/{{ current_value }}"}), ""),
        (
            block("mail", "send_email", sender="a@a.example", recipients=["{{ READ.mails }}"], subject="a", body="b"),
            "READ.mails | join(',')",
        ),
    ],
)
def test_a_list_or_mapping_that_would_be_sent_as_text(reader, meant):
    (found,) = lists_as_text(reader)
    assert found.suggestion == (meant and f"{{{{ {meant} }}}}".replace("READ", "read.output"))


@pytest.mark.parametrize(
    "template",
    [
        "{{ READ.bills | json }}", "{{ READ.bills | tojson }}", "{{ READ.bills | length }}",
        "{{ READ.mails | join(', ') }}", "ids: {{ READ.sums }}",
        "{{ READ.bills[0].id }}", "{{ READ.mails | first }}", "{{ data.id }}", "{{ data.other }}",
        "{% for bill in READ.bills %}{{ bill.id }}{% endfor %}", "{{ 'some' if READ.bills else 'none' }}",
        "{% if READ.bills %}{{ READ.name | reverse }}{% endif %}",
    ],
)  # fmt: skip
def test_what_comes_out_right_in_a_body(template):
    assert not lists_as_text(post(body={"a": template}))


def test_places_that_can_take_pythons_text():
    assert not lists_as_text(
        block("ask", "text_prompt", prompt="Sum up {{ READ.bills }}"),
        block("count", "code", code="total = len({{ READ.bills }})"),
        block("parse", "file_url_parser", file_url="{{ read_output }}"),
        block("start", "workflow_trigger", workflow_permanent_id="wpid_1", payload={"a": "{{ READ.bills }}"}),
    )


@pytest.mark.parametrize(
    "text",
    [
        workflow(block("bills", "task", navigation_goal="Open", cache_actions=False)),
        workflow(block("bills", "extraction", data_extraction_goal="Read", cache_actions=True)),
        workflow(OPEN, use_cache=True),
        workflow(OPEN, generate_script=False),
        workflow(OPEN, cache_project_id=None),
    ],
    ids=range(5),
)
def test_a_retired_field_can_be_removed(text):
    (found,) = findings(text)
    assert found.rule == "unknown-field" and not found.suggestion
    assert found.message.endswith("which Skyvern has retired and now ignores; remove it")
