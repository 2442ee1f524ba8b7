"""The OpenAI-compatible proxy."""

import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Annotated, Any
from urllib.parse import quote, unquote_to_bytes

import anyio
import httpx
from fastapi import APIRouter, Body, FastAPI, Header, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from longthread.errors import BudgetTooSmallError, InvalidInputError, LongthreadError
from longthread.proxy.chat import Chat, ChatRequest, Prompt
from longthread.proxy.completions import StreamedReply, reply_in
from longthread.records.base import check_id, require_json, to_json
from longthread.records.context import MAX_BUDGET
from longthread.server.grants import grant_of
from longthread.server.replies import Json, Store
from longthread.settings import Settings

_TIMEOUT = httpx.Timeout(600, connect=10)
_TO_UPSTREAM = ("openai-", "idempotency-key")
_FROM_UPSTREAM = ("content-type", "retry-after", "x-should-retry", "x-ratelimit-", "openai-")
_EXAMPLE = {"model": "gpt-4o-mini", "user": "ana", "messages": [{"role": "user", "content": "Where is the spare key?"}]}

_Keep = Callable[[Mapping[str, Any]], Awaitable[None]]

log = logging.getLogger(__name__)


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.upstream = None
    yield
    if app.state.upstream is not None:
        await app.state.upstream.aclose()


router = APIRouter(tags=["proxy"], lifespan=_lifespan)


@router.post("/v1/chat/completions")
async def chat_completions(
    memory: Store,
    request: Request,
    body: Annotated[ChatRequest, Body(examples=[_EXAMPLE])],
    x_session_id: Annotated[str | None, Header(description="Default: recognised from the resent history.")] = None,
    x_budget: Annotated[int | None, Header(ge=1, le=MAX_BUDGET, description="Default: the server's setting.")] = None,
) -> Response:
    """Store the new turns, put a context in place of the history, call the upstream model, and store its answer."""
    settings = memory.settings
    chat = Chat(memory, _user(request, body))
    options = _options(body, settings)
    if (upstream := _upstream(request.app, settings)) is None:
        return _not_set_up()
    try:
        prompt = await run_in_threadpool(chat.prompt, body, _session(x_session_id), x_budget or settings.proxy_budget)
    except BudgetTooSmallError as error:
        return Json(_error(str(error), "context_length_exceeded", error.field), 400)

    async def keep(reply: Mapping[str, Any]) -> None:
        try:
            await run_in_threadpool(chat.store_reply, prompt, reply)
        except LongthreadError as error:  # the answer is paid for. It is stored when the client sends it back.
            log.warning("A reply was passed on but not stored (%s).", type(error).__name__)

    headers = {"Content-Type": "application/json", **_chosen(request.headers, _TO_UPSTREAM)}
    content = to_json({**options, "messages": prompt.messages})
    call = upstream.build_request("POST", "chat/completions", content=content, headers=headers)
    response = await _relay(upstream, call, keep)
    response.headers.update(_about(prompt))
    return response


@router.get("/v1/models")
async def models(memory: Store, request: Request) -> Response:
    """The upstream's list of models, which many chat apps ask for first."""
    if (upstream := _upstream(request.app, memory.settings)) is None:
        return _not_set_up()
    return await _relay(upstream, upstream.build_request("GET", "models"), None)


def _user(request: Request, body: ChatRequest) -> str:
    grant = grant_of(request.scope)
    if (user_id := body.user or grant.user_id) is None:
        raise InvalidInputError('user: name whose memory to use, as in "user": "ana"', field="user")
    grant.authorise(check_id(user_id, "user"), write=True)
    return user_id


def _session(header: str | None) -> str | None:
    try:
        return check_id(unquote_to_bytes(header.encode("latin-1")).decode(), "X-Session-Id") if header else None
    except UnicodeError:
        raise InvalidInputError("X-Session-Id: must be percent-encoded UTF-8", field="X-Session-Id") from None


def _options(body: ChatRequest, settings: Settings) -> dict[str, Any]:
    """All of the request but its messages."""
    options = {name: value for name, value in body if name in body.model_fields_set and name != "messages"}
    try:
        require_json([options, body.messages])
    except ValueError as error:
        raise InvalidInputError(f"body: {error}", field="body") from None
    return options | {"model": settings.llm_model} if settings.llm_model and not options.get("model") else options


def _upstream(app: FastAPI, settings: Settings) -> httpx.AsyncClient | None:
    if getattr(app.state, "upstream", None) is None:
        if (url := settings.upstream_url or settings.llm_base_url) is None:
            return None
        # The LLM's key goes to the LLM's address and nowhere else.
        key = settings.upstream_api_key or (settings.llm_api_key if url == settings.llm_base_url else None)
        headers = {"Authorization": f"Bearer {key.get_secret_value()}"} if key else {}
        none = CookieJar(DefaultCookiePolicy(allowed_domains=[]))  # one caller's would go out with another's call
        app.state.upstream = httpx.AsyncClient(
            base_url=url, headers=headers, cookies=none, timeout=_TIMEOUT, limits=httpx.Limits(max_connections=None)
        )
    client: httpx.AsyncClient = app.state.upstream
    return client


async def _relay(upstream: httpx.AsyncClient, call: httpx.Request, keep: _Keep | None) -> Response:
    try:
        answer = await upstream.send(call, stream=True)
        headers = _chosen(answer.headers, _FROM_UPSTREAM)
        if keep and answer.is_success and headers.get("content-type", "").startswith("text/event-stream"):
            return _EventStream(answer, headers, keep)
        content = await answer.aread()
    except httpx.HTTPError as error:
        cause = f"The upstream model did not answer ({type(error).__name__}). Check LONGTHREAD_UPSTREAM_URL."
        return Json(_error(cause, "upstream_unavailable"), 504 if isinstance(error, httpx.TimeoutException) else 502)
    if keep and answer.is_success and (reply := reply_in(content)) is not None:
        await keep(reply)
    return Response(content, answer.status_code, headers)


class _EventStream(StreamingResponse):
    """Passes events on as they come. The answer is stored just before the client learns that it is complete."""

    def __init__(self, answer: httpx.Response, headers: Mapping[str, str], keep: _Keep) -> None:
        self._answer, self._keep = answer, keep
        unbuffered = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        super().__init__(self._passed_on(), answer.status_code, {**headers, **unbuffered})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:  # a client that hangs up also stops the model
            with anyio.CancelScope(shield=True):
                await self._answer.aclose()

    async def _passed_on(self) -> AsyncIterator[bytes]:
        reply = StreamedReply()
        async for event in self._events(reply):
            if not reply.finished:
                reply.read(event)
                if reply.finished:
                    await self._keep(reply.message())
            yield event
        if not (reply.finished or reply.failed):
            broken = _error("The upstream's stream broke off. The answer was not stored.", "upstream_stream_broken")
            yield f"data: {to_json(broken)}\n\n".encode()

    async def _events(self, reply: StreamedReply) -> AsyncIterator[bytes]:
        try:
            async for piece in self._answer.aiter_bytes():
                for event in reply.events(piece):
                    yield event
        except httpx.HTTPError:
            return
        for event in reply.last_event():
            yield event


def _chosen(headers: Mapping[str, str], beginnings: tuple[str, ...]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.startswith(beginnings) and value.isascii()}


def _about(prompt: Prompt) -> dict[str, str]:
    notices = {"X-Notices": json.dumps(prompt.notices)} if prompt.notices else {}
    return {
        "X-Session-Id": quote(prompt.position.session_id, safe=""),
        "X-Prompt-Tokens": str(prompt.tokens),
        **notices,
    }


def _not_set_up() -> Response:
    cause = "The proxy has no model to call. Set LONGTHREAD_UPSTREAM_URL, and start the server again."
    return Json(_error(cause, "no_upstream"), 503, {"X-Should-Retry": "false"})


def _error(message: str, code: str, field: str | None = None) -> dict[str, Any]:
    """In OpenAI's shape and in ours at once."""
    kind = "invalid_request_error" if field else "api_error"
    return {"error": {"message": message, "type": kind, "code": code, "param": field, "field": field}}
