"""What a workflow's good runs looked like."""

import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass, field

from .profile import Profile

MIN_RUNS = 10


@dataclass(frozen=True)
class Deviation:
    block_label: str
    field_id: str


@dataclass
class Baseline:
    runs: int = 0
    _blocks: dict[str, dict[str, list[str]]] = field(default_factory=dict)

    def observe(self, profile: Profile) -> list[Deviation]:
        if not (deviations := self.compare(profile)):
            self.learn(profile)
        return deviations

    def compare(self, profile: Profile) -> list[Deviation]:
        return [
            Deviation(label, name)
            for label, fields in profile.blocks.items()
            for name, forms in fields.items()
            if self.runs >= MIN_RUNS and (usual := self._blocks.get(label, {}).get(name)) and not {*usual} & {*forms}
        ]

    def learn(self, profile: Profile) -> None:
        self.runs += 1
        for label, fields in profile.blocks.items():
            usual = self._blocks.setdefault(label, {})
            for name, forms in fields.items():
                usual[name] = sorted({*usual.get(name, ()), *forms})

    def accept(self, profile: Profile) -> None:
        self.learn(profile)

    def forget(self, labels: Collection[str]) -> None:
        for label in labels:
            self._blocks.pop(label, None)

    def to_bytes(self) -> bytes:
        return json.dumps([self.runs, self._blocks]).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Baseline":
        return cls(*json.loads(data or b"[]"))


def fingerprint(deviations: list[Deviation]) -> str:
    return "data:" + hashlib.sha256(repr(deviations[0]).encode()).hexdigest()[:32]
