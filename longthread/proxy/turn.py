"""One proxied call in any protocol, from the request to the stored reply."""

import json
import logging
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.responses import JSONResponse, Response

from longthread.chat import queries
from longthread.chat.chat import Chat, Prompt
from longthread.core import Core
from longthread.errors import LongthreadError
from longthread.language.tokens import token_counter
from longthread.proxy.previous import UnknownResponseError, fill_in
from longthread.proxy.protocols import thinking
from longthread.proxy.protocols.base import Adapter
from longthread.proxy.protocols.messages import Messages
from longthread.proxy.protocols.responses import Responses
from longthread.proxy.relay import Relay, Upstream, failure, not_set_up
from longthread.records.base import parse, to_json
from longthread.records.messages import Message
from longthread.records.native import ANTHROPIC, Body, layout_of

T = TypeVar("T")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Call:
    """A client's request, and the upstream of its protocol."""

    core: Core
    upstream: Upstream
    adapter: Adapter
    headers: Mapping[str, str]
    query: bytes
    turn: Callable[[str], AbstractAsyncContextManager[None]]
    """Waits until a request of this user's may run. The wait for the model is no part of a turn."""

    def pass_on(self, content: bytes) -> Response:
        """Untouched, and not stored."""
        if self.upstream.url is None:
            return not_set_up(self.adapter.path)
        call = self.upstream.call(self.adapter.path, self.headers, self.query, content)
        return Relay(self.upstream, call, adapter=self.adapter)

    async def pass_on_side_request(self, content: bytes) -> Response:
        """It may repeat the conversation, whose thinking Anthropic would refuse if it was made on a prompt of ours."""
        request, _ = await run_in_threadpool(self._bound, self.adapter.body)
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

        def store(reply: Body) -> None:
            if key := thinking.key_of({"content": layout_of(reply, ANTHROPIC)}):
                with self.core.database.write() as connection:
                    queries.add_prefix(connection, key, prefix)
            chat.store_reply(prompt, reply)

        async def keep(reply: Body) -> None:
            try:
                await self._run(user_id, store, reply)
            except LongthreadError as error:  # the answer is paid for. It is stored when the client sends it back.
                log.warning("A reply was passed on but not stored (%s).", type(error).__name__)

        headers = {"X-Session-Id": quote(prompt.position.session_id, safe=""), "X-Prompt-Tokens": str(prompt.tokens)}
        headers |= {"X-Notices": json.dumps(prompt.notices)} if prompt.notices else {}
        call = self.upstream.call(adapter.path, self.headers, self.query, content)
        return Relay(self.upstream, call, headers=headers, adapter=adapter, keep=keep)

    async def count_tokens(self, route: str, user_id: str | None) -> Response:
        """Of the request as it was sent: by the upstream if that can, and else by our own count. Stores nothing."""
        adapter = self.adapter
        if user_id is not None and isinstance(adapter, Responses):
            try:
                if await self._run(user_id, self._fill_in, user_id):
                    adapter = Responses(adapter.to_upstream(adapter.to_chat().messages))
            except UnknownResponseError as error:
                return failure(adapter.path, 400, str(error), "previous_response_not_found", error.field)

        async def own_count() -> Response:
            tokens = await self._run(user_id or "", self._count, adapter)
            kind = {"object": "response.input_tokens"} if isinstance(adapter, Responses) else {}
            notices = json.dumps(["The upstream counts no tokens, so this is Longthread's own count."])
            return JSONResponse({**kind, "input_tokens": tokens}, headers={"X-Notices": notices})

        if self.upstream.url is None:
            return await own_count()
        call = self.upstream.call(f"{adapter.path}/{route}", self.headers, self.query, to_json(adapter.body).encode())
        return Relay(self.upstream, call, instead=own_count)

    async def _run(self, user_id: str, work: Callable[..., T], *arguments: object) -> T:
        async with self.turn(user_id):
            return await run_in_threadpool(work, *arguments)

    def _prepare(self, chat: Chat, session_id: str | None, budget: int) -> tuple[Prompt, bytes, str]:
        """Store what is new, and write the upstream's request."""
        continued = self._fill_in(chat.user_id)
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

    def _fill_in(self, user_id: str) -> str | None:
        return fill_in(self.core, user_id, self.adapter) if isinstance(self.adapter, Responses) else None

    def _count(self, adapter: Adapter) -> int:
        request, counter = adapter.to_chat(), token_counter(self.core.settings.encoding)
        bodies = [parse(Message, each, f"messages[{at}]").body() for at, each in enumerate(request.messages)]
        definitions = request.definitions()
        return counter.messages(bodies) + (counter.count(to_json(definitions)) if definitions else 0)
