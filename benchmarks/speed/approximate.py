"""What Qdrant's approximate searches would save and lose against the exact one, on a copy of a store's vectors."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median

import qdrant_edge as edge

from longthread.index.edge import _HALF, _SEGMENT_KB, EdgeIndex
from longthread.index.vectors import DENSE, Dense, IndexedPoint, pages
from longthread.store.database import in_batches

_HITS, _ROUNDS = 150, 3


@dataclass(frozen=True)
class Way:
    search: edge.SearchParams
    quantisation: object = None
    edges: int = 0
    segment_kb: int = _SEGMENT_KB


_RESCORED = edge.SearchParams(quantization=edge.QuantizationSearchParams(rescore=True, oversampling=1.5))
_WAYS = {
    "exact": Way(edge.SearchParams(exact=True)),
    "int8, rescored": Way(_RESCORED, edge.ScalarQuantizationConfig(edge.ScalarType.Int8, 0.99)),
    "two bits, rescored": Way(
        _RESCORED, edge.BinaryQuantizationConfig(encoding=edge.BinaryQuantizationEncoding.TwoBits)
    ),
    "a graph for each segment": Way(edge.SearchParams(), edges=8),
    "one large graph": Way(edge.SearchParams(), edges=8, segment_kb=40_000),
}


def approximations(folder: Path, queries: Sequence[Dense]) -> Iterator[tuple[str, str]]:
    """Lines of the report. Each query searches what the assistant wrote, which is most of the points."""
    with closing(EdgeIndex(folder / "index")) as shard:
        entries = [each for page in pages(shard) for each in page if each[1] is not None]
    exact = None
    for name, way in _WAYS.items():
        with tempfile.TemporaryDirectory() as scratch, closing(_empty(scratch, way, len(queries[0]))) as shard:
            stall = max(_add(shard, batch) for batch in in_batches(entries, 256))
            times, found = zip(*(_search(shard, query, way) for query in [*queries] * _ROUNDS), strict=True)
        exact = exact or found
        share = fmean(len(hits & best) / len(best) for hits, best in zip(found, exact, strict=True))
        yield f"  one search, {name}", f"{median(times):.1f} ms, {share:.3f} of the exact hits, sealing {stall:.1f} s"


def _empty(folder: str, way: Way, width: int) -> edge.EdgeShard:
    config = edge.EdgeConfig(
        vectors={DENSE: edge.EdgeVectorParams(width, edge.Distance.Dot, datatype=_HALF)},
        hnsw_config=edge.HnswIndexConfig(way.edges, 32, 2000 if way.edges else 10**7, payload_m=0),
        quantization_config=way.quantisation,
        optimizers=edge.EdgeOptimizersConfig(
            indexing_threshold=way.segment_kb, max_segment_size=way.segment_kb // 4, default_segment_number=1
        ),
    )
    shard = edge.EdgeShard.create(folder, config)
    shard.update(edge.UpdateOperation.create_field_index("author", edge.KeywordIndexParams()))
    return shard


def _add(shard: edge.EdgeShard, entries: Sequence[IndexedPoint]) -> float:
    """Returns the seconds for which sealing held the interpreter."""
    points = [edge.Point(point.pk, {DENSE: dense.tolist()}, {"author": point.author}) for point, dense in entries]
    shard.update(edge.UpdateOperation.upsert_points(points))
    started = time.perf_counter()
    shard.optimize()
    return time.perf_counter() - started


def _search(shard: edge.EdgeShard, query: Dense, way: Way) -> tuple[float, set[int]]:
    others = edge.Filter(must=[edge.FieldCondition("author", match=edge.MatchValue("other"))])
    nearest = edge.Query.Nearest(query.tolist(), using=DENSE)
    started = time.perf_counter()
    hits = shard.query(edge.QueryRequest(_HITS, query=nearest, filter=others, params=way.search))
    return (time.perf_counter() - started) * 1000, {hit.id for hit in hits}
