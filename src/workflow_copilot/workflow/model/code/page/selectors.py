"""Finds what Playwright cannot parse in a selector.

A selector is a chain of parts with `>>` between them. A part names its engine, as in `text=Log in`, or else its first
characters show whether it is a text, XPath or CSS. Where the verdict is not sure, there is no fault.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from ....wording import advice, nearest, quote
from . import css
from .values import HOLE

_ENGINES = ("css", "xpath", "text", "id", "role", "nth", "visible", "data-testid", "data-test-id", "data-test")
_RARE_ENGINE = re.compile(r"internal:.*|_react|_vue|aria-ref|aria-template|left-of|right-of|above|below|near")
_METHOD_FOR = {
    **{name: f"get_by_{name}" for name in ("label", "placeholder", "title")},
    **dict.fromkeys(("link", "button"), "get_by_role"),
    "alt": "get_by_alt_text",
}
_NAMED_ENGINE = re.compile(r"([\w+:*-]+)\s*=(.*)", re.DOTALL | re.ASCII)
_CHAIN_TOKEN = re.compile(r"\\.|>>|['\"`]", re.DOTALL)
_TEXT_BEGUN = re.compile(r"\s*text\s*=.+")
_QUOTED = r"""(?:"(?>(?:[^"\\]|\\.)*)"|'(?>(?:[^'\\]|\\.)*)')"""


def fault(selector: str) -> str:
    """Return why Playwright cannot parse a selector, or "" if it can or might. The selector may have holes."""
    if HOLE not in selector:
        return _fault(selector)
    # Only a hole that stands for a name, a number or a text is understood. Any other may hold any syntax at all.
    bare = re.sub(_QUOTED, "''", selector)
    if "text=/" in bare or HOLE in re.sub(rf"(?:[#.][\w{HOLE}-]*|[=(\[,]\s*){HOLE}(?![(\[])", "", bare):
        return ""
    selector = re.sub(rf"(:(?:has-text|text[a-z-]*)\(\s*){HOLE}", r'\1"x"', selector)
    selector = re.sub(rf"(:nth-(?!match)[a-z-]+\(\s*|:nth-match\([^()]*,\s*){HOLE}", r"\g<1>1", selector)
    faults = [_fault(selector.replace(HOLE, filler)) for filler in ("x", "1", "x,x")]
    return faults[0] if all(faults) else ""


@lru_cache(1024)
def _fault(selector: str) -> str:
    try:
        return next(filter(None, map(_part_fault, _parts(selector))), "")
    except (RecursionError, ValueError):  # It is nested very deeply, or has a character that a library refuses.
        return ""


def _parts(selector: str) -> Iterator[str]:
    start, open_quote = 0, ""
    for token in _CHAIN_TOKEN.finditer(selector):
        if open_quote:
            open_quote = "" if token[0] == open_quote else open_quote
        elif token[0] == ">>":
            yield selector[start : token.start()].strip()
            start = token.end()
        elif len(token[0]) == 1 and not _TEXT_BEGUN.fullmatch(selector, start, token.start()):
            open_quote = token[0]  # But the apostrophe of `text=It's` opens nothing.
    yield selector[start:].strip()


def _part_fault(part: str) -> str:
    if named := _NAMED_ENGINE.fullmatch(part):
        return _engine_fault(named[1].removeprefix("*").removesuffix(":light"), named[2])
    if len(part) > 1 and part[0] == part[-1] in "'\"":
        return ""
    if re.match(r"\(*//|\.\.", part):
        return _xpath_fault(part)
    if re.match(r"\(*\.?/\w|\(*\.//", part):
        return "XPath that does not start with // needs xpath= before it"
    return css.fault(part)


def _engine_fault(engine: str, body: str) -> str:
    match engine:
        case "css":
            return css.fault(body)
        case "xpath":
            return _xpath_fault(body)
        case "role":
            return _role_fault(body)
        case "text":
            return _pattern_fault(body)
    if engine in _ENGINES or _RARE_ENGINE.fullmatch(engine):
        return ""
    hint = f"; use {_METHOD_FOR[engine]}" if engine in _METHOD_FOR else advice(nearest(engine, _ENGINES))
    return f"Playwright has no engine {quote(engine)}{hint or '; an attribute goes in brackets, as in [name=q]'}"


def _pattern_fault(text: str) -> str:
    pattern, slash, flags = text[1:].rpartition("/")
    if not (text.startswith("/") and slash):
        return ""
    if flags.strip("dgimsuvy"):
        return "a text that starts with / and has another / is read as a pattern with flags; put it in quotes"
    # Escapes and classes are dropped. Of a class that is never closed, the bracket stays.
    bare = re.sub(r"\\.|\[(?>(?:[^\]\\]|\\.)*)\]|(\[).*", r"\1", pattern, flags=re.DOTALL)
    return "its pattern has a bracket that is not matched" if "[" in bare or bare.count("(") != bare.count(")") else ""


_WORD = r"[\w\x80-\U0010ffff-]"
_ROLE = re.compile(rf"\s*+{_WORD}++\s*+")
_ROLE_OPTION = re.compile(
    rf"\[\s*+(?P<name>{_WORD}++|{_QUOTED})\s*+(?:[*^$|~]?=\s*+"
    rf"(?:/(?>(?:\\.|\[(?>(?:[^\]\\]|\\.)*)\]|[^/\\\[])*)/[a-z]*"
    rf"|{_QUOTED}\s*+[iIsS]?|(?>(?:{_WORD}|[+.])*))\s*+)?\]\s*+",
    re.DOTALL,
)
_ROLE_OPTIONS = (
    "name",
    "checked",
    "description",
    "disabled",
    "expanded",
    "include-hidden",
    "level",
    "pressed",
    "selected",
)


def _role_fault(body: str) -> str:
    found = _ROLE.match(body)
    while found and found.end() < len(body):
        found = _ROLE_OPTION.match(body, found.end())
        if found and (name := found["name"].strip("'\"")) not in _ROLE_OPTIONS:
            return f"role= has no option {quote(name)}{advice(nearest(name, _ROLE_OPTIONS), _ROLE_OPTIONS)}"
    return "" if found else "role= takes a role and its options, as in role=button[name='Log in']"


# The functions and node tests of XPath 1.0, which is all that browsers have, with their fewest and most arguments.
_XPATH_FUNCTIONS = {
    **dict.fromkeys(("last", "position", "true", "false", "text", "node", "comment"), (0, 0)),
    **dict.fromkeys(("name", "local-name", "namespace-uri", "processing-instruction", "number"), (0, 1)),
    **dict.fromkeys(("string", "string-length", "normalize-space"), (0, 1)),
    **dict.fromkeys(("count", "id", "boolean", "not", "lang", "sum", "floor", "ceiling", "round"), (1, 1)),
    **dict.fromkeys(("contains", "starts-with", "substring-before", "substring-after"), (2, 2)),
    **{"substring": (2, 3), "translate": (3, 3), "concat": (2, 1000)},
}


def _xpath_fault(path: str) -> str:
    from lxml import etree

    bare = re.sub(r"'[^']*'|\"[^\"]*\"", "''", path)
    if bare.count("(") != bare.count(")") or bare.count("[") != bare.count("]"):
        return "its brackets or quotes do not match"
    try:
        etree.XPath(path)
    except etree.XPathSyntaxError:
        return "it is not valid XPath" + ("; compare with =, not ==" if "==" in bare else "")
    # libxml2 looks at a function only when it evaluates the call.
    calls: list[tuple[str, int]] = []
    for token in re.finditer(r"(?<![\w.-])([a-zA-Z][\w.-]*+)\s*+\((\s*+\))?|[(),]", bare):
        if token[0] == "," and calls:
            calls[-1] = (calls[-1][0], calls[-1][1] + 1)
        elif token[0] != ")":
            calls.append((token[1] or "", 0 if token[2] else 1))
        if token[0].endswith(")") and calls and (found := _call_fault(*calls.pop())):
            return found
    return ""


def _call_fault(name: str, count: int) -> str:
    if name in ("", "and", "or", "div", "mod"):
        return ""
    if name not in _XPATH_FUNCTIONS:
        hint = "" if name == "ends-with" else advice(nearest(name, _XPATH_FUNCTIONS))
        return f"browsers have only XPath 1.0, which has no function {quote(name)}{hint}"
    fewest, most = _XPATH_FUNCTIONS[name]
    if fewest <= count <= most:
        return ""
    return f"the XPath function {quote(name)} has too {'few' if count < fewest else 'many'} arguments"
