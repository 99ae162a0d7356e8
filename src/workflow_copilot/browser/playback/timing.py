"""Tracks what code has waited for. A snapshot is of a page at rest, which a live page reaches only after a while."""

from dataclasses import dataclass, field

from workflow_copilot.browser.playback.view import Element, Found
from workflow_copilot.browser.playback.visits import Visit

SHORTEST_PAUSE_SECONDS = 0.5


@dataclass
class Timing:
    """What the live page may still be doing, given what the code has waited for since its last action."""

    earlier: list[Visit] = field(default_factory=list)
    """The pages that the browser may still be showing."""
    is_changing: bool = False
    """An action may still be under way, so the page may be in a state that no snapshot has."""
    acted_on: int = -1
    """The first page of the visit in which that action was made."""
    is_navigating: bool = False
    """That action loads another document, and did not wait for it to begin."""
    has_new_address: bool = False
    """The code has waited for the address that a script gives the page."""
    is_loaded: bool = True
    is_fresh: bool = True
    """No script has redrawn the document. Once one has, the document's load states say nothing of it."""
    is_at_rest: bool = False
    seen: set[int] = field(default_factory=set)
    """The elements that are known to have been drawn."""
    seen_rows: set[int] = field(default_factory=set)
    """The rows and items that are, with all that is inside them."""

    def arrive(self) -> None:
        """Note that the code has waited for something that only the current page has."""
        self.earlier, self.is_changing, self.is_navigating, self.is_loaded = [], False, False, True

    def get_new_address(self) -> None:
        """Note that the code has waited for the current page's address. A script changes that before it draws."""
        self.has_new_address = True
        if self.is_navigating:
            self.arrive()
            self.is_loaded, self.is_fresh = False, True

    def skip(self, count: int) -> None:
        """Note that the code has waited for something that the first of the earlier pages do not have."""
        if count and (
            count == len(self.earlier) or self.acted_on not in [visit.first for visit in self.earlier[count:]]
        ):
            rest = self.earlier[count:]
            self.arrive()
            self.earlier = rest
        else:
            del self.earlier[:count]

    def see(self, element: Element) -> None:
        self.seen.update(element.path)
        if element.row is not None:
            self.seen_rows.add(element.row)

    def has_seen(self, found: Found) -> bool:
        """Whether a part of what was found is known to have been drawn. A script draws a whole list at once."""
        if not self.seen_rows.isdisjoint([*found.rows, *found.elements[0].path]):
            return True
        return not found.rows and not self.seen.isdisjoint(found.numbers)

    def reach(self, state: str) -> None:
        """Wait for a load state. That ends at once if the old document is still there."""
        if not self.is_changing and state != "commit":
            self.is_loaded = True
            if state == "networkidle" and self.is_fresh:
                self.rest()

    def rest(self) -> None:
        self.arrive()
        self.is_at_rest = True
