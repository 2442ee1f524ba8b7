import gc
import os
import ssl
from contextlib import ExitStack
from functools import cache
from unittest.mock import patch

import pytest
from fastapi.testclient import TestClient
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from longthread import Longthread, Settings
from longthread.admin.keys import Keys
from longthread.models.embedders import LocalEmbedder
from longthread.server.app import create_app
from tests import answers
from tests.databases import POSTGRES_URL, fresh_schema
from tests.fakes import FakeEmbedder
from tests.folders import lay_out
from tests.proxy.upstream import FakeUpstream
from tests.serving import serving

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")

# A developer's own settings must not point the tests at real data.
for name in list(os.environ):
    if name.startswith("LONGTHREAD_") and not name.startswith(("LONGTHREAD_TEST_", "LONGTHREAD_CACHE_DIR")):
        del os.environ[name]

# Every HTTP client would read the machine's certificates again, which takes longer than most tests.
ssl.create_default_context = cache(ssl.create_default_context)
# The test modules import a million objects, which the collector would otherwise walk over and over.
gc.set_threshold(50_000)


def pytest_configure(config):
    config.addinivalue_line("markers", "storage: runs on PostgreSQL if LONGTHREAD_TEST_DATABASE_URL is set; automatic")
    config.addinivalue_line("markers", "sqlite: is about the data folder's files, so it always runs on SQLite")
    config.addinivalue_line("markers", "postgres: is skipped without LONGTHREAD_TEST_DATABASE_URL")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "database_of" in item.fixturenames and not item.get_closest_marker("sqlite"):
            item.add_marker(pytest.mark.storage)
        if item.get_closest_marker("postgres") and POSTGRES_URL is None:
            item.add_marker(pytest.mark.skip(reason="needs LONGTHREAD_TEST_DATABASE_URL: see .ci/postgres"))


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _record_answers():
    with patch("longthread.server.app.Observe", answers.Recording):
        yield


@pytest.fixture(autouse=True)
def _answers_are_as_described():
    yield
    faults = set()
    while answers.given:
        faults.update(answers.faults_of(answers.given.pop()))
    assert not faults, "\n".join(["Answers differ from /openapi.json:", *sorted(faults)[:10]])


@pytest.fixture
def database_of(request):
    """The database URL that goes with a data folder's name: None for SQLite, or a schema of this test's own."""
    with ExitStack() as schemas:
        on_postgres = POSTGRES_URL and not request.node.get_closest_marker("sqlite")
        yield cache(lambda folder: schemas.enter_context(fresh_schema()) if on_postgres else None)


@pytest.fixture
def embedder():
    return FakeEmbedder()


@pytest.fixture
def open_lt(tmp_path, embedder, database_of):
    """Opens a Longthread on a real database and real Qdrant Edge. Takes Longthread's keywords and any setting."""
    with ExitStack() as opened:

        def open_one(folder="data", **options):
            given = {name: options.pop(name) for name in list(options) if name in Settings.model_fields}
            settings = Settings(data_dir=tmp_path / folder, **{"database_url": database_of(folder), **given})
            lay_out(settings)
            return opened.enter_context(Longthread(settings=settings, **{"embedder": embedder, **options}))

        yield open_one


@pytest.fixture
def lt(open_lt):
    return open_lt()


@pytest.fixture(scope="session")
def real_embedder():
    settings = Settings()
    return LocalEmbedder(settings.embedding_model, settings.cache_dir)


@pytest.fixture
def client(lt):
    """The HTTP API over `lt`."""
    with TestClient(create_app(lt), base_url="http://127.0.0.1") as client:
        yield client


@pytest.fixture
def keys(lt):
    return Keys.of(lt)


@pytest.fixture
def upstream():
    with FakeUpstream() as fake:
        yield fake


@pytest.fixture
def serve(open_lt):
    """Serves a Longthread over real HTTP, and returns the URL. `wrap` can put a fault in front of the app."""
    with ExitStack() as servers:
        yield lambda memory, wrap=lambda app: app: servers.enter_context(serving(wrap(create_app(memory))))
