"""Finds the recorded actions that may have submitted something, and so are not safe to repeat. This runs in workers.

Signing in, following a link, searching and sending a GET form are no submissions, and nor is filling in a field. All
else is one. So is a click that only a script handles, unless the control says that it is one of these.
"""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple
from urllib.parse import parse_qs

from workflow_copilot.browser.chain import STAMP, Action, Chain, RecordedPage
from workflow_copilot.browser.dom import Element, parse
from workflow_copilot.workflow.wording import quote

_SIGN_IN = re.compile(r"(?<![a-z])(?:sign|log)[ _-]?(?:in|on)(?![a-z])", re.I)
_NO_SIGN_IN = re.compile(r"sign[ _-]?up|regist|creat|join|reset|forgot|chang|updat|sav|delet|pay|order", re.I)
_USER_NAME = re.compile(r"user|login|e-?mail", re.I)
_SEARCH = re.compile(r"(?:search|find|filter|look ?up)(?: \w+)?|(?:apply|clear|show|hide) filters?", re.I)
_ONLY_SHOWS = re.compile(r"(?:next|previous) page|(?:load|show) more|(?:accept|reject)(?: all)? cookies", re.I)
_PAGING = re.compile(r"pag(?:er|ing|inat)", re.I)
_SENDS_BY_SCRIPT = re.compile(r"onclick|data-(?:turbo-)?method|(?:data-)?hx-(?:post|put|patch|delete)")
_MOVING_KEYS = re.compile(r"Tab|Escape|Arrow\w+|Page\w+|Home|End")
_HARMLESS_OTHERS = (
    *("hovered", "scrolled", "went ", "reloaded", "opened ", "switched", "closed", "downloaded"),
    *("typed", "pasted", "adapted", "chose an option", "solved", "fetched"),
)
"""How the phrases begin that describe a harmless action of the kind "other"."""
_CONTROL = "ancestor-or-self::*[self::a or self::button or self::input or self::label or self::summary or @role][1]"


class Submission(NamedTuple):
    block: str
    execution: int
    what: str
    """What the block did, in words that follow its name, such as `clicked "Pay"`. They may quote the page."""
    url: str = ""
    """The address of the page, if it is known."""


def submissions(chain: Chain) -> Iterator[Submission]:
    """Yield each action of a run that may have submitted something. Where there is no record, anything may have."""
    for page, following in zip_longest(chain.pages, chain.pages[1:]):
        if page.missing:
            yield Submission(page.block, page.execution, f"left no record of what it did ({page.missing})")
        elif page.actions:
            root = parse(page.html)
            for action in page.actions:
                found = root.xpath(f"//*[@{STAMP}=$stamp]", stamp=action.element)
                if what := what_submits(action, found[0] if found else None, following):
                    yield Submission(page.block, page.execution, what, "" if page.url_is_guess else page.url)


def what_submits(action: Action, element: Element, following: RecordedPage | None) -> str:
    """Say what an action on an element did, if that may have submitted something, and else nothing."""
    if action.kind == "other":
        return "" if action.value.startswith(_HARMLESS_OTHERS) else action.value
    if action.kind == "press" and _MOVING_KEYS.fullmatch(action.value):
        return ""
    if element is None:
        return f"pressed {quote(action.value)}" if action.kind == "press" else "used an element that was not recorded"
    form = form_of(element)
    if action.kind == "press":
        button = next(filter(_is_submit, form.iter("button", "input")), None) if form is not None else None
        is_safe = _is_safe_form(form, button, following) if form is not None else _is_search_field(element)
        return "" if is_safe and action.value == "Enter" else f"pressed {quote(action.value)} in a field"
    control = next(iter(element.xpath(_CONTROL)), element)
    if action.kind != "click" or is_field(element) or is_field(control):
        is_sent = form is not None and "submit" in element.get("onchange", "") + element.get("onclick", "")
        return "changed a field that sends its form" if is_sent and not _is_safe_form(form, None, following) else ""
    if _is_submit(control) and (form := form_of(control)) is not None:
        is_safe = _is_safe_form(form, control, following)
    else:
        is_safe = _is_link(control) or _is_named_as_safe(control) or _only_shows(control)
    return "" if is_safe else f"clicked {quote(_name_of(control)) if _name_of(control) else 'a control with no name'}"


def form_of(element: Element) -> Element:
    named = element.xpath("//form[@id=$id]", id=element.get("form")) if element.get("form") else []
    return next(iter(named or element.xpath("ancestor::form[1]")), None)


def _type_of(element: Element) -> str:
    return str(element.get("type") or ("submit" if element.tag == "button" else "text")).lower()


def _name_of(control: Element) -> str:
    text = control.get("aria-label") or "".join(control.itertext()).strip()
    return " ".join((text or control.get("value") or control.get("title") or control.get("alt") or "").split())


def _is_submit(control: Element) -> bool:
    return control.tag in ("button", "input") and _type_of(control) in ("submit", "image")


def is_field(element: Element) -> bool:
    if element.tag == "input":
        return _type_of(element) not in ("submit", "image", "button")
    return element.tag in ("select", "option", "textarea", "label")


def _is_search_field(field: Element) -> bool:
    hints = " ".join(field.get(name, "") for name in ("type", "role", "name", "id", "placeholder", "aria-label"))
    return "search" in hints.lower() or "filter" in hints.lower()


def _is_link(control: Element) -> bool:
    address = control.get("href", "").strip().lower() if control.tag == "a" else ""
    leads_on = address.startswith(("#/", "#!/")) or (address and not address.startswith(("#", "javascript:")))
    return bool(leads_on) and not any(map(_SENDS_BY_SCRIPT.fullmatch, control.attrib))


def _is_named_as_safe(control: Element) -> bool:
    return any(words.fullmatch(_name_of(control)) for words in (_SIGN_IN, _SEARCH, _ONLY_SHOWS))


def _only_shows(control: Element) -> bool:
    """Whether a control's role or place says that it opens a part of the page, or turns to another page of a list."""
    if control.tag == "summary" or control.get("role") in ("tab", "combobox") or "aria-expanded" in control.attrib:
        return True
    around = [control, *control.iterancestors()][:4]
    return any(_PAGING.search(f"{one.get('class', '')} {one.get('aria-label', '')}") for one in around)


def _is_safe_form(form: Element, button: Element, following: RecordedPage | None) -> bool:
    overrides = {} if button is None else button.attrib
    method = (overrides.get("formmethod") or form.get("method") or "").lower()
    address = overrides.get("formaction") or form.get("action") or ""
    fields = [field for field in form.iter("input", "select", "textarea") if is_field(field)]
    # A form with no method is often one that a script sends. It was a GET if its fields are in the next address.
    asked = parse_qs(following.url.partition("?")[2], keep_blank_values=True) if following else {}
    if method == "get" or (not method and any(field.get("name") in asked for field in fields)):
        return True
    if form.get("role") == "search" or (button is not None and _is_named_as_safe(button)):
        return True
    return _signs_in(fields, f"{'' if button is None else _name_of(button)} {address.partition('?')[0]}")


def _signs_in(fields: list[Element], words: str) -> bool:
    """Whether a form asks for no more than a user's name and a password. `words` are its button's and its address."""
    typed = [field for field in fields if _type_of(field) not in ("hidden", "checkbox")]
    passwords = [field for field in typed if _type_of(field) == "password"]
    if _NO_SIGN_IN.search(words) or len(typed) > 3 or len(passwords) > 1:
        return False
    names = (f"{field.get('name')} {field.get('type')}" for field in typed if field not in passwords)
    has_both = len(typed) == 2 and passwords and passwords[0].get("autocomplete") != "new-password"
    return bool(_SIGN_IN.search(words) or (has_both and any(map(_USER_NAME.search, names))))
