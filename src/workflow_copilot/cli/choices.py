"""The values that the commands' flags choose between."""

from enum import StrEnum


class CheckFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    GITHUB = "github"


class FailOn(StrEnum):
    ERROR = "error"
    WARNING = "warning"


class ConvertTo(StrEnum):
    DEFINITION = "definition"
    WORKFLOW = "workflow"


class Repairs(StrEnum):
    NONE = "none"
    SAFE = "safe"
    BEST_EFFORT = "best-effort"


class DiffFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    UNIFIED = "unified"
    MERMAID = "mermaid"


class TestFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    JUNIT = "junit"
    GITHUB = "github"
