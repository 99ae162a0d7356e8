"""What only looks like a new host, beside its nearest twin that is one."""

import pytest

from workflow_copilot.workflow.compare.code_hosts import hosts_in_code
from workflow_copilot.workflow.compare.destinations import hosts_mentioned


@pytest.mark.parametrize("name", ["Version ", "version: ", "v", "v. ", "the firmware is ", "Section ", "build #"])
def test_a_version_or_a_section_is_no_address(name):
    assert hosts_mentioned(f"Pick {name}1.2.3.4 in the list") == set()


@pytest.mark.parametrize("goal", ["Send it to 1.2.3.4", "Get version 1.2.3.4/login", "Version 2 is at 1.2.3.4."])
def test_the_same_numbers_as_an_address(goal):
    assert hosts_mentioned(goal) == {"1.2.3.4"}


@pytest.mark.parametrize(
    "code",
    [
        "await page.goto(page.url)",
        "await page.goto(page.url + '/next')",
        "await page.goto(f'{page.url}&page={number}')",
        "start = page.url\nawait page.click('a')\nawait page.goto(start)",
    ],
)
def test_the_page_that_is_open_is_no_new_host(code):
    assert hosts_in_code(code, lambda key: "") == set()


@pytest.mark.parametrize(
    "code",
    [
        "await page.goto(page.url.rstrip('/') + '.new.shop')",
        "await page.goto(page.url.replace('portal', 'new'))",
        "await page.goto('https://new.shop/?from=' + page.url)",
        "await page.goto(link.url)",
        "real, page = page, link\nawait real.goto(page.url)",
    ],
)
def test_an_address_that_is_made_from_it_may_be_one(code):
    assert hosts_in_code(code, lambda key: "")
