"""The peer of an editing turn: a LangGraph agent as a team would deploy one, with every library's default settings.

    python langgraph_agent.py PROMPT_FILE DATABASE_FILE

It is a FastAPI app on uvicorn, which keeps each chat in LangGraph's SQLite checkpointer. It has the service's system
prompt and one tool, which loads, sets and dumps the YAML with libyaml. It checks and masks nothing, and keeps no
comments. It runs in an environment of its own, and prints its URL.

A POST to /chats/ID has a message and, in a new chat, the workflow. The answer streams as JSON Lines: each piece of the
reply, and then the changed workflow.
"""

import json
import socket
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

import uvicorn
import uvloop
import yaml
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import InjectedState, ToolNode, tools_condition
from langgraph.types import Command
from pydantic import BaseModel


class State(MessagesState):
    workflow: str


class Turn(BaseModel):
    message: str
    workflow: str = ""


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


def build_graph(prompt: str) -> StateGraph:
    model = ChatAnthropic(model="claude-sonnet-5-6", max_tokens=4096).bind_tools([set_field])

    async def call_model(state: State) -> dict:
        system = SystemMessage(f"{prompt}\n\n{state['workflow']}")
        return {"messages": [await model.ainvoke([system, *state["messages"]])]}

    graph = StateGraph(State)
    graph.add_node("model", call_model)
    graph.add_node("tools", ToolNode([set_field]))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph


def build_app(agent: CompiledStateGraph) -> FastAPI:
    app = FastAPI()

    async def answer(chat_id: str, turn: Turn) -> AsyncIterator[str]:
        update = {"messages": [HumanMessage([{"type": "text", "text": turn.message}])]}
        if turn.workflow:
            update["workflow"] = turn.workflow
        config = {"configurable": {"thread_id": chat_id}}
        async for mode, part in agent.astream(update, config, stream_mode=["messages", "values"]):
            if mode == "values":
                state = part
            elif part[1]["langgraph_node"] == "model" and part[0].text:
                yield json.dumps({"text": part[0].text}) + "\n"
        yield json.dumps({"workflow": state["workflow"]}) + "\n"

    @app.post("/chats/{chat_id}")
    async def send(chat_id: str, turn: Turn) -> StreamingResponse:
        return StreamingResponse(answer(chat_id, turn), media_type="application/jsonl")

    return app


async def serve(prompt: str, database: str) -> None:
    async with AsyncSqliteSaver.from_conn_string(database) as checkpointer:
        app = build_app(build_graph(prompt).compile(checkpointer=checkpointer))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
            await uvicorn.Server(uvicorn.Config(app, log_level="warning")).serve([listener])


if __name__ == "__main__":
    uvloop.run(serve(Path(sys.argv[1]).read_text(), sys.argv[2]))
