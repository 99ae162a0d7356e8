"""Proposes Playwright locators for an element of a recorded page, best first. `locator_checks` then tries them."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from workflow_copilot.browser.dom import Element, text_of
from workflow_copilot.workflow.secrets.shapes import has_placeholders, looks_generated

Variables = Mapping[str, str]
"""The values that a block could use, as text, by their paths, such as `order.number`."""

LOOP_VALUE = "current_value"
MAX_TEXT_CHARS = 100
MAX_IN_A_ROW = 100

# Only roles that Playwright 1.46, which Skyvern pins, gives to the same elements as later versions do.
_ROLE_OF_INPUT = {"search": "searchbox", "number": "spinbutton", "checkbox": "checkbox", "radio": "radio"}
_ROLE_OF_INPUT |= dict.fromkeys(("text", "email", "tel", "url"), "textbox")
_ROLE_OF_INPUT |= dict.fromkeys(("submit", "button", "reset"), "button")
_ROLE_OF_TAG = {"a": "link", "button": "button", "select": "combobox", "textarea": "textbox"}
_ROLES = {*_ROLE_OF_INPUT.values(), *_ROLE_OF_TAG.values(), "tab", "menuitem", "option", "switch", "treeitem"}
_FIELDS = ("input", "select", "textarea")
_TEST_ATTRIBUTE = re.compile(r"data-(?:[a-z-]*test[a-z-]*|cy|qa)")
_PLAIN_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
_GENERATED = re.compile(r"\d{3}|:r\w+:|_r_\w+_|«|^(?:ember|mui|mat|react|radix|headlessui|css|sc|ng|ext|el)[-_\d]")
_MARK = "\0"
"""Stands on both sides of a variable's path in a locator's text."""


@dataclass(frozen=True)
class Locator:
    """A call such as `page.get_by_role("link", name=number)`, perhaps within another locator."""

    method: str
    text: str
    """The first argument or, for a role, the name."""
    role: str = ""
    exact: bool = False
    row: "Locator | None" = None
    """Finds something in the row to which the search is narrowed."""
    row_tag: str = ""

    @property
    def paths(self) -> tuple[str, ...]:
        """The variables that it uses."""
        return (*(self.row.paths if self.row else ()), *self.text.split(_MARK)[1::2])

    @property
    def is_selector(self) -> bool:
        """Whether it is plain CSS or XPath, which can be tried with no browser."""
        return self.method == "locator" and self.row is None

    def text_for(self, variables: Variables) -> str:
        return "".join(variables[part] if index % 2 else part for index, part in enumerate(self.text.split(_MARK)))

    def on(self, page: Any, variables: Variables) -> Any:
        """Make Playwright's locator."""
        scope = page.locator(self.row_tag).filter(has=self.row.on(page, variables)) if self.row else page
        text, options = self.text_for(variables), {"exact": True} if self.exact else {}
        if self.role:
            return scope.get_by_role(self.role, name=text, **options)
        return getattr(scope, self.method)(text, **options)

    def __str__(self) -> str:
        scope = f"page.locator({_literal(self.row_tag)}).filter(has={self.row})" if self.row else "page"
        role = f'"{self.role}", name=' if self.role else ""
        return f"{scope}.{self.method}({role}{as_code(self.text)}{', exact=True' * self.exact})"


def with_variables(text: str, variables: Variables) -> str:
    """Mark the longest variable whose value is a text, or is whole words of it. Short values match only the whole."""
    for path, value in sorted(variables.items(), key=lambda item: -len(item[1])):
        if value and value in text and (len(value) > 2 or value == text):
            found = re.search(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", text)
            if found:
                return text[: found.start()] + variable(path) + text[found.end() :]
    return text


def variable(path: str) -> str:
    return f"{_MARK}{path}{_MARK}"


def as_code(text: str) -> str:
    """Write a text that may have a variable in it as an expression for a code block."""
    if _MARK not in text:
        return _literal(text)
    before, path, after = text.split(_MARK)
    name, *steps = path.split(".")
    access = name + "".join(f"[{step if step.isdecimal() else _literal(step)}]" for step in steps)
    if name == LOOP_VALUE:  # Code gets it only as a template.
        return _literal(f"{before}{{{{ {access.replace(chr(34), chr(39))} }}}}{after}")
    # Playwright takes only text, and a parameter may be a number.
    return " + ".join(filter(None, (before and _literal(before), f"str({access})", after and _literal(after))))


def _literal(text: str) -> str:
    is_plain = '"' in text and "'" not in text and text.isprintable()
    return repr(text) if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())


def candidates(element: Element, variables: Variables) -> list[Locator]:
    """List locators that may find an element: those that use a variable, then by meaning, by name, and by position."""
    plain, varying = _plain(element), []
    for one in plain:
        # In a selector, only an attribute's value can come from a variable.
        head, mark, tail = one.text.rpartition('="') if one.is_selector else ("", "", one.text)
        if (mark or not one.is_selector) and (text := with_variables(tail, variables)) != tail:
            # Otherwise INV-1 would find INV-10 too.
            varying.append(replace(one, text=head + mark + text, exact=one.method not in ("locator", "get_by_test_id")))
    specific = [one for one in plain if one != Locator("locator", element.tag)]
    found = [*varying, *_in_its_row(element, plain, variables), *specific, *_in_a_named_part(element, plain)]
    return list(dict.fromkeys([*found, Locator("locator", _position_of(element))]))


def _plain(element: Element) -> list[Locator]:
    return [one for one in (*_by_meaning(element), *_by_attributes(element)) if _is_usable(one.text)]


def _is_usable(text: str) -> bool:
    return 0 < len(text) <= MAX_TEXT_CHARS and _MARK not in text and not has_placeholders(text) and "{{" not in text


def _by_meaning(element: Element) -> Iterator[Locator]:
    labels = _labels_of(element)
    if role := _role_of(element):
        own = element.get("value", "") if role == "button" and element.tag == "input" else ""
        content = "" if element.tag in _FIELDS else text_of(element) or "".join(element.xpath(".//img/@alt")[:1])
        name = next(filter(None, (*labels, own, content, element.get("title"), element.get("placeholder"))), "")
        # Styles can add to a name, as an icon does, so the loose form comes first.
        yield from (Locator("get_by_role", name, role, exact) for exact in (False, True))
    for label in labels[:1]:
        yield from (Locator("get_by_label", label, exact=exact) for exact in (False, True))
    yield Locator("get_by_test_id", element.get("data-testid", ""))
    yield Locator("get_by_placeholder", element.get("placeholder", ""), exact=True)
    if element.tag not in _FIELDS and not role:
        yield Locator("get_by_text", text_of(element), exact=True)


def _role_of(element: Element) -> str:
    if role := element.get("role"):
        return str(role) if role in _ROLES else ""
    if element.tag == "input":
        return _ROLE_OF_INPUT.get(element.get("type", "text").lower(), "")
    return _ROLE_OF_TAG.get(element.tag, "")


def _labels_of(element: Element) -> list[str]:
    named = [one for name in element.get("aria-labelledby", "").split() for one in element.xpath("//*[@id=$n]", n=name)]
    tied = element.xpath("//label[@for=$id]", id=element.get("id", "")) if element.get("id") else []
    # A label's own text leaves out the options of a select that is inside it.
    own = [
        " ".join("".join(label.xpath(".//text()[not(ancestor::select or ancestor::textarea)]")).split())
        for label in (*tied, *element.iterancestors("label"))
    ]
    found = (" ".join(map(text_of, named)), " ".join(element.get("aria-label", "").split()), *own)
    return [text for text in found if text]


def _by_attributes(element: Element) -> Iterator[Locator]:
    def having(*names: str) -> list[str]:
        values = [element.get(name, "") for name in names]
        is_stable = all(value and value.isprintable() and not looks_generated(value) for value in values)
        parts = (f"[{name}={json.dumps(value, ensure_ascii=False)}]" for name, value in zip(names, values, strict=True))
        return [element.tag + "".join(parts)] if is_stable else []

    if not _PLAIN_NAME.fullmatch(element.tag):
        return
    selectors = [selector for name in filter(_TEST_ATTRIBUTE.fullmatch, element.attrib) for selector in having(name)]
    selectors += [f"#{element.get('id')}"] if _is_chosen(element.get("id", "")) else []
    selectors += [] if _GENERATED.search(element.get("name", "")) else having("name")
    if element.get("type") in ("radio", "checkbox", "submit"):  # Any other field's value is what was typed.
        selectors += having("name", "value") or having("type", "value")
    selectors += [selector for name in ("href", "aria-label", "title", "placeholder") for selector in having(name)]
    if element.tag not in _FIELDS and (text := text_of(element)) and '"' not in text:
        selectors.append(f'//{element.tag}[normalize-space()="{text}"]')
    selectors += [f"{element.tag}.{word}" for word in element.get("class", "").split()[:4] if _is_chosen(word)]
    yield from (Locator("locator", selector) for selector in (*selectors, *having("type"), element.tag))


def _is_chosen(name: str) -> bool:
    """Tell whether an id or a class looks as if a person chose it, so that the next page will have it too."""
    return bool(_PLAIN_NAME.fullmatch(name)) and not _GENERATED.search(name) and not looks_generated(name)


def _in_its_row(element: Element, plain: list[Locator], variables: Variables) -> Iterator[Locator]:
    """Narrow locators to the row that shows a variable's value, as for the Download button beside an invoice."""
    for row in element.xpath("ancestor::*[self::tr or self::li or self::article or @role='row'][1]"):
        texts = (text_of(one) for one in row.xpath(".//*[not(ancestor-or-self::select)]")[:MAX_IN_A_ROW])
        marked = {text for one in texts if _is_usable(one) and _MARK in (text := with_variables(one, variables))}
        if not marked:
            return
        # What the next row does not have too belongs to this run's record, as the number in a link does.
        alike = row.xpath("(following-sibling::*[1] | preceding-sibling::*[1])//*[name()=$tag]", tag=element.tag)
        shared = {locator for one in alike[:MAX_IN_A_ROW] for locator in _plain(one)}
        own = [one for one in plain if (one in shared if alike else not any(map(str.isdigit, one.text)))]
        own.append(Locator("locator", f":scope > {_position_of(element, within=row)}"))
        tag = '[role="row"]' if row.get("role") == "row" else row.tag
        for text in sorted(marked, key=lambda one: (len(one), one))[:2]:
            yield from (replace(one, row=Locator("get_by_text", text, exact=True), row_tag=tag) for one in own)


def _in_a_named_part(element: Element, plain: list[Locator]) -> Iterator[Locator]:
    """Narrow selectors to a part of the page, as for a link that the menu has too."""
    for part in [one for one in element.iterancestors() if _is_chosen(one.get("id", ""))][:1]:
        css = (one for one in plain if one.is_selector and not one.text.startswith("//"))
        yield from (replace(one, text=f"#{part.get('id')} {one.text}") for one in css)


def _position_of(element: Element, within: Element = None) -> str:
    """Write the steps to an element from `within`, or else from the nearest ancestor that has an id."""
    steps = []
    for one in (element, *element.iterancestors()):
        if one is within:
            break
        if within is None and (_is_chosen(one.get("id", "")) or one.tag in ("body", "html")):
            steps.append(one.tag if one.tag in ("body", "html") else f"#{one.get('id')}")
            break
        siblings = list(one.getparent().iterchildren("*"))
        name = one.tag if _PLAIN_NAME.fullmatch(one.tag) else "*"
        steps.append(f"{name}:nth-child({siblings.index(one) + 1})" if len(siblings) > 1 else name)
    return " > ".join(reversed(steps))
