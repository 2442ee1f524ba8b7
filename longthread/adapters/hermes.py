"""A memory provider for Hermes Agent. Hermes keeps and compresses the conversation itself, so this only adds to it."""

import json
import os
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from agent.memory_provider import MemoryProvider

from longthread.adapters.conversation import Conversation, tool_functions
from longthread.client import Client
from longthread.client.calls import DEFAULT_URL
from longthread.records.context import Held
from longthread.records.native import Body

_RECALL_TOKENS, _INPUT_CHARS = 4000, 1000
_CHAT_KEYS = ("role", "content", "tool_calls", "tool_call_id")


class LongthreadMemoryProvider(MemoryProvider):  # type: ignore[misc]  # Hermes has no type information.
    """Reads LONGTHREAD_URL, LONGTHREAD_API_KEY, LONGTHREAD_USER and LONGTHREAD_PROJECT."""

    name = "longthread"

    def is_available(self) -> bool:
        return True

    def initialize(self, session_id: str, **about: Any) -> None:
        """Each person who writes through a gateway is a user of their own, and so is each group."""
        sender = about.get("user_id") if about.get("chat_type", "dm") == "dm" else about.get("chat_id")
        user_id = f"{about.get('platform')}:{sender}" if sender else os.environ.get("LONGTHREAD_USER") or "me"
        memory = Client(os.environ.get("LONGTHREAD_URL") or DEFAULT_URL)
        project, tools = os.environ.get("LONGTHREAD_PROJECT") or None, tuple(tool_functions(None))
        self._conversation = Conversation(memory, user_id, session_id, project, tools)
        self._held = Held()
        # A scheduled job's prompt is not something that the user said.
        self._stores = about.get("agent_context", "primary") == "primary" and about.get("platform") != "cron"

    def on_session_switch(self, new_session_id: str, **about: Any) -> None:
        """After a compression the conversation goes on, and the prompt has lost what was recalled into it."""
        if about.get("reason") == "compression":
            self._held = Held(since=datetime.now(UTC))
        else:
            self._conversation, self._held = replace(self._conversation, session_id=new_session_id), Held()

    def get_tool_schemas(self) -> list[Body]:
        return list(tool_functions(None).values())

    def handle_tool_call(self, tool_name: str, args: Body, **about: Any) -> str:
        return json.dumps({"result": self._conversation.call_tool(tool_name, args)}, ensure_ascii=False)

    def prefetch(self, query: str, *, session_id: str = "") -> str:
        """Return what the input recalls and the prompt lacks. Hermes keeps that beside the input from then on."""
        now = self._conversation
        if len(query) > _INPUT_CHARS:  # People ask before or after what they paste.
            query = f"{query[: _INPUT_CHARS // 2]}\n{query[-_INPUT_CHARS // 2 :]}"
        scope: Body = {"session_id": now.session_id, "project": now.project, "held": self._held}
        if not (context := now.attempt(lambda: now.memory.context(now.user_id, query, budget=_RECALL_TOKENS, **scope))):
            return ""
        self._held = Held(entries=[*self._held.entries, *(each.id for each in context.entries)], since=self._held.since)
        return "\n\n".join(message["content"] for message in context.messages[:-1])

    def sync_turn(self, user: str, reply: str, *, session_id: str = "", messages: list[Body] | None = None) -> None:
        """Hermes calls this in a thread of its own, with the whole conversation."""
        said = messages or [{"role": "user", "content": user}, {"role": "assistant", "content": reply}]
        if self._stores:
            turns = (message for message in said if not message.get("_compressed_summary"))
            self._conversation.sync([{key: turn[key] for key in _CHAT_KEYS if key in turn} for turn in turns])

    def shutdown(self) -> None:
        self._conversation.attempt(lambda: None)
