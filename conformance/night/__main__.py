"""Plays a night on call against real Skyvern and Django's admin, through the command line.

    python -m conformance.night

The site is upgraded and a selector breaks, a column moves, and the ledger goes down while runs post to it. Both models
are scripted, the copilot's and Skyvern's. It needs `chromium` on PATH, and the extra `browser`.

The workflow signs in with a stored login, reads two invoices, and posts each to a ledger on loopback. Over 19 runs:

1. On Django 4.2, a model drives one run, and code with a fallback does ten. The amounts must be right, with no model
   call by the code and no incident.
2. Django 5.2 takes over the address, with a `nav` where 4.2 has a `div`. The fallback must complete the run, and an
   incident open. The fix must be FIXED on the new pages, and the old pages, on which it fails, be set apart.
3. The run becomes a case, and the fix is accepted and pushed with no override. The next run must call no model, and
   resolve the incident.
4. A column moves, and a run posts dates as amounts. It must open an incident, and not be the last good run. Code that
   reads cells by name must pass the gate.
5. The ledger goes down, and two runs fail before they post, and one after. A dry run must start nothing. `rerun` must
   complete the two, and hold the third and name its write. Another `rerun` must start nothing, and the ledger have
   nothing twice. The two runs are started one after the other, since this Skyvern has one browser.
6. A rollback restores the old selector, whose incident must reopen.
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
