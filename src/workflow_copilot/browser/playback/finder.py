"""Finds the elements of a call as Playwright would on the live page, or says why the snapshot cannot tell."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from typing import Literal, TypeVar

from workflow_copilot.browser.playback import addresses
from workflow_copilot.browser.playback.cursor import Cursor
from workflow_copilot.browser.playback.findings import Assumption, Unsure
from workflow_copilot.browser.playback.queries import Query
from workflow_copilot.browser.playback.sightings import Sighting
from workflow_copilot.browser.playback.view import Element, Found
from workflow_copilot.browser.playback.visits import Visit, continues
from workflow_copilot.workflow.simulation.page_driver import PageError

T = TypeVar("T")
Need = Literal["attached", "visible", "enabled", "editable"]
"""What Playwright waits for. Each includes those before it."""


@dataclass(frozen=True)
class Target:
    """What a call is made on."""

    query: Query
    is_strict: bool = True
    """It must find no more than one element. The methods of Page take the first."""


def lack(element: Element, need: Need) -> str:
    """Say how an element surely falls short of what Playwright waits for, or return ""."""
    if need != "attached" and element.is_visible is False:
        return "hidden"
    if need in ("enabled", "editable") and not element.is_enabled:
        return "disabled"
    return "read-only" if need == "editable" and element.is_read_only else ""


class Finder:
    """Finds elements on the page at the cursor, and judges whether a live page would have had them in time."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._secrets = cursor.secrets
        self.sighting: Sighting | None = None
        """What the latest search found."""

    def look(self, query: Query, read: str = "", argument: str = "", every: bool = False) -> Found:
        """Find what a query has on the current snapshot, with no regard to time."""
        cursor, visit = self._cursor, self._cursor.current()
        if query.epoch is not None and query.epoch < cursor.load_epoch:
            raise PageError(f"the element was found before {self.address(visit)} was loaded, and is gone")
        if query.epoch not in (None, cursor.epoch):
            raise Unsure("the code uses an element that it found before the page changed, and which may be gone")
        if query.needs_a_live_page:
            raise Unsure(f"{self.show(query)} depends on the layout, the focus or a frame, which were not recorded")
        found = cursor.view.find(query, read, argument, every)
        may_differ = any(query.mentions(rf"(\b|_){word}\b") for word in visit.snapshot.old_words)
        if may_differ and self._differs(query, found, "showAsOld"):
            raise Unsure(f"{self.show(query)} finds other elements in Playwright 1.46 than in later versions")
        if any(self._differs(query, found, "showHiddenAs", *test) for test in query.value_tests()):
            raise Unsure(f"{self.show(query)} may find a hidden input, and the values of those were not kept")
        if query.depends_on_styles and not visit.snapshot.has_styles:
            if visit.page.visible is None and len(found.numbers) > 1:
                raise Unsure(f"{self.show(query)} leaves out hidden elements, and the page's styles were not recorded")
            cursor.assume(Assumption.HIDING_STYLES)
        if visit.snapshot.may_have_shadow_roots and query.epoch is None:
            if not found.numbers:
                raise Unsure(f"{self.show(query)} finds nothing, but may in a shadow root, which is never recorded")
            cursor.assume(Assumption.NO_SHADOW)
        if not found.numbers and self._secrets.hides_a_secret(visit.page) and query.mentions("text|name|label|title"):
            raise Unsure(f"{self.show(query)} finds nothing, but the page has a token in place of a secret")
        self.sighting = Sighting(found.elements[0], visit) if found.elements else None
        return found

    def _differs(self, query: Query, found: Found, command: str, *args: object) -> bool:
        """Whether a query finds other elements once a command has made the page as it may really have been."""
        view = self._cursor.view
        if not view.ask(command, *args):
            return False
        numbers = view.find(query).numbers
        view.ask("showAsRecorded")
        return numbers != found.numbers

    def wait_for(self, target: Target, need: Need, read: str = "", argument: str = "", acts: bool = False) -> Found:
        """Find the element of a call that waits for it. Raises PageError where Playwright would give up."""
        cursor = self._cursor
        found, visit = self.look(target.query, read, argument), cursor.current()
        self.check_strictness(target, found)
        if acts and self.sighting:
            self.sighting.steps = tuple(visit.steps)
        element = found.elements[0] if found.elements else None
        is_the_runs = element is not None and self._is_the_runs(visit, element, need)
        if visit.outdated and not (acts and element) and not (is_the_runs and not read):
            raise Unsure(visit.outdated)
        if element is None or (lack(element, need) and not is_the_runs):
            raise self._give_up(target, need, element, acts)
        if need != "attached" and element.is_visible is None and not is_the_runs:
            raise Unsure(f"whether {self.show(target.query)} is visible depends on styles that were not recorded")
        if need != "attached" and not (visit.snapshot.has_styles or visit.page.visible or is_the_runs):
            cursor.assume(Assumption.HIDING_STYLES)
        self._race(target, need, found, read, argument, acts)
        if not cursor.timing.is_changing:
            cursor.timing.is_loaded = True
        cursor.timing.see(element)
        return found

    def _is_the_runs(self, visit: Visit, element: Element, need: Need) -> bool:
        """Whether the run used the element here. Then it was usable, if only once other fields were filled."""
        for index, step in enumerate(visit.steps):
            if step.element and element.number in (step.element.number, step.element.click.number):
                before = visit.values_after(visit.steps[:index])
                if not lack(element, need):
                    return True
                if not visit.snapshot.has_scripts or element.is_read_only:
                    return False
                if before != visit.run_values or visit.outdated:
                    self._cursor.comparer(visit).values(visit.steps[:index], before.keys() & visit.edits.keys())
                    return all(visit.values.get(key) == value for key, value in before.items())
        return False

    def _race(self, target: Target, need: Need, found: Found, read: str, argument: str, acts: bool) -> None:
        """A call waits only until it finds an element, which may be one of the page before."""
        timing = self._cursor.timing
        if timing.is_changing and not timing.earlier and not acts:
            raise Unsure("the code does not wait for the browser to leave the site before")
        earlier = self.on_earlier(target.query, read, argument)
        is_usable = [bool(old.elements) and not lack(old.elements[0], need) for old in earlier]
        timing.skip([*is_usable, True].index(True))
        for old in compress(earlier, is_usable):
            is_alike = old.results == found.results and (not acts or _look(old.elements[0]) == _look(found.elements[0]))
            if not is_alike or (acts and timing.is_navigating) or (target.is_strict and len(old.numbers) > 1):
                raise Unsure(
                    f"{self.show(target.query)} is also on the page before, and the code does not wait for the change"
                )

    def on_earlier(self, query: Query, read: str = "", argument: str = "", every: bool = False) -> list[Found]:
        """Find what a query has on each page that may still be showing."""
        if query.epoch is not None:
            return []
        return self.on_earlier_pages(lambda: self._cursor.view.find(query, read, argument, every))

    def on_earlier_pages(self, ask: Callable[[], T]) -> list[T]:
        cursor, answers = self._cursor, []
        for visit in cursor.timing.earlier:
            cursor.view.ask("show", visit.first)
            answers.append(ask())
        if answers:
            cursor.view.ask("show", cursor.current().first)
        return answers

    def at_once(self, target: Target, read: str = "", every: bool = False) -> Found:
        """Find the elements of a call that does not wait, such as `count`."""
        cursor = self._cursor
        found, visit, timing = self.look(target.query, read, every=every), cursor.current(), cursor.timing
        self.check_strictness(target, found)
        if visit.outdated:
            raise Unsure(visit.outdated)
        is_drawn = visit.snapshot.is_drawn_by_scripts or (visit.snapshot.has_scripts and found.is_in_drawn_list)
        # What the finished page lacks, a page that is still loading lacks too.
        is_early = bool(found.numbers) and (
            not timing.is_loaded or (is_drawn and not timing.is_at_rest and not timing.has_seen(found))
        )
        earlier = self.on_earlier(target.query, read, every=every)
        if timing.is_changing or is_early or any(_answer(old) != _answer(found) for old in earlier):
            raise Unsure(
                f"the code reads {self.show(target.query)} without waiting for it, and the page may not be ready"
            )
        if found.numbers:
            if visit.snapshot.has_scripts and not timing.is_at_rest and not timing.has_seen(found):
                cursor.assume(Assumption.LOADED)
            timing.seen_rows.update(found.rows or (found.numbers if len(found.numbers) > 1 else ()))
        return found

    def check_whole_page(self, what: str) -> None:
        """Raise Unsure unless the page is ready for a read of any part of it."""
        visit, timing = self._cursor.current(), self._cursor.timing
        is_drawn = timing.is_at_rest or timing.seen_rows or not visit.snapshot.is_drawn_by_scripts
        if visit.outdated or timing.earlier or timing.is_changing or not timing.is_loaded or not is_drawn:
            raise Unsure(visit.outdated or f"{what} does not wait, and the page may not be ready")
        if visit.snapshot.has_scripts and not timing.is_at_rest:
            self._cursor.assume(Assumption.LOADED)

    def check_strictness(self, target: Target, found: Found) -> None:
        if target.is_strict and len(found.numbers) > 1:
            visit = self._cursor.current()
            if visit.outdated:
                raise Unsure(visit.outdated)
            if any(len(old.numbers) == 1 for old in self.on_earlier(target.query)):
                raise Unsure(f"{self.show(target.query)} finds one element or several, as the page changes")
            examples = " and ".join(self._describe(element) for element in found.elements[:2])
            raise PageError(
                f"strict mode violation: {self.show(target.query)} finds {len(found.numbers)} elements on "
                f"{self.address(visit)}, such as {examples}"
            )

    def _describe(self, element: Element) -> str:
        row = element.click.row
        where = f" in the row {self._secrets.quote(row)}" if row and row != element.label[1] else ""
        return self._secrets.name(element.label) + where

    def _give_up(self, target: Target, need: Need, element: Element | None, acts: bool) -> Exception:
        """Return the error of a wait that is in vain on the snapshot, or Unsure if it may not be on the live page."""
        cursor, visit = self._cursor, self._cursor.current()
        what = f"finds {self._describe(element)}, which is {lack(element, need)}," if element else "finds nothing"
        sentence = f"{self.show(target.query)} {what}"
        if not visit.next_commit and continues(cursor.pages, cursor.reached):
            # The page would have been redrawn, had the code typed what the run did.
            cursor.comparer(visit).values(visit.steps, set(visit.edits))
        if visit.outdated:
            return Unsure(visit.outdated)
        if any(old.elements and not lack(old.elements[0], need) for old in self.on_earlier(target.query)):
            return Unsure(f"{sentence} once the page has changed, but the code may get there before that")
        # An action that misses the element which the run used next is wrong, whatever else may yet appear.
        may_change = visit.snapshot.is_drawn_by_scripts or (visit.snapshot.has_scripts and bool(visit.edits))
        if may_change and not (acts and visit.steps):
            return Unsure(f"{sentence}, but a script may draw more at another moment{self.hint(target.query, element)}")
        if element and element.is_visible is False and not visit.snapshot.has_styles:
            cursor.assume(Assumption.HIDING_STYLES)
        return PageError(f"Timeout: {sentence} on {self.address(visit)}{self.hint(target.query, element, acts)}")

    def hint(self, query: Query, element: Element | None = None, acts: bool = False) -> str:
        """Name the nearest thing on the page to what a query asks for, and what the run used next."""
        visit = self._cursor.current()
        nearest = "" if element else query.nearest_name(self._cursor.view.ask("names"))
        hint = f"; the nearest thing there is {self._secrets.quote(nearest)}" if nearest else ""
        to_do = (step.element for step in visit.steps if step.element and step.element.click.key not in visit.edits)
        if acts and (used := next(to_do, None)):
            hint += f"; the run used {self._secrets.name(used.click.label)} next"
        return hint

    def show(self, query: Query) -> str:
        return query.describe(self._secrets.quote)

    def address(self, visit: Visit) -> str:
        return self._secrets.quote(addresses.from_path(visit.page.url))


def _look(element: Element) -> object:
    request = element.click.request
    return element.label, element.click.row, request.url if request and element.click.kind == "link" else None


def _answer(found: Found) -> object:
    return len(found.numbers), found.results, [element.is_visible for element in found.elements]
