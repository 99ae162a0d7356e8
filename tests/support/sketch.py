"""Small workflows, written in a line or two."""

import yaml

from workflow_copilot.workflow import check, load

ENDLESS = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
"""A template that takes hours to render."""


def block(label, block_type="wait", **fields):
    return {"block_type": block_type, "label": label, **({"wait_sec": 1} if block_type == "wait" else {}), **fields}


def loop(label, over, *blocks, **fields):
    return block(label, "for_loop", loop_variable_reference=over, loop_blocks=list(blocks), **fields)


def fork(label, expression, then, otherwise, **fields):
    branches = [
        {"criteria": {"expression": expression}, "next_block_label": then},
        {"is_default": True, "next_block_label": otherwise},
    ]
    return block(label, "conditional", branch_conditions=branches, **fields)


def parameter(key, default=None, kind="string"):
    written = {"parameter_type": "workflow", "key": key, "workflow_parameter_type": kind}
    return written if default is None else {**written, "default_value": default}


def workflow(*blocks, parameters=(), last=None, **settings):
    definition = {"parameters": list(parameters), "blocks": list(blocks)}
    definition |= {"finally_block_label": last} if last else {}
    document = {"title": "Test", **settings, "workflow_definition": definition}
    return yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)


def findings(text, rule="", **options):
    """A sketch's diagnostics. To be short, it may leave out its first page's url, unless `rule` is the one on that."""
    return [found for found in check(text, **options).diagnostics if found.rule != "no-page" or rule == "no-page"]


def wired(sketch, last=None):
    """Version 2 blocks from words: `a>b` is a link, and `c?x,y>m` a conditional with two branches and a merge point."""
    blocks = []
    for word in sketch.split():
        head, _, following = word.partition(">")
        label, _, branches = head.partition("?")
        link = {"next_block_label": following} if following else {}
        targets = [target or None for target in branches.split(",")]
        blocks.append(fork(label, "{{ 1 }}", *targets, **link) if branches else block(label, **link))
    return workflow(*blocks, last=last).replace("workflow_definition:\n", "workflow_definition:\n  version: 2\n")


def sketch_of(text):
    words = []
    for item in load(text)["workflow_definition"]["blocks"]:
        branches = ",".join(branch.get("next_block_label") or "" for branch in item.get("branch_conditions", []))
        words.append(
            f"{item['label']}{'?' * bool(branches)}{branches}>{item.get('next_block_label') or ''}".rstrip(">")
        )
    return " ".join(words)
