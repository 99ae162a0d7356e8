"""Plays a night on call against real Skyvern and Django's admin, through the command line.

    python -m conformance.night

The site is upgraded and a selector breaks, a column moves, and the ledger goes down while runs post to it. Both models
are scripted, the copilot's and Skyvern's. It needs `chromium` on PATH, and the extra `browser`.
"""

import asyncio

from conformance import browser_model, skyvern_server
from conformance.night import copilot_model, story
from conformance.night.ledger import Ledger
from conformance.night.scene import Scene
from conformance.night.workflow import SkyvernModel
from conformance.page_replay import offline, sites
from conformance.skyvern_server import SkyvernServer
from conformance.testbed import open_testbed, serving


async def play(server: SkyvernServer) -> None:
    with (
        sites.running(sites.DJANGO_4) as site,
        sites.running(sites.DJANGO_5) as upgraded,
        serving(ledger := Ledger()),
    ):
        async with open_testbed(server, site.url, sync_interval_seconds=2, **offline.PATIENT) as testbed:
            testbed.model.script = copilot_model.answer
            scene = Scene(testbed, site, upgraded, ledger)
            for chapter in story.CHAPTERS:
                await chapter(scene)


def main() -> None:
    vault = {"ENABLE_LOCAL_CREDENTIAL_VAULT": "true"}
    with SkyvernModel.serving() as model, skyvern_server.running(browser_model.environment(model) | vault) as server:
        asyncio.run(play(server))


if __name__ == "__main__":
    main()
