"""Makes the demands of the blocks that send an email."""

import re
from collections.abc import Iterator
from functools import lru_cache

from ...format.schema import SMTP_FIELDS
from ...wording import Path, advice, nearest, quote
from ..parts import Block
from ..templates import TAG
from .row import Demand, Ending, Left, Situation, Unmet

_SEPARATOR = re.compile("[,;]")
_PLAIN_ADDRESS = re.compile(r"[\w+-]+(?:\.[\w+-]+)*@(?:[a-z0-9]+(?:-[a-z0-9]+)*\.)+(?:[a-z]{2,3}|example)", re.ASCII)
"""Most addresses match this, and then need no validator, which is slow to import."""


def uses_gmail(block: Block) -> bool:
    return block.data.get("transport") == "gmail"


def _recipients(now: Situation) -> Iterator[tuple[Path, object]]:
    """Yield each recipient with the path of its entry, split as Skyvern does. One that is not known is no `str`."""
    for field in ("recipients", "cc", "bcc") if uses_gmail(now.block) else ("recipients",):
        entries = now.value(field) or []
        for index, entry in enumerate(entries if isinstance(entries, list) else [entries]):
            parts = filter(None, map(str.strip, _SEPARATOR.split(entry))) if isinstance(entry, str) else [entry]
            yield from (((field, index), part) for part in parts)


def has_a_recipient(ending: Ending) -> Demand:
    def test(now: Situation) -> Unmet | None:
        if any(True for _ in _recipients(now)):
            return None
        return Unmet(("recipients",), "has no recipients", "give at least one address")

    return Demand("It needs a recipient.", test, "empty-field", ending)


def valid_recipients(ending: Ending) -> Demand:
    def test(now: Situation) -> Unmet | None:
        for at, address in _recipients(now):
            if isinstance(address, str) and (fault := _why_no_address(address, uses_gmail(now.block))):
                return Unmet(at, f"has the recipient {quote(address)}, which {fault}", *_advice(now, address))
            if not isinstance(address, str) and _has_a_name(written := _as_written(now.block, at)):
                fault = f"has the recipient {quote(written)}, which is not a bare address"
                return Unmet(at, fault, "write only the part between < and >")
        return None

    in_words = (
        "Each recipient is a bare address. One entry may hold several with , or ; between, so `| join(',')` a list."
    )
    return Demand(in_words, test, "invalid-recipient", ending)


def _as_written(block: Block, at: Path) -> object:
    entries = block.data.get(at[0])
    return entries[at[1]] if isinstance(entries, list) and isinstance(at[1], int) else None


def _has_a_name(template: object) -> bool:
    """Return whether a template is sure to give the form `Name <address>`, whatever fills it in."""
    return isinstance(template, str) and "{%" not in template and "<" in TAG.sub("", template)


@lru_cache(1024)
def _why_no_address(address: str, must_be_ascii: bool) -> str:
    if len(address) <= 64 and _PLAIN_ADDRESS.fullmatch(address):
        return ""
    from email_validator import EmailNotValidError, validate_email

    if "@" not in address or len(address) > 1000:
        return "is not an email address"
    try:
        validate_email(address, check_deliverability=False)
    except EmailNotValidError as error:
        is_reserved = "special-use" in str(error)
        return "is at a domain that is reserved, and takes no email" if is_reserved else "is not an email address"
    return "is not ASCII, as gmail requires" if must_be_ascii and not address.isascii() else ""


def _advice(now: Situation, address: str) -> tuple[str, str]:
    """Say how to mend a recipient that is no address, and what to write in its place if that can be told."""
    if named := re.fullmatch(r"[^<>@]*<([^<>\s]+@[^<>\s]+)>|mailto:(\S+)", address):
        bare = named[1] or named[2]
        return f"write only {quote(bare)}", bare
    usual = "write an address such as ada@example.com, with a comma before any other"
    if "@" not in address and (key := nearest(address, list(now.workflow.by_key))):
        return f"{usual}{advice(f'{{{{ {key} }}}}')}", f"{{{{ {key} }}}}"
    return usual, ""


def _is_filled(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def whole_smtp_login(ending: Ending) -> Demand:
    def test(now: Situation) -> Unmet | None:
        if uses_gmail(now.block) or not _is_filled(now.value("custom_smtp_host")):
            return None
        user, password = "custom_smtp_username", "custom_smtp_password"
        for given, other in ((user, password), (password, user)):
            if _is_filled(now.value(given)) and now.value(other) in (None, ""):
                return Unmet((given,), f"has a {given} and no {other}", "set both, or neither")
        return None

    return Demand("custom_smtp_username and custom_smtp_password go together.", test, "empty-field", ending)


def _has_a_server(now: Situation) -> Unmet | None:
    """A block that is saved with a custom host gets none of Skyvern's own mail settings to fall back on."""
    host = now.value("custom_smtp_host")
    if not _is_filled(now.block.text("custom_smtp_host")) or not isinstance(host, str) or host.strip():
        return None
    secrets = (now.workflow.by_key.get(now.block.text(field) or key) for field, key in SMTP_FIELDS.items())
    if all(secret and secret.type == "aws_secret" for secret in secrets):
        return None
    return Unmet(("custom_smtp_host",), "has a custom_smtp_host that comes out blank")


HAS_A_SERVER = Demand("", _has_a_server, ending=Ending(Left.NULL))


def _subject_is_one_line(now: Situation) -> Unmet | None:
    subject = now.value("subject")
    if isinstance(subject, str) and len(f"{subject}.".splitlines()) > 1:  # Skyvern appends the run's id.
        return Unmet(("subject",), "has a line break in its subject")
    return None


ONE_LINE_SUBJECT = Demand("Its subject must come out as one line.", _subject_is_one_line)
