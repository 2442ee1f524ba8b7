"""MCP over streamable HTTP."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskStatus
from fastapi import APIRouter, FastAPI, Request
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from longthread.facade.core import Core
from longthread.facade.longthread import LongthreadOver
from longthread.server.grants import grant_of
from longthread.server.user_limiter import UserLimiter

if TYPE_CHECKING:
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    from longthread.server.tools import Call, Caller


def attach(app: FastAPI, core: Core, turns: UserLimiter) -> None:
    endpoint = _Endpoint(core, turns)
    app.include_router(APIRouter(lifespan=endpoint.running))
    # Nothing is ever pushed to a client, so there is no stream to GET.
    app.router.routes.append(Route("/mcp", endpoint, methods=["POST"]))


class _Endpoint:
    """Stateless: each request is judged by its own key, and any server behind a load balancer can answer it.

    The SDK is loaded at the first request, since it would take a quarter of the server's start.
    """

    def __init__(self, core: Core, turns: UserLimiter) -> None:
        self._memory = LongthreadOver(core)
        self._turns = turns

    @asynccontextmanager
    async def running(self, _: FastAPI) -> AsyncIterator[None]:
        self._starting = anyio.Lock()
        self._sessions: StreamableHTTPSessionManager | None = None
        async with anyio.create_task_group() as self._tasks:
            yield
            self._tasks.cancel_scope.cancel()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._starting:
            sessions = self._sessions = self._sessions or await self._tasks.start(self._serve)
        await sessions.handle_request(scope, receive, send)

    async def _serve(self, *, task_status: "TaskStatus[StreamableHTTPSessionManager]") -> None:
        sessions = await anyio.to_thread.run_sync(self._load)
        async with sessions.run():
            task_status.started(sessions)
            await anyio.sleep_forever()

    def _load(self) -> "StreamableHTTPSessionManager":
        from mcp.server.transport_security import TransportSecuritySettings

        from longthread.server.tools import create_server

        server = create_server(self._caller)
        server.turn = self._turn
        # The guard has checked the host, the origin and the size by now.
        unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        server.streamable_http_app(
            stateless_http=True,
            json_response=True,
            transport_security=unchecked,
            max_request_body_size=self._memory.settings.max_body_bytes,
        )
        return server.session_manager

    def _turn(self, call: "Call", named: object) -> AbstractAsyncContextManager[None]:
        caller = self._caller(call)
        return self._turns.turn(caller.grant.tenant, caller.grant.user_id or caller.user_id or str(named))

    def _caller(self, call: "Call") -> "Caller":
        from longthread.server.tools import Caller

        request = call.request_context.request
        assert isinstance(request, Request)
        grant = grant_of(request.scope)
        user_id, project = (request.query_params.get(name) or None for name in ("user", "project"))
        return Caller(
            self._memory.for_tenant(grant.tenant), grant, user_id, project, request.query_params.getlist("also_from")
        )
