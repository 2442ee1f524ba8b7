"""One proxied call in any protocol, from the request to the stored reply."""

import json
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from longthread.chat import queries
from longthread.chat.chat import Chat, Prompt
from longthread.core import Core
from longthread.errors import InvalidInputError, LongthreadError
from longthread.proxy.previous import UnknownResponseError, fill_in
from longthread.proxy.protocols import thinking
from longthread.proxy.protocols.base import MALFORMED, Adapter
from longthread.proxy.protocols.messages import Messages
from longthread.proxy.relay import Relay, Upstream, failure, not_set_up
from longthread.records.base import to_json
from longthread.records.native import ANTHROPIC, Body, layout_of

T = TypeVar("T")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Call:
    """A client's request, and the upstream of its protocol."""

    core: Core
    upstream: Upstream
    adapter: Adapter
    request: Request
    turn: Callable[[str], AbstractAsyncContextManager[None]]
    """Waits until a request of this user's may run. The wait for the model is no part of a turn."""

    def pass_on(self, content: bytes) -> Response:
        """Relay a request untouched, and store nothing."""
        return Relay(self.upstream, self.request, self.adapter.path, content, self.adapter)

    def pass_on_side_request(self, content: bytes, user_id: str | None, session_id: str | None) -> Response:
        """It may repeat the conversation to have it summarised, and the client's next turn would store that summary.

        So it loses what was erased or hidden, and the thinking that Anthropic would refuse outside a prompt of ours.
        """
        request = self.adapter.body
        with suppress(InvalidInputError):  # What cannot be read as a conversation is for the upstream to judge.
            sent = self.adapter.to_chat().messages
            if user_id and (kept := Chat(self.core, user_id).masked(sent, session_id)) != sent:
                request = request | self.adapter.to_upstream(kept)
        request, _ = self._bound(request)
        return self.pass_on(content if request == self.adapter.body else to_json(request).encode())

    async def take_turn(self, user_id: str, session_id: str | None, budget: int, project: str | None) -> Response:
        adapter, chat = self.adapter, Chat(self.core, user_id, project)
        if self.upstream.url is None:
            return not_set_up(adapter.path)
        if self.core.settings.llm_model and not adapter.body.get("model"):
            adapter.body["model"] = self.core.settings.llm_model
        try:
            prompt, content, prefix = await self._run(user_id, self._prepare, chat, session_id, budget)
        except UnknownResponseError as error:
            return failure(adapter.path, 400, str(error), "previous_response_not_found", error.field)

        def store(answer: Callable[[], Body]) -> None:
            if (reply := adapter.reply_in(answer())) is None:
                return
            if key := thinking.key_of({"content": layout_of(reply, ANTHROPIC)}):
                with self.core.database.write() as connection:
                    queries.add_prefix(connection, key, prefix)
            chat.store_reply(prompt, reply)

        async def keep(answer: Callable[[], Body]) -> None:
            try:
                await self._run(user_id, store, answer)
            except (LongthreadError, *MALFORMED) as error:  # It is paid for, and is stored when the client resends it.
                log.warning("A reply was passed on but not stored (%s).", type(error).__name__)

        headers = {"X-Session-Id": quote(prompt.position.session_id, safe=""), "X-Prompt-Tokens": str(prompt.tokens)}
        headers |= {"X-Notices": json.dumps(prompt.notices)} if prompt.notices else {}
        return Relay(self.upstream, self.request, adapter.path, content, adapter, keep, headers)

    async def count_tokens(self, route: str, user_id: str | None) -> Response:
        """Have the upstream count the request, with the history that it refers to. Nothing is stored."""
        adapter, body = self.adapter, self.adapter.body
        if user_id and await self._run(user_id, fill_in, self.core, user_id, adapter):
            body = adapter.to_upstream(adapter.to_chat().messages)
        return Relay(self.upstream, self.request, f"{adapter.path}/{route}", to_json(body).encode())

    async def _run(self, user_id: str, work: Callable[..., T], *arguments: object) -> T:
        async with self.turn(user_id):
            return await run_in_threadpool(work, *arguments)

    def _prepare(self, chat: Chat, session_id: str | None, budget: int) -> tuple[Prompt, bytes, str]:
        """Store what is new, and write the upstream's request."""
        continued = fill_in(self.core, chat.user_id, self.adapter)
        sent = self.adapter.to_chat()
        prompt = chat.prompt(sent.messages, session_id or continued, budget, sent.definitions())
        request, prefix = self._bound(self.adapter.to_upstream(prompt.messages))
        return prompt, to_json(request).encode(), prefix

    def _bound(self, request: Body) -> tuple[Body, str]:
        if not isinstance(self.adapter, Messages):
            return request, ""
        with self.core.database.read() as connection:
            made_on = queries.prefixes_of(connection, list(filter(None, map(thinking.key_of, request["messages"]))))
        return thinking.still_bound(request, self.adapter.body, made_on)
