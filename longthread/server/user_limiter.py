"""Only a few of one user's requests are served at once, so that there are always threads for the others."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio
from starlette.types import ASGIApp, Receive, Scope, Send

from longthread.records.base import MAX_ID_CHARS
from longthread.server.grants import grant_of
from longthread.server.limits import LimitBody
from longthread.server.paths import split_user
from longthread.settings import Settings

_MOST_REMEMBERED = 10_000


@dataclass
class _Line:
    places: anyio.Semaphore
    present: int = 0


class UserLimiter:
    """Used from the event loop only."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._lines: dict[tuple[str, str], _Line] = {}

    @asynccontextmanager
    async def turn(self, tenant: str, user_id: str) -> AsyncIterator[None]:
        """Waits for one of the user's places."""
        if (key := (tenant, user_id[:MAX_ID_CHARS])) not in self._lines:
            if len(self._lines) >= _MOST_REMEMBERED:
                self._lines = {name: line for name, line in self._lines.items() if line.present}
            self._lines[key] = _Line(anyio.Semaphore(self._at_once, fast_acquire=True))
        line = self._lines[key]
        line.present += 1
        try:
            async with line.places:
                yield
        finally:
            line.present -= 1


class LimitUsers:
    """Serves a user's paths in turn. A request that waits has not been read yet, so it takes no memory.

    The proxy and MCP learn the user from the body, and take the turn themselves.
    """

    def __init__(self, app: ASGIApp, turns: UserLimiter, settings: Settings) -> None:
        self._app = app
        self._turns = turns
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not (below := split_user(scope["path"])):
            await LimitBody(self._app, self._settings)(scope, receive, send)
            return

        async with self._turns.turn(grant_of(scope).tenant, below[0]):
            await LimitBody(self._app, self._settings)(scope, receive, send)
