"""The folders of the repository that tests read."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
EXAMPLES = ROOT / "examples"
RELEASED = ROOT / "tests/released"
DATA = ROOT / "tests/support/data"
"""Workflows and runs that the conformance checks use too."""
