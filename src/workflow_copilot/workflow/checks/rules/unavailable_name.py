import ast
import sys
from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import LOOP_VARIABLES, RUN_VARIABLES
from ...model.analysis import Analysis, Finding
from ...model.python_code import free_names, words
from ...model.references import listed_keys
from ...wording import quote
from ..rule import rule

# Skyvern's own helpers grow with each release, so only names that are known to be absent are reported.
_BUILT_INS = (
    "open input eval exec compile format exit quit getattr setattr delattr vars globals locals type super "
    "staticmethod classmethod property BaseException SystemExit KeyboardInterrupt"
)
_MODULES = {*sys.stdlib_module_names, "requests", "httpx"} - {"asyncio", "datetime", "html", "json", "re"}
_REASONS = {
    **dict.fromkeys(_MODULES, "which is not among its modules: asyncio, datetime, html, json and re"),
    **dict.fromkeys(_BUILT_INS.split(), "which Skyvern leaves out of Python's built-ins"),
    **{name: f"which only templates can see; write {{{{ {name} }}}}" for name in LOOP_VARIABLES | RUN_VARIABLES},
}


@rule("unavailable-name", Severity.WARNING)
def unavailable_name(workflow: Analysis) -> Iterator[Finding]:
    """A code block uses a module, built-in or loop variable that Skyvern does not give it."""
    for block, tree in workflow.code.items():
        unlisted = words(block.text("code")).difference(listed_keys(block))
        suspects = {word for word in unlisted if word in _REASONS and word not in workflow.by_key}
        if suspects and isinstance(tree, ast.Module):
            for name in sorted(suspects & free_names(tree)):
                message = f"the code of {block} uses {quote(name)}, {_REASONS[name]}"
                yield Finding(block, ("code",), message, needle=name)
