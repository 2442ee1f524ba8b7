from datetime import timedelta

import pytest

from longthread.facade import core
from longthread.store import jobs
from longthread.store.vectors import server
from tests.storage.stand_in import QdrantStandIn


@pytest.fixture
def qdrant():
    with QdrantStandIn() as stand_in:
        yield stand_in


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(jobs, "_STALL", timedelta(seconds=0.05))
    monkeypatch.setattr(jobs, "_RETRY", timedelta(milliseconds=1))
    monkeypatch.setattr(core, "_SWEEP_SECONDS", 0.1)
    monkeypatch.setattr(server, "_PAUSES", (0, 0, 0))
