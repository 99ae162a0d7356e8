"""Finds what Playwright cannot parse in a CSS selector.

tinycss2 makes the tokens. No library knows the grammar, which is Playwright's own: it handles the combinators and its
own pseudo-classes, and hands the rest of each compound selector to the browser.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import tinycss2
from tinycss2.nth import parse_nth

from ....wording import advice, nearest, quote

Tokens = Sequence[Any]

_TAKE_SELECTORS = frozenset({"not", "is", "where", "has", "light"})
_TAKE_TEXT = frozenset({"has-text", "text", "text-is", "text-matches"})
_TAKE_A_DISTANCE = frozenset({"above", "below", "left-of", "right-of", "near"})
_PLAYWRIGHT_FUNCTIONS = _TAKE_SELECTORS | _TAKE_TEXT | _TAKE_A_DISTANCE | {"nth-match"}
_PLAYWRIGHT_PLAIN = frozenset({"visible", "scope", "light"})
_COUNTING = frozenset({"nth-child", "nth-last-child", "nth-of-type", "nth-last-of-type"})
_BROWSER_FUNCTIONS = _COUNTING | {"lang", "dir", "host", "host-context", "state", "heading", "nth-col", "nth-last-col"}
# These include some that the standards have and Chromium does not have yet.
_BROWSER_PLAIN = frozenset(
    """active active-view-transition after any-link autofill before blank buffering checked closed corner-present
    current decrement default defined disabled double-button empty enabled end first-child first-letter first-line
    first-of-type focus focus-visible focus-within fullscreen future has-slotted heading horizontal host hover in-range
    increment indeterminate interest-source interest-target invalid last-child last-of-type link local-link modal muted
    no-button only-child only-of-type open optional out-of-range past paused picture-in-picture placeholder-shown
    playing popover-open read-only read-write required root seeking single-button stalled start target target-after
    target-before target-current target-within user-invalid user-valid valid vertical visited volume-locked
    window-inactive xr-overlay""".split()  # noqa: SIM905
)
_JQUERY = {
    "contains": 'write :has-text("...")',
    **dict.fromkeys(("eq", "nth"), "use the locator's nth()"),
    **dict.fromkeys(("gt", "lt", "even", "odd"), "use :nth-child()"),
    "first": "use the locator's first, or :first-child",
    "last": "use the locator's last, or :last-child",
    "hidden": "write :not(:visible)",
    "selected": "write :checked",
    **dict.fromkeys(("input", "button", "header", "parent"), "name the tag"),
    **{name: f"write [type={name}]" for name in ("checkbox", "radio", "submit", "password", "file", "image", "reset")},
}
_OPERATORS = ("=", "~=", "|=", "^=", "$=", "*=")


def fault(selector: str) -> str:
    """Return why Playwright cannot parse a CSS selector, or "" if it can."""
    # tinycss2 closes what is still open at the end. The semicolon then lands inside it.
    *tokens, last = tinycss2.parse_component_value_list(selector + " ;", skip_comments=True) or [None]
    if last != ";":
        return "a bracket or quote is not closed"
    return next(_list_faults(tokens), "")


def _split(tokens: Tokens) -> list[list[Any]]:
    """Split tokens at commas, and drop the space around each part."""
    parts: list[list[Any]] = [[]]
    for token in tokens:
        if token == ",":
            parts.append([])
        elif parts[-1] or token.type != "whitespace":
            parts[-1].append(token)
    return [part[:-1] if part and part[-1].type == "whitespace" else part for part in parts]


def _list_faults(tokens: Tokens) -> Iterator[str]:
    for part in _split(tokens):
        yield from _selector_faults(part)


def _selector_faults(tokens: Tokens) -> Iterator[str]:
    if not tokens:
        yield "a part of it is empty"
    rest = iter(tokens)
    dangling, may_name_a_tag = "", True
    for token in rest:
        if token.type == "whitespace":
            may_name_a_tag = True
            continue
        if token in (">", "+", "~"):
            if dangling:
                break
            dangling, may_name_a_tag = token.value, True
            continue
        if token == ":":
            after = next(rest, None)
            yield from _pseudo_class_faults(after)
            # Playwright takes its own pseudo-classes out, so what follows one continues what came before it.
            may_name_a_tag = _name(after) in _PLAYWRIGHT_FUNCTIONS | _PLAYWRIGHT_PLAIN
        else:
            yield from _simple_faults(token, rest, may_name_a_tag)
            may_name_a_tag = False
        dangling = ""
    if dangling:
        yield f"no selector follows {quote(dangling)}"


def _simple_faults(token: Any, rest: Iterator[Any], may_name_a_tag: bool) -> Iterator[str]:
    if token.type == "[] block":
        yield from _attribute_faults([part for part in token.content if part.type != "whitespace"])
    elif token.type == "hash":
        if not token.is_identifier:
            yield f"an id after # cannot start with a digit; write [id='...'] for {quote(token.value)}"
    elif token == ".":
        if getattr(next(rest, None), "type", "") != "ident":
            yield "a class name must follow each dot"
    elif token.type in ("number", "dimension") and token.representation.startswith("."):
        yield "a class name cannot start with a digit; write [class~='...'] for it, or escape a dot that is part of it"
    elif token.type == "error":
        yield "its brackets or quotes do not match"
    # tinycss2 reads `u+a` as a range of characters.
    elif token.type != "unicode-range" and not (may_name_a_tag and (token.type == "ident" or token == "*")):
        shown = f"{token.name}(" if token.type == "function" else token.serialize()
        yield f"CSS does not allow {quote(shown)} there; to find an element by its text, use get_by_text"


def _attribute_faults(tokens: Tokens) -> Iterator[str]:
    if "|" in tokens[:2] and (name := tokens[tokens.index("|") + 1 :]):
        tokens = name  # The namespace is dropped.
    kinds = ["operator" if token in _OPERATORS else token.type for token in tokens]
    match kinds:
        case ["ident"] | ["ident", "operator", "ident" | "string"]:
            pass
        case ["ident", "operator", "ident" | "string", "ident"] if tokens[3].lower_value in ("i", "s"):
            pass
        case ["at-keyword", *_]:
            yield "only XPath has @ before an attribute; leave it out, or start the selector with //"
        case ["number"]:
            yield "only XPath has an index in brackets; use the locator's nth()"
        case ["ident", "literal", "operator", *_] if tokens[1] == "!":
            yield "CSS has no != in brackets; write :not([name='value'])"
        case ["ident", "operator", *_]:
            yield f"the value of {quote(tokens[0].value)} must be one word, or be in quotes as a whole"
        case _:
            yield "brackets must hold an attribute, as in [name] or [name='value']"


def _name(token: Any) -> str:
    return str(getattr(token, "lower_name", "") or getattr(token, "lower_value", ""))


def _pseudo_class_faults(token: Any) -> Iterator[str]:
    if token == ":":
        yield "Playwright cannot select a pseudo-element, which starts with ::"
        return
    if getattr(token, "type", "") not in ("ident", "function"):
        yield "a pseudo-class must follow each colon; write [id='...'] for an id that has a colon"
        return
    name, called = _name(token), token.type == "function"
    functions, plain = _PLAYWRIGHT_FUNCTIONS | _BROWSER_FUNCTIONS, _PLAYWRIGHT_PLAIN | _BROWSER_PLAIN
    shown = quote(f":{name}")
    if name in (functions if called else plain):
        if called and (wanted := _wanted_arguments(name, token.arguments)):
            yield f"{shown} takes {wanted}"
        elif called and name in _TAKE_SELECTORS | _TAKE_A_DISTANCE | {"nth-match"}:
            parts = _split(token.arguments)
            for part in parts[:-1] if _is_number(parts[-1]) and name not in _TAKE_SELECTORS else parts:
                yield from _selector_faults(part)
    elif name in functions | plain:
        yield f"{shown} takes no parentheses" if called else f"{shown} needs an argument in parentheses"
    elif name in _JQUERY:
        yield f"only jQuery has {shown}; {_JQUERY[name]}"
    elif not name.startswith(("-", "active-view-")):  # A browser's own pseudo-classes start with a dash.
        close = nearest(name, sorted(functions if called else plain))
        hint = advice(f":{close}") if close else "; escape a colon that is part of an id or class"
        yield f"{shown} is not a pseudo-class{hint}"


def _is_number(part: Tokens) -> bool:
    return [token.type for token in part] == ["number"]


def _wanted_arguments(name: str, arguments: Tokens) -> str:
    """Return what a pseudo-class takes, or "" if it has that. Selectors among the arguments are not judged here."""
    parts = _split(arguments)
    if name in _TAKE_TEXT:
        all_strings = all([token.type for token in part] == ["string"] for part in parts)
        return "" if all_strings and len(parts) <= 1 + (name == "text-matches") else "one text in quotes"
    if name in _COUNTING:
        count = next((arguments[:at] for at, token in enumerate(arguments) if _name(token) == "of"), arguments)
        try:
            return "" if parse_nth(count) else "a number, odd, even or a formula such as 2n+1"
        except (StopIteration, AttributeError):  # tinycss2 raises these on a formula that is cut short.
            return "a whole formula, such as 2n+1"
    if name == "nth-match" and not (len(parts) > 1 and _is_number(parts[-1]) and parts[-1][0].value >= 1):
        return "a selector and a position, which starts at 1"
    return "a selector" if name in _TAKE_A_DISTANCE and len(parts) == 1 and _is_number(parts[0]) else ""
