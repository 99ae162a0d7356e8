"""Seeded generators for the property tests. FUZZ_SCALE=100 turns a quick run into a long one."""

import json
import os
import random
import re

import yaml

from tests.support import sound_workflows
from tests.support.sketch import block, parameter

SCALE = int(os.environ.get("FUZZ_SCALE", "1"))
AWKWARD = [
    "", " ", "no", "NO", "on", "~", "null", "0123", "12:30", "1.10", "1e3", "0x_", "2026-01-02", "=", "<<", "- a",
    "a: b", "a #b", "#a", "a,b", "[a]", "{{ a }}", "a?b", "*a", "&a", "!a", "|", ">", "%a", "@a", "it's", 'say "a"',
    "a\nb", "a\nb\n", "a\n\n", "\na", " a\nb", "a \nb", "a\r\nb", "a\tb", "a\\b", "é😀", "\x85", "\u2028", "\ufeff",
    "\x00", "---", "...", "a\n# b\n", "word", "two words",
    "long " * 30,
    "a\n  b\nc\n",
]  # fmt: skip
SCRAPS = [
    "\n", "\n  ", "\t", " ", ": ", "- ", "? ", ",", "[", "]", "{", "}", "{{", "}}", "{%", "%}", "'", '"', "#", " #",
    "&a ", "*a", "<<: ", "!!int ", "!!set ", "! ", "|\n", ">+\n", "---\n", "```\n", "\\", "\r", "\r\n", "\ufeff",
    "\x00", "\ud800", "\x85", "\u2028", "😀", "no", "null", "0x_", ".nan", ".inf", "1_0", "=", "label: a", "[]", "{}",
    "%TAG",
]  # fmt: skip


def seeds(count):
    """One generator for each round. A failure names its round, since the generator's seed is printed."""
    for seed in range(count * SCALE):
        try:
            yield random.Random(seed)
        except GeneratorExit:
            print("seed", seed)
            raise


def scalar(rng):
    return rng.choice([*AWKWARD, 0, 1, -7, 2.5, 1e-07, 1e22, True, False, None, 10**20])


def value(rng, depth=3):
    roll = rng.random()
    if depth == 0 or roll < 0.4:
        return scalar(rng)
    if roll < 0.65:
        return [value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return {
        rng.choice(["a", "b", "c", "d", rng.choice(AWKWARD)]): value(rng, depth - 1) for _ in range(rng.randrange(4))
    }


def containers(data):
    found, todo = [], [data]
    while todo:
        item = todo.pop()
        if isinstance(item, (dict, list)):
            found.append(item)
            todo += item.values() if isinstance(item, dict) else item
    return found


def written(rng, data):
    """Data as text, in one of many styles: JSON, flow, block or mixed, with comments, CRLF and a byte order mark."""
    if rng.random() < 0.2:
        text = json.dumps(data, indent=rng.choice([None, 2, 4]), ensure_ascii=True) + rng.choice(["", "\n"])
        text = re.sub(r"(?<=[ \t\[])(1)(e[-+]\d+)", r"\1.0\2", text)
    else:
        text = _with_comments(rng, _as_yaml(rng, data))
    return rng.choice(["", "", "", "\ufeff"]) + (text.replace("\n", "\r\n") if rng.random() < 0.2 else text)


def _as_yaml(rng, data):
    flow_share = rng.choice([0, 0, 0.2, 1])

    class Dumper(yaml.SafeDumper):
        def increase_indent(self, flow=False, indentless=False, keep=rng.random() < 0.5):  # noqa: B008
            return super().increase_indent(flow, indentless and keep)

    def text(dumper, item):
        style = rng.choice("|>\"'") if rng.random() < (0.7 if "\n" in item else 0.1) else None
        return dumper.represent_scalar("tag:yaml.org,2002:str", item, '"' if re.search("[\x85\u2028]", item) else style)

    Dumper.add_representer(str, text)
    Dumper.add_representer(
        dict, lambda d, item: d.represent_mapping("tag:yaml.org,2002:map", item, rng.random() < flow_share)
    )
    Dumper.add_representer(
        list, lambda d, item: d.represent_sequence("tag:yaml.org,2002:seq", item, rng.random() < flow_share)
    )
    options = {"indent": rng.choice([2, 2, 4]), "width": rng.choice([40, 200]), "explicit_start": rng.random() < 0.1}
    return yaml.dump(data, Dumper=Dumper, sort_keys=False, allow_unicode=True, **options)


def _with_comments(rng, text):
    meaning = yaml.load(text, yaml.CSafeLoader)
    for number in range(rng.randrange(6)):
        lines = text.split("\n")
        at = rng.randrange(len(lines))
        margin = re.match(" *", lines[at])[0]
        lines[at] = rng.choice(
            [f"{lines[at]}  # note{number}", f"{margin}# note{number}\n{lines[at]}", f"\n{lines[at]}"]
        )
        changed = "\n".join(lines).removesuffix("\n" if rng.random() < 0.1 else "")
        try:
            text = changed if yaml.load(changed, yaml.CSafeLoader) == meaning else text
        except yaml.YAMLError:
            continue
    return text


def garbled(rng, text):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice([*SCRAPS, "", "", ""]) + text[at + rng.choice([0, 0, 1, 2, 9]) :]
    return text


def sound(rng):
    """A valid workflow, as data: a plain list, or a graph with nested conditionals and loops."""
    labels = (f"{word}_{number}" for number in range(1000) for word in rng.sample(["open", "read", "pay", "send"], 1))
    linked = rng.random() < 0.7

    def chain(depth, end, explicit):
        """Blocks that run one after another and then go on to `end`, which the last names only if `explicit`."""
        names = [next(labels) for _ in range(rng.randint(1, 3))]
        blocks = []
        for label, following in zip(names, [*names[1:], end], strict=True):
            link = {"next_block_label": following} if linked and following and (explicit or following != end) else {}
            roll = rng.random()
            if depth and roll < 0.2:
                body = chain(depth - 1, None, True)
                blocks.append(block(label, "for_loop", **link, loop_over_parameter_key="rows", loop_blocks=body))
            elif depth and linked and roll < 0.45:
                has_merge = bool(link) and rng.random() < 0.7
                arms = [chain(depth - 1, following, bool(link) and (not has_merge or rng.random() < 0.5)) for _ in "ab"]
                branches = [
                    {"criteria": {"expression": "{{ rows | length > 1 }}"}, "next_block_label": arms[0][0]["label"]},
                    {"is_default": True, "next_block_label": arms[1][0]["label"]},
                ]
                blocks.append(block(label, "conditional", **(link if has_merge else {}), branch_conditions=branches))
                blocks += arms[0] + arms[1]
            else:
                goal = rng.choice(["Go on", "Use {{ rows[0] }}", "First this.\nThen {{ rows | join(', ') }}.\n"])
                blocks.append(block(label, "navigation", **link, navigation_goal=goal, parameter_keys=["rows"]))
        return blocks

    definition = {"parameters": [parameter("rows", [1, 2], "json")], "blocks": chain(2, None, True)}
    if rng.random() < 0.3:
        definition["blocks"].insert(rng.choice([0, len(definition["blocks"])]), block("tidy_up"))
        definition["finally_block_label"] = "tidy_up"
    if rng.random() < 0.5:
        definition["version"] = 2 if linked else 1
    return {"title": "Generated", "workflow_definition": definition}


def blocks_in(data):
    return [item for item in containers(data) if isinstance(item, dict) and "block_type" in item]


def miswired(rng):
    """A workflow whose only faults are in its labels, links, order, version and finally block."""
    data = sound(rng)
    definition, blocks = data["workflow_definition"], blocks_in(data)
    links = [*blocks, *(branch for item in blocks for branch in item.get("branch_conditions", []))]
    for _ in range(rng.choice([1, 1, 2, 4, 12])):
        label, roll = rng.choice(blocks)["label"], rng.random()
        if roll < 0.5:
            rng.choice(links)["next_block_label"] = rng.choice([label, label, label, label[1:], "ghost", ""])
        elif roll < 0.75:
            rng.choice(links).pop("next_block_label", None)
        elif roll < 0.85:
            rng.shuffle(
                rng.choice([definition["blocks"], *(item["loop_blocks"] for item in blocks if "loop_blocks" in item)])
            )
        elif roll < 0.9:
            rng.choice(blocks)["label"] = label
        elif roll < 0.95:
            definition["finally_block_label"] = rng.choice([label, "ghost"])
        else:
            definition["version"] = rng.choice([1, 2])
    return data


def mistyped(rng):
    """A workflow with arbitrary values in arbitrary fields."""
    from workflow_copilot.workflow.format import schema

    data = sound(rng)
    definition = data["workflow_definition"]
    for shapes, items, name in (
        (schema.BLOCK_TYPES, definition["blocks"], {"label": "extra"}),
        (schema.PARAMETER_TYPES, definition["parameters"], {"key": "more"}),
    ):
        shape = rng.choice(list(shapes.values()))
        items.append({**dict.fromkeys(shape.required, "rows"), shape.required[0]: shape.name, **name})
        items[-1] |= {field: value(rng, 2) for field in rng.sample(list(shape.fields)[2:], 1) if rng.random() < 0.7}
    for target, shape in ((data, schema.WORKFLOW), (definition, schema.DEFINITION)):
        if rng.random() < 0.3:
            target[rng.choice(list(shape.fields))] = value(rng, 2)
    for _ in range(rng.randrange(3)):
        target = rng.choice([item for item in containers(data) if item])
        target[rng.choice(list(target)) if isinstance(target, dict) else rng.randrange(len(target))] = value(rng, 2)
    return data


def oddly_valued(rng):
    """A small workflow of any block types, in which a few values are arbitrary but of the type that was there."""
    data = sound_workflows.workflow(rng, rng.randint(1, 2), detail=0.15)
    slots = [
        (item, key)
        for item in containers(data)
        if isinstance(item, dict)
        for key in item
        if not key.endswith(("_type", "label", "blocks", "parameters", "definition")) and key != "key"
    ]
    for item, key in rng.sample(slots, 2):
        while type(new := value(rng, 2)) is not type(item[key]):
            pass
        item[key] = new
    return data


def edit(rng, data, number):
    """An edit that names blocks of `data`, and has no error of its own."""
    blocks = blocks_in(data)
    label, other = rng.choice(blocks)["label"], rng.choice(blocks)["label"]
    place = rng.choice(
        [
            {},
            {"after": other},
            {"after": other},
            {"before": other},
            {"parent": other},
            {"after": other, "branch": rng.randrange(2)},
        ]
    )
    branches = [{"criteria": {"expression": "{{ 1 > 2 }}"}}, {"is_default": True}]
    new = rng.choice(
        [
            block(f"new_{number}"),
            block(f"new_{number}", "conditional", branch_conditions=branches),
            block(
                f"new_{number}",
                "while_loop",
                condition={"expression": "{{ 0 }}"},
                loop_blocks=[block(f"in_{number}"), block(f"on_{number}")],
            ),
        ]
    )
    return rng.choice(
        [
            {"op": "add_block", "block": new, **place},
            {"op": "add_block", "block": new, **place},
            {"op": "move_block", "label": label, **place},
            {"op": "move_block", "label": label, **place},
            {"op": "remove_block", "label": label},
            {"op": "rename_block", "label": label, "new_label": f"renamed_{number}"},
            {"op": "set", "label": label, "field": "model.note", "value": value(rng)},
            {"op": "rename_parameter", "key": "rows", "new_key": f"rows_{number}"},
            {"op": "set_setting", "field": "description", "value": rng.choice(AWKWARD)},
            {"op": "set_setting", "field": "version", "value": 2},
            {
                "op": "set_setting",
                "field": "finally_block_label",
                "value": rng.choice(data["workflow_definition"]["blocks"])["label"],
            },
            {"op": "unset_setting", "field": "finally_block_label"},
        ]
    )
