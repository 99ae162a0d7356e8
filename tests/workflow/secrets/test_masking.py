"""A workflow's secrets become placeholders, and come back only where they were."""

import contextlib
import json
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.generate import seeds
from tests.support.sketch import block, parameter, workflow
from workflow_copilot.workflow import apply_edits, parse_edits
from workflow_copilot.workflow.secrets import masking
from workflow_copilot.workflow.secrets.in_workflow import Secrets
from workflow_copilot.workflow.secrets.masking import MaskError, mask
from workflow_copilot.workflow.secrets.redact import PASTED, REDACTED

BEGIN, END = "-----BEGIN " + "PRIVATE KEY-----", "-----END PRIVATE KEY-----"
TEXT = f"""\
title: Invoices  # was password: leak01x
extra_http_headers: &shared
  X-Api-Key: 'leak02''x'
workflow_definition:
  parameters:
    - {{parameter_type: workflow, key: portal_password, workflow_parameter_type: string, default_value: "leak03 x"}}
    - {{parameter_type: workflow, key: pin, workflow_parameter_type: string, default_value: 004711}}
    - {{parameter_type: credential, key: login_token, credential_id: cred_123}}
  blocks:
    - block_type: http_request
      label: first
      url: https://bob:leak04x@api.example.com/a?token=leak05x&page=1
      headers:
        Authorization: Bearer leak06x
        Accept: application/json
        # Cookie: sid=leak07x
      body:
        password: leak08x
        password: "leak09\\"\\u00e9\\tx"
        users: [{{name: a, token: leak10x}}, {{name: b, token: leak11x}}]
    - block_type: http_request
      label: second
      url: https://api.example.com/b
      headers: {{<<: *shared, Authorization: "Bearer leak12x", X-Auth: "{{{{ login_token }}}}"}}
    - block_type: file_upload
      label: upload
      sftp_private_key: |
        {BEGIN}
        leak13xAAAAAAAAAAAAAAAAAAAAAAAA
        {END}
      sftp_password: leak14x
        and more
      path: out
    - block_type: code
      label: script
      code: |  # token=leak15x99
        api_key = "leak16x"
        key = '''{BEGIN}
        leak17xAAAAAAAAAAAAAAAAAAAAAAAA
        {END}'''
        await page.fill("#password", "leak18x")
        token = login_token.value
    - block_type: navigation
      label: sign_in
      navigation_goal: >
        Type leak03 x in the box, or else use the
        password leak19x.
      error_code_mapping: {{BAD_PASSWORD: The password was refused}}
"""
VARIANTS = {
    "yaml": TEXT,
    "windows": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "mixed line ends": TEXT.replace("leak14x\n", "leak14x\r"),
    "json": json.dumps({**yaml.safe_load(TEXT), "description": "🙂"}, indent="\t"),
    "one line of json": json.dumps(yaml.safe_load(TEXT)),
    "flow": yaml.safe_dump(yaml.safe_load(TEXT), default_flow_style=True, width=40),
    "bundle": f"{TEXT}---\n{TEXT.replace('x', 'y')}".replace("eytra", "extra"),
    "broken": TEXT.replace("path: out", "path: out: side"),
    "fenced": f"```yaml\n{TEXT}```\n",
    "broken json": json.dumps(yaml.safe_load(TEXT), indent=2)[:-3],
}


def restore(new_text, previous_text):
    return masking.restore(new_text, Secrets(previous_text))


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_no_secret_is_shown_and_every_line_keeps_its_number(text):
    masked = mask(text)
    assert "leak" not in masked
    assert "4711" not in masked
    for before, after in zip(text.splitlines(), masked.splitlines(), strict=True):
        assert ("label" in before) == ("label" in after)
    for kept in ("cred_123", "application/json", "login_token.value", "refused", "api.example.com/a", "page=1"):
        assert kept in masked
    assert mask(masked) == masked


@pytest.mark.parametrize("name", ["yaml", "windows", "mixed line ends", "json", "one line of json", "flow", "bundle"])
def test_a_small_change_keeps_every_other_byte(name):
    text = VARIANTS[name]
    assert restore(mask(text).replace("Invoices", "Bills"), text) == text.replace("Invoices", "Bills")


@pytest.mark.parametrize("style", [{"default_style": '"'}, {"default_flow_style": True}, {"default_style": "'"}, {}])
def test_a_rewrite_in_another_style_keeps_the_values(style):
    def values(text):
        document = yaml.safe_load(text)
        del document["workflow_definition"]["parameters"][1]  # A bare number, which a rewrite may quote.
        code = document["workflow_definition"]["blocks"][3]
        code["code"] = code["code"].replace("\n\n", "")
        code["code"] = code["code"].replace("'''\n", "'''")
        return document

    rewritten = yaml.safe_dump(yaml.safe_load(mask(TEXT)), **style)
    assert values(restore(rewritten, TEXT)) == values(TEXT)


@pytest.mark.parametrize(
    "fields",
    [
        'headers: {Cookie: "sid=§; lang={{ lang }}"}',
        'headers: {X-Api-Key: "{{ lang }}:§"}',
        "headers: {X-Api-Key: \"{{ lang | default('§') }}\"}",
        'headers: {Authorization: "AWS4-HMAC-SHA256 Credential={{ lang }}, Signature=§"}',
        "body: {api_keys: [§]}",
        "body: {passwords: [§]}",
        "body: {password_confirmation: §}",
        "body:\n    password: !§",
        "body:\n    password: &§",
        "parameters: [{key: stripe_key, default_value: §}, {key: file_key, default_value: 2024/a1b2c3d4e5f6g7.pdf}]",
    ],
)
def test_only_the_secret_is_masked_in_less_usual_places(fields):
    secret = "Zq8vLp3Rk7" + "Tw2Yb9Nc4d"
    shape = f"{fields}\n" if fields.startswith("parameters") else f"blocks:\n- label: a\n  {fields}\n"
    text = shape.replace("§", secret)
    assert re.sub(r"__MASKED_\w+", "§", mask(text)) == re.sub("[!&]§", "§", shape)
    assert restore(mask(text) + "title: New\n", text) == text + "title: New\n"


def test_placeholders_say_nothing_of_the_value():
    assert mask(TEXT) == mask(TEXT.replace("leak", "other-and-longer"))


def call(label, token, url="https://api.example.com"):
    return block(label, "http_request", url=f"{url}/{token[-1]}", headers={"Authorization": f"Bearer {token}"})


def test_placeholders_outlast_renames_moves_and_new_blocks():
    real = workflow(call("a", "secret-1"), call("b", "secret-2"))
    a, b = yaml.safe_load(mask(real))["workflow_definition"]["blocks"]
    real = restore(workflow(block("new"), {**b, "label": "renamed"}, a), real)
    assert real == workflow(block("new"), call("renamed", "secret-2"), call("a", "secret-1"))
    assert restore(workflow(a, {**b, "label": "renamed"}), real) == workflow(
        call("a", "secret-1"), call("renamed", "secret-2")
    )


def edited(text, *edits):
    return restore(apply_edits(text, parse_edits(edits)), text)


def test_edits_of_the_real_text_may_hold_placeholders():
    blocks = yaml.safe_load(mask(TEXT))["workflow_definition"]["blocks"]
    real = edited(
        TEXT,
        {"op": "rename_block", "label": "first", "new_label": "fetch"},
        {"op": "set", "label": "fetch", "field": "url", "value": blocks[0]["url"].replace("page=1", "page=2")},
    )
    assert real == TEXT.replace("label: first", "label: fetch").replace("page=1", "page=2")
    real = edited(real, {"op": "set", "label": "script", "field": "code", "value": "x = 1\n" + blocks[3]["code"]})
    was, now = (yaml.safe_load(text)["workflow_definition"]["blocks"][3]["code"] for text in (TEXT, real))
    assert now == "x = 1\n" + was


def test_an_edit_that_would_unmask_a_secret_is_refused():
    with pytest.raises(MaskError, match='default_value of parameter "portal_password"'):
        edited(TEXT, {"op": "rename_parameter", "key": "portal_password", "new_key": "phrase"})


def test_each_item_of_a_list_keeps_its_own_secret():
    restored = restore(mask(TEXT).replace("{name: a, token: __MASKED_token__}, ", ""), TEXT)
    assert "users: [{name: b, token: leak11x}]" in restored


def test_repairing_broken_text_keeps_its_secrets():
    broken = VARIANTS["broken"].replace("\n        and more", "")
    repaired = mask(broken).replace("out: side", "out")
    real = restore(repaired, broken)
    assert real == broken.replace("out: side", "out")


def test_what_only_looked_secret_in_broken_text_does_not_block_repairing_it():
    parameters = [parameter("password", "leak01x"), parameter("site", "https://example.com/1")]
    sound = workflow(parameters=parameters) + "description: |\n  token: get_token(user1)\n"
    masked = mask(sound + "]")
    assert "leak" not in masked
    assert "https://example.com/1" in masked
    assert restore(masked[:-1], sound + "]") == sound


def test_in_broken_text_too_a_secret_stays_in_its_block():
    broken = workflow(call("a", "secret-1"), call("b", "secret-2")) + "]"
    first, second = yaml.safe_load(mask(broken)[:-1])["workflow_definition"]["blocks"]
    real = restore(workflow(first, second), broken)
    assert restore(workflow(second, first), real) == workflow(call("b", "secret-2"), call("a", "secret-1"))
    with pytest.raises(MaskError, match='of block "b"'):
        restore(workflow({**second, "headers": first["headers"]}), broken)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("example.com/b", "example.com/b?x=__MASKED_Authorization__", 'cannot stand in url of block "second"'),
        ("Accept: application/json", "Accept: __MASKED_Authorization__", "cannot stand in headers.Accept"),
        ("path: out", "path: out\n      headers: {Authorization: __MASKED_Authorization__}", 'block "upload"'),
        ("path: out", "path: out\n      headers: *shared", 'block "upload"'),
        ("path: out", "path: out  # __MASKED_sftp_password__", "cannot stand in a comment"),
        ("path: out", "path: &__MASKED_x__ out", "cannot be an anchor"),
        ("__MASKED_sftp_password__", "__MASKED_sftp_passw", "That field had __MASKED_sftp_password__"),
        ("__MASKED_sftp_password__", "__masked_sftp_password__", "That field had __MASKED_sftp_password__"),
        ("path: out", f"path: {PASTED}", "cannot be recovered"),
        ("path: out", f"path: {REDACTED}", "cannot be recovered"),
        ("path: out", "path: [", "not valid YAML"),
        ('api_key = "', 'x = "', 'secret in code of block "script" would no longer be recognized'),
    ],
)
def test_a_placeholder_anywhere_else_is_refused(old, new, complaint):
    assert old in mask(TEXT)
    with pytest.raises(MaskError, match=complaint) as caught:
        restore(mask(TEXT).replace(old, new), TEXT)
    assert "leak" not in str(caught.value)


def test_a_pasted_mask_is_refused_where_there_are_no_secrets():
    with pytest.raises(MaskError, match="credential or secret parameter"):
        restore(workflow(parameters=[parameter("password", PASTED)]), workflow())


def test_a_secret_can_be_replaced_by_a_parameter():
    after = workflow(call("a", "{{ key }}"))
    assert restore(after, workflow(call("a", "secret-1"))) == after


def test_redact_removes_secrets_however_they_are_spelled():
    real = workflow(call("a", 'a/b"c 123'), call("b", "Zx81Qw7Er6Ty5Ui4Op3"))
    noisy = 'got a/b"c 123, "a/b\\"c 123", ?t=a%2Fb%22c%20123 and Zx81Qw7Er6Ty5U... from api.example.com'
    assert Secrets(real).redactor.redact(noisy) == 'got §, "§", ?t=§ and §... from api.example.com'.replace(
        "§", REDACTED
    )


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(
    secret=st.text("ab1 \n\t'\"\\#:,[é🙂\u2028", max_size=12).map(lambda middle: f"leak{middle}z"),
    written=st.sampled_from([None, "'", '"', "|", ">"]),
    rewritten=st.sampled_from([None, "'", '"']),
)
def test_any_secret_survives_any_style(secret, written, rewritten):
    document = {"blocks": [{"label": "a", "sftp_password": secret, "path": "x"}]}
    real = yaml.safe_dump(document, default_style=written, width=20, allow_unicode=True)
    assert "leak" not in mask(real)
    new = yaml.safe_dump(yaml.safe_load(mask(real)), default_style=rewritten) + "title: new\n"
    assert yaml.safe_load(restore(new, real)) == {**document, "title": "new"}


def test_damaged_text_is_masked_and_restored_or_refused():
    restored = 0
    for rng in seeds(80):
        at, inserted = rng.randint(0, len(TEXT)), rng.choices("\n \t:-#'\"&*!{}[]|>\\,", k=rng.randint(0, 3))
        damaged = TEXT[:at] + "".join(inserted) + TEXT[at + rng.randint(0, 30) :]
        masked = mask(damaged)
        assert masked.count("\n") == damaged.count("\n")
        with contextlib.suppress(MaskError):
            assert "__MASKED_" not in restore(masked + "\n# note\n", damaged)
            restored += 1
    assert restored > 15
