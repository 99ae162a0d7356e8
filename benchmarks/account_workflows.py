"""Generates the workflows of an account: chains of the commonest blocks, with the runs that Skyvern would record."""

import random

from tests.support import skyvern as fake

FEWEST_BLOCKS, MOST_BLOCKS = 2, 18
NOUNS = ["invoice", "order", "claim", "policy", "receipt", "vendor", "shipment", "permit", "payment", "quote"]
VERBS = ["open", "find", "check", "download", "approve", "compare", "update", "submit"]
TYPES = ["navigation", "navigation", "extraction", "extraction", "action", "goto_url", "http_request", "wait"]


def workflow(rng: random.Random, number: int, count: int = 0) -> dict:
    site, key = f"https://{rng.choice(NOUNS)}{number}.example", f"{rng.choice(NOUNS)}_id"
    count = count or rng.randint(FEWEST_BLOCKS, MOST_BLOCKS)
    blocks = [
        _block(rng, "navigation" if index == 0 else rng.choice(TYPES), index, site, key) for index in range(count)
    ]
    blocks[0]["url"] = site
    parameter = {"parameter_type": "workflow", "key": key, "workflow_parameter_type": "string", "default_value": "A1"}
    return {
        "title": f"{rng.choice(VERBS).title()} each {rng.choice(NOUNS)} of customer {number}",
        "description": _prose(rng),
        "workflow_definition": {"parameters": [parameter], "blocks": blocks},
    }


def timeline(document: dict) -> list[dict]:
    """Return the timeline of a run in which every block completed."""
    blocks = reversed(document["workflow_definition"]["blocks"])
    return [fake.entry(block["label"], block_type=block["block_type"], output=_output(block)) for block in blocks]


def _block(rng: random.Random, kind: str, index: int, site: str, key: str) -> dict:
    goal, noun = f"{_prose(rng)} Use number {{{{ {key} }}}}.", rng.choice(NOUNS)
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in rng.sample(NOUNS, 3)}}
    fields = {
        "navigation": {"navigation_goal": goal, "parameter_keys": [key]},
        "extraction": {"data_extraction_goal": goal, "data_schema": schema},
        "action": {"navigation_goal": goal},
        "goto_url": {"url": f"{site}/{noun}s/{{{{ {key} }}}}"},
        "http_request": {"method": "GET", "url": f"{site}/api/{noun}s/{{{{ {key} }}}}"},
        "wait": {"wait_sec": rng.randint(1, 30)},
    }
    return {"block_type": kind, "label": f"{rng.choice(VERBS)}_{noun}_{index}", **fields[kind]}


def _prose(rng: random.Random) -> str:
    steps = (f"{rng.choice(VERBS).title()} the {rng.choice(NOUNS)} of {rng.randint(2000, 2030)}." for _ in range(3))
    return " ".join(steps)


def _output(block: dict) -> dict:
    if block["block_type"] == "http_request":
        return {"status_code": 200, "body": {"total": 12}, "headers": {}}
    if block["block_type"] == "wait":
        return {"success": True}
    names = block.get("data_schema", {}).get("properties")
    return {"status": "completed", "extracted_information": names and {name: f"{name} 12" for name in names}}
