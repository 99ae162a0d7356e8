"""Searches code for selectors, roles, keys and other strings that Playwright refuses."""

import ast
import re
from collections.abc import Collection, Iterator

from ....wording import advice, nearest, quote
from ..page import selectors
from ..page.api import KEYS, SELECTOR_PARAMETERS, UNDECLARED_CHOICES, Member, events
from ..page.expressions import arguments
from ..page.uses import Flow
from ..page.values import HOLE, Coroutine, Method, Text, item_of, type_of
from . import Fault

_USUAL_MISTAKES = {
    **dict.fromkeys(("input", "text", "textarea", "textfield", "password", "email"), "textbox"),
    **dict.fromkeys(("select", "dropdown"), "combobox"),
    **dict.fromkeys(("a", "anchor"), "link"),
    **dict.fromkeys(("h1", "h2", "h3", "title", "header"), "heading"),
    **dict.fromkeys(("networkidle2", "idle"), "networkidle"),
    **dict.fromkeys(("cmd", "command"), "Meta"),
    **{"image": "img", "tr": "row", "td": "cell", "th": "columnheader", "li": "listitem", "submit": "button"},
    **{"modal": "dialog", "nav": "navigation", "alert": "dialog", "return": "Enter", "ctrl": "Control"},
    **{"esc": "Escape", "del": "Delete", **{way.lower(): f"Arrow{way}" for way in ("Up", "Down", "Left", "Right")}},
}


def _texts(flow: Flow) -> Iterator[tuple[Member, str, ast.expr, str]]:
    """Yield each known string that a method is given, after the method, the parameter's name and the argument."""
    seen: set[tuple[Member, str, Text]] = set()
    for node in flow.values:
        if isinstance(node, ast.Call) and isinstance(method := flow.values.get(node.func), Method):
            for name, argument in arguments(node, method.member).items():
                value = flow.values.get(argument)
                text = item_of(value) if name == "modifiers" else value
                # A variable with many strings is judged at its first use only, which bounds the work.
                if isinstance(text, Text) and (len(text.options) == 1 or (method.member, name, text) not in seen):
                    seen.add((method.member, name, text))
                    # An empty string among others usually stands for "none yet".
                    for option in sorted(text.options - {""} if text.varies else text.options):
                        yield method.member, name, argument, option


def invalid_selectors(flow: Flow) -> Iterator[Fault]:
    seen: dict[str, str] = {}
    # A few lines can build many long strings, so the parsing is bounded by the length of those that are written.
    written = (node.value for node in flow.values if isinstance(node, ast.Constant))
    budget = 4 * sum(len(text) for text in written if isinstance(text, str))
    for _, name, node, selector in _texts(flow):
        if name in SELECTOR_PARAMETERS:
            if selector not in seen and (budget := budget - len(selector)) >= 0:
                seen[selector] = selectors.fault(selector)
            if fault := seen.get(selector):
                shown = quote(selector.replace(HOLE, "{...}"))
                is_sure = HOLE not in selector and flow.values[node] == Text(frozenset({selector}))
                words = f"has the selector {shown}, which Playwright cannot parse: {fault}"
                yield Fault(node, words, raised_by=_action_on(flow, node) if is_sure else None)


def _action_on(flow: Flow, selector: ast.expr) -> ast.Await | None:
    """Return the `await` that ends the chain which takes this selector. Until then, a locator does not parse it."""
    node = flow.parents[selector]
    node = flow.parents[node] if isinstance(node, ast.keyword) else node
    while isinstance(node, ast.expr):
        value, parent = flow.values.get(node), flow.parents[node]
        if isinstance(value, Coroutine):
            return parent if isinstance(parent, ast.Await) else None
        is_chained = isinstance(parent, ast.Attribute) or getattr(parent, "func", None) is node
        if not (is_chained and (isinstance(value, Method) or type_of(value) in ("Locator", "FrameLocator"))):
            break
        node = parent
    return None


def invalid_choices(flow: Flow) -> Iterator[Fault]:
    for member, name, node, text in _texts(flow):
        if HOLE in text:
            continue
        if name == "key" and member.name in ("press", "down", "up"):
            yield from _key_faults(member, node, text)
            continue
        takes = member.parameters[name]
        choices: Collection[str] = () if isinstance(takes, str) else takes
        if name == "event" and member.owner in ("Page", "BrowserContext"):
            choices = events(member.owner)
        chosen = text.lower().strip() if name == "role" else text
        is_undeclared = any(key in choices and chosen in more for key, more in UNDECLARED_CHOICES.items())
        if choices and chosen not in choices and not is_undeclared:
            close = _closest(text, choices)
            hint = advice(close, () if name == "role" else choices) or "; use an ARIA role, or another kind of locator"
            fault = f"gives {quote(member.name)} {quote(text)} as {quote(name)}, which Playwright does not know{hint}"
            yield Fault(node, fault, close)


def _key_faults(member: Member, node: ast.expr, text: str) -> Iterator[Fault]:
    # Only `press` takes a combination. A plus that follows another is itself a key.
    for key in re.findall(r"(\+?[^+]*)(?:\+|$)", text) if member.name == "press" else [text]:
        if len(key) > 1 and key not in KEYS:
            close = _closest(key, KEYS) if key.isalpha() else ""
            # What is like no key's name is probably text to type, which may be secret.
            shown = f"the key {quote(key)}" if close else "a key"
            hint = advice(close) or "; to enter text, use fill"
            yield Fault(node, f"gives {quote(member.name)} {shown} that Playwright does not know{hint}", close)
            return


def _closest(text: str, choices: Collection[str]) -> str:
    usual = _USUAL_MISTAKES.get(text.lower(), "")
    return usual if usual in choices else nearest(text, choices)
