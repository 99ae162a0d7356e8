import re
from pathlib import Path

import workflow_copilot

POSSESSIVE_GROUP = re.compile(r"(?<!\\)\)(?:[*+?]|\{+[\d,]+\}+)\+")


def test_no_pattern_repeats_a_group_possessively():
    """Python 3.11.2, which Debian 12 has, matches `(?:ab)*+` wrongly, and 3.11.7 can raise. Write `(?>(?:ab)*)`."""
    sources = [path for path in Path(workflow_copilot.__file__).parent.rglob("*.py") if "_pb2" not in path.name]
    assert sources
    assert [path.name for path in sources if POSSESSIVE_GROUP.search(path.read_text())] == []
