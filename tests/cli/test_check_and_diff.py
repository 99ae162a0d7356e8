"""`check`, `convert`, `diff` and `graph`, the commands that only read workflow files."""

import importlib
import json
import re
import zipfile
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from tests.support.sketch import block, parameter, workflow
from workflow_copilot.cli import COMMANDS

SOUND = workflow(block("first", next_block_label="second"), block("second", wait_sec=2))
MISTYPED = SOUND.replace("next_block_label: second", "next_block_label: secnod")
UNUSED = workflow(block("first"), parameters=[parameter("spare")])


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"sound": SOUND, "mistyped": MISTYPED, "unused": UNUSED}.items():
        Path(f"{name}.yaml").write_text(text)


def run(command, *arguments, stdin=None):
    app = importlib.import_module(f"workflow_copilot.cli.commands.{COMMANDS[command]}").app
    return CliRunner().invoke(app, [command, *arguments], input=stdin, catch_exceptions=False)


def test_check_finds_the_workflows_in_a_folder():
    workflows = {"all/a.YML": MISTYPED, "all/deep/b.json": '{"workflow_definition": [', "all/z.yaml": MISTYPED}
    others = {
        "all/a.cases.yaml": MISTYPED,
        "all/skyvern.lock": MISTYPED,
        "all/.github/c.yaml": MISTYPED,
        "all/package.json": '{"name": "x"}',
        "all/other/compose.yaml": "services: [",
    }
    for name, text in (workflows | others).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-16")
    Path("all/deep/circle").symlink_to("..")
    diagnostics = json.loads(run("check", "all/", "all/z.yaml", "--format", "json").stdout)["diagnostics"]
    assert [diagnostic["file"] for diagnostic in diagnostics] == list(workflows)
    assert "identity" not in diagnostics[0]
    run("check", "all", "--fix")
    assert Path("all/z.yaml").read_text("utf-16") == SOUND
    assert all(Path(name).read_text("utf-16") == text for name, text in others.items())
    result = run("check", "all/other")
    assert result.exit_code == 2 and "all/other holds no workflow" in result.stderr


@pytest.mark.parametrize(
    ("text", "is_checked"),
    [
        ('{"run_id": "wr_1", "blocks": [{"block_type": "wait"}]}', False),
        ('[{"runId": "wr_1", "blocks": [], "parameters": "{}"}]', False),
        ('{"workflow_run_id": "wr_1", "workflow": {"workflow_definition": {}}}', False),
        ("steps: [{tools: [{input: {block_type: wait}}]}]", False),
        ("title: Misshapen\nsteps: [{block_type: wait}]", True),
        ("run_id: 1\nworkflow_definition: {}", True),
        ("steps: [{block_type: wait}", True),
    ],
)
def test_a_saved_run_or_a_model_script_in_a_folder_is_no_workflow(text, is_checked):
    Path("beside.json").write_text(text)
    assert ("beside.json" in run("check", ".").stdout) == is_checked
    assert "beside.json" in run("check", "beside.json").stdout


def test_check_shows_the_source_line():
    result = run("check", "sound.yaml", "mistyped.yaml")
    heading, *rest = result.stdout.splitlines()
    assert re.fullmatch(r'mistyped\.yaml:8:23: error: .*did you mean "second"\? \[unknown-target\]', heading)
    assert rest == [
        "    8 |     next_block_label: secnod",
        "      |                       ^^^^^^",
        "1 error in 2 files.",
    ]
    assert Path("mistyped.yaml").read_text() == MISTYPED


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("sound.yaml --fail-on warning", 0),
        ("mistyped.yaml", 1),
        ("mistyped.yaml --ignore cycle,unknown-target", 0),
        ("unused.yaml", 0),
        ("unused.yaml --fail-on warning", 1),
        ("unused.yaml --fail-on warning --ignore unused-parameter", 0),
        ("gone.yaml mistyped.yaml", 2),
        (".", 1),
        ("sound.yaml --ignore unusd-parameter", 2),
    ],
)
def test_check_exit_status(arguments, status):
    assert run("check", *arguments.split()).exit_code == status


def test_check_goes_on_after_a_file_that_cannot_be_read():
    result = run("check", "gone.yaml", "mistyped.yaml", "--format", "json")
    assert result.stderr == "workflow-copilot: cannot read gone.yaml: No such file or directory\n"
    report = json.loads(result.stdout)
    [found] = report["diagnostics"]
    assert (report["passed"], found["file"], found["severity"], found["line"]) == (False, "mistyped.yaml", "error", 8)


def test_users_text_stays_text():
    Path("a,b:c\n.yaml").write_text(workflow(block("a", next_block_label="50%\n::error::\x1b[2J")) + "# \u202e")
    annotation, _totals = run("check", "a,b:c\n.yaml", "--format", "github").stdout.splitlines()
    assert annotation.startswith("::error file=a%2Cb%3Ac\\n.yaml,line=8,endLine=8,col=23,endColumn=")
    assert '"50%25\\n::error::\\u001b[2J"' in annotation
    shown = run("check", "-", stdin="title: \x1b]0;x\x07\n").stdout
    assert "title: \\x1b]0;x\\x07" in shown
    assert all(line.isprintable() for line in shown.split("\n"))


def test_a_secret_is_reported_and_not_shown():
    text = workflow(block("a", "http_request", url="https://example.com", headers={"X-Api-Key": "hunter22"}))
    shown = run("check", "-", stdin=text).stdout
    assert "[literal-secret]" in shown
    assert "X-Api-Key: ********\n" in shown


def test_a_long_line_is_shown_around_the_fault():
    one_line = json.dumps({"description": "日本" * 500, **yaml.safe_load(MISTYPED)}, ensure_ascii=False)
    _, source, carets, _ = run("check", "-", stdin=one_line).stdout.splitlines()
    assert len(source) < 120
    assert source[carets.index("^") :][: carets.count("^")] == '"secnod"'


BUNDLES = {
    "documents": lambda *texts: "# two\n---\n" + "---\n".join(texts),
    "array": lambda *texts: json.dumps([yaml.safe_load(text) for text in texts], indent=2),
    "one line": lambda *texts: json.dumps([yaml.safe_load(text) for text in texts]),
}


@pytest.mark.parametrize("bundle", BUNDLES.values(), ids=BUNDLES)
def test_a_bundle_from_windows_is_checked_and_fixed_in_place(bundle):
    def saved(*texts):
        return bundle(*texts).replace("\n", "\r\n").encode("utf-16")

    Path("all").write_bytes(saved(SOUND, MISTYPED))
    [found] = json.loads(run("check", "all", "--format", "json").stdout)["diagnostics"]
    line = bundle(SOUND, MISTYPED).splitlines()[found["line"] - 1]
    assert line[found["column"] - 1 : found["end_column"] - 1].strip('"') == "secnod"
    fixed = run("check", "all", "--fix")
    assert fixed.exit_code == 0
    assert fixed.stdout.startswith(f"all:{found['line']}: fixed: ")
    assert Path("all").read_bytes() == saved(SOUND, SOUND)
    assert len(json.loads(run("convert", "all").stdout)) == 2
    assert list(yaml.safe_load_all(run("convert", "all", "--to", "workflow").stdout)) == [yaml.safe_load(SOUND)] * 2
    assert run("graph", "all").stdout.count("flowchart TD") == 2


def test_a_zip_export_is_read():
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.write("sound.yaml")
        archive.write("mistyped.yaml")
        archive.writestr("__MACOSX/._sound.yaml", "\0\5")
    shown = run("check", "all.zip").stdout
    assert shown.startswith("all.zip/mistyped.yaml:8:23: error")
    assert shown.endswith("1 error in 2 files.\n")
    assert "cannot write to all.zip/mistyped.yaml" in run("check", "all.zip", "--fix").stderr


def test_fix_on_standard_input_is_a_filter():
    result = run("check", "--fix", "-", stdin=MISTYPED)
    assert (result.exit_code, result.stdout) == (0, SOUND)
    assert "<stdin>:8: fixed" in result.stderr


def test_limits_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("WORKFLOW_COPILOT_MAX_BLOCKS", "1")
    assert "limit of 1 " in run("check", "sound.yaml").stdout
    monkeypatch.setenv("WORKFLOW_COPILOT_MAX_BLOCKS", "many")
    assert "WORKFLOW_COPILOT_MAX_BLOCKS must be a whole number" in run("check", "sound.yaml").stderr


def test_convert_and_back():
    result = run("convert", "mistyped.yaml", "--workflow-id", "w_1")
    assert json.loads(result.stdout)["blocks"][0]["output_parameter"]["workflow_id"] == "w_1"
    assert "fixed" in result.stderr
    back = run("convert", "-", "--to", "workflow", stdin=result.stdout).stdout
    assert (
        yaml.safe_load(back)["workflow_definition"]["blocks"] == yaml.safe_load(SOUND)["workflow_definition"]["blocks"]
    )
    refused = run("convert", "mistyped.yaml", "--repair", "none")
    assert (refused.exit_code, refused.stdout) == (1, "")


def test_diff():
    changed = run("diff", "sound.yaml", "-", stdin=SOUND.replace("wait_sec: 2", "wait_sec: 3"))
    assert (changed.exit_code, changed.stdout) == (1, 'changed block "second": wait_sec\n  wait_sec: 2 -> 3\n')
    restyled = run("diff", "sound.yaml", "-", stdin=json.dumps(yaml.safe_load(SOUND)))
    assert (restyled.exit_code, restyled.stdout) == (0, "")
    assert "\n+    next_block_label: secnod\n" in run("diff", "sound.yaml", "mistyped.yaml", "--format=unified").stdout
    assert "second<br/>removed" in run("diff", "sound.yaml", "unused.yaml", "--format=mermaid").stdout
    added = json.loads(run("diff", "sound.yaml", "unused.yaml", "--format=json").stdout)["changes"][0]
    assert (added["subject"], added["kind"], added["name"]) == ("parameter", "added", "spare")


def test_diff_pairs_the_workflows_of_bundles_by_title():
    other = UNUSED.replace("Test", "Other")
    Path("all").write_text(f"{SOUND}---\n{other}")
    result = run("diff", "all", "-", stdin=f"{other}---\n{MISTYPED}")
    assert result.stdout.splitlines()[:2] == ['Workflow "Test"', 'changed block "first": next_block_label']


@pytest.mark.parametrize("command", [["graph", "-"], ["diff", "sound.yaml", "-"]])
def test_text_that_cannot_be_read_is_not_taken_for_empty(command):
    result = run(*command, stdin="title: [")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "[yaml-syntax]" in result.stderr
