"""A real Skyvern server with Chromium, on loopback and with no model key.

python -m conformance.skyvern_server      # Prints its address and key, and serves until Ctrl-C.
"""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import httpx2

from conformance.environments import skyvern_environment
from tests.support.ports import free_port

START_SECONDS = 600


@dataclass(frozen=True)
class SkyvernServer:
    url: str
    key: str
    database: Path
    browser: str = ""
    """The address of its Chromium."""


@contextlib.contextmanager
def running(settings: Mapping[str, str] | None = None) -> Iterator[SkyvernServer]:
    """Start Chromium and Skyvern, with `settings` as extra variables. All their files go into a temporary folder."""
    python = skyvern_environment() / "bin" / "python"
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="skyvern-", ignore_cleanup_errors=True)))
        browser = stack.enter_context(chromium())

        port = free_port()
        url = f"http://127.0.0.1:{port}"
        settings = {
            "SKYVERN_TELEMETRY": "false",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "DATABASE_STRING": f"sqlite+aiosqlite:///{folder}/skyvern.sqlite3",
            "BROWSER_TYPE": "cdp-connect",
            "BROWSER_REMOTE_DEBUGGING_URL": browser,
            "ALLOWED_HOSTS": '["127.0.0.1"]',
            "SKYVERN_BASE_URL": url,
            "ARTIFACT_STORAGE_PATH": f"{folder}/artifacts",
            "DOWNLOAD_PATH": f"{folder}/downloads",
            "BROWSER_SESSION_BASE_PATH": f"{folder}/browser_sessions",
            # Without these, boto3 would look for a cloud's metadata service, and then call AWS.
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": "unused",
            "AWS_SECRET_ACCESS_KEY": "unused",
            "AWS_ENDPOINT_URL": f"{url}/no-aws",
            "AWS_MAX_ATTEMPTS": "1",
            **(settings or {}),
        }
        command = [str(python), "-P", str(Path(__file__).with_name("skyvern_main.py")), str(port)]
        stack.enter_context(process("Skyvern", command, folder, lambda: _up(f"{url}/api/v1/heartbeat"), settings))

        key = re.search(r"(?m)^SKYVERN_API_KEY=['\"]?([^'\"\s]+)", (folder / ".env").read_text())
        if not key:
            sys.exit("Skyvern wrote no API key")
        yield SkyvernServer(url, key[1], folder / "skyvern.sqlite3", browser)


@contextlib.contextmanager
def chromium() -> Iterator[str]:
    """Start a Chromium that can reach only loopback, and yield the address at which it is driven."""
    program = shutil.which("chromium") or sys.exit("chromium is not on PATH; on Debian: apt-get install chromium")
    with tempfile.TemporaryDirectory(prefix="chromium-", ignore_cleanup_errors=True) as folder:
        port = free_port()
        address = f"http://127.0.0.1:{port}"
        command = [program, "--headless", f"--remote-debugging-port={port}", f"--user-data-dir={folder}/user"]
        command += ["--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage"]
        command += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        command += ["--no-sandbox"] if os.geteuid() == 0 else []
        with process("Chromium", command, Path(folder), lambda: _up(f"{address}/json/version")):
            yield address


@contextlib.contextmanager
def process(
    name: str, command: list[str], folder: Path, ready: Callable[[], bool], settings: Mapping[str, str] | None = None
) -> Iterator[None]:
    """Run a server in `folder` while the context lasts, which begins once the server is ready."""
    # Nothing else is inherited, so no model key or proxy of this machine reaches the process.
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder), **(settings or {})}
    log = folder / f"{name}.log"
    with log.open("w") as output:
        child = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            if child.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{name} did not start. The end of its log:\n{log.read_text()[-4000:]}")
            time.sleep(0.25)
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)  # Its own group, so that its children end too.
        child.wait()


def _up(url: str) -> bool:
    try:
        return httpx2.get(url, trust_env=False).is_success
    except httpx2.TransportError:
        return False


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), running() as server:
        print(f"WORKFLOW_COPILOT_SKYVERN_URL={server.url}\nSKYVERN_API_KEY={server.key}", flush=True)
        signal.pause()
