"""Installs the programs that this one is compared with, each in a Python environment of its own."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

SKYVERN_VERSION = "1.0.56"


def skyvern_environment() -> Path:
    """Return the folder of Skyvern's environment. The first call downloads about 1 GB."""
    return environment_with(f"skyvern-{SKYVERN_VERSION}", f"skyvern[server]=={SKYVERN_VERSION}")


def environment_with(name: str, *requirements: str) -> Path:
    """Return the folder, which holds bin/python, of an environment with these requirements. It is installed once."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "workflow-copilot"
    environment = cache / name
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # A second caller waits for the first one's install.
        if not (environment / "ready").exists():
            print(f"Installing {', '.join(requirements)} in {environment}", file=sys.stderr)
            python = environment / "bin" / "python"
            install = ["pip", "install", "--quiet"]
            for command in (
                [sys.executable, "-m", "venv", "--clear", environment],
                [python, "-m", *install, "--disable-pip-version-check", "uv"],
                [python, "-m", "uv", *install, "--compile-bytecode", *requirements],
            ):
                subprocess.run([str(part) for part in command], check=True, stdout=sys.stderr, cwd=cache)
            (environment / "ready").touch()
    return environment
