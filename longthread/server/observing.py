"""Gives each request an id, a log line and a place in the metrics, and each answer the headers that browsers need."""

import logging
import re
import secrets
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from longthread.server.grants import GRANT
from longthread.server.logs import request_id
from longthread.server.metrics import Metrics
from longthread.server.replies import Problem, problem_reply

_CALLERS_ID = re.compile("[A-Za-z0-9._-]{1,64}")
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})
_POLLED = frozenset({"/healthz", "/readyz", "/metrics"})
_DEFAULT_HEADERS = (
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
)
_HUNG_UP = 499

log = logging.getLogger("longthread.requests")


class Observe:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), _HUNG_UP
        given = Headers(scope=scope).get("x-request-id", "")
        own_id = given if _CALLERS_ID.fullmatch(given) else secrets.token_hex(8)
        request_id.set(own_id)  # not reset: the server logs an uncaught error later, in this request's task

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = [header for header in message.get("headers", ()) if header[0] != b"x-request-id"]
                present = {name for name, _ in headers}
                headers += [header for header in _DEFAULT_HEADERS if header[0] not in present]
                message = {**message, "headers": [*headers, (b"x-request-id", own_id.encode())]}
            await send(message)

        try:
            with self._metrics.in_flight.track_inprogress():
                await self._app(scope, receive, sending)
        except Exception:
            if status == _HUNG_UP:
                problem = Problem(message=f"Longthread has a bug. Its log has the place, under request id {own_id}.")
                await problem_reply(scope, 500, problem, {"Connection": "close"})(scope, receive, sending)
            raise
        finally:
            self._record(scope, status, time.perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        """Record the route's template, never its path: ids and memory keys are the users' text, and without number."""
        route = getattr(scope.get("route"), "path", "none")
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self._metrics.request(method, route, status, seconds)
        level = logging.WARNING if status >= 500 else logging.DEBUG if route in _POLLED else logging.INFO
        if log.isEnabledFor(level):
            fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
            if grant := scope.get(GRANT):
                fields |= {"tenant": grant.tenant, "key_id": grant.key_id}
            log.log(level, "request", extra={"fields": fields})
