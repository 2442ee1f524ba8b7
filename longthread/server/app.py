"""The FastAPI application, and its OpenAPI description."""

import asyncio
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi_offline import FastAPIOffline
from starlette.middleware import Middleware
from starlette.routing import Route

from longthread.admin.keys import Keys
from longthread.facade.longthread import Longthread
from longthread.records.base import to_json
from longthread.server import monitoring, proxy, routes
from longthread.server.guard import OPEN, Guard, Keyring
from longthread.server.inspector import findings, graph, page, reading
from longthread.server.limits import Limits, RateLimit, UserLimiter
from longthread.server.monitoring import Metrics, Observe
from longthread.server.replies import ERRORS, explain_errors

_Part = dict[str, Any]

_RELAYED = {"description": "The upstream's answer or events, or an error in its protocol.", "content": {"*/*": {}}}


def create_app(memory: Longthread, shared: Path | None = None) -> FastAPI:
    """Build the API over a store that stays the caller's to close.

    The processes of one server keep their metrics and rate limits in the folder `shared`.
    """
    core, settings = memory._core, memory.settings
    metrics, keyring = Metrics(core, shared), Keyring(Keys.of(memory), settings.api_key)
    rate = RateLimit(settings.requests_per_minute, shared and shared / "buckets.sqlite")
    turns = UserLimiter(settings.concurrent_requests_per_user)
    # The docs page brings its own scripts: one from a CDN would run with this server's origin.
    app = FastAPIOffline(
        title="Longthread",
        version=version("longthread"),
        summary="Keeps every message of an agent, and builds the context that matters for each new input.",
        responses=ERRORS,
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
        redoc_url=None,
        static_url="/docs/static",
        middleware=[  # outermost first
            Middleware(Observe, metrics),
            Middleware(Guard, keyring, rate, settings.allowed_hosts),
            Middleware(Limits, turns, settings),
        ],
    )
    app.state.memory, app.state.core, app.state.metrics, app.state.turns = memory, core, metrics, turns
    explain_errors(app)
    for module in (routes, proxy, page, reading, graph, findings, monitoring):
        app.include_router(module.router)
    app.mount("/ui", page.files)

    @cache
    def tools() -> Any:
        """The SDK is loaded at the first request, since it would take a quarter of the server's start."""
        from longthread.server.mcp_server import HttpTools

        return HttpTools(memory, turns.turn)

    async def mcp(_: Request) -> Any:
        return await asyncio.to_thread(tools)

    app.router.routes.append(Route("/mcp", mcp, methods=["POST"]))  # nothing is pushed, so there is no stream to GET
    _describe(app)
    return app


def _describe(app: FastAPI) -> None:
    """Complete what FastAPI derives from the routes, so that a generated client is right."""
    derive = app.openapi

    @cache
    def completed() -> _Part:
        description = derive()
        # FastAPI does not know of the guard. This gives the docs page its Authorize button.
        description["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        description["security"] = [{"key": []}, {}]
        for path, methods in description["paths"].items():
            if OPEN.fullmatch(path) and "get" in methods:
                methods["get"]["security"] = []
            for operation in methods.values():
                if "proxy" in operation.get("tags", ()):
                    operation["responses"] = {"200": _RELAYED, "default": _RELAYED}
        for schema in description["components"]["schemas"].values():
            _put_defaults_in_words(schema)
        return description

    app.openapi = completed  # type: ignore[method-assign]


def _put_defaults_in_words(schema: _Part) -> None:
    """Generators make a field with a `default` compulsory, or send it unasked, which would empty a patch's lists."""
    for name, field in schema.get("properties", {}).items():
        default = field.pop("default", None)
        if name not in schema.get("required", ()) and default not in (None, [], {}):
            field["description"] = f"{field.get('description', '')} Default: `{to_json(default)}`.".lstrip()
