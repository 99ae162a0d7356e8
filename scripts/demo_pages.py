"""Show `test` catching a wrong selector, on pages that Skyvern recorded of a little supplier portal."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from workflow_copilot.browser.chromium import why_unavailable

EXAMPLE = Path(__file__).resolve().parent.parent / "examples/pages"
RIGHT, WRONG = '"#search"', '"#search-button"'
INTRODUCTION = """
Last, a test of browser code. examples/pages/ has a workflow in which a model signs in to a portal and reads an invoice,
and a case from a real run of it, with the pages that Skyvern recorded."""


def test(workflow: Path, text: str, what: str) -> int:
    workflow.write_text(text)
    print(f"\n{what}\n$ workflow-copilot test {workflow.name}", flush=True)
    return subprocess.call([sys.executable, "-m", "workflow_copilot", "test", workflow.name], cwd=workflow.parent)


def main(workflow: Path) -> int:
    print(INTRODUCTION)
    if why := why_unavailable():
        status = test(workflow, workflow.read_text(), "The case passes as the workflow is:")
        print("\nWith a browser, this would replace the model with code, run that on the recorded pages, and catch a")
        print(f"wrong selector in it. That is left out, since {why}.")
        return status
    code = (EXAMPLE / "invoice-as-code.yaml").read_text()
    if test(workflow, code, "Code replaces the model. It runs on those pages, with no network and no Skyvern:"):
        return 1
    status = test(workflow, code.replace(RIGHT, WRONG), f"Now with the selector {WRONG} in place of {RIGHT}:")
    return 0 if status == 1 else 1  # The case must fail.


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(shutil.copytree(EXAMPLE, Path(folder, "pages")), "invoice.yaml")))
