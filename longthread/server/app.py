"""The FastAPI application."""

from importlib.metadata import version
from pathlib import Path

from fastapi import APIRouter, FastAPI
from fastapi_offline import FastAPIOffline
from starlette.middleware import Middleware
from starlette.routing import Route

from longthread.admin.keys import Keys
from longthread.facade.longthread import Longthread
from longthread.server import monitoring, proxy, routes
from longthread.server.description import describe
from longthread.server.guard import Guard, Keyring
from longthread.server.inspector import explaining, imports, page, reading
from longthread.server.limits import Limits, RateLimit, UserLimiter
from longthread.server.mcp import McpEndpoint
from longthread.server.metrics import Metrics
from longthread.server.observing import Observe
from longthread.server.paths import RouteOnRawPath
from longthread.server.replies import ERRORS, explain_errors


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
            Middleware(RouteOnRawPath),
            Middleware(Observe, metrics),
            Middleware(Guard, keyring, rate, settings.allowed_hosts),
            Middleware(Limits, turns, settings),
        ],
    )
    app.state.memory, app.state.core, app.state.metrics, app.state.turns = memory, core, metrics, turns
    explain_errors(app)
    for module in (routes, proxy, page, reading, explaining, imports, monitoring):
        app.include_router(module.router)
    mcp = McpEndpoint(memory, turns)
    app.include_router(APIRouter(lifespan=mcp.running))
    app.router.routes.append(Route("/mcp", mcp, methods=["POST"]))  # nothing is pushed, so there is no stream to GET
    describe(app)
    return app
