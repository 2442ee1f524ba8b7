import time
from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient

from longthread.server.app import create_app


@pytest.fixture
def open_client(open_lt):
    """The API over a Longthread with these settings, on the same data as `lt`."""
    with ExitStack() as opened:

        def open_one(**settings):
            app = create_app(open_lt(**{"worker": False, **settings}))
            return opened.enter_context(TestClient(app, base_url="http://127.0.0.1"))

        yield open_one


@pytest.fixture
def a_second_later():
    """Call it, and whatever a server remembers about keys has expired."""
    return lambda: time.sleep(1.01)
