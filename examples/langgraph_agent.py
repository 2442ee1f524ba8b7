"""A LangGraph agent whose graph holds only the current turn. Longthread supplies the rest, from any session.

python examples/langgraph_agent.py monday "My spare key is under the blue pot."
python examples/langgraph_agent.py friday "Where is my spare key?"
"""

import os
import sys

from langchain_core.messages import convert_to_openai_messages
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from longthread.client import Client

USER = "ana"
memory = Client(os.environ.get("LONGTHREAD_URL", "http://127.0.0.1:8765"))


class Turn(MessagesState):
    session: str
    context: list[dict]


@tool
def remember(key: str, fact: str) -> str:
    """Save a lasting fact about the user under a short key."""
    memory.memories.remember(USER, key, fact)
    return "Saved."


model = ChatOpenAI(model=os.environ.get("MODEL", "gpt-4o-mini")).bind_tools([remember])


def recall(turn: Turn) -> dict:
    asked = turn["messages"][0].content
    context = memory.context(USER, asked, session_id=turn["session"], system="Be brief.", budget=8000)
    return {"context": context.messages}


def think(turn: Turn) -> dict:
    return {"messages": model.invoke(turn["context"] + turn["messages"][1:])}  # the context ends with the input


def store(turn: Turn) -> None:
    memory.add(USER, turn["session"], convert_to_openai_messages(turn["messages"]))


graph = StateGraph(Turn).add_node(recall).add_node(think).add_node(ToolNode([remember])).add_node(store)
graph.add_edge(START, "recall").add_edge("recall", "think").add_edge("tools", "think")
graph.add_conditional_edges("think", tools_condition, {"tools": "tools", "__end__": "store"})

if __name__ == "__main__":
    session, text = sys.argv[1:3]
    with memory:
        print(graph.compile().invoke({"session": session, "messages": [("user", text)]})["messages"][-1].content)
