"""Ways to damage a sound workflow. Some results are still fine: Skyvern is the judge of which."""

import copy
import random
import re
from collections.abc import Callable

from tests.support.sound_workflows import Data, as_text, every_block

ODD_VALUES: list[object] = [None, "", " ", "text", "2", "yes", "{{ items }}", "{{ oops", 0, -1, 1, 2.0, 2.5, 10**6]
ODD_VALUES += [True, False, [], ["items"], [1], [None], {}, {"a": "b"}, {"a": 1}, {"type": 5}]
ODD_NAMES = ["two words", "2nd", "a__b", "end_", "café", "class", "current_value", "items", "a-b", "", "_x"]


def damaged(rng: random.Random, document: Data) -> str:
    """The text of a copy with one to three faults."""
    document = copy.deepcopy(document)
    if rng.random() < 0.15:
        return rng.choice(TEXT_FAULTS)(rng, as_text(rng, document))
    definition = document["workflow_definition"]
    # Picked first, since one fault may wreck the structure that the next would have to search.
    blocks, parameters = list(every_block(definition["blocks"])), list(definition["parameters"])
    site = Site(rng, document, blocks, parameters)
    for fault in rng.choices(FAULTS, k=rng.choice([1, 1, 1, 2, 3])):
        fault(site)
    return as_text(rng, document)


class Site:
    """The parts of one workflow, to pick from."""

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


def mistype_link(site: Site) -> None:
    site.link()["next_block_label"] = site.rng.choice([site.label()[1:], site.label().upper(), "nowhere"])


def rewire(site: Site) -> None:
    site.link()["next_block_label"] = site.label()


def cut_link(site: Site) -> None:
    site.link().pop("next_block_label", None)


def shuffle(site: Site) -> None:
    site.rng.shuffle(site.rng.choice(site.lists))


def drop_block(site: Site) -> None:
    if blocks := site.rng.choice(site.lists):
        blocks.pop(site.rng.randrange(len(blocks)))


def rename_block(site: Site) -> None:
    site.block()["label"] = site.rng.choice([site.label(), site.rng.choice(ODD_NAMES)])


def rename_parameter(site: Site) -> None:
    site.rng.choice(site.parameters)["key"] = site.rng.choice([*ODD_NAMES, f"{site.label()}_output"])


def change_finally(site: Site) -> None:
    site.definition["finally_block_label"] = site.rng.choice([site.label(), site.label(), "nowhere"])


def change_version(site: Site) -> None:
    site.definition["version"] = site.rng.choice([0, 1, 2, 3, None])


def change_type(site: Site) -> None:
    other = str(site.block().get("block_type"))
    site.block()["block_type"] = site.rng.choice([other, other.upper(), "browser_task", "click"])


def change_keys(site: Site) -> None:
    site.block()["parameter_keys"] = [site.rng.choice(["missing", site.label(), f"{site.label()}_output"])]


def drop_field(site: Site) -> None:
    mapping, name = site.field()
    mapping.pop(name, None)


def odd_value(site: Site) -> None:
    mapping, name = site.field()
    mapping[name] = copy.deepcopy(site.rng.choice(ODD_VALUES))


def odd_default(site: Site) -> None:
    site.rng.choice(site.parameters)["default_value"] = copy.deepcopy(site.rng.choice(ODD_VALUES))


def borrow_field(site: Site) -> None:
    mapping, name = site.field()
    if name not in ("workflow_definition", "blocks", "loop_blocks"):
        site.block()[name] = copy.deepcopy(mapping.get(name))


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


FAULTS: list[Callable[[Site], None]] = [
    *(mistype_link, rewire, rewire, cut_link, shuffle, drop_block, rename_block, rename_parameter, change_finally),
    *(change_version, change_type, change_keys, drop_field, drop_field, odd_default, borrow_field, *[odd_value] * 5),
]
TEXT_FAULTS: list[Callable[[random.Random, str], str]] = [
    unquote,
    spoil_line,
    lambda _rng, text: f"```yaml\n{text}\n```\n",
    lambda rng, text: text[: rng.randrange(len(text))],
]
