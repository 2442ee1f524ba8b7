"""The FastAPI application."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.middleware import Middleware

from longthread.admin.keys import Keys
from longthread.facade.longthread import Longthread
from longthread.server import mcp, operations, proxy, routes
from longthread.server.common import CommonFolder
from longthread.server.description import describe
from longthread.server.guard import Guard
from longthread.server.inspector import explaining, imports, page, reading
from longthread.server.keyring import Keyring
from longthread.server.limits import RateLimit
from longthread.server.metrics import Metrics
from longthread.server.observing import Observe
from longthread.server.paths import RouteOnRawPath
from longthread.server.replies import ERRORS, explain_errors
from longthread.server.user_limiter import LimitUsers, UserLimiter


def create_app(memory: Longthread, common: CommonFolder | None = None) -> FastAPI:
    """The API over an open store, which stays the caller's to close. With `common`, as one of several processes."""
    core = memory._core
    settings = core.settings
    metrics, keyring = Metrics(core, common), Keyring(Keys(core.database), settings.api_key)
    rate = RateLimit(settings.requests_per_minute, shared=common.buckets if common else None)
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
            Middleware(LimitUsers, turns, settings),
        ],
    )
    app.state.core, app.state.metrics, app.state.turns = core, metrics, turns
    explain_errors(app)
    for module in (routes, proxy, page, reading, explaining, imports, operations):
        app.include_router(module.router)
    mcp.attach(app, core, turns)
    describe(app)
    return app
