"""Defines what the outside world does during one real run. It is all decided before the run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import httpx2

from conformance.testbed import Json

SITE = "https://api.example"
"""In a case, this stands for the URL that the parameter `api` gets."""
SENDER = "sender@example.com"
"""In a workflow, this stands for the address by which the mail server tells one run's email from another's."""
BROKEN_PAGE = "/page/broken"
"""The site answers this path in a way that no browser accepts."""
ITS_OWN_WORDS = "Skyvern's own words"
"""In a case, this stands for the reason that Skyvern writes for a failure."""

SetUp = Callable[[httpx2.Client, str], Any]
"""A function of Skyvern's API and the site's URL, which stores something in Skyvern and returns its id."""


@dataclass
class Scene:
    http: Json = field(default_factory=dict)
    """The answers to http_request blocks, as a case has them."""
    site: dict[str, tuple[str, bytes]] = field(default_factory=dict)
    """Pages and files, as a content type and a body, by path. Their paths begin with /page or /file."""
    replies: dict[str, list[Any]] = field(default_factory=dict)
    """The model's replies in order, by a phrase that marks the prompts to which they belong. The last one repeats."""
    decisions: dict[str, list[bool]] = field(default_factory=dict)
    """Whether a person approves, by the label of a human_interaction block. The last one repeats."""
    uses_the_page: bool = False
    """Whether the run has blocks of the browser family, which need the browser to themselves and a blank first page."""
    has_downloads: bool = False
    """Whether the browser downloads a file. Skyvern finds it only in a browser whose address the run was given."""
    setups: dict[str, SetUp] = field(default_factory=dict)
    """What must be stored in Skyvern first, by the key of the parameter that gets its id."""


def take(script: list[Any]) -> Any:
    """Take the next entry of a script whose last entry repeats."""
    return script.pop(0) if len(script) > 1 else script[0]
