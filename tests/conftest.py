import os
from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from longthread import Longthread, Settings
from longthread.language.embedding import LocalEmbedder
from longthread.server.app import create_app
from tests.fakes import FakeEmbedder

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")

# A developer's own settings must not point the tests at real data.
for name in list(os.environ):
    if name.startswith("LONGTHREAD_") and not name.startswith(("LONGTHREAD_TEST_", "LONGTHREAD_CACHE_DIR")):
        del os.environ[name]


@pytest.fixture
def embedder():
    return FakeEmbedder()


@pytest.fixture
def open_lt(tmp_path, embedder):
    """Opens a Longthread on real SQLite and real Qdrant Edge. Takes Longthread's keywords and any setting."""
    with ExitStack() as opened:

        def open_one(folder="data", **options):
            given = {name: options.pop(name) for name in list(options) if name in Settings.model_fields}
            settings = Settings(data_dir=tmp_path / folder, **given)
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
