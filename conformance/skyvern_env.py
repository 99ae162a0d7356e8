"""Install Skyvern in an environment of its own, once, and print that environment's path.

python -m conformance.skyvern_env
"""

from pathlib import Path

from conformance.environments import environment_with

VERSION = "1.0.56"


def ensure() -> Path:
    """The environment's folder, which holds bin/python. The first call downloads about 1 GB."""
    return environment_with(f"skyvern-{VERSION}", f"skyvern[server]=={VERSION}")


if __name__ == "__main__":
    print(ensure())
