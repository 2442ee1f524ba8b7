"""Limits on the rate of requests, and on a body's size and shape, applied before any of it is parsed."""

import asyncio
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from longthread.server.buckets import Bucket, Buckets, SharedBuckets
from longthread.server.paths import split_user
from longthread.server.replies import RefusalError, error_reply
from longthread.settings import Settings

KEY_REQUESTS_PER_MINUTE = 30_000
MAX_BODY_NESTING = 100
MAX_BODY_VALUES = 2**21
"""Parsed, two bytes of JSON can take sixty of memory, so size alone is no bound. It grows with a raised limit."""

_CURL_DEFAULT = "application/x-www-form-urlencoded"
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_BYTES_PER_VALUE = 32
_SMALL_BYTES = 65_536
_SILENT_SECONDS = 60  # or a caller who vanished would keep one of the user's turns for good


class RateLimit:
    """A token bucket for each key, which holds a minute's requests. Used from the event loop only."""

    def __init__(
        self, per_minute: int | None, clock: Callable[[], float] = time.monotonic, *, shared: Path | None = None
    ) -> None:
        """Those that are given the same `shared` file count together."""
        self._per_minute = per_minute
        self._clock = clock
        self._buckets = SharedBuckets(shared) if shared else Buckets()

    def spend(self, key_id: str | None) -> None:
        default = 0 if key_id is None else KEY_REQUESTS_PER_MINUTE
        if limit := default if self._per_minute is None else self._per_minute:
            self._buckets.update(key_id, partial(self._less_one, limit))

    def _less_one(self, limit: int, bucket: Bucket | None) -> Bucket:
        now = self._clock()
        left, then = bucket or (limit, now)
        left = min(limit, left + (now - then) * limit / 60)
        if left < 1:
            seconds = math.ceil((1 - left) * 60 / limit)
            cause = (
                f"is over {limit:,} requests a minute. Retry in {seconds} s, or raise LONGTHREAD_REQUESTS_PER_MINUTE."
            )
            raise RefusalError(429, "rate", cause, {"Retry-After": str(seconds)})
        return left - 1, now


class LimitBody:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # No route reads the body of these, and they are all that a caller without a key can send.
        if scope["type"] == "http" and scope["method"] not in ("GET", "HEAD"):
            try:
                receive = await self._checked(scope, receive)
            except RefusalError as error:
                await error_reply(scope, error)(scope, receive, send)
                return
            except ClientDisconnect:
                return
        elif scope["type"] == "http" and _has_body(scope):
            send = partial(_hanging_up, send)
        await self._app(scope, receive, send)

    async def _checked(self, scope: Scope, receive: Receive) -> Receive:
        if is_upload(scope):
            return _capped(scope, receive, self._settings.max_upload_bytes, "LONGTHREAD_MAX_UPLOAD_BYTES")
        limit, setting = self._settings.max_body_bytes, "LONGTHREAD_MAX_BODY_BYTES"
        if _posted_to(scope) == "/archive":
            limit, setting = self._settings.max_archive_bytes, "LONGTHREAD_MAX_ARCHIVE_BYTES"
        body = await Request(scope, _capped(scope, receive, limit, setting)).body()
        if len(body) > _SMALL_BYTES:
            await asyncio.to_thread(check_shape, body, max(MAX_BODY_VALUES, limit // _BYTES_PER_VALUE))
        elif body:
            check_shape(body)
        # No route takes a form, and the guard has dealt with the web pages that could post one.
        if body and (headers := MutableHeaders(scope=scope)).get("content-type", _CURL_DEFAULT) == _CURL_DEFAULT:
            headers["content-type"] = "application/json"
        unread = [{"type": "http.request", "body": body, "more_body": False}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return replay


def is_upload(scope: Scope) -> bool:
    """Of any kind of file, which the route streams to disk."""
    return _posted_to(scope) == "/imports"


def _posted_to(scope: Scope) -> str | None:
    below = split_user(scope["path"])
    return below[1] if below and scope["method"] == "POST" else None


def _has_body(scope: Scope) -> bool:
    headers = Headers(scope=scope)
    return "transfer-encoding" in headers or headers.get("content-length", "0") != "0"


async def _hanging_up(send: Send, message: Message) -> None:
    """To keep the connection, the server would have to read all of the body and throw it away."""
    if message["type"] == "http.response.start":
        message = {**message, "headers": [*message.get("headers", ()), (b"connection", b"close")]}
    await send(message)


def _capped(scope: Scope, receive: Receive, limit: int, setting: str) -> Receive:
    """Refuses a declared length at once, and an undeclared one when it is reached."""
    total = 0

    def check(size: float) -> None:
        if size > limit:
            raise RefusalError(413, "body", f"is over {limit:,} bytes. Send it in parts, or raise {setting}.")

    async def counting() -> Message:
        nonlocal total
        try:
            async with asyncio.timeout(_SILENT_SECONDS):
                message = await receive()
        except TimeoutError:
            cause = f"nothing more of it came for {_SILENT_SECONDS} s. Nothing was stored; send it again."
            raise RefusalError(408, "body", cause, {"Connection": "close"}) from None
        total += len(message.get("body", b""))
        check(total)
        return message

    if (declared := Headers(scope=scope).get("content-length", "")).isdecimal():
        check(float(declared))
    return counting


def check_shape(body: bytes, most_values: int = MAX_BODY_VALUES) -> None:
    """Refuse JSON that is too deep or has too many values, in linear time and without building any of it."""
    if b"\0" in body[:4]:  # UTF-16 or UTF-32, which the parser would accept and the counting below misread
        raise RefusalError(422, "body", "must be JSON in UTF-8")
    if len(body) <= most_values and body.count(b"[") + body.count(b"{") <= MAX_BODY_NESTING:
        return
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    quotes = marks == ord('"')
    marks = marks[~(np.logical_xor.accumulate(quotes) | quotes)]
    opens, closes = (marks == ord("[")) | (marks == ord("{")), (marks == ord("]")) | (marks == ord("}"))
    if marks.size - np.count_nonzero(closes) > most_values:
        raise RefusalError(413, "body", f"has over {most_values:,} JSON values. Send it in parts.")
    steps = (opens.view(np.int8) - closes.view(np.int8))[: 2 * most_values]  # more marks than that is not JSON
    if np.cumsum(steps, dtype=np.int32).max(initial=0) > MAX_BODY_NESTING:
        raise RefusalError(422, "body", f"is nested more than {MAX_BODY_NESTING} levels deep")
