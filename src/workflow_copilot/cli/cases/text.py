"""What came of cases, for people."""

from collections import Counter
from collections.abc import Iterator

import typer

from workflow_copilot.cli.cases.testing import Tested
from workflow_copilot.proof.cases.results import CaseResult, Mismatch, Mistake, Place, Verdict
from workflow_copilot.text import plural
from workflow_copilot.workflow.wording import escaped, quote

_COLOURS = {Verdict.PASSED: "green", Verdict.FAILED: "red", Verdict.UNDECIDED: "yellow", Verdict.INVALID: "red"}


def as_text(tested: Tested, *, with_unreached: bool = False) -> Iterator[str]:
    yield typer.style(escaped(tested.workflow), bold=True)
    for name, mistake in tested.file_errors():
        yield f"  {located(name, mistake)}"
    for case in tested.result.cases:
        yield f"  {typer.style(f'{case.verdict:<9}', _COLOURS[case.verdict])}  {escaped(case.name)}"
        yield from (f"    {line}" for line in details(tested, case))
    for place in tested.result.unreached if with_unreached else ():
        yield f"  {'unreached':<9}  {describe(place)}, {escaped(tested.workflow)}:{place.line}"


def details(tested: Tested, case: CaseResult) -> Iterator[str]:
    """Why a case did not pass."""
    if case.mistake:
        yield located(tested.cases_file, case.mistake)
    for mismatch in case.mismatches:
        yield escaped(f"{tested.cases_file}:{mismatch.line}: {mismatch.field}")
        yield from (f"  {line}" for line in mismatch_lines(tested, mismatch))
    if case.verdict is not Verdict.PASSED and case.message:
        yield escaped(case.message)


def mismatch_lines(tested: Tested, mismatch: Mismatch) -> Iterator[str]:
    rows = {"expected": mismatch.expected} | (
        {"unknown": mismatch.unknown} if mismatch.unknown else {"got": mismatch.got}
    )
    if mismatch.block_label:
        passes = f" (pass {', '.join(map(str, mismatch.passes))})" if mismatch.passes else ""
        rows["block"] = f"{mismatch.block_label}{passes}, {tested.workflow}:{mismatch.block_line}"
    if mismatch.template:
        rows["template"] = f"{mismatch.template_field}: {mismatch.template}"
    return (f"{name:<8}  {escaped(value)}" for name, value in rows.items())


def located(name: str, mistake: Mistake) -> str:
    return escaped(f"{name}:{mistake.line}:{mistake.column}: error: {mistake.message}")


def describe(place: Place) -> str:
    block = f"block {quote(place.label)}"
    return block if place.branch is None else f"branch {place.branch} of {block}"


def totals(everything: list[Tested]) -> str:
    verdicts = Counter(case.verdict for tested in everything for case in tested.result.cases)
    counts = ", ".join(f"{verdicts[verdict]:,} {verdict}" for verdict in Verdict if verdicts[verdict])
    return f"{counts or 'No case was run'} in {plural(len(everything), 'workflow')}."
