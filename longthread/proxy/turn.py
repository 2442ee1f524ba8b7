"""One proxied request: what it refers to by id, the prompt that is relayed, and the reply that is stored."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, islice
from typing import TypeVar
from urllib.parse import quote

from sqlalchemy import Connection
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from longthread.chat import queries
from longthread.chat.chat import Chat, Prompt
from longthread.chat.prompt.exchanges import answered, paired
from longthread.chat.resent import Masking
from longthread.core import Core
from longthread.errors import InvalidInputError, LongthreadError
from longthread.proxy.protocols import thinking
from longthread.proxy.protocols.base import MALFORMED, Adapter
from longthread.proxy.protocols.messages import Messages
from longthread.proxy.protocols.responses import Responses
from longthread.proxy.relay import Relay, Upstream, failure, not_set_up
from longthread.records.base import storable, to_json
from longthread.records.messages import StoredMessage
from longthread.records.native import ANTHROPIC, RESPONSES, Body, kept, layout_of
from longthread.records.response_items import kind_of, to_items
from longthread.store import history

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


_LOOK_BACK = 2000  # more than any prompt holds whole; the turn reads the rest from the session
_REFERABLE_REPLIES = 500


class UnknownResponseError(InvalidInputError):
    """It never came through this server for this user, or it was erased."""

    def __init__(self, given: str) -> None:
        cause = f"{storable(given[:100])!r} is no response that is stored for this user. Send the history as `input`."
        super().__init__(f"previous_response_id: {cause}", field="previous_response_id")


def fill_in(core: Core, user_id: str, request: Adapter) -> str | None:
    """Give the request what it refers to. Returns the session that it continues, if it names a response."""
    if not isinstance(request, Responses):
        return None
    previous = request.body.get("previous_response_id")
    with core.access(user_id) if previous else core.view(user_id) as view:
        connection, user_pk = view.connection, view.user_pk
        if user_pk is not None and any(kind_of(item) == "item_reference" for item in request.items):
            request.items = _with_referred(connection, user_pk, request.items)
        if not previous:
            return None
        found = None if user_pk is None else queries.with_response_id(connection, user_pk, storable(previous))
        if user_pk is None or found is None:
            raise UnknownResponseError(previous)
        turns = list(islice(_leading_to(connection, user_pk, found, previous), _LOOK_BACK))
        request.earlier = _as_history(list(_masked(connection, user_pk, reversed(turns))))
    return str(found.home)


def _masked(connection: Connection, user_pk: int, turns: Iterable[StoredMessage]) -> Iterator[StoredMessage]:
    masking = cache(partial(Masking, connection, user_pk))
    return (replace(turn, body=masking(turn.session_pk).body(turn.body, [turn])) for turn in turns)


def _leading_to(
    connection: Connection, user_pk: int, place: queries.Place, response_id: str
) -> Iterator[StoredMessage]:
    """Yield the newest first. A branch that was left is followed back to where it parted from its session."""
    branch: list[StoredMessage] = []
    while place.abandoned_from and len(branch) < _LOOK_BACK:
        branch += history.turns_between(connection, place.session_pk, place.seq, place.seq)
        if place.follows is None:
            return iter(branch)
        if (before := queries.in_any_branch(connection, user_pk, place.abandoned_from, place.follows)) is None:
            raise UnknownResponseError(response_id)
        place = before
    return chain(branch, history.turns_backwards(connection, place.session_pk, place.seq))


def _as_history(turns: list[StoredMessage]) -> list[Body]:
    """Write turns as a client would: with its system messages, and no call or result whose partner was erased."""
    given = (kept(turn.body, RESPONSES, "prompts") for turn in turns)
    prompts = {to_json(prompt): prompt for each in given if isinstance(each, list) for prompt in each}
    found = [[turn.body for turn in each.turns] for each in paired(turns) if each.role in ("user", "assistant")]
    return [*prompts.values(), *chain.from_iterable([*map(answered, found[:-1]), *found[-1:]])]


def _with_referred(connection: Connection, user_pk: int, items: Sequence[Body]) -> list[Body]:
    """A reference that is not ours is left for the upstream to look up."""
    wanted = {str(item.get("id")) for item in items if kind_of(item) == "item_reference"}
    found: dict[str, Body] = {}
    for reply in _masked(connection, user_pk, queries.latest_responses(connection, user_pk, _REFERABLE_REPLIES)):
        found |= {item["id"]: item for item in to_items([reply.body]) if str(item.get("id")) in wanted and "id" in item}
    return [found.get(str(item.get("id")), item) if kind_of(item) == "item_reference" else item for item in items]
