"""Asks real Skyvern whether it accepts a workflow. Skyvern runs in a child process, skyvern_peer.py."""

import contextlib
import json
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from conformance.environments import skyvern_environment

WORKFLOW_ID = "w_conformance"

# The peer inherits no environment, so it can find no key. These variables keep its libraries off the network.
QUIET = {
    "SKYVERN_TELEMETRY": "false",
    "OTEL_ENABLED": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "DATABASE_STRING": "sqlite+aiosqlite:///:memory:",
    "LOG_LEVEL": "CRITICAL",
}


@dataclass(frozen=True)
class Verdict:
    """Skyvern's answer: the definition, if it saves the workflow and can build its run graphs, or else its refusal."""

    definition: dict[str, Any] | None = None
    refusal: str | None = None


class Judge:
    def __init__(self, peer: "subprocess.Popen[str]") -> None:
        self._peer = peer

    def verdict(self, text: str, *, as_text: bool = True) -> Verdict:
        """Submit a workflow.

        With `as_text` false it goes as a JSON object, whose labels and keys Skyvern leaves alone.
        """
        return Verdict(**self._ask("verdict", text, as_text))

    def cpu_seconds(self, text: str, path: Literal["copilot", "create"]) -> float:
        return float(self._ask("cpu_seconds", text, path))

    def code_names(self) -> dict[str, Any]:
        """Return what Skyvern gives the Python of a code block."""
        return dict(self._ask("code_names"))

    def refuses_code(self, code: str) -> bool:
        return bool(self._ask("refuses_code", code))

    def _ask(self, *question: object) -> Any:
        assert self._peer.stdin and self._peer.stdout
        print(json.dumps(question), file=self._peer.stdin, flush=True)
        if not (answer := self._peer.stdout.readline()):
            raise RuntimeError(f"Skyvern's process ended with status {self._peer.wait()}")
        return json.loads(answer)


@contextlib.contextmanager
def start() -> Iterator[Judge]:
    """Start the child process. Its first answer takes about ten seconds, while Skyvern is imported."""
    command = [skyvern_environment() / "bin/python", "-I", "-W", "ignore", Path(__file__).with_name("skyvern_peer.py")]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=home, env={**QUIET, "HOME": home}) as peer,
    ):
        try:
            yield Judge(peer)
        finally:
            peer.kill()
