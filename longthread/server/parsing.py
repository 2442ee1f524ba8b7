"""Parses a large body in a thread, since the event loop serves nobody else meanwhile."""

import json
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import WrapValidator
from starlette.concurrency import run_in_threadpool

CHECKED_LATER = WrapValidator(lambda given, check: given if isinstance(given, dict) else check(given))
"""For what may be large, and is handed to a method of the library that validates it. It stays a dict until then."""

_SMALL_BYTES = 262_144


class ThreadedJson(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def threaded(request: Request) -> Response:
            return await handle(_Request(request.scope, request.receive))

        return threaded


class _Request(Request):
    async def json(self) -> Any:
        if not hasattr(self, "_json") and len(body := await self.body()) > _SMALL_BYTES:
            self._json = await run_in_threadpool(json.loads, body, object_hook=_pausing)
        return await super().json()


def _pausing(parsed: dict[str, Any]) -> dict[str, Any]:
    """Without a call into Python, the parser would keep the interpreter to its end."""
    return parsed
