"""Freeze a release: run a commit's own code, and record its stored data and public interface for the tests.

The record goes into tests/released/<commit>/.
"""

import argparse
import io
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def git(*arguments: str) -> bytes:
    result = subprocess.run(["git", *arguments], cwd=ROOT, stdout=subprocess.PIPE)
    if result.returncode:
        sys.exit(f"git cannot find that commit: git {' '.join(arguments)}")
    return result.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default="HEAD")
    commit = git("rev-parse", "--verify", "--short=7", f"{parser.parse_args().commit}^{{commit}}").decode().strip()
    folder = ROOT / "tests/released" / commit
    if folder.exists():
        sys.exit(f"{commit} is frozen already, in {folder.relative_to(ROOT)}")
    with tempfile.TemporaryDirectory() as checkout:
        with tarfile.open(fileobj=io.BytesIO(git("archive", commit))) as archive:
            archive.extractall(checkout, filter="data")
        # The commit's files come first on the path. If it has no tests/released/record.py, the working tree's is used.
        path = os.pathsep.join([f"{checkout}/src", checkout, str(ROOT)])
        command = [sys.executable, "-m", "tests.released.record", str(folder)]
        sys.exit(subprocess.run(command, cwd=checkout, env={**os.environ, "PYTHONPATH": path}).returncode)


if __name__ == "__main__":
    main()
