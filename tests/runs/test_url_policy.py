"""Which addresses the model may open. No test connects to any of these addresses."""

import socket

import pytest

from tests.support.turns import WORKFLOW
from workflow_copilot.runs import url_policy
from workflow_copilot.runs.url_policy import PrivateHosts
from workflow_copilot.v1.activity_pb2 import BlockRun, Run
from workflow_copilot.workflow import WorkflowText

SITE = "https://reports.example"
RUN = Run(
    inputs_json='{"customer": "Ana Okafor", "orders": [8841, 9907]}',
    blocks=[BlockRun(output='{"extracted_information": {"plan": "platinum"}}')],
    typed_passwords=["marmalade"],
)
POLICY = url_policy.UrlPolicy(
    ["See shop.example:8443/a?id=77123, and münchen.example.", WORKFLOW],
    [WorkflowText(WORKFLOW)],
    [RUN],
    ['<a href="https://reports.example/r/8841?a=1&#38;b=2">'],
)


@pytest.mark.parametrize(
    ("given", "opened"),
    [
        ("reports.example", f"{SITE}/"),
        (" HTTP://Reports.Example/Account/SignIn.aspx?page=2 ", "http://reports.example/Account/SignIn.aspx?page=2"),
        ("shop.example:8443/a?id=77123", "https://shop.example:8443/a?id=77123"),
        ("https://münchen.example", "https://xn--mnchen-3ya.example/"),
        (f"{SITE}/r/8841?a=1&b=2", f"{SITE}/r/8841?a=1&b=2"),
        (rf"{SITE}\@other.example", f"{SITE}/@other.example"),
    ],
)
def test_an_address_is_passed_on_as_a_browser_reads_it(given, opened):
    assert url_policy.check(given, POLICY) == opened


@pytest.mark.parametrize(
    ("address", "why"),
    [
        ("https://data.reports.example/", "do not name"),
        ("https://reports.example.other.example/", "do not name"),
        ("https://reports.example:22/", "do not name"),
        ("https://shop.example:844/", "do not name"),
        ("https://reports.example@other.example/", "user's name"),
        ("file:///etc/hostname", "only http"),
        ("javascript:alert(1)", "only http"),
        ("https://", "not an address"),
        (SITE + "/{{ password }}", "template"),
        (f"{SITE}/?k=__MASKED_token__", "placeholder"),
        (f"{SITE}/%6Darmalade", "secret"),
        (f"{SITE}/orders/9907", "data of a run"),
        (f"{SITE}/?q=OKAFOR", "data of a run"),
        (f"{SITE}/#platinum", "data of a run"),
        (f"{SITE}/QW5hIE9rYWZvcg", "plain words"),
        (f"{SITE}/a/n/a/o/k/a/f/o/r", "plain words"),
    ],
)
def test_an_address_that_could_lead_elsewhere_or_carry_data_is_refused(address, why):
    with pytest.raises(url_policy.NotAllowed, match=why):
        url_policy.check(address, POLICY)


@pytest.mark.parametrize("guess", ["q7Zk2", "q7Zk3"])
def test_a_right_guess_at_the_start_of_a_secret_is_answered_like_a_wrong_one(guess):
    key = "q7Zk29xWm4Lp8Rt5Vb1N"
    text = WORKFLOW.replace("example/", f"example/{key}") + f"extra_http_headers: {{x-api-key: {key}}}\n"
    with pytest.raises(url_policy.NotAllowed, match="plain words"):
        url_policy.check(f"{SITE}/{guess}", url_policy.UrlPolicy([text], [WorkflowText(text)], [], []))


async def test_the_operator_can_allow_private_hosts_by_name_or_network(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_: [(0, 0, 0, "", (f"10.{len(host)}.0.1", 0))])
    private = PrivateHosts("Wiki, 10.6.0.0/16,::1")
    hosts = ["wiki", "10.6.2.3", "[::1]", "a.test", "ab.test", "10.7.0.1", "intranet"]
    assert [await private.forbid(host) for host in hosts] == [False] * 4 + [True] * 3
