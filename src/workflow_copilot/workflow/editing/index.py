"""Looks up the blocks of a workflow while a batch of edits changes it."""

import re
from collections import defaultdict
from collections.abc import Iterable

from ..model.parts import Block, Part, Scope, Workflow
from ..wording import advice, nearest, quote
from .operations import InvalidEdit

_WORD = re.compile(r"\w+")


class BlockIndex:
    """Finds blocks by label and by the names that they mention, and stays current as they change.

    An edit therefore costs what it touches, and not the size of the workflow.
    """

    def __init__(self, workflow: Workflow) -> None:
        self._workflow = workflow
        self._by_label = defaultdict[str, list[Block]](list)
        self._by_word = defaultdict[str, dict[Block, None]](dict)
        self._unread: dict[Block, None] = {}
        self.add(workflow.blocks)

    def add(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            self._by_label[block.label].append(block)
            self._unread[block] = None

    def remove(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            self._by_label[block.label].remove(block)

    def changed(self, part: Part) -> None:
        if part.block:
            self._unread[part.block] = None

    def __contains__(self, block: Block) -> bool:
        return block in self.labelled(block.label)

    def labelled(self, label: str) -> list[Block]:
        return self._by_label.get(label, [])

    def in_scope(self, scope: Scope, label: str | None) -> Block | None:
        return next((block for block in self.labelled(label) if block.scope is scope), None) if label else None

    def find(self, name: str) -> Block:
        """Find the block that an edit names. `b#2` is the second labelled b, and `#1` the first with no label."""
        found = self.labelled(name) if name else []
        if not found and (numbered := re.fullmatch(r"(.*)#([1-9][0-9]{0,5})", name)):
            found = self.labelled(numbered[1])[int(numbered[2]) - 1 :][:1]
        if len(found) > 1:
            raise InvalidEdit(
                f"{len(found)} blocks are labelled {quote(name)}; "
                f"name one as {quote(name + '#1')} or {quote(name + '#2')}"
            )
        if not found:
            labels = [label for label, blocks in self._by_label.items() if label and blocks]
            unlabelled = '; the first block without a label is "#1"' if self.labelled("") else ""
            raise InvalidEdit(f"there is no block {quote(name)}{advice(nearest(name, labels), labels, 40)}{unlabelled}")
        return found[0]

    def mentioning(self, *names: str) -> list[Block]:
        """Return the blocks whose fields mention one of these names. It uses a word index, so may return extras."""
        for block in self._unread:
            texts = [self._workflow.target(link) or "" for link in block.links]
            todo = [value for key, value in block.data.items() if key != "loop_blocks"]
            while todo:
                value = todo.pop()
                if isinstance(value, (dict, list)):
                    todo += [*value, *value.values()] if isinstance(value, dict) else value
                elif isinstance(value, str):
                    texts.append(value)
            for word in set(_WORD.findall(" ".join(texts))):
                self._by_word[word][block] = None
        self._unread.clear()
        found: dict[Block, None] = {}
        for name in names:
            word = _WORD.search(name)
            found |= self._by_word.get(word[0], {}) if word else dict.fromkeys(self._workflow.top.walk())
        return [block for block in found if block in self]

    def links_to(self, scope: Scope, label: str) -> list[Part]:
        blocks = [block for block in self.mentioning(label) if block.scope is scope] if label else []
        return [link for block in blocks for link in block.links if self._workflow.target(link) == label]

    def scopes_linking_to(self, label: str) -> list[Scope]:
        scopes = dict.fromkeys(block.scope for block in self.mentioning(label))
        return [scope for scope in scopes if self.links_to(scope, label)]
