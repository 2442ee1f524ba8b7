"""How points lie in an Edge shard, and how they are asked for.

New points go to an open segment, whose indexes are in memory. When that is full, Edge seals it: the indexes are written
to files, and read through memory maps.

Every search is exact. Quantised vectors save little once the best of them are scored again, and a graph loses hits.
docs/performance.md has the figures.
"""

import functools
import os
from collections.abc import Sequence
from typing import Any

import qdrant_edge as edge

from longthread.index.vectors import DENSE, FIELDS, SPARSE, Dense, Point, Scope, Search, Sparse

# Each segment adds a little to every search, but sealing holds the GIL: for most of a second at this size.
_SEGMENT_KB = 8000
_MOST_THREADS = 4
_MOST_SCANNED = 100  # a keyword search of more points of a segment goes through the lists of its terms
_VOICE = "voice"  # the user and the author in one, since a second condition is checked point by point
_COLD = edge.Memory.Cold
_HALF = edge.VectorStorageDatatype.Float16  # a search is bound by how fast the vectors can be read
_EXACT = edge.SearchParams(exact=True)  # or Edge would ask the empty graph, and find nothing
_NO_GRAPHS = edge.HnswIndexConfig(m=0, payload_m=0, ef_construct=4, full_scan_threshold=10_000, max_indexing_threads=1)


def search_threads(segments: int) -> int:
    """Each takes a segment. Waking them costs more than they save while there are only one or two."""
    return min(os.cpu_count() or 1, _MOST_THREADS) if segments > 2 else 1


def config(threads: int = 1) -> edge.EdgeConfig:
    return edge.EdgeConfig(
        sparse_vectors={SPARSE: edge.EdgeSparseVectorParams(_MOST_SCANNED, modifier=edge.Modifier.Idf, memory=_COLD)},
        hnsw_config=_NO_GRAPHS,
        optimizers=edge.EdgeOptimizersConfig(
            indexing_threshold=_SEGMENT_KB,
            # Only what is nearly empty is rewritten or merged, so that no call takes much longer than a sealing.
            deleted_threshold=0.8,
            max_segment_size=_SEGMENT_KB // 4,
            default_segment_number=1,
        ),
        max_search_threads=threads,
    )


def dense_vector(width: int) -> edge.UpdateOperation:
    return edge.UpdateOperation.create_dense_vector(DENSE, width, edge.Distance.Dot, None, _HALF)


def field_indexes() -> list[edge.UpdateOperation]:
    kinds: dict[str, Any] = {"keyword": edge.KeywordIndexParams, "float": edge.FloatIndexParams}
    fields = {_VOICE if field == "author" else field: kind for field, kind in FIELDS.items()}
    return [edge.UpdateOperation.create_field_index(field, kinds[kind](memory=_COLD)) for field, kind in fields.items()]


def point(made: Point) -> edge.Point:
    payload = made.payload() | {_VOICE: f"{made.user_pk}/{made.author}"}
    return edge.Point(made.pk, {SPARSE: _sparse(made.terms)}, payload)


def requests(searches: Sequence[Search]) -> list[edge.QueryRequest]:
    vectors = {id(each.vector): each.vector for each in searches}  # one often serves several searches
    queries = {key: _query(vector) for key, vector in vectors.items()}
    return [
        edge.QueryRequest(
            each.limit,
            query=queries[id(each.vector)],
            filter=_filter(each.scope),
            params=_rarity_among(each.scope.user_pk) if isinstance(each.vector, dict) else _EXACT,
        )
        for each in searches
    ]


def _query(vector: Dense | Sparse) -> edge.Query:
    if isinstance(vector, dict):
        return edge.Query.Nearest(_sparse(vector), using=SPARSE)
    return edge.Query.Nearest(vector.tolist(), using=DENSE)


@functools.lru_cache(maxsize=1024)
def _rarity_among(user_pk: int) -> edge.SearchParams:
    return edge.SearchParams(idf=edge.IdfParams(as_filter(Scope(user_pk).conditions())))


def _filter(scope: Scope) -> edge.Filter:
    conditions = scope.conditions()["must"]
    if scope.author:
        rest = (each for each in conditions if each.get("key") not in ("user", "author"))
        conditions = [{"key": _VOICE, "match": {"value": f"{scope.user_pk}/{scope.author}"}}, *rest]
    return edge.Filter(must=list(map(as_filter, conditions)))


def _sparse(vector: Sparse) -> edge.SparseVector:
    indices = sorted(vector)
    return edge.SparseVector(indices, [vector[index] for index in indices])


def as_filter(node: dict[str, Any]) -> Any:
    """Edge's objects for a filter in Qdrant's JSON."""
    if "match" in node:
        match = (
            edge.MatchAny(node["match"]["any"]) if "any" in node["match"] else edge.MatchValue(node["match"]["value"])
        )
        return edge.FieldCondition(node["key"], match=match)
    if "range" in node:
        return edge.FieldCondition(node["key"], range=edge.RangeFloat(**node["range"]))
    if "has_id" in node:
        return edge.HasIdCondition(set(node["has_id"]))
    must, should = ([as_filter(child) for child in node.get(clause, ())] or None for clause in ("must", "should"))
    return edge.Filter(must=must, should=should)
