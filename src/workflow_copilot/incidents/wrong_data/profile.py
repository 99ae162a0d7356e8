"""Reduces a run to the forms of its values."""

import hashlib
import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from workflow_copilot.v1.activity_pb2 import Run, RunStatus
from workflow_copilot.workflow.secrets.redact import parse


@dataclass
class Profile:
    blocks: dict[str, dict[str, list[str]]] = field(default_factory=dict)

    def with_fallbacks(self, labels: Collection[str]) -> "Profile":
        return Profile() if labels else self

    def to_bytes(self) -> bytes:
        return json.dumps(self.blocks).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Profile":
        return cls(json.loads(data or b"{}"))


def profile_of(run: Run, fell_back: Collection[str] = ()) -> Profile:
    profile = Profile()
    for block in run.blocks:
        fields = profile.blocks.setdefault(block.label, {})
        _add(fields, "", parse(block.output))
        fields["status"] = [RunStatus.Name(block.status)]
    return profile.with_fallbacks(fell_back)


def _add(fields: dict[str, list[str]], path: str, value: object) -> None:
    if isinstance(value, dict):
        for key, item in value.items():
            _add(fields, hashlib.sha256(ascii((path, key)).encode()).hexdigest()[:8], item)
    elif isinstance(value, list) and value:
        for item in value[:20]:
            _add(fields, path, item)
    else:
        form = re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", str(value)))[:6]
        fields[path] = sorted({*fields.get(path, ()), form})
