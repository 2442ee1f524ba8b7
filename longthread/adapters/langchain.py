"""Middleware for the agents of LangChain and LangGraph."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from itertools import filterfalse
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages, convert_to_openai_messages
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.config import get_config
from langgraph.runtime import get_runtime

from longthread.adapters.conversation import Conversation, Memory, still_bound, tool_functions
from longthread.errors import ConfigurationError
from longthread.records.context import DEFAULT_BUDGET
from longthread.records.native import Body, is_thinking


class LongthreadMiddleware(AgentMiddleware):
    """Stores an agent's turns, and gives its model a prompt with what they recall. The thread is the session.

    A call's own `user_id` and `project`, in its context or under `configurable`, go before those given here.
    `tools` names the memory's tools that the model gets. `budget` is in tokens, for the prompt and all tools.
    """

    def __init__(
        self,
        memory: Memory,
        user_id: str | None = None,
        *,
        project: str | None = None,
        budget: int = DEFAULT_BUDGET,
        tools: Sequence[str] | None = None,
    ) -> None:
        self._memory, self._user_id, self._project, self._budget = memory, user_id, project, budget
        self.tools = [self._tool(function) for function in tool_functions(tools).values()]

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], Any]) -> Any:
        return handler(self._with_memory(request))

    async def awrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[Any]]) -> Any:
        return await handler(await asyncio.to_thread(self._with_memory, request))

    def after_agent(self, state: Any, runtime: Any) -> None:
        self._conversation().sync([body for message in state["messages"] for body in _as_chat(message)])

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        await asyncio.to_thread(self.after_agent, state, runtime)

    def _with_memory(self, request: ModelRequest) -> ModelRequest:
        system = [request.system_message] if request.system_message else []
        bodies: list[Body] = []
        originals: dict[int | None, BaseMessage] = {}
        for message in [*system, *request.messages]:
            if len(converted := _as_chat(message)) == 1:
                originals[len(bodies)] = message
            bodies += converted
        tools = [each if isinstance(each, dict) else convert_to_openai_tool(each) for each in request.tools]
        messages: list[Any] = request.messages
        if prompt := self._conversation().prompt(bodies, tools, self._budget):
            pairs = list(zip(prompt.origins, prompt.messages, strict=True))[len(system) :]
            messages = [originals.get(origin) or convert_to_messages([body])[0] for origin, body in pairs]
        return request.override(messages=list(still_bound(messages, _without_thinking, lambda each: each.content)))

    def _conversation(self) -> Conversation:
        if (user_id := _of_this_call("user_id") or self._user_id) is None:
            cause = "give it to the middleware, or to each call in its context or under `configurable`"
            raise ConfigurationError(f"user_id: {cause}", field="user_id")
        project, names = _of_this_call("project") or self._project, tuple(tool.name for tool in self.tools)
        return Conversation(self._memory, user_id, _of_this_call("thread_id"), project, names)

    def _tool(self, function: Body) -> StructuredTool:
        def call(**arguments: Any) -> str:
            return self._conversation().call_tool(function["name"], arguments)

        return StructuredTool(
            name=function["name"], description=function["description"], args_schema=function["parameters"], func=call
        )


def _of_this_call(name: str) -> str | None:
    context = get_runtime().context
    value = context.get(name) if isinstance(context, Mapping) else getattr(context, name, None)
    value = get_config().get("configurable", {}).get(name) if value is None else value
    return None if value is None else str(value)


def _without_thinking(message: Any) -> list[Any]:
    said = list(filterfalse(is_thinking, message.content))
    return [message if len(said) == len(message.content) else message.model_copy(update={"content": said})]


def _as_chat(message: BaseMessage) -> list[Body]:
    """A reply's reasoning and its provider's own blocks stay with the framework, and are not stored."""
    plain = message.model_copy(update={"content": str(message.text)}) if isinstance(message, AIMessage) else message
    return convert_to_openai_messages([plain])
