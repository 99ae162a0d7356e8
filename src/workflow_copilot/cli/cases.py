"""Runs the cases file that is beside a workflow file, and formats the results.

The formats are text for people, JSON, JUnit XML, and annotations for GitHub Actions.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from xml.etree import ElementTree

import typer

from workflow_copilot.cli.files import WorkflowFile, cases_beside, limits_from_environment
from workflow_copilot.cli.output import github_command
from workflow_copilot.cli.pages_files import read_pages
from workflow_copilot.proof.cases.results import CaseResult, Mismatch, Mistake, Place, SuiteResult, UnrunCode
from workflow_copilot.proof.cases.suite import Suite, run_cases
from workflow_copilot.text import plural
from workflow_copilot.workers import cache
from workflow_copilot.workers.pool import Workers
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.simulation.cases.judging import Unrun, Verdict
from workflow_copilot.workflow.wording import escaped, quote


@dataclass(frozen=True)
class TestedFile:
    """One workflow file, and the results of its cases."""

    workflow: str
    cases_file: str
    result: SuiteResult

    def file_errors(self) -> Iterator[tuple[str, Mistake]]:
        """Yield (file name, error) for each error in the workflow or cases file that belongs to no one case."""
        yield from ((self.workflow, mistake) for mistake in self.result.workflow_errors)
        if self.result.cases_error:
            yield self.cases_file, self.result.cases_error
        yield from ((self.cases_file, rule.mistake) for rule in self.result.rules if rule.mistake)


def local_text(text: str) -> WorkflowText:
    """Return a cached WorkflowText for `text`, with the size limits that the environment variables set."""
    return cache.get_text("", text, limits_from_environment())


async def run_cases_of(
    workers: Workers, file: WorkflowFile, is_chosen: Callable[[str], bool] | None = None
) -> TestedFile | None:
    """Run the workflow's cases, or those whose name `is_chosen` accepts.

    Returns None if the workflow has no cases file. Raises FileError.
    """
    cases = cases_beside(file.path or Path(file.name))
    if cases is None:
        return None

    async def read(name: str) -> bytes:
        return read_pages(Path(cases.name), name)

    suite = Suite(local_text(file.text), local_text(cases.text))
    return TestedFile(file.name, cases.name, await run_cases(workers, suite, read, is_chosen=is_chosen))


_COLOURS = {Verdict.PASSED: "green", Verdict.FAILED: "red", Verdict.UNDECIDED: "yellow", Verdict.INVALID: "red"}
_WHY_UNRUN = {
    Unrun.RESULT_GIVEN: "a case gives its result",
    Unrun.USES_PAGE: "it uses the page, and no case ran it on recorded pages",
    Unrun.NOT_SIMULATED: "the simulator could not run it",
    Unrun.UNREACHED: "no case reaches it",
}


def as_text(tested: TestedFile, *, with_unreached: bool = False, with_unrun_code: bool = False) -> Iterator[str]:
    yield typer.style(escaped(tested.workflow), bold=True)
    for name, mistake in tested.file_errors():
        yield f"  {_located(name, mistake)}"
    for case in tested.result.cases:
        yield f"  {typer.style(f'{case.verdict:<9}', _COLOURS[case.verdict])}  {escaped(case.name)}"
        yield from (f"    {line}" for line in _details(tested, case))
    for rule in tested.result.unchecked_rules if with_unreached else ():
        where = f"{escaped(tested.cases_file)}:{rule.line}"
        yield f"  {'unchecked':<9}  rule {quote(rule.name)}, {where}: no case comes to it"
    for place in tested.result.unreached if with_unreached else ():
        yield f"  {'unreached':<9}  {_describe_place(place)}, {escaped(tested.workflow)}:{place.line}"
    for code in tested.result.unrun_code if with_unrun_code else ():
        where = f"{escaped(tested.workflow)}:{code.line}"
        yield f"  {'never ran':<9}  the code of block {quote(code.label)}, {where}: {_WHY_UNRUN[code.reason]}"


def _details(tested: TestedFile, case: CaseResult) -> Iterator[str]:
    """Yield the lines that explain why a case did not pass, or what its passing rests on."""
    if case.mistake:
        yield _located(tested.cases_file, case.mistake)
    for mismatch in case.mismatches:
        yield escaped(f"{tested.cases_file}:{mismatch.line}: {mismatch.field}")
        yield from (f"  {line}" for line in _mismatch_lines(tested, mismatch))
    if case.verdict is not Verdict.PASSED and case.message:
        yield escaped(case.message)
    if case.assumption:
        yield escaped(case.assumption)


def _mismatch_lines(tested: TestedFile, mismatch: Mismatch) -> Iterator[str]:
    rows = {"expected": mismatch.expected} | (
        {"unknown": mismatch.unknown} if mismatch.unknown else {"got": mismatch.got}
    )
    if mismatch.rule:
        rows = {"rule": mismatch.rule, "that": rows.pop("expected")}
        rows |= {"unknown": mismatch.unknown} if mismatch.unknown else {"found": mismatch.got}
    if found := mismatch.on_page:
        rows = {"unknown" if mismatch.unknown else "found": found.sentence} | ({"page": found.url} if found.url else {})
    if mismatch.block_label:
        passes = f" (pass {', '.join(map(str, mismatch.passes))})" if mismatch.passes else ""
        rows["block"] = f"{mismatch.block_label}{passes}, {tested.workflow}:{mismatch.workflow_line}"
    if mismatch.template:
        rows["template"] = f"{mismatch.template_field}: {mismatch.template}"
    return (f"{name:<8}  {escaped(value)}" for name, value in rows.items())


def _located(name: str, mistake: Mistake) -> str:
    return escaped(f"{name}:{mistake.line}:{mistake.column}: error: {mistake.message}")


def _describe_place(place: Place) -> str:
    block = f"block {quote(place.label)}"
    return block if place.branch is None else f"branch {place.branch} of {block}"


def _describe_unrun(code: UnrunCode) -> str:
    return f"The code of block {quote(code.label)} never ran: {_WHY_UNRUN[code.reason]}."


def totals(files: list[TestedFile]) -> str:
    verdicts = Counter(case.verdict for tested in files for case in tested.result.cases)
    counts = ", ".join(f"{verdicts[verdict]:,} {verdict}" for verdict in Verdict if verdicts[verdict])
    return f"{counts or 'No case was run'} in {plural(len(files), 'workflow')}."


def as_json(files: list[TestedFile], errors: list[str], *, passed: bool) -> str:
    workflows = [
        {
            "file": tested.workflow,
            "cases_file": tested.cases_file,
            "errors": [{"file": name, **asdict(mistake)} for name, mistake in tested.file_errors()],
            "cases": [_case_as_json(case) for case in tested.result.cases],
            "unreached": [asdict(place) for place in tested.result.unreached],
            "unrun_code": [asdict(code) for code in tested.result.unrun_code],
            "unchecked_rules": [{"name": rule.name, "line": rule.line} for rule in tested.result.unchecked_rules],
        }
        for tested in files
    ]
    return json.dumps({"passed": passed, "errors": errors, "workflows": workflows}, indent=2)


def _case_as_json(case: CaseResult) -> dict[str, object]:
    fields = asdict(case)
    del fields["reached"]
    return fields | {"checked_rules": sorted(case.checked_rules)}


def as_junit(files: list[TestedFile], errors: list[str], *, fail_on_unrun_code: bool) -> str:
    """Format the results as JUnit XML.

    A case that is undecided or invalid is an `error`, never `skipped`, which a CI server would show as harmless.
    """
    root = ElementTree.Element("testsuites", name="workflow-copilot")
    for tested in files:
        suite = ElementTree.SubElement(root, "testsuite", name=escaped(tested.workflow))
        for name, mistake in tested.file_errors():
            _add_error(suite, _located(name, mistake))
        for case in tested.result.cases:
            place = {"file": escaped(tested.cases_file), "line": str(case.line), "time": f"{case.seconds:.4f}"}
            element = _add_case(suite, case.name, place)
            if case.verdict is not Verdict.PASSED:
                tag = "failure" if case.verdict is Verdict.FAILED else "error"
                fault = ElementTree.SubElement(element, tag, type=case.verdict, message=escaped(_headline(case)))
                fault.text = "\n".join(_details(tested, case))
            elif case.assumption:
                ElementTree.SubElement(element, "system-out").text = escaped(case.assumption)
        _add_unrun_code(suite, tested, is_failure=fail_on_unrun_code)
    for error in errors:
        _add_error(ElementTree.SubElement(root, "testsuite", name="files"), escaped(error))
    for counted in (root, *root):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            counted.set(attribute, str(len(list(counted.iter(tag)))))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root)  # ASCII stays valid however a shell encodes the output.
    return document.decode()


def _add_case(suite: ElementTree.Element, name: str, place: dict[str, str]) -> ElementTree.Element:
    return ElementTree.SubElement(suite, "testcase", place, name=escaped(name), classname=suite.attrib["name"])


def _add_unrun_code(suite: ElementTree.Element, tested: TestedFile, *, is_failure: bool) -> None:
    unrun = tested.result.unrun_code
    if is_failure:
        for code in unrun:
            place = {"file": escaped(tested.workflow), "line": str(code.line)}
            element = _add_case(suite, f"the code of block {quote(code.label)} runs", place)
            ElementTree.SubElement(element, "failure", type="unrun-code", message=_describe_unrun(code))
    elif unrun:
        ElementTree.SubElement(suite, "system-out").text = "\n".join(map(_describe_unrun, unrun))


def _add_error(suite: ElementTree.Element, message: str) -> None:
    ElementTree.SubElement(_add_case(suite, message, {}), "error", type=Verdict.INVALID, message=message)


def _headline(case: CaseResult) -> str:
    if case.mismatches:
        return str(case.mismatches[0])
    return case.mistake.message if case.mistake else case.message


def _place_of_fault(tested: TestedFile, case: CaseResult) -> tuple[str, int]:
    """Return the file and line to mark: the page code that is wrong, or else the expectation that does not hold."""
    first = next(iter(case.mismatches), None)
    if first and first.on_page and first.on_page.line:
        return tested.workflow, first.on_page.line
    return tested.cases_file, (case.mistake or first or case).line


def as_annotations(
    tested: TestedFile, *, with_unreached: bool, with_unrun_code: bool, fail_on_unrun_code: bool
) -> Iterator[str]:
    for name, mistake in tested.file_errors():
        yield github_command("error", escaped(mistake.message), file=name, line=mistake.line, col=mistake.column)
    for case in tested.result.cases:
        if case.verdict is not Verdict.PASSED:
            file, line = _place_of_fault(tested, case)
            message, title = "\n".join(_details(tested, case)), f"{case.verdict}: {case.name}"
            yield github_command("error", message, file=file, line=line, title=title)
        elif case.assumption:
            yield github_command("notice", case.assumption, file=tested.cases_file, line=case.line, title=case.name)
    for rule in tested.result.unchecked_rules if with_unreached else ():
        message = f"No case comes to the rule {quote(rule.name)}."
        yield github_command("notice", message, file=tested.cases_file, line=rule.line, title="unchecked")
    for place in tested.result.unreached if with_unreached else ():
        message = f"No case reaches {_describe_place(place)}."
        yield github_command("notice", message, file=tested.workflow, line=place.line, title="unreached")
    for code in tested.result.unrun_code if with_unrun_code else ():
        level = "error" if fail_on_unrun_code else "notice"
        yield github_command(level, _describe_unrun(code), file=tested.workflow, line=code.line, title="never ran")
