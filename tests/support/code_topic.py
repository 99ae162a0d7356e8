"""A workflow made of the examples that the model gets from `describe` for code blocks."""

import re

from tests.support.sketch import block, parameter, workflow
from workflow_copilot.workflow.views.guide import topics

KEYS = {"sign_in": ["login"], "read": ["customer"], "export": [], "send": ["receipt"]}
"""A label for each example, in their order, with the keys that it needs."""


def examples_as_workflow(site, credential_id, *more_blocks):
    examples = re.findall(r"```python\n(.*?)```", topics()["code"].text, re.DOTALL)
    blocks = [
        block(label, "code", code=code, parameter_keys=keys, error_code_mapping={"NO_INVOICES": "None is listed"})
        for (label, keys), code in zip(KEYS.items(), examples, strict=True)
    ]
    parameters = [
        {"parameter_type": "credential", "key": "login", "credential_id": credential_id},
        parameter("customer", "Acme"),
        parameter("receipt", f"{site}/receipt.txt", "file_url"),
    ]
    return workflow(block("open", "goto_url", url=f"{site}/"), *blocks, *more_blocks, parameters=parameters)
