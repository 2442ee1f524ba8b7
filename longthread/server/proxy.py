"""The routes of the proxy. They find out who is asking, and leave the turn to `proxy`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Annotated
from urllib.parse import unquote_to_bytes

from fastapi import APIRouter, Body, Depends, FastAPI, Header, Request, Response
from starlette.concurrency import run_in_threadpool

from longthread.errors import refusal
from longthread.proxy.protocols.base import COMPLETIONS, MESSAGES, RESPONSES, Adapter, ChatRequest
from longthread.proxy.protocols.completions import Completions
from longthread.proxy.protocols.messages import Messages, MessagesRequest, claude_code_user
from longthread.proxy.protocols.responses import Responses, ResponsesRequest
from longthread.proxy.relay import Relay, Upstream, connect
from longthread.proxy.side_requests import is_side_request
from longthread.proxy.turn import Call
from longthread.records.base import check_id
from longthread.records.context import MAX_BUDGET
from longthread.server.grants import grant_of
from longthread.server.replies import TenantCore, protocol_spoken

_WEBUI_USER = "X-OpenWebUI-User-Id"
_ASKED = [{"role": "user", "content": "Where is the spare key?"}]
_COMPLETION = {"model": "gpt-4o-mini", "user": "ana", "messages": _ASKED}
_MESSAGE = {"model": "claude-sonnet-4-5", "max_tokens": 1024, "metadata": {"user_id": "ana"}, "messages": _ASKED}
_RESPONSE = {"model": "gpt-4o-mini", "user": "ana", "input": _ASKED}


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with connect() as client:
        settings = app.state.core.settings
        app.state.upstreams = {each: Upstream(client, settings, each) for each in (COMPLETIONS, MESSAGES, RESPONSES)}
        yield


router = APIRouter(tags=["proxy"], lifespan=_lifespan)


@dataclass(frozen=True)
class _Caller:
    core: TenantCore
    request: Request
    x_user_id: Annotated[str | None, Header(description="Whose memory to use. It wins over the body.")] = None
    x_openwebui_user_id: Annotated[str | None, Header(description="Stands in for X-User-Id.")] = None
    x_session_id: Annotated[str | None, Header(description="Default: recognised from the resent history.")] = None
    x_project: Annotated[str | None, Header(description="The project that the conversation belongs to.")] = None
    x_memory: Annotated[str | None, Header(description="Any value but `on` relays the call untouched.")] = None
    x_budget: Annotated[int | None, Header(ge=1, le=MAX_BUDGET, description="Default: the server's setting.")] = None

    async def turn(
        self, protocol: type[Adapter], field: str, named: str | None, fallback: str | None = None
    ) -> Response:
        """`named` is what the body has under `field`. `fallback` is the user if nothing else names one."""
        call, grant = await self._call(protocol), grant_of(self.request.scope)
        project, session_id = _header_id(self.x_project, "X-Project"), _header_id(self.x_session_id, "X-Session-Id")
        user_id = (self._user(field, named) or fallback) if (remembers := self._remembers()) else self._user()
        if not remembers or is_side_request(call.adapter.body, self.request.headers):
            grant.authorise(user_id or "", "write")
            content = await self.request.body()
            if remembers:
                return await run_in_threadpool(call.pass_on_side_request, content, user_id, session_id)
            return call.pass_on(content)
        if user_id is None:
            raise refusal(field, "name whose memory to use, here or in the header X-User-Id")
        grant.authorise(check_id(user_id, field), "write")
        return await call.take_turn(user_id, session_id, self.x_budget or self.core.settings.proxy_budget, project)

    async def count(self, protocol: type[Adapter], route: str, field: str, named: str | None) -> Response:
        call = await self._call(protocol)
        if (user_id := self._user(field, named)) is not None:
            grant_of(self.request.scope).authorise(user_id, "read")
        return await call.count_tokens(route, user_id if self._remembers() else None)

    async def _call(self, protocol: type[Adapter]) -> Call:
        request = self.request
        upstream, adapter = request.app.state.upstreams[protocol.path], protocol(await request.json())
        turn = partial(request.app.state.turns.turn, self.core.tenant)
        return Call(self.core, upstream, adapter, request, turn)

    def _user(self, field: str = "", named: str | None = None) -> str | None:
        if given := _header_id(self.x_user_id, "X-User-Id") or _header_id(self.x_openwebui_user_id, _WEBUI_USER):
            return given
        return check_id(named, field) if named else grant_of(self.request.scope).user_id

    def _remembers(self) -> bool:
        return (self.x_memory or "").strip().lower() in ("", "on")


Caller = Annotated[_Caller, Depends()]


@router.post("/v1/chat/completions")
async def chat_completions(caller: Caller, body: Annotated[ChatRequest, Body(examples=[_COMPLETION])]) -> Response:
    """Store the new turns, put a context in place of the history, call the upstream model, and store its answer."""
    return await caller.turn(Completions, *_openai_user(body))


@router.post("/v1/messages")
async def messages(caller: Caller, body: Annotated[MessagesRequest, Body(examples=[_MESSAGE])]) -> Response:
    """The same turn, in Anthropic's Messages API."""
    return await caller.turn(Messages, "metadata.user_id", *_anthropic_user(body))


@router.post("/v1/messages/count_tokens")
async def count_tokens(caller: Caller, body: Annotated[MessagesRequest, Body(examples=[_MESSAGE])]) -> Response:
    """The tokens of a request as it is sent. Nothing is stored."""
    return await caller.count(Messages, "count_tokens", "metadata.user_id", _anthropic_user(body)[0])


@router.post("/v1/responses")
async def responses(caller: Caller, body: Annotated[ResponsesRequest, Body(examples=[_RESPONSE])]) -> Response:
    """The same turn, in OpenAI's Responses API."""
    return await caller.turn(Responses, *_openai_user(body))


@router.post("/v1/responses/input_tokens")
async def input_tokens(caller: Caller, body: Annotated[ResponsesRequest, Body(examples=[_RESPONSE])]) -> Response:
    """The tokens of a request as it is sent, with the history of its `previous_response_id`. Nothing is stored."""
    return await caller.count(Responses, "input_tokens", *_openai_user(body))


@router.get("/v1/models")
async def models(request: Request) -> Response:
    """The upstream's list of models, which many chat apps ask for first."""
    return Relay(request.app.state.upstreams[protocol_spoken(request.scope)], request, "models")


def _openai_user(body: ChatRequest | ResponsesRequest) -> tuple[str, str | None]:
    other = getattr(body, "safety_identifier", None)
    return ("safety_identifier", other) if other and not body.user else ("user", body.user)


def _anthropic_user(body: MessagesRequest) -> tuple[str | None, str | None]:
    """The user that the body names, and the fallback. Nobody chose Claude Code's id, so a key's user beats it."""
    named = body.metadata.user_id if body.metadata else None
    installation = claude_code_user(named or "")
    return (None, installation) if installation else (named, None)


def _header_id(header: str | None, name: str) -> str | None:
    try:
        return check_id(unquote_to_bytes(header.encode("latin-1")).decode(), name) if header else None
    except UnicodeError:
        raise refusal(name, "must be percent-encoded UTF-8") from None
