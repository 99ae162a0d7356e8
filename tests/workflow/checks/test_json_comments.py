import pytest

from workflow_copilot.workflow import check

JSON = """\
{
  "title": "See https://a.example/* and // this",
  "workflow_definition": {"parameters": [], "blocks": [
    {"block_type": "wait", "label": "rest", "wait_sec": 3}
  ]}
}
"""


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ('{\n  "title', '{\n  COMMENT\n  "title', 2),
        ('{\n  "title', '{\n\tCOMMENT\n\t"title', 2),
        ('{\n  "title', 'COMMENT\n{\n  "title', 1),
        ('this",', 'this", COMMENT', 2),
        ("3}", "3 COMMENT\n}", 4),
        ("3}", "3}, COMMENT", 4),
        ("]}\n}", "]}, COMMENT\n}", 5),
        ("]}\n}", "]}\n} COMMENT", 6),
    ],
)
@pytest.mark.parametrize("comment", ["// the job", '// is it "on"? note: yes', "/* the job */", "/*\n * a: b\n */"])
def test_a_comment_is_named_at_its_line(old, new, line, comment):
    found = check(JSON.replace(old, new.replace("COMMENT", comment))).diagnostics
    assert [d.line for d in found if "JSON has no comments" in d.message and comment[:2] in d.message] == [line]


def test_slashes_in_a_value_are_no_comment():
    assert check(JSON).diagnostics == ()
    flow = "{title: a // b, workflow_definition: {parameters: [], blocks: [{block_type: wait, label: a, wait_sec: 3}]}}"
    assert check(flow).diagnostics == ()
