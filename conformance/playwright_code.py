"""Compares the checks of page code with real Playwright in Chromium, in both versions that Skyvern may have.

    python -m conformance.playwright_code [--count DAMAGED_SELECTORS]

It runs the tests' right and faulty code, presses every key, and tries right, faulty and randomly damaged selectors.
It fails on a false alarm, or if a test's code is not right or faulty as the test says. The browser has no network.
"""

import argparse
import random
import re
import sys

from conformance.playwright_table import ask, pythons
from tests.support.page_code import FAULTY_CODE, FAULTY_SELECTORS, HTML, RIGHT_CODE, RIGHT_SELECTORS
from workflow_copilot.workflow.model.code.faults import Inputs
from workflow_copilot.workflow.model.code.page import selectors
from workflow_copilot.workflow.model.code.page.api import KEYS
from workflow_copilot.workflow.simulation.code.failures import sure_failure_of

NEVER_AWAITED = "never awaited"
INSERTED = [*"[]()'\"#.:>,=*/@ \\1-+!|$", ">>", "::", "x", ":first", "[0]"]


def damaged(selector: str, chance: random.Random) -> str:
    """Return the selector with one slip of the hand: something lost, added, replaced or cut off."""
    at = chance.randrange(len(selector))
    before, extra = selector[:at], chance.choice(INSERTED)
    after = selector[at + 1 :]
    return chance.choice([before + after, before + extra + selector[at:], before + extra + after, before])


def errors(snippets: list[str]) -> list[tuple[str, ...]]:
    """Return each snippet's error in each version of Playwright."""
    return list(zip(*(ask(python, "run", {"html": HTML, "snippets": snippets}) for python in pythons()), strict=True))


def counting(selector: str) -> str:
    return f"await page.locator({selector!r}).count()"


def compare_code() -> list[str]:
    right = [*RIGHT_CODE, f"for key in {KEYS!r}:\n    await page.keyboard.up(key)"]
    faulty = [code for examples in FAULTY_CODE.values() for code, _ in examples]
    found = dict(zip([*right, *faulty], errors([*right, *faulty]), strict=True))
    doomed = [code for code in faulty if sure_failure_of(code, Inputs((), ()))]
    print(f"Code: ran {len(right)} right snippets and {len(faulty)} faulty ones. A simulation fails {len(doomed)}.")
    return [
        *(f"A simulation fails code that raises nothing: {code!r}" for code in doomed if NEVER_AWAITED in found[code]),
        *(f"Right code fails: {code!r}: {found[code]}" for code in right if all(found[code])),
        *(f"Faulty code works: {code!r}: {found[code]}" for code in faulty if not all(found[code])),
    ]


def compare_selectors(count: int) -> list[str]:
    chance = random.Random(0)
    written = [*RIGHT_SELECTORS, *(selector for selector, _ in FAULTY_SELECTORS)]
    tried = list(dict.fromkeys([*written, *(damaged(chance.choice(RIGHT_SELECTORS), chance) for _ in range(count))]))
    found = dict(zip(tried, errors([counting(selector) for selector in tried]), strict=True))
    refused = {selector for selector in tried if all(found[selector])}
    flagged = {selector for selector in tried if selectors.fault(selector)}
    # Playwright matches from the right, and never shows the browser the left part of a selector that matches nothing.
    starts = [(one, one[: gap.start()]) for one in sorted(flagged - refused) for gap in re.finditer("[ >+~]", one)]
    for (selector, _), raised in zip(starts, errors([counting(start) for _, start in starts]), strict=True):
        if all("is not a valid selector" in error for error in raised):
            refused.add(selector)
    for selector in sorted(refused - flagged):
        print(f"  Not caught: {selector}")
    print(
        f"Selectors: of {len(tried)}, both versions refuse {len(refused)}. {len(refused & flagged)} of those are "
        f"caught, with {len(flagged - refused)} false alarms."
    )
    return [
        *(f"A right selector is refused: {selector}" for selector in RIGHT_SELECTORS if selector in refused),
        *(f"False alarm: {selector}: {selectors.fault(selector)}" for selector in sorted(flagged - refused)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=600)
    problems = compare_code() + compare_selectors(parser.parse_args().count)
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
