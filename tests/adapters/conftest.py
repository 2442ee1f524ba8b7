from contextlib import ExitStack, closing

import pytest
from starlette.responses import Response


class Outage:
    """Stands in front of the server, and answers as a gateway would while the server behind it is down."""

    on = False

    def __call__(self, app):
        async def guarded(scope, receive, send):
            await (Response(status_code=502) if self.on and scope["type"] == "http" else app)(scope, receive, send)

        return guarded


@pytest.fixture
def outage():
    return Outage()


@pytest.fixture
def start(lt, serve, outage, upstream, tmp_path):
    """Starts a host against a real server and a fake model."""
    (folder := tmp_path / "home").mkdir()
    with ExitStack() as hosts:
        yield lambda kind: hosts.enter_context(closing(kind(serve(lt, outage), upstream.url, folder)))
