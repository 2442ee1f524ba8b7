"""The embedded index sheds its deleted points while it serves."""

import random
import threading

import numpy as np
import pytest

from longthread.index import edge
from longthread.index.edge import EdgeIndex
from longthread.index.vectors import Point, Scope, pages


@pytest.fixture
def index(tmp_path, monkeypatch):
    for name, value in {"_FEWEST_DELETED": 10, "_PAGE": 2, "_PAUSE_SECONDS": 0.001}.items():
        monkeypatch.setattr(edge, name, value)
    yield (opened := EdgeIndex(tmp_path / "index"))
    opened.close()


def add(index, pks):
    index.add([Point(pk, {1: 1.0}, 1, 1, "user", "user", 0.0) for pk in pks])


def finish():
    for thread in threading.enumerate():
        if thread.name == "longthread-purge":
            thread.join()


def held(index):
    return {point.pk: None if dense is None else int(dense[0]) for page in pages(index) for point, dense in page}


def test_writes_during_a_rewrite_are_all_in_its_result(index, tmp_path):
    source, expected = random.Random(0), dict.fromkeys(range(20))
    add(index, range(40))
    (old := tmp_path / "index" / "marker").touch()
    index.delete(Scope(1, pks=range(20, 40)))
    for step in range(150):
        pk, action = source.randrange(40), source.choice(["add", "embed", "delete"])
        if action == "add":
            add(index, [pk])
            expected.setdefault(pk, None)
        elif action == "embed":
            index.set_dense({pk: np.array([step, 0], np.float32)})
            expected.update({pk: step} if pk in expected else {})
        else:
            index.delete(Scope(1, pks=[pk]))
            expected.pop(pk, None)
    finish()
    assert held(index) == expected
    assert not old.exists()


def test_closing_during_a_rewrite_leaves_the_index_whole_and_no_copy(index, tmp_path, monkeypatch):
    monkeypatch.setattr(edge, "_PAUSE_SECONDS", 0.05)
    add(index, range(40))
    index.delete(Scope(1, pks=range(20, 40)))
    add(index, [50])
    index.close()
    finish()
    assert [each.name for each in tmp_path.iterdir()] == ["index"]
    assert list(held(index)) == [*range(20), 50]
