"""Replays `async with page.expect_download()` and `expect_navigation()`, and the download that the first one gives."""

import re
from typing import Any

from workflow_copilot.browser.playback import addresses
from workflow_copilot.browser.playback.cursor import Cursor
from workflow_copilot.browser.playback.findings import Unsure
from workflow_copilot.browser.playback.reading import Reader
from workflow_copilot.browser.tokens import TOKEN
from workflow_copilot.workflow.simulation.page_driver import PageError

_PLAIN_FILE_NAME = re.compile(r"[^\s./\\%][^/\\%\x00-\x1f]*\.\w+")


class Expectation:
    """A wait for an event, which begins when this is made. It also stands for the event, once that has come."""

    def __init__(self, cursor: Cursor, reader: Reader, event: str, arguments: dict[str, Any]) -> None:
        self.event, self._arguments, self._cursor, self._reader = event, arguments, cursor, reader
        self._commits, self._navigations = len(cursor.commits), cursor.navigations
        self._file_name = ""

    def wait(self) -> None:
        """Raise unless the event has come since the wait began."""
        cursor = self._cursor
        made = cursor.commits[self._commits :]
        if self.event == "download":
            self._file_name = next((step.action.download for step in made if step.action.download), "")
            if self._file_name:
                return
        elif cursor.navigations > self._navigations:
            state = self._arguments.get("wait_until") or "load"
            cursor.timing.get_new_address()
            if (url := self._arguments.get("url")) is not None:
                self._reader.wait_for_url(url, state)
            cursor.timing.reach(state)
            return
        is_download = bool(made) and all(step.action.download for step in made)
        if cursor.visit is None or (not is_download and (made or cursor.visit.snapshot.has_scripts)):
            raise Unsure(f"the code waits for a {self.event}, and the run's record shows none here")
        address = cursor.secrets.quote(addresses.from_path(cursor.visit.page.url))
        raise PageError(f"Timeout: the code waits for a {self.event} on {address}, but does nothing that starts one")

    @property
    def suggested_filename(self) -> str:
        if not self._file_name or TOKEN.search(self._file_name):
            raise Unsure("the name of the downloaded file is not known")
        return self._file_name

    @property
    def claimed_filename(self) -> str:
        """What Skyvern's `click_and_claim_download` returns. It leaves only a plain name as it is."""
        if not _PLAIN_FILE_NAME.fullmatch(self.suggested_filename):
            raise Unsure("Skyvern would give the downloaded file another name")
        return self.suggested_filename
