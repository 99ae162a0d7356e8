"""Small workflows, written in a line or two."""

import yaml


def block(label, block_type="wait", **fields):
    return {"block_type": block_type, "label": label, **({"wait_sec": 1} if block_type == "wait" else {}), **fields}


def loop(label, over, *blocks, **fields):
    return block(label, "for_loop", loop_variable_reference=over, loop_blocks=list(blocks), **fields)


def fork(label, expression, then, otherwise, **fields):
    branches = [
        {"criteria": {"expression": expression}, "next_block_label": then},
        {"is_default": True, "next_block_label": otherwise},
    ]
    return block(label, "conditional", branch_conditions=branches, **fields)


def parameter(key, default=None, kind="string"):
    written = {"parameter_type": "workflow", "key": key, "workflow_parameter_type": kind}
    return written if default is None else {**written, "default_value": default}


def workflow(*blocks, parameters=(), last=None, **settings):
    definition = {"parameters": list(parameters), "blocks": list(blocks)}
    definition |= {"finally_block_label": last} if last else {}
    document = {"title": "Test", **settings, "workflow_definition": definition}
    return yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)
