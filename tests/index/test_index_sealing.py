"""The embedded index moves its older points from memory to files, and answers as before."""

import json
import random
import signal
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import qdrant_edge as edge

from longthread.index import edge as embedded
from longthread.index.edge import EdgeIndex
from longthread.index.vectors import DENSE, FIELDS, SPARSE, Point, Scope, Search, pages, put

COUNT, WIDTH = 600, 128
VECTORS = np.random.default_rng(0).normal(size=(COUNT + 1, WIDTH)).astype(np.float16).astype(np.float32)
SCOPES = [
    Scope(1),
    Scope(1, author="user"),
    Scope(2, author="other", role="assistant", sessions=[0, 3]),
    Scope(1, author="other", session_pk=2),
    Scope(1, author="user", periods=[(50, 300)]),
    Scope(2, since=100, until=500),
    Scope(1, author="user", pks=range(200)),
]


def point(pk):
    source = random.Random(pk)
    terms = {term: source.uniform(1, 9) for term in source.sample(range(40), 12)}
    role, author = source.choice([("user", "user"), ("assistant", "other")])
    return Point(pk, terms, source.choice([1, 1, 2]), pk % 4, role, author, float(pk), [pk - 200.0][: pk % 2])


ENTRIES = [(point(pk), VECTORS[pk]) for pk in range(COUNT)]


def make_earlier_shard(folder, entries):
    """As release 0.1.0 did: one open segment, with a field for the user and one for the author."""
    folder.mkdir()
    sparse = {SPARSE: edge.EdgeSparseVectorParams(modifier=edge.Modifier.Idf)}
    with closing(edge.EdgeShard.create(str(folder), edge.EdgeConfig(sparse_vectors=sparse))) as shard:
        for field, kind in FIELDS.items():
            shard.update(edge.UpdateOperation.create_field_index(field, getattr(edge.PayloadSchemaType, kind.title())))
        half = edge.VectorStorageDatatype.Float16
        shard.update(edge.UpdateOperation.create_dense_vector("dense", WIDTH, edge.Distance.Dot, None, half))
        vectors = [{DENSE: v.tolist(), SPARSE: edge.SparseVector([*p.terms], [*p.terms.values()])} for p, v in entries]
        made = [edge.Point(p.pk, named, p.payload()) for (p, _), named in zip(entries, vectors, strict=True)]
        shard.update(edge.UpdateOperation.upsert_points(made))


def sealed_segments(folder):
    configs = [json.loads(file.read_text())["config"] for file in folder.glob("segments/*/segment.json")]
    return sum(each["sparse_vector_data"][SPARSE]["index"]["index_type"] == "Mmap" for each in configs)


def answers(index):
    searches = [Search(vector, scope, 25) for scope in SCOPES for vector in (VECTORS[-1], {1: 1.0, 2: 2.0, 3: 0.5})]
    found = index.search(searches)
    assert all(found)
    return found


def assert_same(found, expected):
    assert [list(hits) for hits in found] == [list(hits) for hits in expected]
    assert found == [pytest.approx(hits, rel=1e-4) for hits in expected]


def test_a_shard_of_many_segments_takes_more_threads_and_answers_alike(tmp_path, monkeypatch):
    def threads(name):
        return json.loads((tmp_path / name / "edge_config.json").read_text())["max_search_threads"]

    monkeypatch.setattr("os.cpu_count", lambda: 3)
    with closing(EdgeIndex(tmp_path / "one")) as one:
        put(one, ENTRIES)
        expected = answers(one)
    monkeypatch.setattr(embedded, "_SEGMENT_KB", 20)
    with closing(EdgeIndex(tmp_path / "many")) as many:
        for start in range(0, COUNT, 100):
            put(many, ENTRIES[start : start + 100])
        assert_same(answers(many), expected)
    assert (threads("one"), threads("many")) == (1, 3)


def test_sealed_points_are_found_changed_and_deleted_as_open_ones_are(tmp_path, monkeypatch):
    def use(folder):
        with closing(EdgeIndex(folder)) as index:
            index.add([each for each, _ in ENTRIES])
            sealed = sealed_segments(folder)
            index.set_dense({each.pk: vector for each, vector in ENTRIES[:500]})
            index.add([replace(ENTRIES[7][0], terms={1: 99.0}), ENTRIES[8][0]])
            index.delete(Scope(1, session_pk=1))
            index.set_dense({each.pk: -vector for each, vector in ENTRIES[:50]})
        with closing(EdgeIndex(folder)) as index:
            held = [(each, dense is not None and dense.tolist()) for page in pages(index) for each, dense in page]
            return min(sealed, sealed_segments(folder)), held, answers(index)

    none, expected_points, expected = use(tmp_path / "open")
    monkeypatch.setattr(embedded, "_SEGMENT_KB", 40)
    some, points, found = use(tmp_path / "sealed")
    assert none == 0 < some
    assert points == expected_points
    assert_same(found, expected)


def test_an_earlier_shard_is_converted_once_and_answers_alike(tmp_path, monkeypatch):
    with closing(EdgeIndex(tmp_path / "new")) as index:
        put(index, ENTRIES)
        expected = answers(index)
    make_earlier_shard(folder := tmp_path / "index", ENTRIES)
    (folder / "label").write_text("mine")
    monkeypatch.setattr(embedded, "_SEGMENT_KB", 100)
    with closing(EdgeIndex(folder)) as index:
        assert_same(answers(index), expected)
        assert index.label() == "mine"
    assert sealed_segments(folder)
    (marker := folder / "marker").touch()
    with closing(EdgeIndex(folder)) as index:
        assert_same(answers(index), expected)
    assert marker.exists()


def test_a_segment_that_is_mostly_deleted_points_is_written_afresh(tmp_path):
    with closing(EdgeIndex(tmp_path / "index")) as index:
        index.add([Point(pk, {1: 1.0}, 1, 1, "user", "user", 0) for pk in range(1200)])
        before = set((tmp_path / "index" / "segments").iterdir())
        index.delete(Scope(1, pks=range(10, 1200)))
        assert not any(each.exists() for each in before)
        assert [each.pk for each, _ in index.scan(0, 100)] == list(range(10))


KILLED = """
import os, signal, sys
from pathlib import Path
from tests.index.test_index_sealing import ENTRIES, EdgeIndex, embedded
embedded._SEGMENT_KB = 40
index = EdgeIndex(Path(sys.argv[1]))
index.add([each for each, _ in ENTRIES])
index.set_dense({each.pk: vector for each, vector in ENTRIES[:300]})
index.delete(embedded.Scope(1, pks=range(100)))
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_kill_undoes_no_change_to_a_sealed_point(tmp_path, pytestconfig):
    killed = subprocess.run([sys.executable, "-c", KILLED, tmp_path / "index"], cwd=pytestconfig.rootpath, check=False)
    assert killed.returncode == -signal.SIGKILL
    assert sealed_segments(tmp_path / "index")
    (draft := tmp_path / "index" / "temp_segments" / "half_sealed").mkdir()
    with closing(EdgeIndex(tmp_path / "index")) as index:
        assert not draft.exists()
        held = [(each.pk, dense is not None) for page in pages(index) for each, dense in page]
    assert held == [(each.pk, each.pk < 300) for each, _ in ENTRIES if each.pk >= 100 or each.user_pk != 1]
