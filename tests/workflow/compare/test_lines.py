import shutil
import subprocess

import pytest

from workflow_copilot.workflow.compare.lines import merge, unified_diff


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        ("a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n", "A\nb\nC\n"),
        ("a\r\nb\r\nc", "A\r\nb\r\nc", "a\r\nb\r\nC", "A\r\nb\r\nC"),
        ("\ufeffé\n\0\nb\nc\\n\n", "\ufeff🙂\n\0\nb\nc\\n\n", "\ufeffé\n\0\nb\n\u2028\\", "\ufeff🙂\n\0\nb\n\u2028\\"),
        ("a\nb\n", "a\nB\n", "a\nB\n", "a\nB\n"),
        ("a\n", "", "a\n", ""),
        ("", "", "", ""),
        ("a\nb\n", "a\nours\n", "a\ntheirs\n", None),
        ("a\nb\nc\n", "a\nc\n", "a\nB\nc\n", None),
    ],
)
def test_merge(base, ours, theirs, merged):
    assert merge(base, ours, theirs) == merged
    assert merge(base, theirs, ours) == merged


@pytest.mark.parametrize("tool", [["git", "apply"], ["patch", "--binary", "-p1"]])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a\nb\n", "a\nc\n"),
        ("a\r\nb\r\n", "a\r\nc\r\n"),
        ("a\nb", "a\nb\n"),
        ("a\nb\n", "a\nc"),
        ("", "a\n"),
        ("\ufeffé\n@@ x\n-- y\nu\u2028v\x0cw\rz\n", "\ufeff🙂\n@@ x\nu\u2028v\x0cw\rZ\n"),
    ],
)
def test_a_unified_diff_applies(tmp_path, tool, before, after):
    if not shutil.which(tool[0]):
        pytest.skip(f"{tool[0]} is not installed")
    file = tmp_path / "workflow.yaml"
    file.write_bytes(before.encode())
    subprocess.run(tool, input=unified_diff(before, after).encode(), cwd=tmp_path, check=True, capture_output=True)
    assert file.read_bytes().decode() == after


def test_a_diff_of_repetitive_megabytes_is_small():
    before = "- wait_sec: 1\n  label: x\n" * 40_000
    diff = unified_diff(before, "first\n" + before + "last\n")
    assert [line for line in diff.splitlines()[2:] if line[0] in "+-"] == ["+first", "+last"]
    assert unified_diff(before, before) == ""
