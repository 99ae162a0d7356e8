"""Decides whether what code does on a page is what the run did. Each function returns if so, and raises if not."""

from collections.abc import Sequence

from workflow_copilot.browser.chain import RecordedPage
from workflow_copilot.browser.playback import addresses
from workflow_copilot.browser.playback.findings import Assumption, Changed, Unsure
from workflow_copilot.browser.playback.secrets import PageSecrets
from workflow_copilot.browser.playback.view import Control, Field, Request, Values
from workflow_copilot.browser.playback.visits import REPEATED, Edit, Step, Use, Visit, looks_alike

_SCRIPTS_DECIDE = "and only the page's scripts could show whether that matters"


class Comparer:
    """Compares within one visit. `later` are the pages of the chain after it."""

    def __init__(self, visit: Visit, later: Sequence[RecordedPage], secrets: PageSecrets) -> None:
        self._visit, self._later, self._secrets = visit, later, secrets

    def values(self, steps: Sequence[Step], keys: set[str] | None = None) -> None:
        """Compare the fields, or only some, with what they held after these of the run's steps."""
        visit = self._visit
        mine, theirs, their_edits = visit.values, visit.values_after(steps), visit.edits_after(steps)
        changed = {*mine, *theirs, *visit.edits, *their_edits}
        used = [key for key in visit.snapshot.fields if key in changed]
        # Of a group of radio buttons, the one that was chosen says more than the one that this unchecked.
        used.sort(key=lambda key: not (mine.get(key) or theirs.get(key)))
        differences = [self._field(key, theirs, their_edits) for key in used if keys is None or key in keys]
        if found := sorted(filter(None, differences), key=lambda one: isinstance(one, Unsure)):
            raise found[0]
        if keys is None and visit.revised:
            name = self._secrets.name(visit.revised)
            raise Unsure(f"the code first gives {name} another value than the run did, {_SCRIPTS_DECIDE}")

    def values_beside(self, step: Step) -> None:
        """Compare the fields that a commit's request does not send, for code that makes that request in another way."""
        visit, form = self._visit, step.use.control.form if step.use else None
        unsent = {key for key, field in visit.snapshot.fields.items() if form is None or field.form != form}
        self.values(visit.steps[: visit.steps.index(step) + 1], unsent | visit.edits.keys())

    def _field(self, key: str, theirs: Values, their_edits: dict[str, Edit]) -> Changed | Unsure | None:
        visit, field = self._visit, self._visit.snapshot.fields[key]
        value, run_value = visit.values.get(key, field.value), theirs.get(key, field.value)
        is_left_out = key in theirs and key not in visit.edits
        name = self._secrets.name(field.label)
        if key in visit.unsure and visit.edits.get(key) != their_edits.get(key) and not is_left_out:
            return Unsure(f"what {name} held at first was not recorded, and the code uses it otherwise than the run")
        if value == run_value:
            return None
        if visit.snapshot.has_scripts and self._differs_for_all_rows(theirs):
            return Unsure(f"the code and the run tick rows in different ways, {_SCRIPTS_DECIDE}")
        if not self._secrets.surely_differ(value, run_value):
            return Unsure(f"the code or the run puts a secret into {name}, so its values cannot be compared")
        if self._was_typed_later(value):
            return Unsure(f"the code gives {name} a value that the run typed only later")
        shown, run_shown = self._show(field, value), self._show(field, run_value)
        if shown == run_shown:
            return Changed(f"the code types another secret into {name} than the run did")
        return Changed(
            f"the code leaves {name} {shown}, but the run left it {'' if key in theirs else 'alone, '}{run_shown}"
        )

    def _differs_for_all_rows(self, theirs: Values) -> bool:
        fields, mine = self._visit.snapshot.fields, self._visit.values
        return any(field.is_for_all_rows and mine.get(key) != theirs.get(key) for key, field in fields.items())

    def _was_typed_later(self, value: str) -> bool:
        """A model may correct itself on a later snapshot of the page, in the field that it got wrong."""
        fields = {step.action.element for step in self._visit.steps if step.effect == "edit"}
        page = self._later[0] if self._later and not self._visit.next_commit else None
        actions = page.actions if page and page.url == self._visit.page.url else ()
        return any((action.kind, action.value) == ("fill", value) and action.element in fields for action in actions)

    def _show(self, field: Field, value: str) -> str:
        if field.label[0] in ("check box", "radio button"):
            return "checked" if value else "unchecked"
        if not value:
            return "empty"
        if field.is_secret or self._secrets.hide(value) != value:
            return "with a secret"
        return f"with {self._secrets.quote(dict(field.options).get(value, value))}"

    def use(self, mine: Use, step: Step) -> Assumption | None:
        """Compare a click or a key with the run's next commit, and the fields with it. Returns what must be assumed."""
        theirs = step.use
        if theirs is None:
            raise Unsure(self.why_not_replayed(step))
        steps = self._visit.steps[: self._visit.steps.index(step) + 1]
        is_same_element = mine.element.click.number == theirs.element.click.number
        if mine.key == theirs.key and is_same_element:
            self.values(steps)
            return None
        if not (mine.key or theirs.key) and mine.control.kind == "plain" and theirs.control.number in mine.element.path:
            self.values(steps)
            return Assumption.SAME_HANDLER
        request, run_request = mine.control.request, theirs.control.request
        if {mine.key, theirs.key} <= {"", "Enter"}:
            is_a_button = mine.element.type in ("button", "submit")
            if mine.control.number == theirs.control.number and (request or is_a_button):
                self.values(steps)
                return Assumption.SAME_REQUEST
            if request and run_request and addresses.has_same_path(request.url, run_request.url):
                if "link" not in (mine.control.kind, theirs.control.kind):
                    self.values(steps)
                if _is_same(request, run_request):
                    self.values_beside(step)
                    return self._twin(mine, theirs)
        raise self._difference(mine, theirs, step)

    def _twin(self, mine: Use, theirs: Use) -> Assumption:
        """Two controls make the same request. That says little if a script may handle each in its own way."""
        one, other, snapshot = mine.control, theirs.control, self._visit.snapshot
        assert one.request and other.request
        are_two_buttons = one.kind == other.kind == "submit" and one.label != other.label
        if are_two_buttons and snapshot.is_drawn_by_scripts:
            raise Changed(self._contrast(mine, theirs))
        if one.request.saves != other.request.saves:
            raise Unsure(f"{self._contrast(mine, theirs)}, and only one of them has the browser save the file")
        if snapshot.has_scripts and (are_two_buttons or one.request.handlers != other.request.handlers):
            raise Unsure(f"{self._contrast(mine, theirs)}, {_SCRIPTS_DECIDE}")
        return Assumption.SAME_REQUEST

    def _difference(self, mine: Use, theirs: Use, step: Step) -> Changed | Unsure:
        one, other, contrast = mine.control, theirs.control, self._contrast(mine, theirs)
        are_nested = mine.element.number in theirs.element.path or theirs.element.number in mine.element.path
        if are_nested and not (mine.key or theirs.key):
            return Unsure(f"{contrast}; one is inside the other, and only the layout decides where a click lands")
        if other.request is None or other.request.method == "GET":
            is_shortcut = other.request is None and one.request and self.leads_further(one.request)
            if is_shortcut or self._was_used_later(one):
                return Unsure(f"{contrast} first, and the pages cannot show whether that can be left out")
            if step.changed_nothing or self._visit.outdated:
                return Unsure(f"{contrast}, which seems to have done nothing, {_SCRIPTS_DECIDE}")
        if one.request and other.request:
            urls = one.request.url, other.request.url
            if one.kind != other.kind and any(addresses.differs_only_in_tokens(*pair) for pair in (urls, urls[::-1])):
                return Unsure(f"{contrast}, and their requests have hidden values that cannot be compared")
            return Changed(contrast)
        if (mine.key and not one.request) or (theirs.key and not other.request):
            return Unsure(f"{contrast}, {_SCRIPTS_DECIDE}")
        # What is not plainly a button may only show something, and two such elements may well have one handler.
        is_vague = [control.kind not in ("link", "submit", "button") for control in (one, other)]
        could_be_twins = one.row == other.row and (one.label == other.label or "plain" in (one.kind, other.kind))
        if could_be_twins or (any(is_vague) and (one.request or other.request)):
            return Unsure(f"{contrast}, {_SCRIPTS_DECIDE}")
        return Changed(contrast)

    def leads_further(self, request: Request) -> bool:
        """Whether a request asks for a page that the run came to later."""
        later = (address for page in self._later for address in (page.url, page.goto))
        return request.method == "GET" and any(addresses.is_same(request.url, address) for address in later)

    def _was_used_later(self, control: Control) -> bool:
        """Whether the run came back to this page after a detour, and then used the control."""
        stamps, page = self._visit.snapshot.stamps, self._visit.page
        pages = (later for later in self._later if later.url == page.url and looks_alike(page, later))
        return any(stamps.get(action.element) == control.number for later in pages for action in later.actions)

    def extra(self, mine: Use) -> Changed | Unsure:
        """Judge a click or a key on a page where the run made no further commit."""
        self.values(self._visit.steps)
        sentence = f"the code {self.describe(mine)}, which the run did not do"
        is_plain = mine.control.request or (mine.control.kind == "button" and not mine.key)
        return Changed(sentence) if is_plain else Unsure(f"{sentence}, {_SCRIPTS_DECIDE}")

    def left_out(self, step: Step) -> Changed | Unsure:
        if step.use is None:
            return Unsure(self.why_not_replayed(step))
        sentence = f"the run {self.describe(step.use, 'ed')}, which the code leaves out"
        is_post = step.use.control.request is not None and step.use.control.request.method == "POST"
        if self._visit.outdated == REPEATED or (step.changed_nothing and not is_post):
            return Unsure(f"{sentence}; a click there seems to have done nothing, {_SCRIPTS_DECIDE}")
        return Changed(sentence)

    def why_not_replayed(self, step: Step) -> str:
        if step.action.kind == "other":
            return f"the run did something here that is not replayed: {self._secrets.quote(step.action.value)}"
        return "the run used an element that cannot be replayed, such as one in a frame or a shadow root"

    def describe(self, use: Use, ending: str = "s") -> str:
        if use.key:
            verb = "presses" if ending == "s" else "pressed"
            return f"{verb} {self._secrets.quote(use.key)} on {self._secrets.name(use.element.click.label)}"
        return f"click{ending} {self._secrets.name(use.control.label)}"

    def _contrast(self, mine: Use, theirs: Use) -> str:
        one, other = self.describe(mine), self.describe(theirs, "ed")
        if mine.control.label == theirs.control.label:
            one, other = (
                one + self._detail(mine.control, theirs.control),
                other + self._detail(theirs.control, mine.control),
            )
        return f"the code {one}, but the run {other}"

    def _detail(self, control: Control, namesake: Control) -> str:
        if control.row and control.row != namesake.row:
            return f" in the row {self._secrets.quote(control.row)}"
        return f" to {self._secrets.quote(addresses.from_path(control.request.url))}" if control.request else ""


def _is_same(one: Request, other: Request) -> bool:
    return (one.method, one.body) == (other.method, other.body) and addresses.is_same(one.url, other.url)
