"""Lists the emails, prompts and triggered runs of a simulation, beside those of the real run."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from conformance.simulation.engine import RealRun
from conformance.testbed import Json
from workflow_copilot.workflow.simulation.steps import Step
from workflow_copilot.workflow.simulation.unknown import Unknown
from workflow_copilot.workflow.simulation.world import Status

_RUN_ID = re.compile(r"\s*- Workflow Run ID: \w+$")
_AFTER_A_BODY = re.compile(r"\n\nKindly visit \S+\n\n")
_AFTER_INSTRUCTIONS = "\n\nTo interact with the browser session"
_AFTER_A_PROMPT = "\n\nPlease respond to the prompt above"
_NO_ACCOUNT = re.compile("no Google account is connected|^Reconnect the|^No Gmail account|search is not configured")
_WITH_AN_ACCOUNT = ("email_inbox", "google_sheets_read", "google_sheets_write", "web_search")
_MARK = re.compile(r"Question [0-9a-f]{12}\.")


def pairs(steps: list[Step], real: RealRun) -> Iterator[tuple[str, list[Any], list[Any]]]:
    """Yield each kind of delivery, with the real ones and those of the simulated steps."""
    acted = [step for step in steps if step.fields is not None and not step.unknown]
    mailed = [
        _simulated_email(step)
        for step in acted
        if step.block_type == "human_interaction"
        or (step.block_type == "send_email" and step.status is Status.COMPLETED)
    ]
    yield "email", list(map(_real_email, real.emails)), mailed
    prompts = [one["prompt"].rpartition(_AFTER_A_PROMPT)[0] for one in real.prompts if _MARK.match(one["prompt"])]
    yield "prompt", prompts, [step.fields["prompt"] for step in acted if step.block_type == "text_prompt"]
    payloads = [step.fields.get("payload") or {} for step in acted if step.block_type == "workflow_trigger"]
    yield "child", real.children, payloads
    # These blocks always fail here, so what tells is whether they get as far as asking for their account.
    blocks = [block for block in real.blocks if not block["block_type"].endswith("_loop")]
    asking = [block["label"] for block in blocks if _NO_ACCOUNT.search(block["failure_reason"] or "")]
    ours = [one for one in acted if one.block_type in _WITH_AN_ACCOUNT or one.fields.get("transport") == "gmail"]
    yield "request for an account", asking, [step.label for step in ours]


def _real_email(email: Json) -> Json:
    body, *instructions = _AFTER_A_BODY.split(email["body"].partition(_AFTER_INSTRUCTIONS)[0])
    texts = [text.rstrip("\n") for text in (body, *instructions)]
    return {"recipients": email["recipients"], "subject": _RUN_ID.sub("", email["subject"]).strip(), "texts": texts}


def _simulated_email(step: Step) -> Json:
    fields = step.fields
    names = ("body", "instructions") if step.block_type == "human_interaction" else ("body",)
    texts = [fields.get(name, Unknown("Skyvern has a stock text for it")) for name in names]
    return {
        "recipients": _if_known(fields["recipients"], lambda all_: re.findall(r"[^,;\s]+", ",".join(all_))),
        "subject": _if_known(fields["subject"], lambda text: text.replace("\n", "").strip()),
        "texts": [_if_known(text, lambda text: text.rstrip("\n")) for text in texts],
    }


def _if_known(value: Any, tidy: Callable[[Any], Any]) -> Any:
    """Drop what sending an email drops: separators, and the line ends in a subject or at the end of a text."""
    return tidy(value) if isinstance(value, (str, list)) else value
