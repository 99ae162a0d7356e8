"""The stored form of a chain of pages."""

import json

from tests.support.portal import INVOICES, portal_run
from workflow_copilot.browser.chain import pack, to_json, unpack


def test_a_stored_chain_names_its_format_and_is_read_back_whole():
    chain = portal_run(next(iter(INVOICES))).chain()

    assert json.loads(to_json(chain))["format"] == 1
    assert unpack(pack(chain)) == chain
