import pytest

from workflow_copilot.workflow.compare.lines import merge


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
