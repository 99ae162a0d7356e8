"""This package holds all knowledge of Skyvern's workflow format. It does no I/O and imports nothing else of the
project.

To check a text, `document` parses it into data with positions, `model` finds its blocks, parameters, links and names,
and `checks` runs the rules. To change a text, `editing` and `repairs` change a copy of the data, which
`document.splice` writes back. `conversion` and `stored_form` translate to and from the shape that Skyvern stores.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .checks.check import Report, check
from .checks.read import read_workflow
from .checks.rules import RULE_NAMES
from .conversion import Conversion, convert
from .diagnostics import Diagnostic, Severity, new_errors
from .document.bundle import Document, split_bundle
from .document.source import Source, SourceError, load
from .limits import Limits
from .model.parts import Form
from .repairs import Repair, RepairMode, repair
from .stored_form.from_stored import ExportError, export
from .text import WorkflowText
from .views.block_graph import BlockEdge, BlockNode, EdgeKind, block_nodes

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
    "Report",
    "Severity",
    "Source",
    "SourceError",
    "WorkflowText",
    "apply_edits",
    "block_nodes",
    "check",
    "convert",
    "export",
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
