"""Install Skyvern in an environment of its own, once, and print that environment's path.

python -m conformance.skyvern_env
"""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

VERSION = "1.0.56"


def ensure() -> Path:
    """The environment's folder, which holds bin/python. The first call downloads about 1 GB."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "workflow-copilot"
    environment = cache / f"skyvern-{VERSION}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "skyvern.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # A second caller waits for the first one's install.
        if not (environment / "ready").exists():
            print(f"Installing Skyvern {VERSION} in {environment}", file=sys.stderr)
            python = environment / "bin" / "python"
            install = ["pip", "install", "--quiet"]
            for command in (
                [sys.executable, "-m", "venv", "--clear", environment],
                [python, "-m", *install, "--disable-pip-version-check", "uv"],
                [python, "-m", "uv", *install, "--compile-bytecode", f"skyvern[server]=={VERSION}"],
            ):
                subprocess.run([str(part) for part in command], check=True, stdout=sys.stderr, cwd=cache)
            (environment / "ready").touch()
    return environment


if __name__ == "__main__":
    print(ensure())
