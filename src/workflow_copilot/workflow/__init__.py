"""Everything that knows Skyvern's workflow format. It does no I/O, and imports nothing else of the project.

Reading:    source (text to positioned data) -> model (blocks, parameters) -> graph, analysis -> rules -> checking
Changing:   editing and repairs change a copy of the data; splice writes it back into the text
Converting: conversion and converted go to Skyvern's stored shape; exporting comes back from it
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .bundle import Document, split_bundle
from .checking import Report, check, read_workflow
from .conversion import BlockEdge, BlockNode, Conversion, EdgeKind, block_nodes, convert
from .diagnostics import Diagnostic, Severity, new_errors
from .exporting import ExportError, export
from .limits import Limits
from .model import Form
from .repairs import Repair, Repaired, RepairMode, repair
from .rules import RULE_NAMES
from .secrets import Secret, find_secrets
from .source import Source, SourceError, load

if TYPE_CHECKING:
    from .editing import Edit, EditError, apply_edits, parse_edits

__all__ = [
    "RULE_NAMES",
    "BlockEdge",
    "BlockNode",
    "Conversion",
    "Diagnostic",
    "Document",
    "EdgeKind",
    "Edit",
    "EditError",
    "ExportError",
    "Form",
    "Limits",
    "Repair",
    "RepairMode",
    "Repaired",
    "Report",
    "Secret",
    "Severity",
    "Source",
    "SourceError",
    "apply_edits",
    "block_nodes",
    "check",
    "convert",
    "export",
    "find_secrets",
    "load",
    "new_errors",
    "parse_edits",
    "read_workflow",
    "repair",
    "split_bundle",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # Edits need pydantic, which takes longer to import than a check takes to run.
        if name in ("Edit", "EditError", "apply_edits", "parse_edits"):
            return getattr(import_module(".editing", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
