"""Defines the block that keeps the page on which a run ended. The edit `keep_last_page` makes it the finally block.

Skyvern tells a finally block nothing sure about how the run went, so it keeps the page of every run. Its output is
always null: `skyvern.capture` says how the page travels.
"""

import functools
from importlib.resources import files

from .code.syntax import normal_form
from .parts import Block

LABEL = "keep_last_page"
CARRIER = "workflow-copilot-pages"
"""The selector of the action that carries pages. It finds nothing on any page."""


@functools.cache
def keeper_code() -> str:
    return files(__package__).joinpath("last_page.code").read_text(encoding="utf-8")


def is_keeper(block: Block) -> bool:
    """Tell whether this is that block, under any label. If its code was changed, it is code like any other."""
    code = block.text("code") if block.type == "code" else ""
    return CARRIER in code and "{{" not in code and "{%" not in code and normal_form(code) == normal_form(keeper_code())
