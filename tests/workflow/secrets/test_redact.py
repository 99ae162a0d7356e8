"""Known secrets are found again in other texts, and JSON keeps its shape without them."""

import html
import json
from base64 import b64encode
from urllib.parse import quote

import pytest

from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.v1.activity_pb2 import BlockRun, Run
from workflow_copilot.workflow.secrets.in_workflow import Secrets
from workflow_copilot.workflow.secrets.redact import REDACTED, Redactor, matches_redacted

S = "q7Zk29xWm4Lp8Rt5Vb1N"


@pytest.mark.parametrize(
    "odd", [r'"It\x92s77xyz"', r'"a\0b\u2028c77"', r'"\U0001F600 77 \" x"', "'(77[x*'", '"\\n \\t"']
)
def test_one_odd_secret_does_not_unmask_the_others(odd):
    known = Secrets(f"pin_secret: {odd}\npassword: {S}\n").redactor
    assert RunRedactor(Run(), known).show(f"refused {S} twice", 100) == f"refused {REDACTED} twice"


@pytest.mark.parametrize(
    "spell", [str, json.dumps, repr, quote, html.escape, lambda text: json.dumps(json.dumps(text))]
)
def test_a_known_secret_is_found_however_it_is_escaped(spell):
    secret = 'ab"é <77>/&x'
    assert "77" not in Redactor([secret]).redact(f"got {spell(secret)}")


def test_recorded_data_keeps_its_shape_and_types():
    run = Run(blocks=[BlockRun(output=json.dumps({"access_token": S}))])
    data = {"rows": [{"note": f"sent {S}.", "n": 3, "ok": True}], "pin": 4711, "password": "hunter2", S: None}
    assert RunRedactor.of_whole_run(run).data(data) == {
        "rows": [{"note": f"sent {REDACTED}.", "n": 3, "ok": True}],
        "pin": 0,
        "password": REDACTED,
        REDACTED: None,
    }


@pytest.mark.parametrize(
    ("recorded", "actual", "matches"),
    [
        ({"a": [f"Bearer {REDACTED}"], "b": 1}, {"b": 1, "a": [f"Bearer {S}"]}, True),
        (f"u={REDACTED}&p={REDACTED}!", "u=a&p=b!", True),
        (REDACTED, 4711, True),
        ({REDACTED: 1}, {S: 1}, True),
        (f"Bearer {REDACTED}", f"Basic {S}", False),
        (f"Bearer {REDACTED}", "Bearer ", False),
        (f"a{REDACTED}a", "a", False),
        (REDACTED, None, False),
        ({"a": REDACTED}, {"b": S}, False),
        ([REDACTED], [S, S], False),
        (S, REDACTED, False),
        (1, True, False),
    ],
)
def test_a_mask_matches_any_secret_in_its_place(recorded, actual, matches):
    assert matches_redacted(recorded, actual) is matches


@pytest.mark.parametrize(
    "spelled", ["nothing", S, S[:14], *(b64encode(b"x" * n + S.encode()).decode() for n in range(3))]
)
@pytest.mark.parametrize("before", ["", "a", "ab", "ab%", "abc\\"])
def test_many_texts_are_redacted_as_each_would_be(before, spelled):
    known, texts = Redactor([S]), [before, spelled, "the end"]
    assert known.redact_each(texts) == [known.redact(text) for text in texts]
    assert (known.redact_each(texts) == texts) == (spelled == "nothing")
