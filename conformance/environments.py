"""Python environments for the programs that ours is compared with, kept apart from our own dependencies."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path


def environment_with(name: str, *requirements: str) -> Path:
    """Its folder, which holds bin/python. It is installed once for each name."""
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
