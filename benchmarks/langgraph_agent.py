"""The peer of an editing turn: a minimal LangGraph agent that loads, sets and dumps the YAML.

It checks and stores nothing, and runs in an environment of its own. Each line of its input is a JSON list of a message
and a workflow. It answers with a line that holds the reply and the changed workflow.
"""

import json
import sys
from typing import Annotated

import yaml
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, tools_condition
from langgraph.types import Command


class State(MessagesState):
    workflow: str


@tool
def set_field(
    label: str,
    field: str,
    value: str | int | bool,
    text: Annotated[str, InjectedState("workflow")],
    call_id: Annotated[str, InjectedToolCallId],
) -> Command:
    """Set one field of a block."""
    workflow = yaml.load(text, yaml.CSafeLoader)
    next(block for block in workflow["workflow_definition"]["blocks"] if block["label"] == label)[field] = value
    text = yaml.dump(workflow, Dumper=yaml.CSafeDumper, sort_keys=False)
    return Command(update={"workflow": text, "messages": [ToolMessage("Applied.", tool_call_id=call_id)]})


def main() -> None:
    model = ChatAnthropic(model="claude-sonnet-5-6", max_tokens=4096, streaming=True).bind_tools([set_field])
    graph = StateGraph(State)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([set_field]))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    agent = graph.compile()
    for line in sys.stdin:
        message, workflow = json.loads(line)
        content = [{"type": "text", "text": f"{workflow}\n\n{message}"}]
        state = agent.invoke({"messages": [{"role": "user", "content": content}], "workflow": workflow})
        print(json.dumps([state["messages"][-1].text, state["workflow"]]), flush=True)


if __name__ == "__main__":
    main()
