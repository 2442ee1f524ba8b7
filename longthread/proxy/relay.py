"""Calls the upstream model with its own key, and passes its answer on unchanged."""

import json
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.cookiejar import CookieJar, DefaultCookiePolicy

import anyio
import httpx
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from longthread.proxy.protocols.base import MESSAGES, RESPONSES, Adapter, StreamedAnswer, error_body
from longthread.records.base import to_json
from longthread.records.native import Body
from longthread.settings import Settings, below

_PASSED_BACK = (
    "content-type",
    "retry-after",
    "x-should-retry",
    "x-ratelimit-",
    "openai-",
    "x-codex-",
    "anthropic-",
    "request-id",
)
_UNBUFFERED = {"cache-control": "no-cache", "x-accel-buffering": "no"}
_END_OF_EVENT = re.compile(rb"\r?\n\r?\n")
_TIMEOUT = httpx.Timeout(600, connect=10)
_TO_ANTHROPIC = ("anthropic-", "idempotency-key")
_TO_OPENAI = ("openai-", "idempotency-key", "x-openai-", "x-codex-", "session-id")  # the last three are Codex's
_ANTHROPIC_VERSION = "2023-06-01"

log = logging.getLogger(__name__)


class Upstream:
    """One protocol's endpoint."""

    def __init__(self, client: httpx.AsyncClient, settings: Settings, protocol: str) -> None:
        self.client, self.protocol = client, protocol
        own_url, own_key = {
            MESSAGES: (settings.upstream_messages_url, settings.upstream_messages_api_key),
            RESPONSES: (settings.upstream_responses_url, settings.upstream_responses_api_key),
        }.get(protocol, (None, None))
        shared_url = settings.upstream_url or settings.llm_base_url
        self.url = own_url or shared_url
        self.setting = f"LONGTHREAD_UPSTREAM_{protocol.upper()}_URL" if own_url else "LONGTHREAD_UPSTREAM_URL"
        # A key goes to the address that it was set for, and nowhere else.
        keys = [(own_url, own_key), (shared_url, settings.upstream_api_key)]
        if own_key and not own_url:
            log.warning("LONGTHREAD_UPSTREAM_%s_API_KEY is not used, because its URL is not set.", protocol.upper())
        keys.append((settings.llm_base_url, settings.llm_api_key))
        self._key = next((key for url, key in keys if key and url == self.url), None)

    def call(self, path: str, request: Request, content: bytes | None) -> httpx.Request:
        """Make a GET, or with `content` a POST. It has the query of the client's request, and few of its headers."""
        url, theirs = httpx.URL(below(self.url or "", path)), request.query_params.multi_items()
        if added := [(name, value) for name, value in theirs if name not in url.params]:
            url = url.copy_with(params=[*url.params.multi_items(), *added])
        passed = _chosen(request.headers, _TO_ANTHROPIC if self.protocol == MESSAGES else _TO_OPENAI)
        own = {"anthropic-version": _ANTHROPIC_VERSION} if self.protocol == MESSAGES else {}
        own |= {} if content is None else {"content-type": "application/json"}
        method = "GET" if content is None else "POST"
        return self.client.build_request(method, url, content=content, headers=own | passed | self._credentials(url))

    def _credentials(self, url: httpx.URL) -> dict[str, str]:
        if self._key is None:
            return {}
        key = self._key.get_secret_value()
        bearer = {"authorization": f"Bearer {key}"}
        if self.protocol == MESSAGES:  # servers that imitate Anthropic's differ in which of the two they read
            return {"x-api-key": key} | ({} if url.host == "api.anthropic.com" else bearer)
        return bearer | ({"api-key": key} if "api-version" in url.params else {})  # Azure's header


@dataclass
class Relay(Response):
    """Makes the call while it watches the client, so that a hang-up stops the model even if that is silent."""

    upstream: Upstream
    request: Request
    path: str
    content: bytes | None = None
    adapter: Adapter | None = None
    keep: Callable[[Callable[[], Body]], Awaitable[None]] | None = None
    """If an answer arrives whole, this is given the function that reads it."""
    own_headers: dict[str, str] = field(default_factory=dict)
    background = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            tasks.cancel_scope.cancel()

        whole = None
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(watch)
            whole = await self._ask(send)
            tasks.cancel_scope.cancel()
        if whole is not None:
            whole.headers.update(self.own_headers)
            await whole(scope, receive, send)

    async def _ask(self, send: Send) -> Response | None:
        """Return None if the answer was a stream, which has then been sent."""
        if self.upstream.url is None:
            return not_set_up(self.upstream.protocol)
        call = self.upstream.call(self.path, self.request, self.content)
        answer = None
        try:
            answer = await self.upstream.client.send(call, stream=True)
            headers = _chosen(answer.headers, _PASSED_BACK)
            if self.adapter and answer.is_success and headers.get("content-type", "").startswith("text/event-stream"):
                await self._stream(answer, self.adapter.streamed(), headers | _UNBUFFERED, send)
                return None
            content = await answer.aread()
        except httpx.HTTPError as error:
            status = 504 if isinstance(error, httpx.TimeoutException) else 502
            return self._unavailable(status, f"did not answer ({type(error).__name__})")
        finally:
            if answer is not None:
                with anyio.CancelScope(shield=True):
                    await answer.aclose()
        if answer.is_redirect:  # following it would take the key elsewhere
            return self._unavailable(502, f"redirects to another address ({answer.status_code})")
        if answer.is_success and self.keep:
            await self.keep(lambda: json.loads(content))
        return Response(content, answer.status_code, headers)

    async def _stream(
        self, answer: httpx.Response, streamed: StreamedAnswer, headers: dict[str, str], send: Send
    ) -> None:
        """The reply is stored just before the client learns that it is complete."""
        raw = [(name.lower().encode(), value.encode()) for name, value in (headers | self.own_headers).items()]
        await send({"type": "http.response.start", "status": answer.status_code, "headers": raw})
        async for event in _events(answer):
            if not streamed.finished:
                streamed.read(event)
                if streamed.finished and self.keep:
                    # The round trip joins a character that came as two surrogates, in two events.
                    await self.keep(lambda: json.loads(json.dumps(streamed.whole())))
            await send({"type": "http.response.body", "body": event, "more_body": True})
        last = b""
        if not (streamed.finished or streamed.failed):
            cause = "The upstream's stream broke off. The answer was not stored."
            last = streamed.error_event(error_body(self.upstream.protocol, 502, cause, "upstream_stream_broken"))
        await send({"type": "http.response.body", "body": last})

    def _unavailable(self, status: int, what: str) -> Response:
        cause = f"The upstream model {what}. Check {self.upstream.setting}."
        return failure(self.upstream.protocol, status, cause, "upstream_unavailable")


async def _events(answer: httpx.Response) -> AsyncIterator[bytes]:
    """Cut a stream into server-sent events, byte for byte."""
    pending = bytearray()
    with suppress(httpx.HTTPError):
        async for piece in answer.aiter_bytes():
            unsearched = max(len(pending) - 3, 0)
            pending += piece
            while found := _END_OF_EVENT.search(pending, unsearched):
                yield bytes(pending[: found.end()])
                del pending[: found.end()]
                unsearched = 0
        if pending.endswith((b"\n", b"[DONE]")):  # The last event lacks only its blank line.
            yield bytes(pending).removesuffix(b"\n") + b"\n\n"


def failure(protocol: str, status: int, cause: str, code: str, field: str | None = None) -> Response:
    return Response(to_json(error_body(protocol, status, cause, code, field)), status, media_type="application/json")


def not_set_up(protocol: str) -> Response:
    cause = "The proxy has no model to call. Set LONGTHREAD_UPSTREAM_URL, and start the server again."
    response = failure(protocol, 503, cause, "no_upstream")
    response.headers["X-Should-Retry"] = "false"
    return response


def connect() -> httpx.AsyncClient:
    none = CookieJar(DefaultCookiePolicy(allowed_domains=[]))  # one caller's would go out with another's call
    return httpx.AsyncClient(cookies=none, timeout=_TIMEOUT, limits=httpx.Limits(max_connections=None))


def _chosen(headers: Mapping[str, str], beginnings: tuple[str, ...]) -> dict[str, str]:
    """A header that was sent several times, as `anthropic-beta` may be, becomes one list."""
    passed = [(name, text) for name, text in headers.items() if name.startswith(beginnings) and text.isascii()]
    return dict(httpx.Headers(passed))
