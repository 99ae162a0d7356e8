"""Renders a run's recorded pages as short, redacted text for the model. This runs in workers.

As in `views`, all that comes from a page is kept on one line, and callers mark the whole text as untrusted.
"""

import functools
import json
from collections import Counter
from collections.abc import Iterator, Sequence

from workflow_copilot.browser import dom, tokens
from workflow_copilot.browser.chain import STAMP, Action, Chain, RecordedPage, Source, unpack
from workflow_copilot.browser.inspection import excerpts, locator_checks, locators
from workflow_copilot.browser.inspection.locator_checks import Offer, PagesOfRun
from workflow_copilot.browser.inspection.locators import LOOP_VALUE, Variables
from workflow_copilot.runs.redaction import RunRedactor, secrets_of
from workflow_copilot.skyvern.page import fit, title_of
from workflow_copilot.text import clip, plural
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.workflow.secrets.redact import parse, repeats_of
from workflow_copilot.workflow.simulation.unknown import leaves
from workflow_copilot.workflow.text import WorkflowText, redactor_for

MAX_LISTED_PAGES = 25
MAX_HITS = 10
HITS_A_PAGE = 3
MAX_VARIABLES = 500
ELEMENT_CHARS = 3000
TOTAL_CHARS = 16_000

_SOURCES = {
    Source.MODEL: "recorded while Skyvern's model drove the browser",
    Source.TEST: "captured in a test run",
    Source.FAILURE: "kept when the run failed",
}


def actions(
    run: Run,
    workflows: list[WorkflowText],
    packed: bytes,
    others: Sequence[tuple[Run, bytes]],
    number: int,
    why_no_browser: str,
) -> str:
    """List a run's pages, or only the one with `number`, with their actions and locators that hold in `others` too.

    This uses the browser unless `why_no_browser` is given. Raises NoBrowser.
    """
    runs = [_read(one, workflows, its_pages) for one, its_pages in [(run, packed), *others]]
    chain = runs[0].chain
    if number > len(chain.pages):
        return _heading(run, chain)
    first_passes = [index for index, page in enumerate(chain.pages) if page.execution == 0]
    shown = [number - 1] if number else first_passes[:MAX_LISTED_PAGES]
    comparable = [one for one in runs if one.chain.source == chain.source]
    offers = locator_checks.offers(comparable, set(shown), with_browser=not why_no_browser)

    lines = [_heading(run, chain)]
    if offers:
        lines.append("Under each action are locators that find its element and no other, best first.")
        lines += [f"Only CSS and XPath could be checked, since {why_no_browser}."] if why_no_browser else []
    if len(shown) < len(chain.pages) and not number:
        lines.append('Later pages, and later passes of loops, are left out. "page" shows any one.')
    for index in shown:
        page, root = chain.pages[index], dom.parse(chain.pages[index].html)
        lines.append(_page_line(index, page))
        for place, action in enumerate(() if page.missing else page.actions):
            lines.append(_action_line(action, root, chain, runs[0].variables(page.block, page.execution)))
            lines += _offer_lines(offers[index, place]) if (index, place) in offers else []
        if number and (body := root.find("body")) is not None:
            lines.append(excerpts.excerpt(body, TOTAL_CHARS // 2))
    return _finish(run, workflows, lines)


def search(run: Run, workflows: list[WorkflowText], packed: bytes, number: int, text: str, selector: str) -> str:
    """Show the elements that match a CSS selector, have some text, or both, on all pages or on page `number`."""
    chain = _read(run, workflows, packed).chain
    counts, hits = [], dict[str, str]()
    for index, page in enumerate(chain.pages):
        if not page.html or number not in (0, index + 1):
            continue
        try:
            found = _matching(dom.parse(page.html), text, selector)
        except ValueError as error:
            return f"That is not a plain CSS selector: {clip(str(error), 200)}"
        counts += [f"{len(found):,} on page {index + 1}"] if found else []
        for element in found[: MAX_HITS if number else HITS_A_PAGE]:
            shown = excerpts.excerpt(element, ELEMENT_CHARS) if selector else excerpts.around(element)
            stamps = {one.get(STAMP) for one in element.iter("*")} - {None}
            unseen = " (perhaps hidden)" if page.visible and stamps and stamps.isdisjoint(page.visible) else ""
            hits.setdefault(shown, f"Page {index + 1}, {json.dumps(excerpts.path_to(element))}{unseen}:")
    lines = [_heading(run, chain), f"Matches: {', '.join(counts) or 'none'}."]
    for shown, where in list(hits.items())[:MAX_HITS]:
        lines += [where, shown]
    return _finish(run, workflows, lines)


def _matching(root: dom.Element, text: str, selector: str) -> list[dom.Element]:
    if not selector:
        return excerpts.with_text(root, text)
    selected = dom.select(root, selector)
    return [one for one in selected if one.tag != "script" and (not text or excerpts.with_text(one, text))]


def _read(run: Run, workflows: list[WorkflowText], packed: bytes) -> PagesOfRun:
    """Unpack a chain, less the secrets that became known after it was stored, so no search can probe for one."""
    chain, secrets = unpack(packed), secrets_of(run, ()) | redactor_for(workflows).values
    redactor = repeats_of(secrets)
    pages = tuple(page.model_copy(update={"html": redactor.redact(page.html)}) for page in chain.pages)
    return PagesOfRun(chain.model_copy(update={"pages": pages}), functools.partial(_variables, run, secrets))


def _variables(run: Run, secrets: set[str], label: str, execution: int) -> Variables:
    """Return the run's inputs that are no secrets and, if the execution was in a loop, the loop's value."""
    inputs = parse(run.inputs_json)
    named = {**_loop_value(run, label, execution), **(inputs if isinstance(inputs, dict) else {})}
    found = [(path, value) for path, value in leaves(named) if value not in secrets and path.isprintable()]
    return dict(found[:MAX_VARIABLES])


def _loop_value(run: Run, label: str, execution: int) -> dict[str, object]:
    places = [index for index, block in enumerate(run.blocks) if block.label == label]
    if execution >= len(places):
        return {}
    so_far, parent = run.blocks[: places[execution] + 1], run.blocks[places[execution]].parent_label
    for index in reversed(range(len(so_far) - 1)):
        if so_far[index].label != parent:
            continue
        if isinstance(values := parse(so_far[index].loop_values_json), list):
            # Each pass begins with the same block.
            passes = Counter(block.label for block in so_far[index + 1 :])[so_far[index + 1].label]
            return {LOOP_VALUE: values[passes - 1]} if passes <= len(values) else {}
        parent = so_far[index].parent_label
    return {}


def _heading(run: Run, chain: Chain) -> str:
    return f"Run {json.dumps(run.run_id)} has {plural(len(chain.pages), 'page')}, {_SOURCES[chain.source]}."


def _page_line(index: int, page: RecordedPage) -> str:
    facts = {
        "block": page.block,
        "pass": page.execution,
        "opened": page.goto,
        "address": "" if page.url_is_guess or page.url == page.goto else page.url,
        "title": title_of(page.html),
        "not_recorded": page.missing,
    }
    shown = {name: clip(value, 1000) if isinstance(value, str) else value for name, value in facts.items() if value}
    return f"Page {index + 1}: {json.dumps(shown, ensure_ascii=False)}"


def _action_line(action: Action, root: dom.Element, chain: Chain, variables: Variables) -> str:
    def as_code(text: str) -> str:
        return locators.as_code(locators.with_variables(clip(text.replace("\0", ""), 500), variables))

    element = dom.by_stamp(root, action.element)
    if action.kind == "other":
        what = f"Skyvern {action.value}, which a replay cannot follow"
    elif not (chain.secrets.get(action.value) or tokens.TYPED).startswith(tokens.TYPED):
        what = f"{action.kind} with the secret in {json.dumps(chain.secrets[action.value])}"
    elif action.value:
        what = f"{action.kind} {as_code(action.value)}"
        options = [] if element is None else [one for one in element.iter("option") if one.get("value") == action.value]
        what += "".join(f" (labelled {as_code(dom.text_of(option))})" for option in options[:1])
    else:
        what = action.kind
    download = f", which downloads {json.dumps(action.download)}" if action.download else ""
    return f"- {what}{download}{'' if element is None else f': {excerpts.excerpt(element, 250)}'}"


def _offer_lines(offer: Offer) -> Iterator[str]:
    if not offer.locators:
        yield "  No locator was found."
    elif offer.held < offer.compared or not offer.held:
        yield f"  None always holds. These hold here, and in {offer.held} of {plural(offer.compared, 'run')}:"
    else:
        yield f"  Checked on {plural(offer.compared, 'run')}:"
    yield from (f"  {locator}" for locator in offer.locators)


def _finish(run: Run, workflows: list[WorkflowText], lines: list[str]) -> str:
    redacted = RunRedactor(run, redactor_for(workflows)).text("\n".join(lines)).split("\n")
    kept = fit(redacted, TOTAL_CHARS)
    return "\n".join(kept + ['The rest is cut. "page" shows one page.'] * (len(kept) < len(redacted)))
