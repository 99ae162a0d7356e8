"""Asks Skyvern's own code about workflows. Runs in Skyvern's environment: skyvern_judge.py is the other end.

One JSON request a line comes in, and one JSON answer a line goes out. There is no server, database or network.
"""

import asyncio
import gc
import json
import logging
import os
import sys
import time
from types import SimpleNamespace


def stay_offline(event, _arguments):
    if event in {"socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"}:
        raise OSError("the conformance peer does not use the network")


sys.addaudithook(stay_offline)
ANSWERS = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)  # Skyvern logs to standard output.

import structlog  # noqa: E402
from skyvern.exceptions import WorkflowNotFound  # noqa: E402
from skyvern.forge.sdk.copilot import workflow_yaml as copilot  # noqa: E402
from skyvern.forge.sdk.workflow.service import WorkflowService  # noqa: E402
from skyvern.forge.sdk.workflow.workflow_definition_converter import convert_workflow_definition  # noqa: E402
from skyvern.schemas import workflows  # noqa: E402
from skyvern.utils.yaml_loader import safe_load_no_dates  # noqa: E402

WORKFLOW_ID = "w_conformance"


class EmptyService(WorkflowService):
    """Skyvern's service with no stored workflows, in which every credential id exists."""

    def __init__(self):
        pass

    async def _validate_credential_ids(self, *_args, **_kwargs):
        return None

    async def get_workflow_by_permanent_id(self, workflow_permanent_id, **_kwargs):
        raise WorkflowNotFound(workflow_permanent_id=workflow_permanent_id)


SERVICE = EmptyService()


async def create(text, *, as_text):
    """Take the steps of POST /v1/workflows. A workflow sent as text has its labels and keys renamed first."""
    document = safe_load_no_dates(text)
    if as_text:
        document = workflows.sanitize_workflow_yaml_with_references(document)
    request = workflows.WorkflowCreateYAMLRequest.model_validate(document)
    definition = convert_workflow_definition(request.workflow_definition, WORKFLOW_ID)
    await SERVICE._validate_and_normalize_credential_rotation_parameters(definition.parameters, None)
    definition.validate()
    for check in (
        SERVICE.validate_workflow_block_graph,
        SERVICE._validate_payload_templates,
        SERVICE._validate_code_block_templates,
        SERVICE._validate_block_engines,
    ):
        check(definition)
    return definition


def plan_run(definition):
    """Build each graph that a run would. These can fail for a workflow that saved."""

    def plan_loops(blocks):
        for block in blocks:
            if body := getattr(block, "loop_blocks", None):
                block._build_loop_graph(body)
                plan_loops(body)

    main = definition.blocks
    if label := definition.finally_block_label:
        main = SERVICE._strip_finally_block_references(main, label)
    if not main:
        raise ValueError("a run needs at least one block")
    if definition.version > 1:
        SERVICE._build_workflow_graph(main)
    plan_loops(definition.blocks)


async def verdict(text, as_text):
    try:
        definition = await create(text, as_text=as_text)
        plan_run(definition)
    except Exception as refusal:
        return {"refusal": f"{type(refusal).__name__}: {refusal}"[:1000]}
    return {"definition": definition.model_dump(mode="json")}


async def cpu_seconds(text, path):
    sys.setrecursionlimit(50_000)  # The copilot recurses along a chain, and would overflow near 500 blocks.
    gc.collect()
    gc.freeze()  # Collecting Skyvern's many imports is no part of a conversion.
    started = time.process_time()
    if path == "copilot":
        await copilot._process_workflow_yaml(WORKFLOW_ID, "wpid_conformance", "o_conformance", text)
    else:
        await create(text, as_text=True)
    return time.process_time() - started


async def main():
    logging.disable()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    copilot.app = SimpleNamespace(WORKFLOW_SERVICE=SERVICE)
    questions = {"verdict": verdict, "cpu_seconds": cpu_seconds}
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(await questions[name](*arguments)), file=ANSWERS, flush=True)


asyncio.run(main())
