"""Gives a run the page on which its code ended, from a test's recorder or from the block that keeps the last page."""

from workflow_copilot.browser import tokens
from workflow_copilot.browser.chain import STAMP, Chain, RecordedPage, Source
from workflow_copilot.json_input import Json
from workflow_copilot.skyvern import page as html_pages
from workflow_copilot.skyvern.capture import pages
from workflow_copilot.skyvern.capture.messages import SECRET, messages_of
from workflow_copilot.skyvern.last_page import MAX_PAGE_CHARS
from workflow_copilot.skyvern.run_json import MAX_PASSWORD_CHARS, MAX_PASSWORDS, TEXT_CHARS, walk
from workflow_copilot.skyvern.task_v2 import TASK_V2
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.workflow.model.blocks import TASK_TYPES
from workflow_copilot.workflow.secrets.redact import REDACTED


def add_to_run(run: Run, blocks: list[Json], failed_index: int | None) -> None:
    """Add the passwords that code typed and, unless a model used the browser after the code, the page."""
    if not any(map(messages_of, blocks)):
        return
    typed = (text[:MAX_PASSWORD_CHARS] for block in blocks for text in pages.typed_passwords(block))
    run.typed_passwords[:] = list(dict.fromkeys([*run.typed_passwords, *typed]))[-MAX_PASSWORDS:]
    if (page := _last_page(blocks, failed_index)) is None:
        return
    html = html_pages.shorten(_as_seen(page), MAX_PAGE_CHARS)
    # Random tokens would give the same run another hash each time that it is fetched.
    chain = Chain(source=Source.FAILURE, pages=(page.model_copy(update={"html": html}),))
    hidden = tokens.hide_secrets(chain, run.typed_passwords).pages[0]
    run.page_html, url = (SECRET.sub(REDACTED, tokens.TOKEN.sub(REDACTED, text)) for text in (hidden.html, hidden.url))
    if failed_index is not None:
        run.page.url, run.page.url_may_be_earlier = url[:TEXT_CHARS], False
        run.page.title = html_pages.title_of(run.page_html)


def page_of_failure(timeline: list[Json], label: str) -> RecordedPage | None:
    """Return the whole page that a run kept after this block had ended it, if that is a code block."""
    blocks = [block for block, _ in walk(timeline)]
    executions = [block for block in blocks if block.get("label") == label and block.get("block_type") == "code"]
    if not executions or (page := _kept_page(blocks)) is None or page.missing:
        return None
    return page.model_copy(update={"block": label, "execution": len(executions) - 1})


def _kept_page(blocks: list[Json]) -> RecordedPage | None:
    return next(filter(None, map(pages.kept_page, blocks)), None)


def _last_page(blocks: list[Json], failed_index: int | None) -> RecordedPage | None:
    for block in reversed(blocks if failed_index is None else blocks[: failed_index + 1]):
        if block.get("block_type") in (*TASK_TYPES, TASK_V2):
            break
        if block.get("block_type") == "code" and not pages.kept_page(block):
            if page := pages.last_page(block):
                return page
            if block.get("actions"):
                return _kept_page(blocks)
    return None


def _as_seen(page: RecordedPage) -> str:
    """Return a page's HTML with what was not visible marked as hidden, since it has no styles to say so."""
    from lxml import etree  # Only workers need it.

    from workflow_copilot.browser.dom import parse

    if page.visible is None:
        return page.html
    if not len(root := parse(page.html)):
        return ""
    visible, shown = set(page.visible), {root}
    for element in reversed(list(root.iter("*"))):
        if element.attrib.pop(STAMP, None) in visible or element in shown:
            shown.update([element, element.getparent()])
        elif element.tag not in ("head", "title"):
            element.set("hidden", "")
    return str(etree.tostring(root, encoding="unicode", method="html"))
