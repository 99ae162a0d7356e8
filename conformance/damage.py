"""Ways to damage a sound workflow at random. Some results are still valid; Skyvern decides which."""

import copy
import random
import re
from collections.abc import Callable

from tests.support.sound_workflows import Data, as_text, every_block

ODD_VALUES: list[object] = [None, "", " ", "text", "2", "yes", "{{ items }}", "{{ oops", 0, -1, 1, 2.0, 2.5, 10**6]
ODD_VALUES += [True, False, [], ["items"], [1], [None], {}, {"a": "b"}, {"a": 1}, {"type": 5}]
ODD_NAMES = ["two words", "2nd", "a__b", "end_", "café", "class", "current_value", "items", "a-b", "", "_x"]


def damaged(rng: random.Random, document: Data) -> str:
    """Return the text of a copy of the workflow that has one to three faults."""
    document = copy.deepcopy(document)
    if rng.random() < 0.15:
        return rng.choice(TEXT_FAULTS)(rng, as_text(rng, document))
    definition = document["workflow_definition"]
    # Picked first, since one fault may wreck the structure that the next would have to search.
    blocks, parameters = list(every_block(definition["blocks"])), list(definition["parameters"])
    parts = Parts(rng, document, blocks, parameters)
    for fault in rng.choices(FAULTS, k=rng.choice([1, 1, 1, 2, 3])):
        fault(parts)
    return as_text(rng, document)


class Parts:
    """The blocks, parameters, links and fields of one workflow, from which a fault picks at random."""

    def __init__(self, rng: random.Random, document: Data, blocks: list[Data], parameters: list[Data]) -> None:
        self.rng, self.blocks, self.parameters = rng, blocks, parameters
        self.definition = document["workflow_definition"]
        self.labels = [block["label"] for block in blocks]
        self.lists = [self.definition["blocks"], *(block["loop_blocks"] for block in blocks if "loop_blocks" in block)]
        self.branches = [branch for block in blocks for branch in block.get("branch_conditions", [])]
        self.mappings = [document, self.definition, *blocks * 3, *parameters, *self.branches]

    def block(self) -> Data:
        return self.rng.choice(self.blocks)

    def link(self) -> Data:
        return self.rng.choice(self.blocks + self.branches)

    def label(self) -> str:
        return str(self.rng.choice(self.labels))

    def field(self) -> tuple[Data, str]:
        mapping = self.rng.choice(self.mappings)
        return mapping, self.rng.choice(list(mapping) or ["label"])


def mistype_link(parts: Parts) -> None:
    parts.link()["next_block_label"] = parts.rng.choice([parts.label()[1:], parts.label().upper(), "nowhere"])


def rewire(parts: Parts) -> None:
    parts.link()["next_block_label"] = parts.label()


def cut_link(parts: Parts) -> None:
    parts.link().pop("next_block_label", None)


def shuffle(parts: Parts) -> None:
    parts.rng.shuffle(parts.rng.choice(parts.lists))


def drop_block(parts: Parts) -> None:
    if blocks := parts.rng.choice(parts.lists):
        blocks.pop(parts.rng.randrange(len(blocks)))


def rename_block(parts: Parts) -> None:
    parts.block()["label"] = parts.rng.choice([parts.label(), parts.rng.choice(ODD_NAMES)])


def rename_parameter(parts: Parts) -> None:
    parts.rng.choice(parts.parameters)["key"] = parts.rng.choice([*ODD_NAMES, f"{parts.label()}_output"])


def change_finally(parts: Parts) -> None:
    parts.definition["finally_block_label"] = parts.rng.choice([parts.label(), parts.label(), "nowhere"])


def change_version(parts: Parts) -> None:
    parts.definition["version"] = parts.rng.choice([0, 1, 2, 3, None])


def change_type(parts: Parts) -> None:
    other = str(parts.block().get("block_type"))
    parts.block()["block_type"] = parts.rng.choice([other, other.upper(), "browser_task", "click"])


def change_keys(parts: Parts) -> None:
    parts.block()["parameter_keys"] = [parts.rng.choice(["missing", parts.label(), f"{parts.label()}_output"])]


def drop_field(parts: Parts) -> None:
    mapping, name = parts.field()
    mapping.pop(name, None)


def odd_value(parts: Parts) -> None:
    mapping, name = parts.field()
    mapping[name] = copy.deepcopy(parts.rng.choice(ODD_VALUES))


def odd_default(parts: Parts) -> None:
    parts.rng.choice(parts.parameters)["default_value"] = copy.deepcopy(parts.rng.choice(ODD_VALUES))


def borrow_field(parts: Parts) -> None:
    mapping, name = parts.field()
    if name not in ("workflow_definition", "blocks", "loop_blocks"):
        parts.block()[name] = copy.deepcopy(mapping.get(name))


def unquote(rng: random.Random, text: str) -> str:
    quoted = list(re.finditer(r"'[^'\n]*'|\"[^\"\n]*\"", text))
    if not quoted:
        return text
    found = rng.choice(quoted)
    return text[: found.start()] + found[0][1:-1] + text[found.end() :]


def spoil_line(rng: random.Random, text: str) -> str:
    lines = text.splitlines(keepends=True)
    at = rng.randrange(len(lines))
    lines[at] = rng.choice(["", lines[at] * 2, f" {lines[at]}", lines[at].replace("  ", "\t")])
    return "".join(lines)


FAULTS: list[Callable[[Parts], None]] = [
    mistype_link, rewire, rewire, cut_link, shuffle, drop_block, rename_block, rename_parameter, change_finally,
    change_version, change_type, change_keys, drop_field, drop_field, odd_default, borrow_field, *[odd_value] * 5,
]  # fmt: skip
TEXT_FAULTS: list[Callable[[random.Random, str], str]] = [
    unquote,
    spoil_line,
    lambda _rng, text: f"```yaml\n{text}\n```\n",
    lambda rng, text: text[: rng.randrange(len(text))],
]
