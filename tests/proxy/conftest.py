from contextlib import ExitStack

import pytest

from longthread.server.app import create_app
from tests.plug.upstream import FakeUpstream
from tests.serving import serving


@pytest.fixture
def upstream():
    with FakeUpstream() as fake:
        yield fake


@pytest.fixture
def serve(open_lt):
    """Serves a Longthread over real HTTP, and returns the URL. `wrap` can put a fault in front of the app."""
    with ExitStack() as servers:
        yield lambda memory, wrap=lambda app: app: servers.enter_context(serving(wrap(create_app(memory))))
