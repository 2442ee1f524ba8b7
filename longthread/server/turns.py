"""Only a few of one user's requests are served at once, so that there are always threads for the others."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio
from starlette.types import ASGIApp, Receive, Scope, Send

from longthread.ingest.requests_first import Rank, Usage, serving_request, working
from longthread.records.base import MAX_ID_CHARS
from longthread.server.grants import grant_of
from longthread.server.limits import LimitBody, is_upload
from longthread.server.paths import split_user
from longthread.settings import Settings

_MOST_REMEMBERED = 10_000


@dataclass
class _Line:
    places: anyio.Semaphore
    usage: Usage = field(default_factory=Usage)


class Turns:
    """Used from the event loop only."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._lines: dict[tuple[str, str], _Line] = {}

    @asynccontextmanager
    async def place(self, tenant: str, user_id: str) -> AsyncIterator[Usage]:
        """Waits for one of the user's places."""
        if (key := (tenant, user_id[:MAX_ID_CHARS])) not in self._lines:
            if len(self._lines) >= _MOST_REMEMBERED:
                self._lines = {name: line for name, line in self._lines.items() if line.usage.present}
            self._lines[key] = _Line(anyio.Semaphore(self._at_once, fast_acquire=True))
        line = self._lines[key]
        line.usage.present += 1
        try:
            async with line.places:
                yield line.usage
        finally:
            line.usage.present -= 1

    @asynccontextmanager
    async def turn(self, tenant: str, user_id: str) -> AsyncIterator[None]:
        """For a request whose body has been read."""
        async with self.place(tenant, user_id) as usage:
            with serving_request(usage):
                yield


class TakeTurns:
    """Serves a user's paths in turn. A request that waits has not been read yet, so it takes no memory.

    The proxy and MCP learn the user from the body, and take the turn themselves.
    """

    def __init__(self, app: ASGIApp, turns: Turns, settings: Settings) -> None:
        self._app = app
        self._turns = turns
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not (below := split_user(scope["path"])):
            await LimitBody(self._app, self._settings)(scope, receive, send)
            return

        async def ranked(scope: Scope, receive: Receive, send: Send) -> None:
            """Nothing gives way to a body that is still arriving."""
            with working(Rank.LONG, usage=usage) if is_upload(scope) else serving_request(usage):
                await self._app(scope, receive, send)

        async with self._turns.place(grant_of(scope).tenant, below[0]) as usage:
            await LimitBody(ranked, self._settings)(scope, receive, send)
