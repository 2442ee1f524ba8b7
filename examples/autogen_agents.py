"""Two AutoGen agents that never talk to each other, and share one session through AutoGen's memory interface.

python examples/autogen_agents.py launch "Plan the launch of our bakery's website."
"""

import asyncio
import os
import sys

from autogen_agentchat.agents import AssistantAgent
from autogen_core import CancellationToken
from autogen_core.memory import Memory, MemoryContent, MemoryQueryResult, UpdateContextResult
from autogen_core.model_context import ChatCompletionContext
from autogen_core.models import UserMessage
from autogen_ext.models.openai import OpenAIChatCompletionClient

from longthread.client import AsyncClient


class LongthreadMemory(Memory):
    """One agent's view of a shared session. Its private memories and state are added to the shared ones."""

    def __init__(self, client: AsyncClient, user: str, session: str, agent: str, budget: int = 8000) -> None:
        self.client, self.user, self.session, self.agent, self.budget = client, user, session, agent, budget

    async def update_context(self, model_context: ChatCompletionContext) -> UpdateContextResult:
        # The context stands in for all earlier turns, so the agent's prompt does not grow.
        asked = (await model_context.get_messages())[-1]
        context = await self.client.context(
            self.user, str(asked.content), session_id=self.session, agent_id=self.agent, budget=self.budget
        )
        texts = [f"{m['name']}: {m['content']}" if "name" in m else str(m["content"]) for m in context.messages[:-1]]
        await model_context.clear()
        for message in [*(UserMessage(content=text, source="memory") for text in texts), asked]:
            await model_context.add_message(message)
        return UpdateContextResult(memories=_result(texts))

    async def query(
        self, query: str | MemoryContent, cancellation_token: CancellationToken | None = None, **options: object
    ) -> MemoryQueryResult:
        found = await self.client.search(self.user, query if isinstance(query, str) else str(query.content))
        return _result([passage.text for passage in found.results])

    async def add(self, content: MemoryContent, cancellation_token: CancellationToken | None = None) -> None:
        speaker = (content.metadata or {}).get("source", self.agent)
        who = {"role": "user"} if speaker == "user" else {"role": "assistant", "name": speaker}
        await self.client.add(self.user, self.session, [{**who, "content": str(content.content)}])

    async def clear(self) -> None:
        await self.client.delete_session(self.user, self.session)

    async def close(self) -> None:
        """The client is shared, and stays its owner's to close."""


def _result(texts: list[str]) -> MemoryQueryResult:
    return MemoryQueryResult(results=[MemoryContent(content=text, mime_type="text/plain") for text in texts])


async def main(session: str, task: str) -> None:
    model = OpenAIChatCompletionClient(model=os.environ.get("MODEL", "gpt-4o-mini"))
    async with AsyncClient(os.environ.get("LONGTHREAD_URL", "http://127.0.0.1:8765")) as client:
        for name, asked in [("planner", task), ("critic", "Name the weakest step of the planner's plan.")]:
            memory = LongthreadMemory(client, "ana", session, name)
            agent = AssistantAgent(name, model, memory=[memory], system_message=f"You are the {name}. Be brief.")
            answer = (await agent.run(task=asked)).messages[-1].to_text()
            await memory.add(MemoryContent(content=asked, mime_type="text/plain", metadata={"source": "user"}))
            await memory.add(MemoryContent(content=answer, mime_type="text/plain"))
            print(f"{name}: {answer}")
    await model.close()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:3]))
