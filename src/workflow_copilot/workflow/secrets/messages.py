"""Masks what a user sends: a chat message, guidance, or an attached text. Nothing here is ever restored."""

from .data import parse, secrets_in
from .lines import tokens_under_names
from .patterns import find_tokens
from .redact import Redactor
from .shapes import is_distinctive
from .sites import repeats_of
from .tables import CELL
from .tokens import Token, replace_tokens, without_overlaps

PASTED = "__MASKED_pasted_secret__"


def redact_message(text: str, known: Redactor | None = None) -> str:
    """Without the secrets that were pasted into it, their repeats, and those that are `known`, such as a workflow's."""
    return redact_and_find(text, known)[0]


def redact_and_find(text: str, known: Redactor | None = None) -> tuple[str, set[str]]:
    """The masked text, and those of its further secrets that another text could only be quoting."""
    # Known ones go first: a pattern may take only the start of one, and the rest would no longer be recognized.
    text = known.redact(text) if known else text
    tokens = [*find_tokens(text), *tokens_under_names(text)]
    values = {text[start:end] for start, end, _ in tokens}
    cells = {text[start:end] for start, end, name in tokens if name == CELL}  # Other cells may well repeat these.
    if (data := parse(text)) is not text:
        values |= secrets_in(data)
    tokens += [Token(start, end, "") for start, end, _ in repeats_of(values, always=cells).find(text)]
    return replace_tokens(text, without_overlaps(tokens), PASTED), set(filter(is_distinctive, values))
