"""Replaces the secrets in a chain of pages by tokens, and finds the values again for a replay. Workers run this.

Within one chain, equal values get the same token and others never do. A token is random, so a file of pages holds
nothing that could be cracked.

A hidden input's value is replaced unless it is a button's caption. If it is a CSRF token or looks generated, it is also
replaced wherever else it occurs, unless it is a record's id that the page shows.
"""

import functools
import html
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from html.parser import HTMLParser
from itertools import islice
from secrets import token_hex
from typing import Any, NamedTuple
from urllib.parse import unquote, unquote_plus

from workflow_copilot.browser.chain import STAMP, Action, Chain, RecordedPage
from workflow_copilot.workflow.secrets.names import is_password_field
from workflow_copilot.workflow.secrets.redact import repeats_of, secrets_in
from workflow_copilot.workflow.secrets.shapes import (
    generated_words,
    is_distinctive,
    looks_generated,
    looks_like_password,
)
from workflow_copilot.workflow.simulation.unknown import Unknown, leaves

TOKEN = re.compile(r"__MASKED_page_[0-9a-f]{12}__")
TYPED = "(typed)"
"""In `Chain.secrets`, stands like a variable for the list of the passwords that a run typed."""

_LONGEST_DATA_URL = 1000
_RAW_TEXT = ("script", "style", "xmp", "iframe", "noembed", "noframes")
_SECRET_NAME = re.compile(r"csrf|xsrf|token|nonce|secret|session|api.?key|signature|passw", re.I)
_ADDRESSES = ("href", "src", "action", "formaction")
_QUERY_VALUE = re.compile(r"(?<==)[^&#=]+")
_PATH_PARAMETER = re.compile(r";(\w+)=([^;?#/]+)")
_REMAINS = "\0"
_DRAWS_NOTHING = "/* draws nothing */"
"""Follows the token of a script that can put nothing on the page. snapshot.js looks for it."""
_MAY_DRAW = re.compile(
    r"html|create|write|text|append|prepend|insert|replace|clone|render|mount|import|eval|fetch|http|socket|ajax|"
    r"timeout|interval|load|ready|\$\(|^\s*(__MASKED_\w+)?$",
    re.I,
)
"""It also finds a script whose text is gone already, as in a test's capture."""


def hide_secrets(
    chain: Chain,
    known: Iterable[str] = (),
    inputs: Mapping[str, Any] | None = None,
    sources: Mapping[str, str] | None = None,
) -> Chain:
    """Return a chain with tokens for its passwords, its hidden inputs' values, its scripts and the `known` secrets.

    `inputs` are the run's parameters. `sources` gives the variable of each secret that no input holds.
    """
    inputs, sources = inputs or {}, sources or {}
    documents = [_read(page.html) for page in chain.pages]
    secrets = {*known, *sources, *secrets_in(inputs)} | _secrets_of(chain.pages, documents, json.dumps(inputs))
    hider = _Hider(secrets - {""})
    pages = tuple(map(hider.page, chain.pages, documents))
    source_of = {**sources, **{value: path for path, value in leaves(inputs)}}
    typed = {token for page in pages for action in page.actions for token in TOKEN.findall(action.value)}
    found = {
        token: source_of.get(value, "") for value, token in hider.tokens.items() if value in source_of or token in typed
    }
    return chain.model_copy(update={"pages": pages, "secrets": chain.secrets | found})


def secret_values(
    chain: Chain, variables: Mapping[str, Any], typed_passwords: Sequence[str] = ()
) -> dict[str, str | Unknown]:
    """Return the value of each token that has a source, given the variables that the run or the case starts with."""
    named = {**variables, TYPED: list(typed_passwords)}
    return {token: _value_at(named, source) for token, source in chain.secrets.items()}


def _value_at(variables: Mapping[str, Any], source: str) -> str | Unknown:
    value: Any = variables
    for step in source.split("."):
        if isinstance(value, Unknown):
            field = f"{value.source}.{step}" if value.source else ""
            value = Unknown(value.reason, is_text=True, is_secret=True, source=field)
        elif isinstance(value, list):
            value = value[int(step)] if step.isdecimal() and int(step) < len(value) else None
        else:
            value = value.get(step) if isinstance(value, Mapping) else None
    if value is None or isinstance(value, dict | list):
        return Unknown("the recorded pages have only a token for a secret", is_text=True, is_secret=True)
    return value if isinstance(value, Unknown) else str(value)


# Reading HTML. It is kept as a flat list, since a parser that builds a tree would build another than the browser's.


class _Tag(NamedTuple):
    name: str
    attributes: dict[str, str]
    end: str

    @property
    def is_hidden_input(self) -> bool:
        return self.name == "input" and self.attributes.get("type", "").lower() == "hidden"

    @property
    def takes_a_secret(self) -> bool:
        is_code = self.attributes.get("autocomplete") in ("one-time-code", "cc-number", "cc-csc")
        return self.name == "input" and not self.is_hidden_input and (is_code or is_password_field(self.attributes))


class _Text(NamedTuple):
    text: str
    inside: str
    """The element that holds it, if that is one whose text is not escaped."""


_Document = list[_Tag | _Text | str]


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: _Document = []
        self._inside = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]], end: str = ">") -> None:
        self.parts.append(_Tag(tag, {name: value or "" for name, value in attrs}, end))
        self._inside = tag if tag in _RAW_TEXT and end == ">" else ""

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs, "/>")

    def handle_endtag(self, tag: str) -> None:
        self.parts.append(f"</{tag}>")
        self._inside = ""

    def handle_data(self, data: str) -> None:
        self.parts.append(_Text(data, self._inside))

    def handle_comment(self, data: str) -> None:
        self.parts.append("<!---->")  # It still parts the texts around it, which XPath can tell.

    def handle_decl(self, decl: str) -> None:
        self.parts.append(f"<!{decl}>")


def _read(page: str) -> _Document:
    reader = _Reader()
    # The comment ends any last text. close() would do so too, but takes quadratic time over unfinished tags.
    reader.feed(page.replace("<![", "<!-[") + "<!---->")
    return reader.parts[:-1] if reader.parts[-1:] == ["<!---->"] else reader.parts


def _secrets_of(pages: Sequence[RecordedPage], documents: list[_Document], inputs_json: str) -> set[str]:
    """Find the values that are secret wherever they occur in a chain."""
    secrets: set[str] = set()
    hidden: set[str] = set()
    addresses = {address for page in pages for address in (page.url, page.goto)}
    texts = {part.text for document in documents for part in document if isinstance(part, _Text) and not part.inside}
    named: set[tuple[str, str]] = set()
    for page, document in zip(pages, documents, strict=True):
        for tag in (part for part in document if isinstance(part, _Tag)):
            value, stamp = tag.attributes.get("value", ""), tag.attributes.get(STAMP)
            named.update(pair for pair in tag.attributes.items() if not pair[1].startswith("data:"))
            if tag.takes_a_secret:
                secrets.update(
                    [value, *(one.value for one in page.actions if (one.kind, one.element) == ("fill", stamp))]
                )
            elif tag.is_hidden_input:
                hidden.add(value)
            if tag.is_hidden_input or tag.name == "meta":
                named.add((tag.attributes.get("name", ""), tag.attributes.get("content", value)))
    addresses.update(value for name, value in named if name in _ADDRESSES)
    named.update(pair for address in addresses for pair in _PATH_PARAMETER.findall(address))
    secrets.update(value for name, value in named if _SECRET_NAME.search(name) and _could_be_issued(value))
    # A hidden input often holds a record's id, which is no secret where a path, a text or an input has it too.
    in_the_open = "\n".join([inputs_json, *texts, *(address.partition("?")[0] for address in addresses)])
    for value in hidden:
        words = [word[0] for word in islice(generated_words(value), 10)]
        secrets.update([value] if words and not any(word in in_the_open for word in words) else [])
    # Classes and other words of the markup are left out, since a chance match there would spoil every page.
    in_json = (value for _, value in named if value.startswith(("{", "[")))
    return secrets | set(filter(is_distinctive, secrets_in([*texts, *addresses, *in_json])))


def _could_be_issued(value: str) -> bool:
    return looks_generated(value) or (len(value) >= 8 and looks_like_password(value))


def new_token(*_: object) -> str:
    return f"__MASKED_page_{token_hex(6)}__"


class _Hider:
    """Rewrites the pages of one chain with tokens. `tokens` has the token of each value that it has replaced."""

    def __init__(self, secrets: set[str]) -> None:
        self.tokens: dict[str, str] = defaultdict(new_token)
        self._secrets, self._redactor = secrets, repeats_of(secrets)
        self._text = functools.cache(self._replace_repeats)
        self._captions: set[str] = set()

    def page(self, page: RecordedPage, document: _Document) -> RecordedPage:
        # A hidden input that repeats a button's caption is no secret, and a selector for that button finds it too.
        inputs = (part.attributes for part in document if isinstance(part, _Tag) and part.name == "input")
        self._captions = {one.get("value", "") for one in inputs if one.get("type") in ("submit", "button")}
        changes = {
            "url": self._address(page.url),
            "goto": self._address(page.goto),
            "html": "".join(map(self._part, document)),
            "styles": page.styles and self._text(page.styles),
            "actions": tuple(map(self._action, page.actions)),
        }
        return page.model_copy(update=changes)

    def _action(self, action: Action) -> Action:
        value = self._value(action.value) if action.kind == "fill" else self._text(action.value)
        return action.model_copy(update={"value": value, "download": self._text(action.download)})

    def _part(self, part: _Tag | _Text | str) -> str:
        if isinstance(part, str):
            return part
        if isinstance(part, _Tag):
            attributes = "".join(f' {name}="{html.escape(self._attribute(part, name))}"' for name in part.attributes)
            return f"<{part.name}{attributes}{part.end}"
        if part.inside == "script":
            return self.tokens[part.text] + _DRAWS_NOTHING * (not _MAY_DRAW.search(part.text))
        return self._text(part.text) if part.inside else html.escape(self._text(part.text), quote=False)

    def _attribute(self, tag: _Tag, name: str) -> str:
        value = tag.attributes[name]
        is_hidden = name == "srcdoc" or (name == "value" and tag.is_hidden_input and value not in self._captions)
        if value and (is_hidden or (value.startswith("data:") and len(value) > _LONGEST_DATA_URL)):
            return self.tokens[value]
        if (
            name == "value"
            and tag.name == "input"
            and tag.attributes.get("type") not in ("submit", "radio", "checkbox")
        ):
            return self._value(value)
        return value if name == STAMP else self._address(value) if name in _ADDRESSES else self._text(value)

    def _value(self, value: str) -> str:
        """Hide a field's value. A password such as "admin" is recognized only where it is a whole value."""
        return self.tokens[value] if value in self._secrets else self._text(value)

    def _address(self, address: str) -> str:
        def hide(found: re.Match[str]) -> str:
            value = unquote_plus(found[0])
            return self.tokens[value] if value in self._secrets else found[0]

        return self._text(_QUERY_VALUE.sub(hide, address))

    def _replace_repeats(self, text: str) -> str:
        pieces, position = [], 0
        for start, end, secret in self._redactor.find(text):
            if start >= position:
                spelling = text[start:end]
                value = secret if secret in (unquote(spelling), unquote_plus(spelling)) else spelling
                pieces += [text[position:start], self.tokens[value]]
                position = end
        # What remains is a secret that was cut short or is inside a word. It equals nothing else.
        return re.sub(_REMAINS, new_token, self._redactor.redact("".join(pieces) + text[position:], _REMAINS))
