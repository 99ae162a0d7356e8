"""Keeps the place of a simulation in a run's chain of pages, and moves it on when code does what the run did."""

from collections.abc import Callable
from functools import cached_property

from workflow_copilot.browser.chain import Chain
from workflow_copilot.browser.playback import addresses
from workflow_copilot.browser.playback.comparing import Comparer
from workflow_copilot.browser.playback.findings import Assumption, Changed, Unsure
from workflow_copilot.browser.playback.secrets import PageSecrets
from workflow_copilot.browser.playback.timing import Timing
from workflow_copilot.browser.playback.view import MOST_KEPT, Request, Values, View
from workflow_copilot.browser.playback.visits import (
    REPEATED,
    Step,
    Use,
    Visit,
    continues,
    fill_in,
    first_to_redo,
    last_alike,
    loads_a_document,
    make_visit,
    note_edit,
)
from workflow_copilot.browser.tokens import TOKEN
from workflow_copilot.workflow.simulation.page_driver import PageError
from workflow_copilot.workflow.wording import quote

_GAP = "something that was not recorded used the browser here"


class Cursor:
    """The place in a chain that the browser has come to, and the state of the visit there."""

    def __init__(self, chain: Chain, secrets: PageSecrets, assume: Callable[[Assumption], None]) -> None:
        self.pages = fill_in([secrets.reveal(page) for page in chain.pages])
        self.secrets, self.assume = secrets, assume
        self.visit: Visit | None = None
        """The last visit that code was on. It is None until code needs one, also after a block was passed over."""
        self.timing = Timing()
        self.reached = 0
        """How many pages the simulation has come to."""
        self.commits: list[Step] = []
        """The run's commits that the code has made."""
        self.navigations = 0
        self.epoch = self.load_epoch = 0
        """A count of the changes of page, and what it was when a new document was last loaded for sure."""
        self._history: list[Visit] = []  # Those that the browser can go back to.
        self.source = chain.source
        self._unseen = ""  # Why the browser is on a page that no snapshot shows.
        self._used_up = 0  # How many pages are behind the code or a block for good.
        self._may_cross_gap = True

    @cached_property
    def view(self) -> View:
        return View()

    @property
    def position(self) -> int:
        """The first page that is not used up."""
        visit = self.visit
        return visit.first if visit and (visit.steps or self._used_up <= visit.last) else self.reached

    @property
    def is_past_the_end(self) -> bool:
        """The code has made the run's last action, and nothing shows what came of it."""
        return bool(self.visit and self._unseen) and self.reached == len(self.pages)

    def current(self) -> Visit:
        """Return the visit to the page that the browser is on. Raises Unsure if no snapshot shows it."""
        self._resume()
        if self.visit is None or self._unseen:
            raise Unsure(self._unseen)
        return self.visit

    def comparer(self, visit: Visit) -> Comparer:
        return Comparer(visit, self.pages[visit.last + 1 :], self.secrets)

    # What code does.

    def edit(self, key: str, values: Values, toggles: bool) -> None:
        visit = self.current()
        visit.values = values
        note_edit(visit.edits, key, toggles)
        self._follow_redrawing()

    def commit(self, use: Use, waits: bool) -> None:
        """Click or press a key. `waits` says whether Playwright waits for the navigation that this may start."""
        visit = self.current()
        comparer, request = self.comparer(visit), use.control.request
        if "confirm(" in (request.handlers if request else use.control.handlers):
            raise Unsure("the click opens a dialog, which is not replayed")
        if step := visit.next_commit:
            try:
                if assumption := comparer.use(use, step):
                    self.assume(assumption)
            except Changed as change:
                # Such as a first try at sending a form, before the model saw which field it had left out.
                if step.changed_nothing and step.action in self.pages[self.reached].actions:
                    raise Unsure(f"{change}; but {REPEATED}") from None
                if step.use and step.use.control.is_about_cookies and not step.use.control.request:
                    raise Unsure("the run answers a notice about cookies first, which may or may not matter") from None
                raise
            self._take(visit, step, request, waits)
        elif request and request.method == "GET" and self._is_next_goto(request.url) and not request.handlers:
            comparer.values(visit.steps)
            self.assume(Assumption.SAME_REQUEST)
            self._open_next(Timing(is_loaded=False) if waits else self._timing_after(visit, True, True))
        else:
            self._refuse_unless_next_is_known(visit)
            raise comparer.extra(use)

    def goto(self, url: str, state: str) -> None:
        """Open an address, and wait for a load state."""
        if not self._is_next_goto(url):
            self._resume()
        visit = None if self._unseen else self.visit
        if self.timing.is_changing:
            raise Unsure(
                "the code opens an address without waiting for its last action to end, which may cut that short"
            )
        step = visit.next_commit if visit else None
        request = step.use.control.request if step and step.use else None
        if visit and visit.was_reopened and addresses.is_same(url, visit.page.url):
            self._reopen(visit)
        elif self._is_next_goto(url) and not step:
            if visit:
                self.comparer(visit).values(visit.steps)
            self._open_next(Timing(is_loaded=False))
        elif visit and step and request and self._asks_for(request, url):
            if visit.snapshot.is_drawn_by_scripts or (request.handlers and visit.snapshot.has_scripts):
                raise Unsure("the code opens an address where the run clicked, and a script may have handled the click")
            self.comparer(visit).values_beside(step)
            self.assume(Assumption.SAME_REQUEST)
            self._take(visit, step, request.model_copy(update={"target": ""}), waits=True, is_goto=True)
            if step.action.download:
                raise PageError(f"goto raises an error for {self._show(url)}, since that starts a download")
        elif visit and visit.can_reopen and addresses.is_same(url, visit.page.url):
            self.assume(Assumption.REOPENING)
            self._reopen(visit)
        else:
            raise self._other_address(url, visit, step, request)
        self.timing.reach(state)

    def _asks_for(self, request: Request, url: str) -> bool:
        """Whether the run's request was for an address. The page that it led to has the values of hidden inputs."""
        has_hidden_values = TOKEN.search(request.url) and continues(self.pages, self.reached)
        arrived_at = self.pages[self.reached].url if has_hidden_values else ""
        asked = arrived_at if addresses.differs_only_in_tokens(request.url, arrived_at) else request.url
        return request.method == "GET" and addresses.is_same(url, asked)

    def reload(self, state: str) -> None:
        visit = self.current()
        if not visit.can_reopen or self.timing.is_changing:
            raise Unsure("the code reloads a page that a form or a script led to")
        self.goto(visit.page.url, state)

    def go_back(self, state: str) -> None:
        """Going back counts as opening the address before."""
        self.current()
        before, visit = self._history[:-1], next(reversed(self._history), None)
        if visit is None or not visit.can_reopen or visit.values:
            raise Unsure("the code goes back to a page that is not known, or that was filled in")
        self.goto(visit.page.url, state)
        self.assume(Assumption.REOPENING)
        self._history = before

    def _other_address(self, url: str, visit: Visit | None, step: Step | None, request: Request | None) -> Exception:
        following = self.pages[self.reached] if self.reached < len(self.pages) else None
        if following and (following.missing or following.follows_gap) and not step:
            return Unsure(following.missing or _GAP)
        is_get = request is not None and request.method == "GET"
        expected = request.url if request and is_get else following.goto if following and not step else ""
        sentence = f"the code opens {self._show(url)}, "
        sentence += f"but the run opened {self._show(expected)}" if expected else "which the run did not open here"
        if visit and step and not is_get and self.comparer(visit).leads_further(Request(method="GET", url=url)):
            return self.comparer(visit).left_out(step) if request else Unsure(sentence)
        # The run's address may have been sent on to this one.
        ends_alike = following is not None and (following.url_is_guess or addresses.is_same(url, following.url))
        if visit is None or visit.snapshot.is_drawn_by_scripts or addresses.is_same(url, visit.page.url):
            return Unsure(sentence)
        if (expected and ends_alike) or addresses.differs_only_in_tokens(expected, url) or (step and not step.use):
            return Unsure(f"{sentence}, and the pages cannot show whether both come to the same")
        return Changed(sentence)

    def _show(self, url: str) -> str:
        is_here = self.visit is not None and addresses.has_same_origin(url, self.visit.page.url)
        return self.secrets.quote(addresses.from_path(url) if is_here else url)

    def _is_next_goto(self, url: str) -> bool:
        return self.reached < len(self.pages) and bool(url) and addresses.is_same(url, self.pages[self.reached].goto)

    def _refuse_unless_next_is_known(self, visit: Visit) -> None:
        if self.reached < len(self.pages):
            page = self.pages[self.reached]
            if page.missing or page.follows_gap:
                raise Unsure(page.missing or _GAP)
            if addresses.is_same(page.goto, visit.page.url):
                raise Unsure("the run opened this page again before it went on, and the code does not")

    def _reopen(self, visit: Visit) -> None:
        if visit.snapshot.has_scripts:
            visit.unsure |= visit.values.keys()  # A script may have kept a draft.
        self.view.ask("setValues", {})
        visit.values, visit.edits, visit.was_reopened = {}, {}, False
        if visit.follows_post:
            visit.outdated = "the code opens the page again, which may then lack what it showed after the form was sent"
        self.timing = Timing(is_loaded=False)
        self.navigations += 1
        self.epoch = self.load_epoch = self.epoch + 1

    def _open_next(self, timing: Timing) -> None:
        page = self.pages[self.reached]
        if page.missing or (page.follows_gap and not self._may_cross_gap):
            raise Unsure(page.missing or _GAP)
        self._used_up = self.reached
        self._leave(self.visit)
        self._enter(self.reached).can_reopen = True
        self.timing, self.load_epoch = timing, self.epoch
        self._follow_redrawing()

    def _take(self, visit: Visit, step: Step, request: Request | None, waits: bool, is_goto: bool = False) -> None:
        """Do the run's steps up to a commit, and go to the page that it led to."""
        if visit.was_reopened:
            self.assume(Assumption.REOPENING)
        done = visit.steps[: visit.steps.index(step) + 1]
        visit.run_edits, visit.run_values, visit.steps = visit.edits_after(done), step.values, visit.steps[len(done) :]
        self.commits.append(step)
        self._used_up, self._may_cross_gap = step.page + 1, False
        handlers = request.handlers if request else step.use.control.handlers if step.use else ""
        if step.action.download:
            self._follow_redrawing()
        elif "window.open" in handlers or (request and request.target not in ("", "_self", "_top", "_parent")):
            self._unseen = "the click opens another tab, which is not replayed"
        elif visit.steps:
            visit.outdated = "no snapshot shows the page between two of the run's actions"
            if visit.steps[0].element is None:
                visit.outdated = self.comparer(visit).why_not_replayed(visit.steps[0])
            self.timing.is_changing, self.timing.acted_on = True, visit.first
            self._follow_redrawing()
        elif continues(self.pages, self.reached):
            self._go_on(visit, step, request, waits, is_goto)
        else:
            self._unseen = "no snapshot shows the page that the last action led to"
            if request:
                self._leave(visit)
            is_sure = request is not None and waits and not visit.snapshot.is_drawn_by_scripts
            self.timing = Timing(is_changing=not is_sure, is_navigating=request is not None)

    def _go_on(self, old: Visit, step: Step, request: Request | None, waits: bool, is_goto: bool) -> None:
        is_same_address = self.pages[self.reached].url == old.page.url
        new = self._enter(self.reached, old.values if is_same_address and not request else {})
        is_loaded_anew = is_goto or loads_a_document(old, new, request, self.source)
        if is_loaded_anew or not is_same_address:
            self._leave(old)
        else:
            fields = new.snapshot.fields
            new.unsure |= {key for key in {*old.values, *old.unsure} & fields.keys() if not fields[key].is_in_html}
        if is_loaded_anew and request:
            new.follows_post = request.method == "POST"
            new.can_reopen = not (new.follows_post and addresses.is_same(request.url, new.page.url))
        if is_loaded_anew and request and waits:
            self.timing, self.load_epoch = Timing(is_loaded=False), self.epoch
        else:
            self.timing = self._timing_after(old, True, is_loaded_anew)
        if step.changed_nothing and new.next_commit and new.next_commit.action == step.action:
            new.outdated = REPEATED
        self._follow_redrawing()

    def _leave(self, visit: Visit | None) -> None:
        self.navigations += 1
        self._history = [*self._history, visit] if visit and not self._unseen else []

    def _timing_after(self, old: Visit, is_changing: bool, is_navigating: bool = False) -> Timing:
        before = self.timing
        can_be_shown = self.visit is not None and addresses.has_same_origin(old.page.url, self.visit.page.url)
        return Timing(
            earlier=[*before.earlier, old][1 - MOST_KEPT :] if can_be_shown else [],
            is_changing=is_changing or before.is_changing,
            acted_on=old.first if is_changing else before.acted_on,
            is_navigating=is_navigating or before.is_navigating,
            is_loaded=before.is_loaded,
            is_fresh=before.is_fresh and not (is_changing or old.values),
        )

    def _follow_redrawing(self) -> None:
        """Go on to the later snapshots of the page, once the fields hold what the run had typed before them."""
        while (old := self.visit) and not self._unseen and not old.next_commit and continues(self.pages, self.reached):
            shared = old.values_after(old.steps)
            if any(old.values.get(key) != value for key, value in shared.items()):
                return
            own = {key: value for key, value in old.values.items() if key not in shared}
            page = self.pages[self.reached]
            is_same_address = page.url == old.page.url or old.page.url_is_guess
            if own and not is_same_address:
                self.comparer(old).values(old.steps)
            self.comparer(old).values(old.steps, set(shared) | old.edits_after(old.steps).keys() & old.edits.keys())
            if shared != old.run_values:
                self._used_up = max(step.page for step in old.steps if step.effect == "edit") + 1
                if old.snapshot.has_scripts:
                    self.assume(Assumption.TYPING)
            new = self._enter(self.reached, shared if is_same_address else {}, own)
            if not all(old.snapshot.fields[key].is_like(new.snapshot.fields.get(key)) for key in own):
                raise Unsure("the code fills in a field before the page redraws it, and the run did not")
            if is_same_address:
                new.unsure = (new.unsure | old.unsure) - {key for key in shared if key in old.edits}
                new.edits = {key: how for key, how in old.edits.items() if key not in shared}
                new.run_edits = {key: how for key, how in old.edits_after(old.steps).items() if key not in shared}
                new.revised = old.revised
                new.can_reopen = old.can_reopen and not shared and not old.run_values
            else:
                self._leave(old)
            if old.snapshot.has_scripts or not is_same_address:
                is_sent = not is_same_address and bool(shared)  # As by a list that sends its form when it changes.
                self.timing = self._timing_after(
                    old, is_sent, is_sent and loads_a_document(old, new, None, self.source)
                )

    def _enter(self, first: int, shared: Values | None = None, own: Values | None = None) -> Visit:
        last, page = last_alike(self.pages, first), self.pages[first]
        actions = [action for one in self.pages[first : last + 1] for action in one.actions]
        self.visit = make_visit(self.pages, first, last, self.view.open(page, actions, first, shared, own))
        self.reached, self._unseen = self.visit.last + 1, ""
        self.epoch += 1
        return self.visit

    # Blocks that are not replayed, and the end.

    def pass_over(self, block: str, execution: int) -> None:
        own = [index for index, page in enumerate(self.pages) if (page.block, page.execution) == (block, execution)]
        if own:
            if self._used_up > own[0]:
                raise Unsure(f"block {quote(block)} would start on a later page than it did in the run")
            self.check_done(own[0])
            if self.pages[own[0]].follows_gap and not self._may_cross_gap:
                raise Unsure(_GAP)
            self.visit, self._unseen, self.timing = None, "", Timing()
            self.reached = self._used_up = own[-1] + 1
            self._history = []
        self._may_cross_gap = True

    def check_done(self, end: int) -> None:
        """Raise unless all that the run did before page `end` has been done."""
        if visit := self.visit:
            steps, comparer = [step for step in visit.steps if step.page < end], self.comparer(visit)
            if commit := next((step for step in steps if step.effect == "commit"), None):
                raise comparer.left_out(commit)
            if not self._unseen:
                comparer.values(steps)
        for page in self.pages[self.reached : end]:
            if page.missing or (page.follows_gap and not self._may_cross_gap):
                raise Unsure(page.missing or _GAP)
            if page.goto and not (visit and addresses.is_same(page.goto, visit.page.url)):
                raise Changed(f"block {quote(page.block)} opened {self.secrets.quote(page.goto)}, and now nothing does")
            if page.actions:
                raise Changed(f"block {quote(page.block)} used {self.secrets.quote(page.url)}, and now nothing does")

    def _resume(self) -> None:
        """Bring the tab to where the blocks that were passed over left the browser."""
        if self.visit or self._unseen:
            return
        end = self.reached
        start = first_to_redo(self.pages, end)
        if start < 0 or self.pages[start].missing:
            missing = self.pages[end].missing if end < len(self.pages) else ""
            self._unseen = missing or "no snapshot shows the page that the code starts on"
            return
        made = len(self.commits)
        self._enter(start).can_reopen = bool(self.pages[start].goto)
        self._follow_redrawing()
        while (visit := self.visit) and not self._unseen and visit.steps and (step := visit.steps[0]).page < end:
            self.view.ask("setValues", step.values)
            visit.values, visit.edits = step.values, visit.edits_after([step])
            if step.effect == "commit":
                self._take(visit, step, step.use.control.request if step.use else None, waits=True)
            else:
                visit.run_values, visit.run_edits = step.values, dict(visit.edits)
                del visit.steps[0]
                self._follow_redrawing()
        del self.commits[made:]
        self.reached, self._may_cross_gap = max(self.reached, end), True
        # Skyvern lets a page come to rest after a block, though one may still change by itself.
        self.timing = Timing(earlier=self.timing.earlier if start == end else [], is_at_rest=end > 0)
