"""Has the rows of the block types that send an email, with their demands."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ...format.schema import BLOCK_TYPES, SMTP_FIELDS
from ...format.values import as_integer
from ...wording import Path, advice, nearest, quote
from ..parts import Block
from ..shapes import BOOLEAN, LIST, TEXT, record
from ..templates import TAG
from .demands import CRASH, ERROR_CODES, SYSTEM_PROMPT, needs_by_block, uses_gmail
from .file_addresses import DOWNLOAD_FOLDER, usable_files
from .row import BlockType, Demand, Ending, Renders, Situation, Trait, Unmet

_SEPARATOR = re.compile("[,;]")
_PLAIN_ADDRESS = re.compile(r"[\w+-]+(?:\.[\w+-]+)*@(?:[a-z0-9]+(?:-[a-z0-9]+)*\.)+(?:[a-z]{2,3}|example)", re.ASCII)
"""Most addresses match this, and then need no validator, which is slow to import."""


def _recipients(now: Situation) -> Iterator[tuple[Path, object]]:
    """Yield each recipient with the path of its entry, split as Skyvern does. One that is not known is no `str`."""
    for field in ("recipients", "cc", "bcc") if uses_gmail(now.block) else ("recipients",):
        entries = now.value(field) or []
        for index, entry in enumerate(entries if isinstance(entries, list) else [entries]):
            parts = filter(None, map(str.strip, _SEPARATOR.split(entry))) if isinstance(entry, str) else [entry]
            yield from (((field, index), part) for part in parts)


def _has_a_recipient(ending: Ending) -> Demand:
    def test(now: Situation) -> Unmet | None:
        if any(True for _ in _recipients(now)):
            return None
        return Unmet(("recipients",), "has no recipients", "give at least one address")

    return Demand("It needs a recipient.", test, "empty-field", ending)


def _valid_recipients(ending: Ending) -> Demand:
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


def _whole_smtp_login(ending: Ending) -> Demand:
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


_HAS_A_SERVER = Demand("", _has_a_server, ending=CRASH)


def _subject_is_one_line(now: Situation) -> Unmet | None:
    subject = now.value("subject")
    if isinstance(subject, str) and len(f"{subject}.".splitlines()) > 1:  # Skyvern appends the run's id.
        return Unmet(("subject",), "has a line break in its subject")
    return None


_ONE_LINE_SUBJECT = Demand("Its subject must come out as one line.", _subject_is_one_line)


def _all_but(block_type: str, *fields: str) -> tuple[str, ...]:
    return tuple(name for name in BLOCK_TYPES[block_type].templates if name not in fields)


def _gmail_values(now: Situation, *_: object) -> dict[str, Any]:
    sent = {"transport": "gmail", "outcome": "accepted", "provider_message_id": TEXT, "error_code": None}
    return sent | {"replayed": BOOLEAN} if uses_gmail(now.block) else {}


def _not_sent(now: Situation, **otherwise: Any) -> dict[str, Any]:
    """Give the output of an email that was not sent. `otherwise` takes the place of the usual one for SMTP."""
    if not uses_gmail(now.block):
        return otherwise or {"success": False, "error": TEXT}
    return _gmail_values(now) | {"success": False, "outcome": TEXT, "provider_message_id": None, "error_code": TEXT}


def _gives_time_to_decide(now: Situation) -> Unmet | None:
    seconds = as_integer(now.block.data.get("timeout_seconds"))
    if seconds is None or seconds > 0:
        return None
    return Unmet(("timeout_seconds",), f"waits {seconds} seconds for a decision", "give the person time, such as 86400")


def _approval_failure(_: Situation, reason: str) -> Ending:
    """Take a failure to be a timeout, unless its reason speaks of the email, as Skyvern's does if that is not sent."""
    return Ending() if "email" in reason.lower() else _TIMED_OUT


_NOT_SENT = Ending(_not_sent)
_REJECTED = {"success": False, "reason": "status_changed:canceled"}
_TIMED_OUT = Ending({"success": False, "reason": TEXT})

SEND_EMAIL = BlockType(
    "send_email",
    "sends an email",
    main_fields="sender file_attachments",
    notes=(
        "Unless transport is gmail, sender is needed and cc and bcc must be empty; with gmail, no custom_smtp_* "
        "field is allowed. Each smtp_*_secret_parameter_key that is written must name an aws_secret parameter."
    ),
    traits=Trait.WRITES,
    demands=(
        Renders(
            _all_but("send_email", "file_attachments"),
            Ending(lambda now: _not_sent(now, failure_reason=TEXT, available_keys=LIST)),
        ),
        needs_by_block(
            "With gmail it needs a credential_id, which is not rendered.",
            lambda block: ("credential_id",) if uses_gmail(block) else (),
            ending=_NOT_SENT,
        ),
        _HAS_A_SERVER,
        _whole_smtp_login(_NOT_SENT),
        _has_a_recipient(_NOT_SENT),
        _valid_recipients(_NOT_SENT),
        Renders(("file_attachments",), _NOT_SENT),
        usable_files(
            "file_attachments",
            f"Each attachment is a URL, an earlier block's file_path or, except with gmail, {DOWNLOAD_FOLDER} "
            "with no braces for all downloads.",
            _NOT_SENT,
        ),
    ),
    result=record(
        {"transport": TEXT, "outcome": TEXT, "provider_message_id": TEXT, "error_code": TEXT, "replayed": BOOLEAN},
        success=BOOLEAN,
    ),
    result_in_words="{success}",
    known_values=_gmail_values,
    failure=_NOT_SENT,
    other_failure_fields=("error",),
)
HUMAN_INTERACTION = BlockType(
    "human_interaction",
    "emails a person and waits for approval",
    main_fields="instructions timeout_seconds",
    notes="A rejection cancels the run: nothing runs after it, whatever continue_on_failure says, and not even the "
    "finally block. So no branch can handle one. A timeout is a failure. Recipients cannot be keys without braces.",
    demands=(
        ERROR_CODES,
        SYSTEM_PROMPT,
        _has_a_recipient(Ending()),
        _valid_recipients(Ending()),
        _ONE_LINE_SUBJECT,
    ),
    afterwards=(Demand("timeout_seconds must be above 0.", _gives_time_to_decide, "no-time-to-decide", _TIMED_OUT),),
    result=record(success=BOOLEAN, reason=TEXT),
    result_in_words="{success, reason}",
    known_values=lambda *_: {"reason": "status_changed:running"},
    failure=_approval_failure,
    # The block only waits for someone to change the run's status, so with either of these the run has ended.
    other_endings=(
        Ending(_REJECTED, "canceled"),
        Ending(_REJECTED | {"reason": "status_changed:terminated"}, "terminated", can_continue=False),
    ),
)
