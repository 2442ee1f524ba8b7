"""Limits on a key's rate, on a user's requests at once, and on a body, applied before any of it is parsed."""

import asyncio
import math
import sqlite3
import time
import weakref
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path

import numpy as np
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from longthread.records.base import MAX_ID_CHARS
from longthread.server.grants import grant_of
from longthread.server.replies import RefusalError, split_user
from longthread.settings import Settings
from longthread.store.fairness import working_for

KEY_REQUESTS_PER_MINUTE = 30_000
MAX_BODY_NESTING = 100
MAX_BODY_VALUES = 2**21
"""Parsed, two bytes of JSON can take sixty of memory, so size alone is no bound. It grows with a raised limit."""

_MINUTE = 60 * 10**9
_SPEND = """INSERT INTO buckets VALUES (:key, :now + :cost) ON CONFLICT (key)
    DO UPDATE SET full_at = max(full_at, :now) + :cost WHERE full_at + :cost <= :now + :minute"""
_CURL_DEFAULT = "application/x-www-form-urlencoded"
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_BYTES_PER_VALUE = 32
_SMALL_BYTES = 65_536
_SILENT_SECONDS = 60  # or a caller who vanished would keep one of the user's turns for good


class RateLimit:
    """A token bucket for each key, which holds a minute's requests. It is used from the event loop only.

    A bucket is stored as the time at which it is full again, in SQLite, so that processes can share a `file` of them.
    """

    def __init__(
        self, per_minute: int | None, file: Path | None = None, clock: Callable[[], int] = time.monotonic_ns
    ) -> None:
        self._per_minute, self._clock = per_minute, clock
        self._buckets = sqlite3.connect(file or ":memory:", isolation_level=None, check_same_thread=False)
        self._buckets.execute("PRAGMA synchronous = OFF")
        self._buckets.execute("CREATE TABLE IF NOT EXISTS buckets (key TEXT PRIMARY KEY, full_at INTEGER)")
        weakref.finalize(self, self._buckets.close)

    def spend(self, key_id: str | None) -> None:
        default = 0 if key_id is None else KEY_REQUESTS_PER_MINUTE
        if not (limit := default if self._per_minute is None else self._per_minute):
            return
        now, cost, key = self._clock(), _MINUTE // limit, key_id or ""
        if not self._buckets.execute(_SPEND, {"key": key, "now": now, "cost": cost, "minute": _MINUTE}).rowcount:
            [(full_at,)] = self._buckets.execute("SELECT full_at FROM buckets WHERE key = ?", [key])
            wait = math.ceil((full_at + cost - _MINUTE - now) / 1e9)
            cause = f"is over {limit:,} requests a minute. Retry in {wait} s, or raise LONGTHREAD_REQUESTS_PER_MINUTE."
            raise RefusalError(429, "rate", cause, {"Retry-After": str(wait)})


class UserLimiter:
    """Lets only a few of one user's requests run at once, so that there are always threads for the others."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._in_use = weakref.WeakValueDictionary[tuple[str, str], asyncio.Semaphore]()

    @asynccontextmanager
    async def turn(self, tenant: str, user_id: str) -> AsyncIterator[None]:
        async with self._in_use.setdefault(user := (tenant, user_id[:MAX_ID_CHARS]), asyncio.Semaphore(self._at_once)):
            with working_for(*user, is_request=True):
                yield


class Limits:
    """Serves a user's paths in turn, and checks each body. A request that waits is unread, so it takes no memory.

    The proxy and MCP learn the user from the body, and take the turn themselves.
    """

    def __init__(self, app: ASGIApp, turns: UserLimiter, settings: Settings) -> None:
        self._app, self._turns, self._settings = app, turns, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        user_id, rest = split_user(scope.get("path", "")) or (None, None)
        async with self._turns.turn(grant_of(scope).tenant, user_id) if user_id else nullcontext():
            with suppress(ClientDisconnect):
                # No route reads the body of a GET, which is all that a caller without a key can send.
                if scope.get("method", "GET") not in ("GET", "HEAD"):
                    receive = await self._checked(scope, receive, rest)
                await self._app(scope, receive, send)

    async def _checked(self, scope: Scope, receive: Receive, below_user: str | None) -> Receive:
        if below_user == "/imports":  # any kind of file, which the route streams to disk
            return _capped(scope, receive, self._settings.max_upload_bytes, "LONGTHREAD_MAX_UPLOAD_BYTES")
        limit, setting = self._settings.max_body_bytes, "LONGTHREAD_MAX_BODY_BYTES"
        if below_user == "/archive":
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
