"""MCP over streamable HTTP."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, FastAPI, Request
from mcp.server.transport_security import TransportSecuritySettings
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from longthread.facade.longthread import Longthread
from longthread.server.grants import grant_of
from longthread.server.tools import Call, Caller, create_server


def attach(app: FastAPI, memory: Longthread) -> None:
    endpoint = _Endpoint(memory)
    app.include_router(APIRouter(lifespan=endpoint.running))
    # Nothing is ever pushed to a client, so there is no stream to GET.
    app.router.routes.append(Route("/mcp", endpoint, methods=["POST"]))


class _Endpoint:
    """Stateless: each request is judged by its own key, and any server behind a load balancer can answer it."""

    def __init__(self, memory: Longthread) -> None:
        self._memory = memory

    @asynccontextmanager
    async def running(self, _: FastAPI) -> AsyncIterator[None]:
        server = create_server(self._caller)
        # The guard has checked the host, the origin and the size by now.
        unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        server.streamable_http_app(stateless_http=True, json_response=True, transport_security=unchecked)
        self._sessions = server.session_manager
        async with self._sessions.run():
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._sessions.handle_request(scope, receive, send)

    def _caller(self, call: Call) -> Caller:
        request = call.request_context.request
        assert isinstance(request, Request)
        grant = grant_of(request.scope)
        return Caller(self._memory.for_tenant(grant.tenant), grant, request.query_params.get("user") or None)
