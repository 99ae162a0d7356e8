"""Safe repairs of labels, keys and parameter declarations."""

from collections import Counter

from ..checks.rules.names import broken_names
from ..checks.rules.parameters import undeclared_keys
from ..document.tree import same
from ..format.schema import RESERVED_KEYS
from ..format.spellings import stable_name, unused_name
from ..model.parts import Block, Scope
from ..model.references import key_names, label_names, names_used, rename_links, rename_uses
from ..wording import normalize_name, quote
from .draft import Draft


def repair_names(draft: Draft) -> None:
    workflow = draft.workflow
    labels: dict[str, str] = {}
    keys: dict[str, str] = {}
    broken = list(broken_names(workflow))
    taken = _taken(draft) if broken else set()
    for part, field, name, _ in broken:
        renamed = labels if isinstance(part, Block) else keys
        if name not in renamed:
            renamed[name] = unused_name(stable_name(name, field), taken)
            taken.add(renamed[name])
        draft.record(
            "invalid-name",
            part,
            (field,),
            f"renamed the {field} {quote(name)} to {quote(renamed[name])}, with its references",
        )
        part.data[field] = renamed[name]
    labels.pop("", None)
    keys.pop("", None)
    if labels or keys:
        rename_links(workflow, workflow.blocks, labels)
        if workflow.finally_label in labels:
            workflow.definition.data["finally_block_label"] = labels[workflow.finally_label]
        rename_uses(draft.source, workflow.all_parts, label_names(workflow, labels) | key_names(workflow, keys), labels)


def _taken(draft: Draft) -> set[str]:
    labels, keys = draft.workflow.by_label, draft.workflow.by_key
    return {
        *labels,
        *keys,
        *RESERVED_KEYS,
        *(f"{label}_output" for label in labels),
        *(key.removesuffix("_output") for key in keys),
    }


def repair_duplicates(draft: Draft, *, guess: bool = False) -> None:
    """Rename the later blocks of one label. It is safe if no link or reference could mean more than one of them."""
    workflow = draft.workflow
    later = [block for block in workflow.blocks if block.label and workflow.by_label[block.label] is not block]
    if not later:
        return
    used = {name.removesuffix("_output") for part in workflow.all_parts for name in names_used(draft.source, part)}
    linked = {(block.scope, workflow.target(link)) for block in workflow.blocks for link in block.links}
    linked.add((workflow.top, workflow.finally_label))
    counts = Counter((block.scope, block.label) for block in workflow.blocks)
    taken, numbers = _taken(draft), Counter[str]()
    relinks: dict[Scope, dict[str, str]] = {}
    for block in later:
        place = (block.scope, block.label)
        if not guess and (block.label in used or (counts[place] > 1 and place in linked)):
            continue
        numbers[block.label] += 1
        label = unused_name(f"{block.label}_{numbers[block.label] + 1}", taken)
        taken.add(label)
        report = draft.guess if guess else draft.record
        report("duplicate-label", block, ("label",), f"renamed a later {block} to {quote(label)}")
        block.data["label"] = label
        if counts[place] == 1:
            relinks.setdefault(block.scope, {})[block.label] = label
    for scope, labels in relinks.items():
        rename_links(workflow, scope.blocks, labels)
    if new := relinks.get(workflow.top, {}).get(workflow.finally_label):
        workflow.definition.data["finally_block_label"] = new


def repair_parameters(draft: Draft) -> None:
    workflow = draft.workflow
    named = {use.name for use in workflow.key_uses}
    dropped = set()
    for parameter in workflow.parameters:
        first = workflow.by_key.get(parameter.key, parameter)
        if parameter.type == "output" and (workflow.output_of(parameter.key) or parameter.key not in named):
            draft.record(
                "output-parameter", parameter, (), f"removed the output {parameter}, since Skyvern makes these itself"
            )
        elif first is not parameter and same(first.data, parameter.data):
            draft.record("duplicate-parameter", parameter, (), f"removed an exact copy of {parameter}")
        else:
            continue
        dropped.add(id(parameter.data))
    if dropped:
        items = workflow.definition.data["parameters"]
        items[:] = [item for item in items if id(item) not in dropped]
    uses = list(undeclared_keys(workflow))
    # Only another spelling of the same name is repaired: a near miss could bind the wrong credential.
    spellings: dict[str, set[str]] = {}
    for key in (*workflow.by_key, *(f"{label}_output" for label in workflow.by_label)) if uses else ():
        spellings.setdefault(normalize_name(key), set()).add(key)
    for use in uses:
        found = spellings.get(normalize_name(use.name)) or spellings.get(normalize_name(use.name) + "output", set())
        if len(found) == 1 and normalize_name(use.name):
            (meant,) = found
            draft.record(
                "unknown-parameter",
                use.part,
                use.steps,
                f"changed {quote(use.name)} to {quote(meant)} in {use.steps[0]} of {use.part}",
            )
            container = use.part.data[use.steps[0]] if use.steps[1:] else use.part.data
            container[use.steps[-1]] = meant
