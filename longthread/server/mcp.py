"""MCP over streamable HTTP."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskStatus
from fastapi import FastAPI, Request
from starlette.types import Receive, Scope, Send

from longthread.facade.longthread import Longthread
from longthread.server.grants import grant_of
from longthread.server.limits import UserLimiter
from longthread.server.tools import Caller

if TYPE_CHECKING:
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager


class McpEndpoint:
    """It keeps no state: each request is judged by its own key, and any server behind a load balancer can answer it.

    The SDK is loaded at the first request, since it would take a quarter of the server's start.
    """

    def __init__(self, memory: Longthread, turns: UserLimiter) -> None:
        self._memory = memory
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

        from longthread.server.mcp_server import ToolServer

        server = ToolServer(lambda call: self._caller(call.request_context.request), self._turns.turn)
        server.streamable_http_app(
            stateless_http=True,
            json_response=True,
            # The guard has checked the host, the origin and the size by now.
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
            max_request_body_size=self._memory.settings.max_body_bytes,
        )
        return server.session_manager

    def _caller(self, request: Request | Any) -> Caller:
        grant, query = grant_of(request.scope), request.query_params
        user_id, project = query.get("user") or None, query.get("project") or None
        return Caller(self._memory.for_tenant(grant.tenant), grant, user_id, project, query.getlist("also_from"))
