"""Renders runs and incidents as short, redacted text for the model, with the failure first. This runs in workers.

Any part of a run may come from a web page. So each value is written as a JSON string, where it cannot pose as another
block, and callers mark the whole text as untrusted with `llm.section`. A `workflows` argument holds the texts whose
secrets must be redacted.
"""

import json
from collections import Counter
from collections.abc import Mapping

from google.protobuf.json_format import MessageToDict

from workflow_copilot.browser.chain import unpack
from workflow_copilot.runs.fallbacks import code_that_fell_back
from workflow_copilot.runs.record import WENT_WRONG, failed_block, lacks_failed_page, status_name
from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.skyvern import page as pages
from workflow_copilot.skyvern.page import Page, fit
from workflow_copilot.text import clip, plural
from workflow_copilot.v1.activity_pb2 import BlockRun, Incident, PageAction, Run
from workflow_copilot.workflow.checks.read import read_or_empty
from workflow_copilot.workflow.compare.lines import unified_diff
from workflow_copilot.workflow.secrets.in_workflow import Secrets
from workflow_copilot.workflow.text import WorkflowText, redactor_for

BLOCKS_CHARS = 14_000
ACTIONS_CHARS = 4000
PAGE_CHARS = 8000
LINE_CHARS = 400
MAX_HITS = 40

MAX_LISTED_PAGES = 30
NO_FAILED_PAGE = (
    "The page on which the code failed was not kept, so do not guess at what is on it. A test run captures it. "
    "If the workflow has no block that keeps its last page, the edit keep_last_page adds one for later runs."
)
FELL_BACK = (
    "A fallback then did its work, and recorded the site as it was in this run: read_pages shows those pages, and "
    "replay_runs tries changed code on them."
)
MAX_FALLBACKS = 3

DIFF_CHARS = 6000
_INCIDENT_FIELDS = (
    "kind",
    "run_count",
    "first_time",
    "last_time",
    "sample_run_ids",
    "last_good_run_id",
    "version_change",
    "shape_changes",
    "failure_category",
)


def overview(run: Run, workflows: list[WorkflowText]) -> str:
    """Render a run: its error, the block that failed, the other blocks, its last actions and its page."""
    redactor = _redactor_of(run, workflows)
    facts = {
        "run_id": redactor.show(run.run_id, 200),
        "status": status_name(run.status),
        "error": redactor.show(run.error, 2000),
        "webhook_not_delivered": redactor.show(run.webhook_error, 500),
        "inputs": redactor.show_data(run.inputs_json, 1500),
    }
    parts = [_json(facts)]
    if failed := failed_block(run):
        parts += ["The block that failed:", _json(_describe(failed, redactor, 2000))]
    for code in code_that_fell_back(run)[:MAX_FALLBACKS]:
        parts += ["The code that failed:", _json(_describe(code, redactor, 2000)), FELL_BACK]
    if run.anomalies:
        parts.append("What is wrong with its data:")
        parts += [
            _json({"block": redactor.show(one.block_label, 200), "found": redactor.show(one.description, 600)})
            for one in run.anomalies
        ]

    # A loop's body is shown once: its last failure, or else its last pass.
    counts = Counter(block.label for block in run.blocks)
    shown = {block.label: block for block in run.blocks}
    shown |= {block.label: block for block in run.blocks if block.status in WENT_WRONG}
    if failed and counts[failed.label] == 1:
        del shown[failed.label]
    chars = max(100, min(500, BLOCKS_CHARS // (len(shown) or 1) - 150))
    latest_first = (
        _json(_describe(block, redactor, chars) | ({"executions": counts[label]} if counts[label] > 1 else {}))
        for label, block in reversed(shown.items())
    )
    if lines := fit(latest_first, BLOCKS_CHARS):
        left_out = f", without the first {len(shown) - len(lines):,}" if len(lines) < len(shown) else ""
        parts += [f"{'Other blocks' if failed else 'Blocks'}, oldest first{left_out}:", *reversed(lines)]

    if lines := fit((_json(_action(action, redactor)) for action in reversed(run.page.actions)), ACTIONS_CHARS):
        parts += ["The last actions that the failed block tried, oldest first:", *reversed(lines)]
    if where := _json(_page_location(run, redactor)).removesuffix("{}"):
        parts += ["The page:", where]
    return "\n".join(parts + [NO_FAILED_PAGE] * lacks_failed_page(run) + _elements(_page(run, redactor)))


def list_pages(run: Run, workflows: list[WorkflowText], packed: bytes) -> str:
    """List the pages of a run's packed chain, by their numbers."""
    redactor, chain = _redactor_of(run, workflows), unpack(packed)
    lines = [
        _json(
            {"page": number, "block": redactor.show(page.block, 200), "address": redactor.show(page.url, 200)}
            | {"title": redactor.show(pages.title_of(page.html), 100), "not_recorded": page.missing}
        )
        for number, page in enumerate(chain.pages[:MAX_LISTED_PAGES], 1)
    ]
    return "\n".join(lines + [f"There are {len(chain.pages):,} in all."] * (len(chain.pages) > len(lines)))


def live_page(run: Run, workflows: list[WorkflowText], http_status: int, blocked_writes: int) -> str:
    """Render a web page that the model asked to open. `run` holds only that page."""
    redactor = _redactor_of(run, workflows)
    facts = _page_location(run, redactor) | {"http_status": http_status}
    parts = [_json(facts), *_elements(_page(run, redactor))]
    if blocked_writes:
        parts.append(f"It may be incomplete: {plural(blocked_writes, 'request')} other than GET had to be blocked.")
    return "\n".join(parts)


def execution(run: Run, workflows: list[WorkflowText], label: str, index: int | None) -> str:
    """Render one execution of a block at length: by default its last failure, or else its last execution."""
    found = [block for block in run.blocks if block.label == label]
    if not found or (index or 0) >= len(found):
        return f"The block {label!r} has {plural(len(found), 'execution')} in this run."
    failures = [position for position, block in enumerate(found) if block.status in WENT_WRONG]
    if index is None:
        index = failures[-1] if failures else len(found) - 1
    redactor, block = _redactor_of(run, workflows, found[index]), found[index]
    facts = {"index": index, "executions": len(found), "failed_at": failures[:50]}
    return _json(facts | _describe(block, redactor, 6000) | {"output": redactor.show(block.output, 16_000)})


def search_page(run: Run, workflows: list[WorkflowText], query: str) -> str:
    """List the lines of a run's page that match a query. It is redacted first, so a query cannot probe for secrets."""
    page, wanted = _page(run, _redactor_of(run, workflows)).lines, " ".join(query.lower().split())
    if not page:
        no_page = "Skyvern has no page of this run. It keeps them, for a time, where a model drives the browser."
        return NO_FAILED_PAGE if lacks_failed_page(run) else no_page
    hits = [index for index, line in enumerate(page) if wanted in line.lower()]
    lines = []
    for index in sorted({near for hit in hits[:MAX_HITS] for near in range(max(hit - 1, 0), min(hit + 2, len(page)))}):
        start = max(page[index].lower().find(wanted) - LINE_CHARS // 2, 0)
        lines.append(f"{index + 1}: {'…' if start else ''}{clip(page[index][start:], LINE_CHARS)}")
    count = f"{len(hits):,} of the page's {plural(len(page), 'line')} match"
    return "\n".join([count + (f"; these are the first {MAX_HITS}." if hits[MAX_HITS:] else "."), *lines])


def failure_of(run: Run, workflows: list[WorkflowText]) -> tuple[str, str]:
    """Return why a test did not complete, and the label of the block at fault."""
    block = failed_block(run)
    reason = run.error or (block.failure_reason if block else "") or "Skyvern gave no reason"
    error = f"The test run ended as {status_name(run.status)}: {_redactor_of(run, workflows).show(reason, 1000)}"
    return error, clip(block.label, 200) if block else ""


def _redactor_of(run: Run, workflows: list[WorkflowText], *more: BlockRun) -> RunRedactor:
    # A token that one block fetched often appears in the next with no name that marks it as a secret.
    blocks = [*run.blocks[:20], *run.blocks[-20:], *more]
    return RunRedactor(run, redactor_for(workflows), [block.output for block in blocks])


def _describe(block: BlockRun, redactor: RunRedactor, chars: int) -> dict[str, object]:
    return {
        "label": redactor.show(block.label, 200),
        "type": redactor.show(block.block_type, 50),
        "status": status_name(block.status),
        "inside": redactor.show(block.parent_label, 200),
        "failure_reason": redactor.show(block.failure_reason, chars),
        "output": redactor.show_data(block.output, chars),
    }


def _action(action: PageAction, redactor: RunRedactor) -> dict[str, object]:
    return {field.name: redactor.show(text, 300) for field, text in action.ListFields()}


def _page_location(run: Run, redactor: RunRedactor) -> dict[str, object]:
    address = "address_before_the_last_action" if run.page.url_may_be_earlier else "address"
    return {
        address: redactor.show(run.page.url, 500),
        "title": redactor.show(run.page.title, 300),
        "title_and_elements_are_from_the_earlier_block": redactor.show(run.page.earlier_block_label, 200),
    }


def _page(run: Run, redactor: RunRedactor) -> Page:
    """Parse and redact a run's page. Its parts are redacted together, so a secret found in one is removed from all."""
    page = pages.read(run.page_html)
    text = "\n\f\n".join("\n".join(part) for part in (page.lines, page.notices, page.fields))
    return Page(*(list(filter(None, part.splitlines())) for part in redactor.text(text).split("\f")))


def _elements(page: Page) -> list[str]:
    """Render a page's first lines and, if that is not all of it, the notices and forms from further down."""
    lines = fit((clip(line, PAGE_CHARS // 4) for line in page.lines), PAGE_CHARS)
    if len(lines) == len(page.lines):
        return ["The page's visible elements:", *lines] if lines else []
    count = f"the first {len(lines):,} of {len(page.lines):,}"
    parts, shown = [f"The page's visible elements ({count}; search_page finds the rest):", *lines], set(lines)
    for name, further in (("Alerts, dialogs and form errors", page.notices), ("Forms and controls", page.fields)):
        if kept := fit((clip(line, LINE_CHARS) for line in further if line not in shown), PAGE_CHARS * 3 // 8):
            parts += [f"{name} further down:", *kept]
            shown.update(kept)
    return parts


def _json(facts: Mapping[str, object]) -> str:
    return json.dumps({name: value for name, value in facts.items() if value not in ("", [])}, ensure_ascii=False)


def missing_labels(labels: set[str], text: str) -> set[str]:
    """Return the labels that the workflow's text lacks, or none if the text has no readable blocks."""
    present = {block.label for block in read_or_empty(text).blocks}
    return labels - present if present else set()


def incident_overview(incident: Incident, good_text: str | None, failed_text: str | None) -> str:
    """Render an incident, with a diff from the text of its last good run to that of its failure if both are known."""
    fields = MessageToDict(incident, preserving_proto_field_name=True)
    parts = [json.dumps({name: fields[name] for name in _INCIDENT_FIELDS if name in fields}, ensure_ascii=False)]
    if good_text and failed_text and (diff := unified_diff(Secrets(good_text).redacted, Secrets(failed_text).redacted)):
        parts += ["From the version of the last good run to the version that failed:", clip(diff, DIFF_CHARS)]
    return "\n".join(parts)


def run_line(header: Run) -> str:
    """Render a run's header as one line. The error is left out, since redacting it takes the whole run."""
    facts = {
        "run_id": header.run_id,
        "status": status_name(header.status),
        "ended": header.end_time.ToJsonString() if header.HasField("end_time") else "",
        "version": header.workflow_version,
        "failed_block": header.failed_block_label,
        "code_that_fell_back": list(header.fell_back_block_labels),
        "wrong_data": bool(header.anomalies),
        "webhook_not_delivered": bool(header.webhook_error),
        "test": header.copilot_test,
    }
    return json.dumps({name: value for name, value in facts.items() if value}, ensure_ascii=False)
