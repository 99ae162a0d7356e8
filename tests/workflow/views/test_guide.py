import pytest

from workflow_copilot.workflow.format.schema import BLOCK_TYPES, PARAMETER_TYPES
from workflow_copilot.workflow.views.guide import describe, format_guide


def test_the_guide_is_short_and_has_every_type_with_its_required_fields():
    guide = format_guide()
    assert len(guide) < 8000
    for name, shape in (BLOCK_TYPES | PARAMETER_TYPES).items():
        assert f"\n- {name}: " in guide
        assert all(f"{field}*" in guide for field in shape.required)


@pytest.mark.parametrize("name", [*BLOCK_TYPES, *PARAMETER_TYPES])
def test_describe_has_every_field(name):
    assert all(f"- {field}: " in describe(name) for field in (BLOCK_TYPES | PARAMETER_TYPES)[name].fields)


def test_describe_gives_types_defaults_choices_rules_and_output():
    text = describe("web_search")
    assert "- query: text; required; rendered as a template" in text
    assert '- provider: one of auto, google, exa; default "auto"' in text
    assert "- num_results: a whole number from 1 to 100; default 10" in text
    assert "no_match_error_code needs prompt" in text
    assert "- wait_sec: a whole number from 1 to 1800\n" in describe("wait")
    assert "    - expression: text; required" in describe("conditional")
    assert "status_code" in describe("http_request")
    assert "- finally_block_label: text" in describe("settings")
    assert describe("navigaton") == 'There is no type "navigaton"; did you mean "navigation"?'
