"""Notes which element a call found, and writes it for a person. It uses only what the call has fetched anyway."""

from collections.abc import Sequence
from dataclasses import dataclass

from workflow_copilot.browser.playback.secrets import PageSecrets
from workflow_copilot.browser.playback.view import Element
from workflow_copilot.browser.playback.visits import Step, Visit

_FIELDS = ("text", "select", "checkbox", "radio")


@dataclass
class Sighting:
    """The element that one call found, or the first of several."""

    element: Element
    visit: Visit
    steps: Sequence[Step] = ()
    """If the call acts on the element, what the run still had to do on the page at that time."""

    def field_of_the_run(self) -> Element | None:
        """If this is a field that the run left alone, return the first one that only the run filled in."""
        edited = [step.element for step in self.steps if step.effect == "edit" and step.element]
        key, visit = self.element.click.key, self.visit
        if key not in visit.edits or key in visit.run_edits or any(one.click.key == key for one in edited):
            return None
        return next((one for one in edited if one.click.key not in visit.edits), None)

    def control_of_the_run(self, *, is_key: bool) -> Element | None:
        """If this click or key took the place of the run's on another element, return that one."""
        if self.element.click.kind in _FIELDS and not is_key:
            return None
        theirs = next((step.element for step in self.steps if step.effect == "commit"), None)
        return theirs if theirs and theirs.click.number != self.element.click.number else None


def as_markup(element: Element, secrets: PageSecrets) -> str:
    """Write an element as `<button type="submit"> Sign in`. It is not cut, since the caller has more to redact."""
    tag, attributes, text = element.markup
    pairs = "".join(f' {name}="{value}"' for name, value in attributes.items())
    return secrets.hide(f"<{tag}{pairs}> {text}".rstrip())
