from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ..rule import rule


@rule("invalid-branches", Severity.ERROR)
def invalid_branches(workflow: Analysis) -> Iterator[Finding]:
    """A conditional has no branches, two defaults, or a branch that is neither a default nor has criteria."""
    for block in workflow.of_type("conditional"):
        if block.data.get("branch_conditions", []) == []:
            yield Finding(block, ("branch_conditions",), f"{block} has no branches; list them under branch_conditions")
        has_default = False
        for branch in block.branches or ():
            is_default, has_criteria = branch.flag("is_default"), branch.data.get("criteria") is not None
            if is_default and has_criteria:
                yield Finding(
                    branch, ("criteria",), f"{branch} is the default and so cannot have criteria", at_key=True
                )
            elif is_default and has_default:
                yield Finding(branch, ("is_default",), f"{branch} is a second default; keep one")
            elif not is_default and not has_criteria:
                yield Finding(branch, (), f'{branch} needs criteria with an expression, or "is_default: true"')
            has_default = has_default or (is_default and not has_criteria)
