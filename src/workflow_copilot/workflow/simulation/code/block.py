"""Executes a code block: renders its templates, runs its Python in the sandbox if it can, and records the output."""

from collections.abc import Iterable
from typing import Any

from ...format.schema import Style
from ...model.code import syntax
from ...model.code.faults import UNUSABLE_DESCRIPTION, Inputs, is_usable_description
from ...model.code.given_names import BROWSER_NAMES
from ...model.last_page import is_keeper
from ...model.parts import Block
from ...model.references import listed_keys
from ...wording import quote
from ..acting import end_as_given, meets_demands
from ..page_driver import PageDriver
from ..run import CannotRender, SimulatedRun, unknown_error_message
from ..steps import Step
from ..unknown import Unknown, unknowns_in
from ..world import NO_OUTPUT, Result, Status
from .failures import sure_failure_of
from .program import Refused, program_of
from .sandbox import Raised, Returned, Undecided, execute

_FILE_KEYS = ("downloaded_files", "downloaded_file_urls", "downloaded_file_artifact_ids")


def run_code_block(run: SimulatedRun, block: Block, step: Step) -> None:
    try:
        fields = run.render_fields(block, step, but=("code", "data_schema", "error_code_mapping"))
        written = syntax.without_comments(block.text("code"))
        fields["code"] = run.render_value(block, step, ("code",), written, Style.TEXT, {})
        if not meets_demands(run, block, step, fields):
            return
    except CannotRender:
        step.can_continue = False
        raise
    ending = _evaluate(run, block, fields["code"])
    answer = run.ask(block, step, fields, is_computed=isinstance(ending, (Returned, Raised)))
    if isinstance(answer, PageDriver) and ending is None:
        ending = _evaluate_on_pages(run, block, step, fields["code"], answer)
    is_computed = isinstance(ending, (Returned, Raised))
    is_given = isinstance(answer, Result) and not answer.assumed
    code = fields["code"] if isinstance(fields["code"], str) else written
    if not (is_computed or is_given) and (failure := sure_failure_of(code, Inputs.of(run.workflow, block))):
        step.assumed = "its code does not fail sooner" if failure.line else ""
        _fail(run, block, step, failure.reason, failure.error_code, failure.message)
    elif isinstance(answer, Result):
        _take_result(run, block, step, fields, answer)
    elif isinstance(ending, Returned):
        _keep_changes(run, block, step, ending.changed)
        run.record(block, step, run.variables.redact_secrets(_with_files(ending.value, ending.files)))
    elif isinstance(ending, Raised):
        _keep_changes(run, block, step, ending.changed)
        _fail(run, block, step, ending.reason, ending.error_code, ending.reason)
        if ending.quotes_playwright and step.output is not NO_OUTPUT:
            run.record(block, step, Unknown(unknown_error_message(block).reason))
        elif ending.is_playwrights:
            end_as_given(run, block, step, fields, Result(status=Status.FAILED, reason=ending.reason))
    elif ending is None:
        step.assumed = "its code, which uses the browser, succeeds"
        run.record(block, step, Unknown(f"{block} uses the browser, and no result is given for it"))
    else:
        if isinstance(ending, Undecided):
            run.doubt(step, ending.reason)
        else:
            run.may_fail(step, f"its code was not run, since {ending.reason}")
        run.record(block, step, Unknown(f"the result of {block} is not known, since {ending.reason}"))


def _evaluate(run: SimulatedRun, block: Block, code: str | Unknown) -> Returned | Raised | Undecided | Unknown | None:
    """Run a block's rendered code. Returns None if it needs the browser, and Unknown if it needs an unknown value."""
    if is_keeper(block):  # It changes nothing on the page, and catches every error.
        return Returned(None, {})
    values = run.variables.values
    keys = tuple(listed_keys(block))
    if isinstance(code, Unknown):
        return code if BROWSER_NAMES.isdisjoint(syntax.words(block.text("code"))) else None
    try:
        program = program_of(code, keys, has_unknowns=any(unknowns_in([values[key] for key in keys])))
    except Refused as refusal:
        return Raised(str(refusal))
    if program.uses_browser:
        return None
    if (file := _downloaded_input(run, program.inputs)) is not None:
        return file
    for key, credential in Inputs.of(run.workflow, block).credentials:
        # Each field of a credential is a variable too, and may hide a parameter.
        has_field = any(map(credential.may_have, syntax.words(code)))
        if isinstance(values[key], Unknown) and (has_field or (credential.is_open and program.missing_names)):
            return Unknown(values[key].reason)
    if not run.runs_code:
        return Unknown("running code is switched off")
    return execute(program, {key: values[key] for key in program.inputs}, _today(run))


def _evaluate_on_pages(
    run: SimulatedRun, block: Block, step: Step, code: str | Unknown, driver: PageDriver
) -> Returned | Raised | Undecided:
    """Run code that uses the browser. Unknown data leaves it undecided, since the page is then left half done."""
    # These take time to import, and most simulations have no browser.
    from .page_objects import page_inputs
    from .page_session import PageCode, execute_on_pages

    if isinstance(code, Unknown):
        if code.is_secret:
            return Undecided("a template puts a secret in its code, where Skyvern may give only a placeholder")
        return Undecided(f"its code was not run, since {code.reason}")
    if not run.runs_code:
        return Undecided("running code is switched off")
    inputs = page_inputs(Inputs.of(run.workflow, block), run.variables.values, code)
    inputs |= {key: file for key in inputs if (file := _downloaded_input(run, [key])) is not None}
    ending, step.assumed = execute_on_pages(
        PageCode(code, block.text("code"), inputs, _today(run), run.deadline), driver
    )
    return ending


def _downloaded_input(run: SimulatedRun, keys: Iterable[str]) -> Unknown | None:
    for parameter in filter(None, map(run.workflow.by_key.get, keys)):
        if parameter.text("workflow_parameter_type") == "file_url":
            return Unknown(f"Skyvern downloads {parameter} for it")
    return None


def _today(run: SimulatedRun) -> str:
    today = run.variables.values["current_date"]
    return today if isinstance(today, str) else ""


def _keep_changes(run: SimulatedRun, block: Block, step: Step, changed: dict[str, Any]) -> None:
    """Copy the code's in-place changes to its inputs into the run's variables, since in Skyvern they are shared."""
    for key, value in changed.items():
        run.variables.values[key] = value
        loops_over_it = any(loop.text("loop_over_parameter_key") == key for loop in block.loops)
        if loops_over_it or run.variables.is_shared(key):
            run.doubt(step, f"its code changes {quote(key)} in place, which a loop or context parameter also holds")


def _take_result(run: SimulatedRun, block: Block, step: Step, fields: dict[str, Any], result: Result) -> None:
    if result.output is not NO_OUTPUT:
        run.record(block, step, result.output)
    elif result.status is Status.COMPLETED:
        run.record(block, step, Unknown(f"no output is given for {block}"))
    else:
        end_as_given(run, block, step, fields, result)


def _with_files(output: Any, files: list[Any] | Unknown | None) -> Any:
    """Fill or drop the fields about downloaded files in an output. Skyvern lets only a real download fill them."""
    if files is not None:
        fields = output if isinstance(output, dict) else {} if output is None else {"value": output}
        made = Unknown("Skyvern makes the address and the id of a downloaded file")
        urls = [file.get("url", made) for file in files] if isinstance(files, list) else made
        return fields | dict.fromkeys(_FILE_KEYS, made) | {"downloaded_files": files, "downloaded_file_urls": urls}
    if not isinstance(output, dict):
        return output
    return {key: value for key, value in output.items() if key not in _FILE_KEYS or not value}


def _fail(run: SimulatedRun, block: Block, step: Step, reason: str, error_code: str, message: str | None) -> None:
    """Fail a step whose code raised. Only a declared error code leaves an output, and keeps its `message`."""
    description = next((text for code, text in step.error_codes if isinstance(code, str) and code == error_code), None)
    if not (isinstance(description, str) and is_usable_description(description)):
        unknown = description or [code for code, _ in step.error_codes]
        if error_code and any(unknowns_in(unknown)):
            run.record(block, step, Unknown(f"the error codes of {block} depend on an unknown value"))
        elif error_code:
            code = quote(error_code)
            fault = f"no error_code_mapping has {code}" if description is None else f"{code} has {UNUSABLE_DESCRIPTION}"
            reason = f"{fault}, so Skyvern drops it and its reason ({reason})"
        step.fail(reason)
        return
    step.fail(message or reason)
    reasoning = message or unknown_error_message(block)
    error = {"error_code": error_code, "reasoning": reasoning, "confidence_float": 1.0}
    output = {
        "status": "failed",
        "failure_reason": reasoning,
        "errors": [error | {"error_type": "USER_DEFINED_ERROR"}],
        "failure_category": [{"category": error_code, "confidence_float": 1.0, "reasoning": reasoning}],
        "declared_error_code": error_code,
    }
    run.record(block, step, output)
