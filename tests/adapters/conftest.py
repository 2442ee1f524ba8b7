"""A framework takes long to start, so the tests of a file share it, the server and the model."""

from contextlib import ExitStack, closing
from functools import cache
from itertools import count
from types import SimpleNamespace

import pytest
from starlette.responses import Response

from longthread import Longthread, Settings
from longthread.server.app import create_app
from tests.fakes import FakeEmbedder
from tests.folders import lay_out
from tests.proxy.upstream import FakeUpstream
from tests.serving import serving

_RUNS = count()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    async def behind_a_gateway(scope, receive, send):
        await (Response(status_code=502) if outage.on and scope["type"] == "http" else app)(scope, receive, send)

    lay_out(settings := Settings(data_dir=tmp_path_factory.mktemp("adapters") / "data"))
    with ExitStack() as opened:
        lt = opened.enter_context(Longthread(settings=settings, embedder=FakeEmbedder()))
        app, outage, upstream = create_app(lt), SimpleNamespace(on=False), opened.enter_context(FakeUpstream())
        url = opened.enter_context(serving(behind_a_gateway))
        start = cache(
            lambda kind: opened.enter_context(closing(kind(url, upstream.url, tmp_path_factory.mktemp("home"))))
        )
        yield SimpleNamespace(lt=lt, outage=outage, upstream=upstream, start=start)


@pytest.fixture
def server(shared):
    """The `Longthread` that the hosts' server runs on."""
    return shared.lt


@pytest.fixture
def model(shared):
    shared.upstream.script, shared.upstream.requests = [], []
    return shared.upstream


@pytest.fixture
def outage(shared):
    yield shared.outage
    shared.outage.on = False


@pytest.fixture
def start(shared, model):
    """Gives a host with users and sessions that no other test has."""

    def start(kind):
        (host := shared.start(kind)).run = next(_RUNS)
        return host

    return start
