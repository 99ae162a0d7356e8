"""The command `costs`."""

import asyncio
import json

import pytest

from tests.support.costs import Shop, click
from tests.support.terminal import piped

pytestmark = pytest.mark.slow


async def test_a_pulled_file_gets_a_table_and_any_other_gets_advice(account, tmp_path):
    shop, server = await Shop.of(account), ("--server", account.service.address)
    for number in (1, 2):
        shop.run(shop.task("find", click("Go"), seconds=12, tokens=[4000, 500]), number=number)
    file, unlinked = tmp_path / "orders.yaml", tmp_path / "other.yaml"
    await piped("import", shop.skyvern_id, str(file), *server)
    unlinked.write_text(file.read_text())
    file.write_text(file.read_text().replace("label: find", "label: look"))

    empty, refused = await asyncio.gather(piped("costs", str(file), *server), piped("costs", str(unlinked), *server))
    assert empty.code == 0 and "--sync fetches" in empty.out
    assert refused.code == 2 and "is not listed in any skyvern.lock" in refused.err
    table = await piped("costs", str(file), "--sync", *server)
    assert "look navigation 2 12 2 4,500 the same in 2 runs" in " ".join(table.out.split())
    as_json = await piped("costs", shop.workflow_id, "--json", *server)
    assert json.loads(as_json.out)["blocks"][0]["sameness"] == "SAMENESS_SAME"
