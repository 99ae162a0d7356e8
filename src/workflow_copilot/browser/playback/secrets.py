"""Moves between a chain's tokens and the secrets that they stand for, and keeps both out of messages."""

import html
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import quote as quote_url
from urllib.parse import quote_plus

from workflow_copilot.browser.chain import RecordedPage
from workflow_copilot.browser.playback.findings import Unsure
from workflow_copilot.browser.tokens import TOKEN, new_token
from workflow_copilot.workflow.simulation.unknown import Unknown
from workflow_copilot.workflow.wording import quote


class PageSecrets:
    """A secret whose value is known is put back into the pages. Any other is typed and compared as its token."""

    def __init__(self, secrets: Mapping[str, str | Unknown], pages: Sequence[RecordedPage]) -> None:
        self._known = {token: value for token, value in secrets.items() if isinstance(value, str)}
        self._unknown = {token: value for token, value in secrets.items() if not isinstance(value, str)}
        # A hidden input's value has a token even if it is no secret, such as a word that the run typed in the clear.
        typed = {action.value for page in pages for action in page.actions}
        private = [value for token, value in self._known.items() if token in typed or value not in typed]
        spellings = {spell(value) for value in private for spell in (str, quote_url, quote_plus)} - {""}
        self._pattern = re.compile(
            "|".join([TOKEN.pattern, *map(re.escape, sorted(spellings, key=len, reverse=True))]), re.I
        )

    def reveal(self, page: RecordedPage) -> RecordedPage:
        """Return the page with the known secrets in it, as the run saw it."""

        def put_back(text: str, spell: Callable[[str], str] = str) -> str:
            return TOKEN.sub(lambda found: spell(self._known.get(found[0], found[0])), text)

        if not self._known:
            return page
        actions = (
            action.model_copy(update={"value": put_back(action.value), "download": put_back(action.download)})
            for action in page.actions
        )
        addresses = {"url": put_back(page.url, quote_url), "goto": put_back(page.goto, quote_url)}
        return page.model_copy(update={**addresses, "html": put_back(page.html, html.escape), "actions": (*actions,)})

    def typed(self, value: Any) -> str:
        """Return the text that stands for a value that the code types."""
        if not isinstance(value, Unknown):
            if not isinstance(value, str):
                raise Unsure("the code types a value that is not text")
            return value
        same = (token for token, one in self._unknown.items() if value.source and one.source == value.source)
        return next(same, new_token())

    def surely_differ(self, one: str, other: str) -> bool:
        """Whether two texts that are not equal stand for values that are not."""
        if one in self._unknown and other in self._unknown:
            return True
        return not (one and other and TOKEN.search(one + other))

    def hides_a_secret(self, page: RecordedPage) -> bool:
        """Whether the page shows a secret that could not be put back, such as a credential's user name."""
        return any(token in page.html for token in self._unknown)

    def hide(self, text: str) -> str:
        return self._pattern.sub("***", text)

    def quote(self, text: str) -> str:
        """Format text of a page or of the code for a message. Secrets go first, since half of one is not recognized."""
        return quote(self.hide(text))

    def name(self, label: tuple[str, str]) -> str:
        noun, text = label
        return f"{noun} {self.quote(text)}" if text else f"a {noun} with no text"
