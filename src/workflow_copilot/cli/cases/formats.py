"""What came of cases, for programs: JSON, JUnit XML, and annotations for GitHub Actions."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from xml.etree import ElementTree

from workflow_copilot.cli.cases.testing import Tested
from workflow_copilot.cli.cases.text import describe, details, located
from workflow_copilot.cli.output import github_command
from workflow_copilot.proof.cases.results import CaseResult, Verdict
from workflow_copilot.workflow.wording import escaped


def as_json(everything: list[Tested], troubles: list[str], *, passed: bool) -> str:
    workflows = [
        {
            "file": tested.workflow,
            "cases_file": tested.cases_file,
            "errors": [{"file": name, **asdict(mistake)} for name, mistake in tested.file_errors()],
            "cases": [_case_as_json(case) for case in tested.result.cases],
            "unreached": [asdict(place) for place in tested.result.unreached],
        }
        for tested in everything
    ]
    return json.dumps({"passed": passed, "errors": troubles, "workflows": workflows}, indent=2)


def _case_as_json(case: CaseResult) -> dict[str, object]:
    fields = asdict(case)
    del fields["reached"]
    return fields


def as_junit(everything: list[Tested], troubles: list[str]) -> str:
    """Nothing is `skipped`, which a CI server would show as harmless: what cannot be decided or read is an `error`."""
    root = ElementTree.Element("testsuites", name="workflow-copilot")
    for tested in everything:
        suite = ElementTree.SubElement(root, "testsuite", name=escaped(tested.workflow))
        for name, mistake in tested.file_errors():
            _add_trouble(suite, located(name, mistake))
        for case in tested.result.cases:
            place = {"file": escaped(tested.cases_file), "line": str(case.line), "time": f"{case.seconds:.4f}"}
            element = _add_case(suite, case.name, place)
            if case.verdict is not Verdict.PASSED:
                tag = "failure" if case.verdict is Verdict.FAILED else "error"
                fault = ElementTree.SubElement(element, tag, type=case.verdict, message=escaped(_headline(case)))
                fault.text = "\n".join(details(tested, case))
    for trouble in troubles:
        _add_trouble(ElementTree.SubElement(root, "testsuite", name="files"), escaped(trouble))
    for counted in (root, *root):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            counted.set(attribute, str(len(list(counted.iter(tag)))))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root)  # ASCII, which is right in whatever encoding a shell saves it.
    return document.decode()


def _add_case(suite: ElementTree.Element, name: str, place: dict[str, str]) -> ElementTree.Element:
    return ElementTree.SubElement(suite, "testcase", place, name=escaped(name), classname=suite.attrib["name"])


def _add_trouble(suite: ElementTree.Element, message: str) -> None:
    ElementTree.SubElement(_add_case(suite, message, {}), "error", type=Verdict.INVALID, message=message)


def _headline(case: CaseResult) -> str:
    if case.mismatches:
        return str(case.mismatches[0])
    return case.mistake.message if case.mistake else case.message


def as_annotations(tested: Tested, *, with_unreached: bool) -> Iterator[str]:
    for name, mistake in tested.file_errors():
        yield github_command("error", escaped(mistake.message), file=name, line=mistake.line, col=mistake.column)
    for case in tested.result.cases:
        if case.verdict is not Verdict.PASSED:
            line = (case.mistake or next(iter(case.mismatches), case)).line
            message, title = "\n".join(details(tested, case)), f"{case.verdict}: {case.name}"
            yield github_command("error", message, file=tested.cases_file, line=line, title=title)
    for place in tested.result.unreached if with_unreached else ():
        message = f"No case reaches {describe(place)}."
        yield github_command("notice", message, file=tested.workflow, line=place.line, title="unreached")
