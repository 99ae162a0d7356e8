"""Runs code on a live site, and says whether it did what the model-driven run did."""

import contextlib
import json
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from email import message_from_string
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from conformance import skyvern_server
from conformance.environments import skyvern_environment
from conformance.page_replay.flows import Flow
from conformance.page_replay.sites import LEDGER, Request, Site

_NO_ACTION = re.compile(rf"/(static|assets|@@file)/|/jsi18n/|/favicon.ico|{LEDGER}")
"""What a page loads by itself, and the request of the block that follows the code."""
_EACH_TIME_NEW = re.compile(r"(csrfmiddlewaretoken|@csrf|@lastactivity)=[^&]*|127\.0\.0\.1:\d+")


@dataclass(frozen=True)
class Effect:
    """What a piece of code, or a run, did."""

    error: str = ""
    output: Any = None
    reads: frozenset[str] = frozenset()
    """The GETs. They have no order, since a page's scripts send several at once."""
    writes: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """The content of what was downloaded."""

    @classmethod
    def of(cls, received: Sequence[Request], output: Any, files: Sequence[str] = ()) -> "Effect":
        lines = [_line(request) for request in received if not _NO_ACTION.search(unquote(request.target))]
        reads = frozenset(line for line in lines if line.startswith("GET "))
        return cls("", output, reads, tuple(line for line in lines if line not in reads), tuple(files))

    def difference_from(self, other: "Effect") -> str:
        """Say in a few words how this differs from the other, or return "" if it does not."""
        parts = [name for name in ("output", "reads", "writes", "files") if getattr(self, name) != getattr(other, name)]
        return self.error or (f"other {' and '.join(parts)}" if parts else "")


def _line(request: Request) -> str:
    body = request.body
    if request.content_type.startswith("multipart/"):
        parts = message_from_string(f"Content-Type: {request.content_type}\n\n{body}").get_payload()
        body = "&".join(
            f"{part.get_param('name', header='content-disposition')}={part.get_payload()}" for part in parts
        )
    return _EACH_TIME_NEW.sub("", unquote(f"{request.method} {request.target} {body}"))


class Browser:
    """Skyvern's Playwright with a Chromium, in a process of their own."""

    def __init__(self, child: subprocess.Popen[str]) -> None:
        self._child = child

    def run(self, code: str, flow: Flow, site: Site) -> Effect:
        """Run code on the site as it was at the start, with the inputs of the flow's first run."""
        site.reset()
        print(
            json.dumps({"code": code, "parameters": flow.parameters(site.url, 0)}), file=self._child.stdin, flush=True
        )
        result = json.loads(self._child.stdout.readline())
        return Effect(**result) if "error" in result else Effect.of(site.received, **result)


@contextlib.contextmanager
def browser() -> Iterator[Browser]:
    with skyvern_server.chromium() as address:
        command = [skyvern_environment() / "bin" / "python", "-P", Path(__file__).with_name("live_main.py"), address]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env={"PATH": os.environ["PATH"]}, text=True, **pipes) as child:
            yield Browser(child)
