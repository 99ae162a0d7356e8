"""Runs the commands of a page of the docs, as they are printed."""

import asyncio
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.paths import DOCS


class Page:
    """A page of the docs, as its `sh` blocks by heading. End a test with `assert page.not_run == []`."""

    def __init__(self, name):
        self.commands, self._run = {}, set()
        self._shown, self._printed = [], ""
        heading = ""
        # A fenced block is matched whole, so that a comment in it is not taken for a heading.
        for title, language, block in re.findall(r"(?ms)^#+ (.*?)$|^```(\w*)\n(.*?)^```", (DOCS / name).read_text()):
            heading = title or heading
            if language == "sh":
                self.commands[heading] = self.commands.get(heading, "") + block
            elif language == "text":
                self._shown += block.splitlines()

    @property
    def not_run(self):
        return [heading for heading in self.commands if heading not in self._run]

    @property
    def not_printed(self):
        """The lines of the page's `text` blocks that no command printed. In them, `...` stands for anything."""
        patterns = {line: ".*".join(map(re.escape, line.split("..."))) for line in self._shown}
        return [line for line, pattern in patterns.items() if not re.search(f"(?m)^{pattern}$", self._printed)]

    async def follow(self, *headings, cwd, replace=None, **variables):
        """Runs those sections in one shell, which stops at the first command that fails, and returns their output.

        This process goes on serving meanwhile. `replace` is for what a test cannot have, such as a fixed port.
        """
        script = "".join(self.commands[heading] for heading in headings)
        for printed, ours in (replace or {}).items():
            script = script.replace(printed, ours)
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        done = await asyncio.to_thread(
            subprocess.run,
            ["bash", "-euxo", "pipefail", "-c", script],
            cwd=cwd,
            env={**os.environ, "PATH": path, **variables},
            input="",
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{done.stdout[-3000:]}\n{done.stderr[-6000:]}"
        self._run.update(headings)
        self._printed += done.stdout + done.stderr
        print(done.stdout, done.stderr)  # For pytest to show, if the test fails later.
        return done.stdout
