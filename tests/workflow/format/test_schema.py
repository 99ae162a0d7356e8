import re

from workflow_copilot.workflow.format.schema import BLOCK_TYPES, DEFINITION, WORKFLOW, Role


def test_no_field_that_is_named_like_an_address_escapes_the_check_for_new_hosts():
    without_role = [
        (shape.name, name)
        for shape in (WORKFLOW, DEFINITION, *BLOCK_TYPES.values())
        for name, field in shape.fields.items()
        if re.search(r"(url|uri|host|endpoint|domain)s?$", name) and Role.ADDRESS not in field.roles
    ]
    assert without_role == []
