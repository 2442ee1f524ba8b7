"""The server collection's settings and searches, on Qdrant's real engine and past its indexing threshold.

The adapter's requests are recorded by the stand-in and then given to Qdrant Edge. Edge 0.8 has the engine of server
1.19, and Edge 0.9 that of 1.20. The server's two thresholds, which are not ours to set, are lowered to save time,
unless LONGTHREAD_TEST_FULL_SIZE is set.
"""

import os
from contextlib import closing

import numpy as np
import pytest
import qdrant_edge as edge

from longthread import Settings
from longthread.index.edge import as_filter
from longthread.index.server import connect
from longthread.index.vectors import DENSE, SPARSE, Point, Scope, Search, put
from longthread.models.embedding import unit

POINTS, WIDTH, THRESHOLD_KB = (60_000, 384, 10_000) if os.environ.get("LONGTHREAD_TEST_FULL_SIZE") else (3000, 32, 10)
INDEX_PARAMS = {"keyword": edge.KeywordIndexParams, "float": edge.FloatIndexParams}


def point(pk):
    """The first user has nine points in ten, so that even half of theirs are past the threshold for a full scan."""
    user, author = 1 if pk % 10 else 2 + pk % 3, "user" if pk // 10 % 2 else "other"
    return Point(pk, {pk % 7: 1.0}, user, pk % 4, "user", author, float(pk))


def engine_with(requests, graphs, folder):
    (made,) = [body for route, body in requests if route == "PUT"]
    server_defaults = {"m": 16, "ef_construct": 100, "full_scan_threshold": THRESHOLD_KB}
    config = edge.EdgeConfig(
        sparse_vectors={
            name: edge.EdgeSparseVectorParams(modifier=edge.Modifier.Idf) for name in made["sparse_vectors"]
        },
        hnsw_config=edge.HnswIndexConfig(**server_defaults | made["hnsw_config"] | graphs, max_indexing_threads=1),
        optimizers=edge.EdgeOptimizersConfig(indexing_threshold=THRESHOLD_KB, default_segment_number=1),
    )
    assert "optimizers_config" not in made
    shard = edge.EdgeShard.create(str(folder), config)
    for route, body in requests:
        if route == "PUT index":
            schema = dict(body["field_schema"])
            params = INDEX_PARAMS[schema.pop("type")](**schema)
            shard.update(edge.UpdateOperation.create_field_index(body["field_name"], params))
        elif route == f"PUT vectors/{DENSE}":
            size, distance, datatype = (body["dense"][name] for name in ("size", "distance", "datatype"))
            kinds = getattr(edge.Distance, distance), None, getattr(edge.VectorStorageDatatype, datatype.capitalize())
            shard.update(edge.UpdateOperation.create_dense_vector(DENSE, size, *kinds))
    return shard


def answer(shard, asked):
    query = edge.Query.Nearest(asked["query"]["nearest"], using=asked["using"])
    params = edge.SearchParams(**asked.get("params") or {})
    return shard.query(edge.QueryRequest(asked["limit"], query=query, filter=as_filter(asked["filter"]), params=params))


@pytest.mark.parametrize("graphs", [{}, {"payload_m": 16}], ids=["as made now", "as made by 0.1.0"])
def test_dense_searches_find_what_an_exact_search_finds(qdrant, graphs, tmp_path):
    vectors = unit(np.random.default_rng(0).normal(size=(POINTS + 1, WIDTH)).astype(np.float32))
    points, wanted = [point(pk) for pk in range(POINTS)], vectors[-1]
    scopes = [
        (Scope(1), lambda p: p.user_pk == 1),
        (Scope(1, author="user"), lambda p: (p.user_pk, p.author) == (1, "user")),
        (Scope(1, author="other", role="user"), lambda p: (p.user_pk, p.author) == (1, "other")),
        (Scope(1, author="user", session_pk=3), lambda p: (p.user_pk, p.author, p.session_pk) == (1, "user", 3)),
        (Scope(1, author="user", periods=[(9, 2000)]), lambda p: (p.user_pk, p.author) == (1, "user") and p.pk < 2000),
        (Scope(3, author="user"), lambda p: (p.user_pk, p.author) == (3, "user")),
    ]
    with closing(connect(Settings(qdrant_url=qdrant.url), "test")) as index:
        put(index, [(points[0], vectors[0])])
        index.search([Search(wanted, scope, 20) for scope, _ in scopes])
    with closing(engine_with(qdrant.requests, graphs, tmp_path)) as shard:
        for start in range(0, POINTS, 1000):
            made = [
                edge.Point(p.pk, {DENSE: v.tolist(), SPARSE: edge.SparseVector([*p.terms], [1.0])}, p.payload())
                for p, v in zip(points[start : start + 1000], vectors[start:], strict=False)
            ]
            shard.update(edge.UpdateOperation.upsert_points(made))
        assert shard.optimize()
        assert shard.info().indexed_vectors_count == 2 * POINTS
        found = [[hit.score for hit in answer(shard, asked)] for asked in qdrant.requests[-1][1]["searches"]]
    best = [np.sort(vectors[[p.pk for p in points if admits(p)]] @ wanted)[:-21:-1] for _, admits in scopes]
    assert [len(scores) for scores in found] == [20] * len(scopes)
    np.testing.assert_allclose(found, best, atol=5e-4)  # by score, since float16 may swap two that are nearly equal
