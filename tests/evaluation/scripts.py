"""Shorthands for scripted answers. An answer is a list with the model's steps for each turn."""

import re

from workflow_copilot.testing import Step, ToolUse


def says(text):
    return [[Step(text=text)]]


def asks(question, *options):
    return [[Step(tools=[ToolUse(name="ask_user", input={"question": question, "options": list(options)})])]]


def edits(*operations, reply="Done."):
    return [[Step(tools=[ToolUse(name="edit_workflow", input={"edits": list(operations)})]), Step(text=reply)]]


def writes(text):
    return [[Step(tools=[ToolUse(name="replace_workflow", input={"yaml": text})]), Step(text="Done.")]]


def put(label, field, value):
    return {"op": "set", "label": label, "field": field, "value": value}


def setting(field, value):
    return {"op": "set_setting", "field": field, "value": value}


def block(block_type, label, **fields):
    return {"block_type": block_type, "label": label, **fields}


def add(new_block, **place):
    return {"op": "add_block", "block": new_block, **place}


def drop(label):
    return {"op": "remove_block", "label": label}


def move(label, **place):
    return {"op": "move_block", "label": label, **place}


def rename(label, new_label):
    return {"op": "rename_block", "label": label, "new_label": new_label}


def parameter(parameter_type, key, **fields):
    return {"op": "put_parameter", "parameter": {"parameter_type": parameter_type, "key": key, **fields}}


def given(key, kind="string", default=None):
    return parameter(
        "workflow", key, workflow_parameter_type=kind, **{} if default is None else {"default_value": default}
    )


def when(expression, target):
    return {"criteria": {"expression": f"{{{{ {expression} }}}}"}, "next_block_label": target}


def fork(label, expression, target, otherwise=None, **fields):
    branches = [when(expression, target), {"is_default": True, "next_block_label": otherwise}]
    return block("conditional", label, branch_conditions=branches, **fields)


def player(tasks, answers):
    """A script that knows each task by its message, and plays that task's answer."""
    turns = {
        message[:60]: steps for task in tasks for message, steps in zip(task.messages, answers[task.name], strict=True)
    }

    def script(request):
        opening = request["messages"][0]["content"][-1]["text"]
        asked = re.findall(r"<request-\w+>\n(.*)", opening)[-1]
        return turns[asked[:60]][len(request["messages"]) // 2]

    return script
