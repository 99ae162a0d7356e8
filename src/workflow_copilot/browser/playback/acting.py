"""Replays Playwright's actions: clicks, typing, keys and navigation. Each public method is named as Playwright's is."""

import re
from typing import Any, Literal

from workflow_copilot.browser.chain import Source
from workflow_copilot.browser.playback.cursor import Cursor
from workflow_copilot.browser.playback.finder import Finder, Need, Target
from workflow_copilot.browser.playback.findings import Assumption, Changed, Unsure
from workflow_copilot.browser.playback.view import Control, Element, Values
from workflow_copilot.browser.playback.visits import Use, Visit
from workflow_copilot.browser.tokens import TOKEN
from workflow_copilot.workflow.simulation.page_driver import PageError
from workflow_copilot.workflow.simulation.unknown import Unknown

_SELECT_ALL = ("Control+a", "Control+A", "ControlOrMeta+a", "ControlOrMeta+A", "Control+KeyA")
_REACTS = re.compile(r"\bon(change|input)=|hx-")
_SENDS = re.compile(r"submit|postback|location|hx-(get|post|put|patch)", re.I)


class Actor:
    """Does the code's actions at the cursor. Code may call every public method."""

    def __init__(self, cursor: Cursor, finder: Finder) -> None:
        self._cursor, self._finder, self._secrets = cursor, finder, cursor.secrets
        self._focus: tuple[int, Element] | None = None  # With the visit that it is in.
        self._caret: Literal["start", "end", "all", "unsure"] = "unsure"

    def _reach(self, target: Target, need: Need) -> Element:
        element = self._finder.wait_for(target, need, acts=True).elements[0]
        if element.click.kind in ("editor", "file"):
            raise Unsure(f"the code uses {self._secrets.name(element.label)}, and editors and uploads are not replayed")
        return element

    def _focused(self) -> Element | None:
        return self._focus[1] if self._focus and self._focus[0] == self._cursor.current().first else None

    def _focus_on(self, element: Element, caret: Literal["start", "end", "all", "unsure"]) -> None:
        self._focus, self._caret = (self._cursor.current().first, element), caret

    def _edit(self, element: Element, name: str, argument: Any) -> str:
        """Change a field, and return its new value."""
        cursor, visit, control = self._cursor, self._cursor.current(), element.click
        done = cursor.view.ask("edit", control.number, name, argument)
        field = visit.snapshot.fields.get(control.key)
        if refusal := done["refusal"]:
            sentence = f"{self._secrets.name(element.label)} {refusal}"
            has_token = TOKEN.search(str(argument) + str(field and field.options))
            may_change = field and visit.snapshot.has_scripts and (visit.edits or not field.options)
            if control.kind == "button" or has_token or (name == "select" and may_change):
                raise Unsure(f"{sentence} on the snapshot, but the live page may differ")
            if name == "select" and field:
                labels = ", ".join(self._secrets.quote(label) for _, label in field.options[:8])
                sentence += f"; its options begin with {labels}"
            raise PageError(f"on {self._finder.address(visit)}, {sentence}")
        assert field
        if visit.snapshot.is_drawn_by_scripts and not cursor.timing.is_at_rest:
            cursor.assume(Assumption.DRAWN_WHOLE)
        # Styles often put a label over a check box. Skyvern finds a way round that, and Playwright does not.
        self._check_layout(visit, is_sure=name != "check" or element.number != control.number)
        value: str = done["values"].get(control.key, field.value)
        self._check_handlers(visit, control, done["values"])
        is_revised = control.key in visit.values and value != visit.values[control.key]
        was_the_runs = any(step.values.get(control.key) == visit.values.get(control.key) for step in visit.steps)
        if name != "fill" and is_revised and visit.snapshot.has_scripts and not was_the_runs:
            visit.revised = control.label
        self._focus_on(element.model_copy(update={"value": value}), "end")
        cursor.edit(control.key, done["values"], toggles=argument is None and control.kind == "checkbox")
        if cursor.visit is not visit and (found := cursor.view.ask("field", control.key)):
            self._focus_on(Element.model_validate(found), "end")  # The page was redrawn around the field.
        return value

    def _check_handlers(self, visit: Visit, control: Control, values: Values) -> None:
        """Raise Unsure if a field's own script, as its markup shows it, would run at another point than in the run."""
        name, key = self._secrets.name(control.label), control.key
        edits = (step for step in visit.steps if step.effect == "edit" and step.element)
        step = next((step for step in edits if step.element and step.element.click.key == key), None)
        # Playwright reports a change even for the option that is chosen already. A model leaves such a list alone.
        is_idle = control.kind == "select" and values.get(key) == visit.values.get(key)
        if is_idle and _REACTS.search(control.handlers) and not (step and self._cursor.source == Source.TEST):
            raise Unsure(f"the code chooses the option that {name} has already, which runs a script of the page")
        if step and _SENDS.search(control.handlers) and values | {key: ""} != step.values | {key: ""}:
            raise Unsure(f"{name} may send its form when it changes, and the other fields are not yet as in the run")

    def click(
        self,
        target: Target,
        click_count: int = 1,
        no_wait_after: bool = False,
        trial: bool = False,
        force: bool = False,
    ) -> None:
        if self._cursor.is_past_the_end and not trial:
            raise Changed(f"the code clicks {self._finder.show(target.query)} after the run's last action")
        element = self._reach(target, "enabled")
        if not force:
            self._check_uncovered(element)
        if trial:
            return
        kind, visit = element.click.kind, self._cursor.current()
        step = visit.next_commit
        is_the_runs = bool(step and step.element and step.element.click.number == element.click.number)
        if element.type == "reset":
            raise Unsure("the code resets a form, which is not replayed")
        if click_count != 1 and (click_count not in (2, 3) or kind not in ("text", "checkbox", "radio")):
            raise Unsure("a double click is not replayed")
        self._focus_on(element, "all" if click_count == 3 else "unsure")
        if kind in ("checkbox", "radio"):
            self._edit(element, "check", None)
            if click_count > 1:
                self.click(target, click_count - 1, force=force)
        elif kind not in ("text", "select") or (is_the_runs and step and step.action.kind == "click"):
            self._cursor.commit(Use(element), waits=not no_wait_after)
            self._check_layout(visit, is_sure=is_the_runs)

    def click_by_script(self, target: Target) -> None:
        """Such a click has no mouse events and waits for nothing, so only a plain link or submit button is known."""
        try:
            element = self._reach(target, "enabled")
        except PageError:
            raise Unsure("a script clicks an element that a person could not") from None
        request, is_drawn = element.click.request, self._cursor.current().snapshot.is_drawn_by_scripts
        if not request or request.handlers or is_drawn or element.number != element.click.number:
            raise Unsure(f"a script clicks {self._secrets.name(element.label)}, which the page's scripts may handle")
        self._cursor.assume(Assumption.SAME_REQUEST)
        self._cursor.commit(Use(element), waits=False)

    def dblclick(self, target: Target) -> None:
        self.click(target, 2)

    def _check_uncovered(self, element: Element) -> None:
        """Skyvern's model gets past what lies over an element, and Playwright does not. Only styles can show that."""
        cursor, visit = self._cursor, self._cursor.current()
        was_clicked = cursor.source == Source.TEST and any(
            step.element and step.element.number == element.number for step in visit.steps
        )
        can_tell = visit.snapshot.has_styles and not (visit.outdated or was_clicked)
        if can_tell and cursor.view.ask("isCovered", element.number):
            raise Unsure(f"something lies over {self._secrets.name(element.label)}, so Playwright may never click it")

    def _check_layout(self, visit: Visit, is_sure: bool) -> None:
        if not (is_sure or visit.snapshot.has_styles):
            self._cursor.assume(Assumption.UNCOVERED)

    def fill(self, target: Target, value: Any) -> None:
        self._edit(self._reach(target, "editable"), "fill", self._secrets.typed(value))

    def clear(self, target: Target) -> None:
        self.fill(target, "")

    def set_checked(self, target: Target, checked: bool, force: bool = False) -> None:
        element = self._reach(target, "enabled")
        if not force and bool(element.value) != bool(checked):
            self._check_uncovered(element)
        self._edit(element, "check", bool(checked))

    def check(self, target: Target, force: bool = False) -> None:
        self.set_checked(target, True, force)

    def uncheck(self, target: Target, force: bool = False) -> None:
        self.set_checked(target, False, force)

    def select_option(self, target: Target, value: Any = None, index: Any = None, label: Any = None) -> list[str]:
        choices = [
            (by, one if by == "index" else self._secrets.typed(one))
            for by, given in (("either", value), ("index", index), ("label", label))
            if given is not None
            for one in (given if isinstance(given, list | tuple) else [given])
        ]
        chosen = self._edit(self._reach(target, "enabled"), "select", choices)
        return chosen.split("\n") if choices else []

    def focus(self, target: Target) -> None:
        element = self._reach(target, "attached")
        if element.is_visible is False or not element.is_enabled or element.number != element.click.number:
            raise Unsure(f"the code sends keys to {self._secrets.name(element.label)}, which may not take the focus")
        focused = self._focused()
        self._focus_on(element, self._caret if focused and focused.click.number == element.number else "start")

    def hover(self, target: Target) -> None:
        self._reach(target, "visible")
        visit = self._cursor.current()
        visit.outdated = visit.outdated or "the code hovers over an element, and no snapshot shows what that brings up"

    def scroll_into_view_if_needed(self, target: Target) -> None:
        self._finder.wait_for(target, "visible")

    def type(self, target: Target | None, text: Any) -> None:
        """Type at the caret. `target` is None for the keyboard."""
        element = self._with_focus(target)
        typed, visit = self._secrets.typed(text), self._cursor.current()
        sends = element.type != "textarea" and typed.endswith("\n")
        typed = typed.removesuffix("\n") if sends else typed
        is_plain = element.type in ("textarea", "text", "email", "number", "password", "search", "tel", "url")
        if not is_plain or element.is_read_only or "\t" in typed or ("\n" in typed and element.type != "textarea"):
            raise Unsure(f"typing key by key into {self._secrets.name(element.label)} is not replayed; fill is")
        is_known = element.click.key in visit.edits or element.click.key not in visit.unsure
        if self._caret != "all" and (not is_known or (element.value and self._caret == "unsure")):
            raise Unsure(f"the code types into {self._secrets.name(element.label)} without clearing it first")
        caret, kept = self._caret, "" if self._caret == "all" else element.value
        try:
            self._edit(element, "fill", typed + kept if caret == "start" else kept + typed)
        except PageError:
            raise Unsure(
                f"{self._secrets.name(element.label)} takes only some of the keys that the code types"
            ) from None
        self._caret = "unsure" if caret == "start" and kept else "end"
        if sends:
            self.press(None, "Enter")

    press_sequentially = insert_text = type

    def press(self, target: Target | None, key: Any, no_wait_after: bool = False) -> None:
        if isinstance(key, Unknown):
            raise Unsure("the code presses a key that is not known")
        if self._cursor.is_past_the_end and key == "Enter":
            raise Changed("the code presses Enter after the run's last action")
        element = self._with_focus(target)
        kind = element.click.kind
        if key == "Tab":
            following = self._cursor.view.ask("nextInTabOrder", element.click.number)
            self._focus = None
            if following:
                self._focus_on(
                    Element.model_validate(following), "all" if following["type"] != "textarea" else "unsure"
                )
        elif kind == "text" and key in _SELECT_ALL:
            self._caret = "all"
        elif kind == "text" and key == "End" and element.type != "textarea":
            self._caret = "end"
        elif kind == "text" and key in ("Backspace", "Delete") and self._caret == "all" and not element.is_read_only:
            self._edit(element, "fill", "")
        elif kind == "text" and (len(key) == 1 or (key, element.type) == ("Enter", "textarea")):
            self.type(None, key if len(key) == 1 else "\n")
        elif kind == "checkbox" and key in ("Space", " "):
            self._edit(element, "check", None)
        else:
            # The fields may have changed since the element was found, and with them the request that Enter makes.
            element = element if target else Element.model_validate(self._cursor.view.ask("describe", element.number))
            self._cursor.commit(Use(element, key), waits=target is not None and not no_wait_after)

    def _with_focus(self, target: Target | None) -> Element:
        if target:
            self.focus(target)
        if element := self._focused():
            return element
        raise Unsure("the code uses the keyboard, and the pages do not show which element has the focus")

    def goto(self, url: Any, wait_until: str = "load") -> None:
        if not isinstance(url, str):
            raise Unsure("the code opens an address that is not known")
        self._cursor.goto(url, wait_until)
        self._focus = None

    def reload(self, wait_until: str = "load") -> None:
        self._cursor.reload(wait_until)
        self._focus = None

    def go_back(self, wait_until: str = "load") -> None:
        self._cursor.go_back(wait_until)
        self._focus = None
