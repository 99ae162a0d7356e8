"""A secret is redacted from a run even if only another version of the workflow marks it as a secret."""

import json

from tests.support.account import failing
from tests.support.turns import DONE, WORKFLOW, send, told
from workflow_copilot.workflow import load

SECRET = "plum orchard seven"


async def test_the_model_is_not_shown_a_secret_of_a_version_that_only_skyvern_had(account, model):
    edited = load(WORKFLOW) | {"extra_http_headers": {"X-Password": SECRET}}
    account.skyvern.save(edited, account.skyvern_id)
    run_id = account.run(failing(f"The site refused {SECRET} today"))
    model.play(DONE)
    await send(account.service, workflow_id=account.workflow_id, run_id=run_id)
    assert "The site refused __MASKED_" in told(model.requests[0])
    assert SECRET not in json.dumps(model.requests)
