import re

import pytest

from workflow_copilot.workflow.format.schema import BLOCK_TYPES, PARAMETER_TYPES
from workflow_copilot.workflow.views.guide import COMMON_BLOCKS, COMMON_PARAMETERS, describe, format_guide, topics


def test_the_guide_names_every_type_and_topic_and_has_the_required_fields_of_the_common_types():
    guide = format_guide()
    assert {*BLOCK_TYPES, *PARAMETER_TYPES, *topics()} - {"output"} <= set(re.findall(r"\w+", guide))
    for name in (*COMMON_BLOCKS, *COMMON_PARAMETERS):
        assert all(f"{field}*" in guide for field in (BLOCK_TYPES | PARAMETER_TYPES)[name].required)


def test_one_call_describes_several_names_and_each_topic_once():
    text = describe(["for_loop", "while_loop", "loops", "templates", "lops", "wait"])
    assert re.findall(r"^(?:Block type|Topic|There is no type or topic) \W?(\w+)", text, re.MULTILINE) == [
        *("for_loop", "while_loop", "lops", "wait"),
        *("loops", "templates"),
    ]
    assert 'did you mean "loops"?' in text


@pytest.mark.parametrize("name", [*BLOCK_TYPES, *PARAMETER_TYPES])
def test_describe_has_every_field(name):
    assert all(f"- {field}: " in describe([name]) for field in (BLOCK_TYPES | PARAMETER_TYPES)[name].fields)


def test_describe_gives_types_defaults_choices_rules_and_output():
    text = describe(["web_search"])
    assert "- query: text; required; rendered as a template" in text
    assert '- provider: one of auto, google, exa; default "auto"' in text
    assert "- num_results: a whole number from 1 to 100; default 10" in text
    assert "no_match_error_code needs prompt" in text
    assert "- wait_sec: a whole number from 1 to 1800\n" in describe(["wait"])
    assert "    - expression: text; required" in describe(["conditional"])
    assert "status_code" in describe(["http_request"])
    assert "- finally_block_label: text" in describe(["settings"])
    assert describe(["navigaton"]) == 'There is no type or topic "navigaton"; did you mean "navigation"?'
