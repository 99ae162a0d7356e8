"""Generate src/workflow_copilot/v1 from protos/, and the rules in docs/rules.md from their docstrings.

With --check, only say whether both are current.
"""

import filecmp
import inspect
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from workflow_copilot.workflow import check
from workflow_copilot.workflow.checks.rule import Rule
from workflow_copilot.workflow.checks.rules import READING_RULES, RULES

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = Path("workflow_copilot/v1")
RULES_PAGE = ROOT / "docs" / "rules.md"
GENERATED_PART = re.compile(r"(?<=-->\n).*(?=<!-- End of the generated part)", re.DOTALL)


def generate(into: Path) -> Path:
    protos = sorted(str(PACKAGE / path.name) for path in (ROOT / "protos" / PACKAGE).glob("*.proto"))
    (into / PACKAGE).mkdir(parents=True)
    (into / PACKAGE / "__init__.py").write_text('"""Generated from protos/ by `make generate`."""\n')
    plugins_first = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(
        [
            sys.executable,
            "-m",
            "grpc_tools.protoc",
            f"-I{ROOT / 'protos'}",
            f"--python_out={into}",
            f"--grpc_python_out={into}",
            f"--mypy_out=quiet:{into}",
            f"--mypy_grpc_out=quiet:{into}",
            # Generated Python drops comments. Reflection serves this copy, which keeps them.
            f"--descriptor_set_out={into / PACKAGE / 'descriptors.binpb'}",
            "--include_source_info",
            *protos,
        ],
        check=True,
        env={**os.environ, "PATH": plugins_first},
    )
    for stub in (into / PACKAGE).glob("*_pb2_grpc.py"):
        if "class " not in stub.read_text():  # Its proto declares no service.
            stub.unlink()
            stub.with_suffix(".pyi").unlink()
    return into / PACKAGE


def update_protos() -> None:
    committed = ROOT / "src" / PACKAGE
    committed.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        fresh = generate(Path(scratch))
        names = {path.name for folder in (fresh, committed) for path in folder.iterdir() if path.is_file()}
        _, different, one_sided = filecmp.cmpfiles(fresh, committed, sorted(names), shallow=False)
        stale = different + one_sided
        if stale and "--check" in sys.argv:
            sys.exit(f"Generated code is stale; run `make generate`: {', '.join(stale)}")
        for name in stale:
            if (fresh / name).exists():
                shutil.copy(fresh / name, committed / name)
            else:
                (committed / name).unlink()


def rules_reference() -> str:
    """Return Markdown with an index of the rules, and then a section for each module of rules."""
    by_module: dict[str, list[Rule]] = {}
    for rule in (*READING_RULES, *RULES):
        by_module.setdefault(rule.find.__module__, []).append(rule)
    index, sections = ["| Subject | Rules |", "|---|---|"], []
    for module, rules in by_module.items():
        subject = module.rpartition(".")[2].replace("_", " ").capitalize().replace("Yaml", "YAML")
        index.append(f"| {subject} | {', '.join(f'[`{rule.name}`](#{rule.name})' for rule in rules)} |")
        sections += [f"### {subject}", inspect.getdoc(sys.modules[module]) or "", *map(rule_entry, rules)]
    return "\n" + "\n\n".join(["\n".join(index), *sections]) + "\n\n"


def rule_entry(rule: Rule) -> str:
    found = check(rule.example_workflow(corrected=False), whole=rule.name == "workflow-form").diagnostics
    (diagnostic,) = (one for one in found if one.rule == rule.name)
    description = rule.description.replace("\n\n", "\n")
    return (
        f"#### `{rule.name}`\n\n**{rule.severity.value.capitalize()}.** {description}\n\n"
        f"```diff\n{rule.example}\n```\n\n> `{diagnostic.message}`"
    )


def update_rules_page() -> None:
    page = RULES_PAGE.read_text(encoding="utf-8")
    before, after = GENERATED_PART.split(page)
    if (fresh := before + rules_reference() + after) != page:
        if "--check" in sys.argv:
            sys.exit("docs/rules.md is stale; run `make generate`")
        RULES_PAGE.write_text(fresh, encoding="utf-8")


if __name__ == "__main__":
    update_protos()
    update_rules_page()
