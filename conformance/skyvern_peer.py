"""Asks Skyvern's own code about workflows. Runs in Skyvern's environment: skyvern_judge.py is the other end.

One JSON request a line comes in, and one JSON answer a line goes out. There is no server, database or network.
"""

import asyncio
import gc
import inspect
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
from skyvern.forge.sdk.schemas import credentials  # noqa: E402
from skyvern.forge.sdk.workflow import code_block_safety  # noqa: E402
from skyvern.forge.sdk.workflow.models import block as engine  # noqa: E402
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


async def code_names():
    given = engine.CodeBlock.build_safe_vars()
    names = {**given.pop("__builtins__"), **given, "page": None}
    names = {name: value for name, value in names.items() if not name.startswith("__")}
    methods = {"otp": engine._bind_code_block_otp, "magic_link": engine._bind_code_block_magic_link}
    kinds = (credentials.PasswordCredential, credentials.CreditCardCredential, credentials.SecretCredential)
    return {
        "names": list(names),
        "kept": list({*given, "page"} - engine._LATE_SAFE_GLOBALS),
        "withheld": list(code_block_safety.ALWAYS_DENIED_BUILTINS | code_block_safety.SANDBOX_ONLY_BUILTINS),
        "modules": {name: sorted(vars(value)) for name, value in names.items() if isinstance(value, SimpleNamespace)},
        "coroutines": {name: signature(value) for name, value in names.items() if inspect.iscoroutinefunction(value)},
        "methods": {name: signature(bind("key", None, None)) for name, bind in methods.items()},
        "credential_fields": list({name for kind in kinds for name in kind.model_fields} - {"totp_type"}),
        "refused_attributes": list(code_block_safety.BLOCKED_ATTRS),
    }


def signature(function):
    """Return a function's required, optional and keyword-only parameters, and whether it takes any others."""
    parameters = inspect.signature(function).parameters.values()
    positional = [one for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
    return [
        [one.name for one in positional if one.default is one.empty],
        [one.name for one in positional if one.default is not one.empty],
        [one.name for one in parameters if one.kind is one.KEYWORD_ONLY],
        any(one.kind is one.VAR_KEYWORD for one in parameters),
    ]


async def refuses_code(code):
    try:
        engine.CodeBlock.is_safe_code(code)
        workflows._validate_code_block_error_code_calls(code)
    except Exception:
        return True
    return False


async def main():
    logging.disable()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    copilot.app = SimpleNamespace(WORKFLOW_SERVICE=SERVICE)
    questions = {question.__name__: question for question in (verdict, cpu_seconds, code_names, refuses_code)}
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(await questions[name](*arguments)), file=ANSWERS, flush=True)


asyncio.run(main())
