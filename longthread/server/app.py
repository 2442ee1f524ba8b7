"""The FastAPI application."""

import hmac
from importlib.metadata import version

from fastapi import FastAPI
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from longthread.facade.longthread import Longthread
from longthread.server import history, memories, recall, state
from longthread.server.paths import RouteOnRawPath
from longthread.server.replies import ERRORS, ErrorBody, Json, Problem, explain_errors


def create_app(memory: Longthread) -> FastAPI:
    """The API over an open Longthread, which stays the caller's to close."""
    app = FastAPI(
        title="Longthread",
        version=version("longthread"),
        summary="Keeps every message of an agent, and builds the context that matters for each new input.",
        responses=ERRORS,
        redirect_slashes=False,
    )
    app.state.memory = memory
    app.add_middleware(RouteOnRawPath)
    if memory.settings.api_key is not None:
        app.add_middleware(_RequireKey, key=memory.settings.api_key.get_secret_value())
    explain_errors(app)
    for routes in (history, recall, memories, state):
        app.include_router(routes.router)

    @app.get("/healthz", tags=["operations"])
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    return app


class _RequireKey:
    def __init__(self, app: ASGIApp, key: str) -> None:
        self._app = app
        self._expected = f"Bearer {key}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and scope["path"] != "/healthz":
            sent = Headers(scope=scope).get("authorization", "").encode("latin-1")
            if not hmac.compare_digest(sent, self._expected):
                problem = Problem(message="Authorization: send the API key as a bearer token", field="Authorization")
                app = Json(ErrorBody(error=problem), 401, {"WWW-Authenticate": "Bearer"})
        await app(scope, receive, send)
