"""This rule finds the ways in which a code block fails to get at the values of a credential or secret."""

import ast
from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import LOGIN_SUFFIXES
from ...model.analysis import Analysis, Finding
from ...model.code.faults import CodeFaults, Misuse
from ...model.code.given_names import CREDENTIAL_METHODS, Credential, credential_of
from ...model.code.syntax import without_comments
from ...model.parts import Block
from ...model.templates import TAG, references
from ...wording import advice, either, quote
from ..rule import rule
from .code import MOST_FINDINGS, code_finding, how_to_read

_ALSO_CALLED = {
    **dict.fromkeys(["user", "email", "login", "name", "user_id", "real_username"], "username"),
    **dict.fromkeys(["pass", "pwd", "pw", "passwd", "real_password"], "password"),
    **dict.fromkeys(["value", "secret", "token", "api_key", "key"], "secret_value"),
    **dict.fromkeys(["code", "otp_code", "totp_code", "totp_secret", "mfa", "mfa_code", "get_otp", "get_totp"], "otp"),
    **{"number": "card_number", "cvv": "card_cvv", "cvc": "card_cvv"},
}
_NO_SECRETS = frozenset(["card_brand"])
_NO_SECRETS_IN_BITWARDEN = _NO_SECRETS | {"card_holder_name", "card_exp_month", "card_exp_year"}
"""A template gets the real value of these fields."""


@rule("credential-in-code", Severity.WARNING)
def credential_in_code(workflow: Analysis) -> Iterator[Finding]:
    """A code block uses a credential as a mapping, reads a field that it lacks, or takes its value from a template.

    A credential in `parameter_keys` is an object with attributes, so the code raises an error. A template in code gives
    only a placeholder, unless Skyvern's operator has switched that on, and the code then types the placeholder.

    Example:
          parameters: [{parameter_type: credential, key: login, credential_id: cred_1}]
          blocks:
            - block_type: code
              label: sign_in
              parameter_keys: [login]
        -     code: await page.fill("#user", login["username"])
        +     code: await page.fill("#user", login.username)
    """
    for block, faults in workflow.code_faults.items():
        credentials = dict(faults.inputs.credentials)
        for misuse in faults.misuses[:MOST_FINDINGS]:
            fault, suggestion = _describe(workflow, misuse, credentials[misuse.key])
            yield code_finding(workflow, block, misuse.node.lineno, fault, suggestion)
        yield from _fields_of_text(workflow, block, faults)
        yield from _in_templates(workflow, block, faults)


def _describe(workflow: Analysis, misuse: Misuse, credential: Credential) -> tuple[str, str]:
    """Return the words for a misuse, and what to write instead."""
    name, field = misuse.name, misuse.field
    meant = _expression(workflow, name, credential, field)
    example = f"; read a field as in {quote(_expression(workflow, name, credential, ''.join(credential.fields[:1])))}"
    hint = f"; write {quote(meant)}" if meant else example
    match misuse.kind:
        case "mapping":
            return f"uses the credential {quote(name)} as a mapping, but its fields are attributes{hint}", meant
        case "typed":
            return f"types the whole credential {quote(name)}, which is not text{hint}", meant
        case "called":
            return f"calls {quote(f'{name}.{field}')}, which is text{hint}", meant
    hint = advice(meant) or f"; it may have {either(credential.fields, 6)}"
    return f"reads {quote(f'{name}.{field}')}, but the credential has no such field{hint}", meant


def _expression(workflow: Analysis, name: str, credential: Credential, field: str) -> str:
    """Return the code that reads the field which the author probably meant, or ""."""
    known = (*credential.fields, *CREDENTIAL_METHODS)
    if field and not (field in known or credential.may_have(field) or credential.is_open):
        field = _ALSO_CALLED[field] if _ALSO_CALLED.get(field) in known else workflow.nearest(field, known)
    if field in CREDENTIAL_METHODS or field == "totp":  # That field's code is made when the block starts, and expires.
        method = "otp" if field == "totp" else field
        return f"await {name}.{method}({', '.join(CREDENTIAL_METHODS[method].required)})"
    return f"{name}.{field}" if field.isidentifier() else ""


def _fields_of_text(workflow: Analysis, block: Block, faults: CodeFaults) -> Iterator[Finding]:
    """Yield a finding for each field that the code takes from an AWS secret, which it gets as plain text."""
    keys = {key for key in faults.inputs.keys if key in workflow.by_key and workflow.by_key[key].type == "aws_secret"}
    for node in faults.variables.nodes if keys else ():
        match node:
            case ast.Attribute(ast.Name(key) as name, field) | ast.Subscript(
                ast.Name(key) as name, ast.Constant(str(field))
            ) if key in keys and name not in faults.variables.of:
                if isinstance(node, ast.Subscript) or not hasattr(str, field):
                    fault = f"takes {quote(field)} from the secret {quote(key)}, which is text"
                    hint = "use it as it is, or parse it with json.loads"
                    yield code_finding(workflow, block, name.lineno, f"{fault}; {hint}")


def _in_templates(workflow: Analysis, block: Block, faults: CodeFaults) -> Iterator[Finding]:
    """Yield a finding for each `{{ }}` in the code that writes a secret."""
    if "{{" not in block.text("code"):
        return
    code = without_comments(block.text("code"))
    secrets = [
        (reference, found)
        for reference in references(code)
        if (found := _secret_in_template(workflow, reference.name, reference.steps))
    ]
    for reference, (key, meant) in secrets[:MOST_FINDINGS]:
        if any(tag.start("expression") <= reference.start < tag.end("expression") for tag in TAG.finditer(code)):
            gives = "only a placeholder" if key == reference.name else "nothing"
            fault = f"takes {quote(reference.name)} from a template, where a self-hosted Skyvern gives code {gives}"
            line = code.count("\n", 0, reference.start) + 1
            yield code_finding(workflow, block, line, f"{fault}; {how_to_read(faults, key, meant)}, as Python", meant)


def _secret_in_template(workflow: Analysis, name: str, steps: tuple[str | int, ...]) -> tuple[str, str] | None:
    """If a template's name and steps read a secret, return its parameter's key and the Python that reads it."""
    key, field = name, str(steps[0]) if steps else ""
    for suffix in () if name in workflow.by_key else LOGIN_SUFFIXES:
        if name.endswith(suffix):
            key, field = name.removesuffix(suffix), suffix.removeprefix("_real_")
    if (parameter := workflow.by_key.get(key)) is None:
        return None
    if parameter.type == "aws_secret":
        return key, key
    credential = credential_of(parameter.data)
    is_plain = field in (_NO_SECRETS_IN_BITWARDEN if parameter.type == "bitwarden_credit_card_data" else _NO_SECRETS)
    if credential is None or is_plain:
        return None
    return key, _expression(workflow, key, credential, field) or key
