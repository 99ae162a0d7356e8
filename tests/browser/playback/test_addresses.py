import re

import pytest

from workflow_copilot.browser.playback import addresses
from workflow_copilot.browser.playback.findings import Unsure

ADDRESS = "https://shop.example/orders/3/?q=a"
TOKEN = "__MASKED_page_0123456789ab__"


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        (ADDRESS, True),
        ("**/orders/**", True),
        ("**/3/*", True),
        ("**/{orders,bills}/*/*", True),
        (re.compile(r"/\d+/"), True),
        ("**/orders/*", False),
        ("**/orders/3/", False),
        ("/orders/3/?q=a", False),
        ("*orders*", False),
    ],
)
def test_a_pattern_must_match_the_whole_address(pattern, matches):
    assert addresses.matches(pattern, ADDRESS) == matches


@pytest.mark.parametrize("pattern", ["**/orders**", "**/orders/?/**", "**/orders/[0-9]/**"])
def test_a_pattern_on_which_playwrights_versions_disagree_decides_nothing(pattern):
    with pytest.raises(Unsure, match="versions"):
        addresses.matches(pattern, ADDRESS)


def test_spellings_of_one_address_are_the_same():
    assert addresses.is_same("https://SHOP.example:443?b=1+2&a=%40", "https://shop.example/?a=@&b=1%202")
    assert not addresses.is_same("https://shop.example/?a=1&a=2", "https://shop.example/?a=2&a=1")
    assert not addresses.is_same("https://shop.example/#/a", "https://shop.example/#/b")


def test_a_token_may_stand_for_any_one_value():
    assert addresses.differs_only_in_tokens(f"{ADDRESS}&v={TOKEN}", f"{ADDRESS}&v=1")
    assert not addresses.differs_only_in_tokens(f"{ADDRESS}&v={TOKEN}", f"{ADDRESS}b&v=1")
    assert not addresses.differs_only_in_tokens(f"{ADDRESS}&v={TOKEN}", f"{ADDRESS}&w=1")
