import threading
import warnings
from collections import defaultdict
from datetime import timedelta

import pytest
from qdrant_client import QdrantClient

from longthread import Settings, core
from longthread.index import server
from longthread.jobs import queue
from tests.store.stand_in import QdrantStandIn


@pytest.fixture
def qdrant():
    with QdrantStandIn() as stand_in:
        yield stand_in


@pytest.fixture
def open_quick(open_lt, monkeypatch):
    """`open_lt` with qdrant-client's local mode for an index, since making an Edge shard is most of a test's time."""
    indexes = defaultdict(_InMemory)
    monkeypatch.setattr(core, "open_index", lambda settings, database: indexes[settings.data_dir])
    return open_lt


class _InMemory(server.ServerIndex):
    def __init__(self):
        super().__init__(QdrantClient(":memory:"), "test", Settings())
        self._lock = threading.RLock()

    def _call(self, *arguments, **options):
        with self._lock:
            return super()._call(*arguments, **options)

    def _create(self):
        with warnings.catch_warnings(action="ignore"):  # that it has no payload indexes
            super()._create()

    def close(self):
        pass


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(queue, "_STALL", timedelta(seconds=0.05))
    monkeypatch.setattr(queue, "_RETRY", timedelta(milliseconds=1))
    monkeypatch.setattr(core, "_SWEEP_SECONDS", 0.1)
    monkeypatch.setattr(server, "_FIRST_PAUSE_SECONDS", 0)
