"""Writes a run as a case that carries the run's pages. It reads users' texts, so call it in a worker."""

from itertools import pairwise
from typing import Any

from workflow_copilot.browser.chain import Chain, RecordedPage, Source, without_executions
from workflow_copilot.browser.tokens import TOKEN
from workflow_copilot.proof.cases import page_files
from workflow_copilot.proof.cases.failure_page import code_hashes
from workflow_copilot.proof.cases.page_files import stand_in_for
from workflow_copilot.proof.pages import partial_runs
from workflow_copilot.proof.replay.as_case import as_case, case_data
from workflow_copilot.proof.replay.record import CannotReplay, parameters_of
from workflow_copilot.v1.activity_pb2 import Run, RunStatus
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.model.parts import Workflow
from workflow_copilot.workflow.model.shapes import EXTRACTED
from workflow_copilot.workflow.secrets.redact import REDACTED, repeats_of
from workflow_copilot.workflow.simulation.cases.editing import cases_text, follow_renames
from workflow_copilot.workflow.simulation.cases.judging import OPTIONAL_IN_PATH
from workflow_copilot.workflow.simulation.cases.reading import is_a_failure
from workflow_copilot.workflow.simulation.unknown import leaves


def case_with_pages(
    run: Run,
    packed: bytes,
    text: WorkflowText,
    name: str,
    pages_name: str,
    *,
    as_it_ran: bool = False,
    that_ran: WorkflowText | None = None,
) -> tuple[str, bytes]:
    """Return a cases file with a run's case for `text`, and its compressed pages. Raises CannotReplay or PagesError.

    `packed` is the run's chain, in which the run's secrets are hidden already. If it is empty, so are the pages.
    """
    if run.anomalies and not as_it_ran:
        raise CannotReplay(
            f"Its data looks wrong, and the case would expect that data. {run.anomalies[0].description} Take a good "
            "run. If the data is right, accept it in its incident first, or use add-case --as-it-ran."
        )
    # A test may have held back its writes, or stopped early. Its case expects nothing of what it did not do.
    stops_early = run.copilot_test and partial_runs.complete(run, (that_ran or text).workflow_or_empty)
    if not packed and stops_early:
        raise CannotReplay("It is a test that stopped early, and left no pages.")
    if not packed:
        return as_case(run, text, name, as_it_ran=as_it_ran, that_ran=that_ran), b""
    chain = page_files.read(packed)
    # Code may have replaced the run's blocks since. The case is then written for the text that ran, and fits both.
    written_for = that_ran if that_ran and _has_other_blocks(chain, that_ran, text) else text
    workflow = written_for.workflow
    secrets = _typed_secrets(chain, parameters_of(run, workflow)) | text.secrets.redactor.values
    case = case_data(run, written_for, name, as_it_ran=as_it_ran, that_ran=that_ran, secrets=secrets)
    chain = _without(chain, secrets)
    expect, results = case.pop("expect"), case.get("blocks", {})
    if "parameters" in case:
        case["parameters"] = _with_stand_ins(case["parameters"], "", chain)
    if run.status == RunStatus.RUN_STATUS_COMPLETED and not as_it_ran:
        chain = _without_rescued_code(chain, workflow, results)
    if path := expect.pop("path", None):
        outputs = _data_to_expect(chain, workflow, results, path, [] if stops_early else expect.get("requests", []))
        expect |= {"path": [label for label in path if workflow.by_label[label].type not in OPTIONAL_IN_PATH]}
        expect = {"outcome": "completed"} if stops_early else expect
        expect |= {"outputs": outputs} if outputs else {}
    _drop_results_of_code(chain, workflow, results)
    if "screenshot" not in f"{written_for.text} {expect}":
        _drop_screenshots(results)
    awaits_fix = chain.source is Source.FAILURE and not as_it_ran
    case |= {"pages": pages_name, "code_that_ran": awaits_fix and code_hashes(that_ran or text), "expect": expect}
    cases = cases_text([{key: value for key, value in case.items() if value or key == "retries"}])
    return follow_renames(cases, workflow, text.workflow, text.limits), page_files.compress(page_files.as_text(chain))


def _has_other_blocks(chain: Chain, that_ran: WorkflowText, text: WorkflowText) -> bool:
    def types(one: WorkflowText) -> list[str | None]:
        blocks = one.workflow_or_empty.by_label
        return [blocks[page.block].type if page.block in blocks else None for page in chain.pages]

    return types(that_ran) != types(text) and not that_ran.errors_except_form


def _typed_secrets(chain: Chain, parameters: dict[str, Any]) -> set[str]:
    """Find the parameters' values that the pages show to be secret, as by a password field, whatever their keys are."""
    typed = {token for page in chain.pages for action in page.actions for token in TOKEN.findall(action.value)}
    sources = {chain.secrets.get(token) for token in typed}
    return {value for path, value in leaves(parameters) if path in sources}


def _without(chain: Chain, secrets: set[str]) -> Chain:
    """Remove more secrets from a chain. The service may not know those of the user's file."""
    redact = repeats_of(secrets).redact

    def clean(page: RecordedPage) -> RecordedPage:
        texts = {name: redact(text) for name in ("url", "goto", "html", "styles") if (text := getattr(page, name))}
        actions = (
            action.model_copy(update={"value": redact(action.value), "download": redact(action.download)})
            for action in page.actions
        )
        return page.model_copy(update={**texts, "actions": tuple(actions)})

    return chain.model_copy(update={"pages": tuple(map(clean, chain.pages))})


def _with_stand_ins(value: Any, path: str, chain: Chain) -> Any:
    """Give each masked parameter a made-up value of its own, so that code which types the wrong secret fails."""
    if isinstance(value, dict):
        return {key: _with_stand_ins(item, f"{path}{key}.", chain) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_stand_ins(item, f"{path}{index}.", chain) for index, item in enumerate(value)]
    if not isinstance(value, str) or REDACTED not in value:
        return value
    if value == REDACTED:
        on_pages = [token for token, source in chain.secrets.items() if f"{source}." == path]
    else:  # An address with a token in it, for example.
        used = (one for page in chain.pages for one in (page.goto, *(action.value for action in page.actions)))
        on_pages = [one for one in used if TOKEN.sub(REDACTED, one) == value]
    return TOKEN.sub(lambda token: stand_in_for(token[0]), on_pages[0]) if on_pages else value


def _without_rescued_code(chain: Chain, workflow: Workflow, results: dict[str, Any]) -> Chain:
    """Forget code that failed, if a fallback then began afresh. The code must then work on the fallback's pages."""
    rescued = {
        page.block
        for page, following in pairwise(chain.pages)
        if page.missing and following.html and following.goto == following.url
        if is_a_failure(results.get(page.block)) and workflow.by_label[page.block].type == "code"
    }
    for label in rescued:
        del results[label]
    return without_executions(chain, {(page.block, page.execution) for page in chain.pages if page.block in rescued})[0]


def _data_to_expect(
    chain: Chain, workflow: Workflow, results: dict[str, Any], path: list[str], requests: list[dict[str, Any]]
) -> dict[str, Any]:
    """Choose the outputs to expect: what the run read from its pages, unless an expected request has some of it."""
    senders = [index for index, label in enumerate(path) if workflow.by_label[label].type == "http_request"]
    recorded, outputs = {page.block for page in chain.pages if page.html}, {}
    last_runs = {label: index for index, label in enumerate(path) if label in recorded and label in results}
    for label, last_run in last_runs.items():
        output = _listed(results[label])[-1].get("output")
        if workflow.by_label[label].type != "code":
            output = {EXTRACTED: output[EXTRACTED]} if isinstance(output, dict) and output.get(EXTRACTED) else None
        elif isinstance(output, dict):
            output = {key: item for key, item in output.items() if not key.startswith("downloaded_file")}
        later = [sent.get("body") for index, sent in zip(senders, requests, strict=False) if index > last_run]
        sent_on = {text for _, text in leaves(later)}
        is_sent_on = any(text in sent for _, text in leaves(output) if text for sent in sent_on)
        if output and not is_sent_on and REDACTED not in str(output):
            outputs[label] = output
    return outputs


def _drop_results_of_code(chain: Chain, workflow: Workflow, results: dict[str, Any]) -> None:
    """Remove the result of each code block that worked and left pages, since the case runs its code."""
    for label in results.keys() & {page.block for page in chain.pages if page.html and chain.source != Source.FAILURE}:
        if workflow.by_label[label].type == "code" and not any(map(is_a_failure, _listed(results[label]))):
            del results[label]


def _drop_screenshots(results: dict[str, Any]) -> None:
    """Remove the addresses of a task's screenshots, which are most of its output and often signed."""
    for result in (one for listed in results.values() for one in _listed(listed)):
        if isinstance(output := result.get("output"), dict) and "task_id" in output:
            result["output"] = {key: value for key, value in output.items() if "screenshot" not in key}


def _listed(results: Any) -> list[dict[str, Any]]:
    return results if isinstance(results, list) else [results]
