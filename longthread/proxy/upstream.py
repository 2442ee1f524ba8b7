"""Calls the upstream model, and passes its answer on unchanged."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import anyio
import httpx
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from longthread.proxy.completions import StreamedReply, reply_in
from longthread.records.base import to_json
from longthread.settings import Settings

_TIMEOUT = httpx.Timeout(600, connect=10)
_TO_UPSTREAM = ("openai-", "idempotency-key")
_FROM_UPSTREAM = ("content-type", "retry-after", "x-should-retry", "x-ratelimit-", "openai-")

_Keep = Callable[[Mapping[str, Any]], Awaitable[None]]


def connect(settings: Settings) -> httpx.AsyncClient | None:
    """None if no upstream is set."""
    if (url := settings.upstream_url or settings.llm_base_url) is None:
        return None
    # The LLM's key goes to the LLM's address and nowhere else.
    key = settings.upstream_api_key or (settings.llm_api_key if url == settings.llm_base_url else None)
    headers = {"Authorization": f"Bearer {key.get_secret_value()}"} if key else {}
    none = CookieJar(DefaultCookiePolicy(allowed_domains=[]))  # one caller's would go out with another's call
    limits = httpx.Limits(max_connections=None)
    return httpx.AsyncClient(base_url=url, headers=headers, cookies=none, timeout=_TIMEOUT, limits=limits)


def completion_call(upstream: httpx.AsyncClient, body: Mapping[str, Any], headers: Mapping[str, str]) -> httpx.Request:
    """`headers` are the client's, of which few are passed on."""
    chosen = {"Content-Type": "application/json", **_chosen(headers, _TO_UPSTREAM)}
    return upstream.build_request("POST", "chat/completions", content=to_json(body), headers=chosen)


async def relay(upstream: httpx.AsyncClient, call: httpx.Request, keep: _Keep | None = None) -> Response:
    """`keep` is given the reply, if one arrives whole."""
    try:
        answer = await upstream.send(call, stream=True)
        headers = _chosen(answer.headers, _FROM_UPSTREAM)
        if keep and answer.is_success and headers.get("content-type", "").startswith("text/event-stream"):
            return _EventStream(answer, headers, keep)
        content = await answer.aread()
    except httpx.HTTPError as error:
        cause = f"The upstream model did not answer ({type(error).__name__}). Check LONGTHREAD_UPSTREAM_URL."
        status = 504 if isinstance(error, httpx.TimeoutException) else 502
        return JSONResponse(error_body(cause, "upstream_unavailable"), status)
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
            broken = error_body("The upstream's stream broke off. The answer was not stored.", "upstream_stream_broken")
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


def not_set_up() -> Response:
    cause = "The proxy has no model to call. Set LONGTHREAD_UPSTREAM_URL, and start the server again."
    return JSONResponse(error_body(cause, "no_upstream"), 503, {"X-Should-Retry": "false"})


def error_body(message: str, code: str, field: str | None = None) -> dict[str, Any]:
    """In OpenAI's shape and in ours at once."""
    kind = "invalid_request_error" if field else "api_error"
    return {"error": {"message": message, "type": kind, "code": code, "param": field, "field": field}}
