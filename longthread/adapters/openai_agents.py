"""A session for the OpenAI Agents SDK, with recall before each model call."""

import asyncio
import uuid
from collections.abc import Sequence
from functools import partial
from typing import Any

from agents import FunctionTool, SessionSettings
from agents.run import CallModelData, ModelInputData

from longthread.adapters.conversation import Conversation, Memory, still_bound, tool_functions
from longthread.errors import NotFoundError
from longthread.records.base import every_item, to_json
from longthread.records.context import DEFAULT_BUDGET
from longthread.records.messages import Message
from longthread.records.native import Body
from longthread.records.proxied import fingerprint, without_results_of
from longthread.records.response_items import from_items, to_items


class LongthreadSession:
    """One conversation of one user. It is cheap, so make one for each run.

    Pass it as `session`, its `recall` as the run's `call_model_input_filter`, and its `tools` to the agent.
    """

    session_settings: SessionSettings | None = None

    def __init__(
        self,
        memory: Memory,
        user_id: str,
        session_id: str,
        *,
        project: str | None = None,
        budget: int = DEFAULT_BUDGET,
        tools: Sequence[str] | None = None,
    ) -> None:
        functions = tool_functions(tools)
        self.session_id, self._memory, self._user_id, self._budget = session_id, memory, user_id, budget
        self._conversation = Conversation(memory, user_id, session_id, project, tuple(functions))
        self._known: list[Body] = []
        self._prompted: list[Body] = []
        self.tools = [
            FunctionTool(name, f["description"], f["parameters"], partial(self._call, name), strict_json_schema=False)
            for name, f in functions.items()
        ]

    async def get_items(self, limit: int | None = None) -> list[Any]:
        """Return the session's items. While the server is down, they are those that this object has seen."""
        if (stored := await asyncio.to_thread(self._conversation.attempt, self._stored)) is not None:
            self._known = [message.body() for message in stored]
        items = to_items(self._known)
        return items if limit is None else items[max(len(items) - limit, 0) :]

    async def add_items(self, items: list[Any]) -> None:
        before, prompted, self._prompted = len(self._known), self._prompted, []
        self._known = without_results_of(self._conversation.tools, self._known + from_items(items))
        new = self._known[before:]
        # A streamed run saves its input after `recall`, which has stored it already.
        if new and list(map(fingerprint, new)) != list(map(fingerprint, prompted[-len(new) :])):
            await asyncio.to_thread(self._conversation.write, "add", [body | {"id": uuid.uuid4().hex} for body in new])

    async def pop_item(self) -> Any:
        """Erase the last item and return it. The rest of its message is stored again."""
        if not (stored := await asyncio.to_thread(self._stored)):
            return None
        *earlier, last = stored
        self._known = [message.body() for message in earlier]
        items = to_items([last.body()])
        await asyncio.to_thread(self._memory.delete_message, self._user_id, self.session_id, str(last.id))
        await self.add_items(items[:-1])
        return items[-1] if items else None

    async def clear_session(self) -> None:
        self._known = []
        await asyncio.to_thread(self._conversation.attempt, lambda: None)  # Unsent turns must not come back later.
        await asyncio.to_thread(self._memory.delete_session, self._user_id, self.session_id)

    async def recall(self, call: CallModelData[Any]) -> ModelInputData:
        """Replace a model's input by a prompt that is within the budget, and holds what the latest input recalls."""
        given: Any = call.model_data
        system = [{"role": "system", "content": given.instructions}] if given.instructions else []
        functions = (tool for tool in call.agent.tools if isinstance(tool, FunctionTool))
        tools = [{"name": t.name, "description": t.description, "parameters": t.params_json_schema} for t in functions]
        messages = system + from_items(given.input)
        items, as_text = given.input, partial(to_json, sort_keys=True)
        if prompt := await asyncio.to_thread(self._conversation.prompt, messages, tools, self._budget):
            self._prompted, items = messages, to_items(prompt.messages[len(system) :])
        return ModelInputData(list(still_bound(items, _without_thinking, as_text)), given.instructions)

    async def _call(self, name: str, context: object, arguments: str) -> str:
        return await asyncio.to_thread(self._conversation.call_tool, name, arguments)

    def _stored(self) -> list[Message]:
        try:
            return list(every_item(partial(self._memory.messages, self._user_id, self.session_id)))
        except NotFoundError:
            return []


def _without_thinking(item: Any) -> list[Any]:
    return [] if "thinking_blocks" in (item.get("provider_data") or ()) else [item]
