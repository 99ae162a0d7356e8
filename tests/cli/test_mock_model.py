"""`mock-model` with scripts that are wrong. tests/scripts/test_demo.py runs it with one that is right."""

import pytest
from typer.testing import CliRunner

from workflow_copilot.cli.commands import mock_model


@pytest.mark.parametrize(
    ("script", "flags", "named"),
    [
        ("- txet: Hello", [], "steps.0.txet"),
        ("- fault: fire", [], "'reset'"),
        ("steps: [", [], "line 1"),
        ("Hello", [], "its top level"),
        ("[]", ["--listen", "nowhere"], "HOST:PORT"),
    ],
)
def test_mock_model_names_what_is_wrong(tmp_path, script, flags, named):
    (tmp_path / "script.yaml").write_text(script)
    result = CliRunner().invoke(mock_model.app, [str(tmp_path / "script.yaml"), *flags])
    assert result.exit_code == 2 and named in result.stderr and result.stderr.count("\n") == 1
