"""The embedded index: one shard of Qdrant Edge, Qdrant's own engine, for all users.

New points go to an open segment, whose indexes are in memory. When that is full, Edge seals it: the indexes are written
to files, and read through memory maps. Every search is exact, for the reasons in docs/performance.md.
"""

import functools
import logging
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import qdrant_edge as edge

from longthread.errors import UnavailableError
from longthread.index import vectors
from longthread.index.vectors import DENSE, FIELDS, SPARSE, Dense, Hits, IndexedPoint, Point, Scope, Search, Sparse
from longthread.store.database import in_batches

_BATCH = 64  # Edge holds the GIL throughout a call, so long calls would freeze every request
_SPARE_BYTES = 32 << 20  # Edge writes through memory maps, where a full disk kills the process
_SPARE_BYTES_TO_SEAL = 256 << 20
_REST_SECONDS = 60  # after sealing has failed
_CONFIG_FILE, _LABEL_FILE, _LAYOUT_FILE = "edge_config.json", "label", "layout-2"
# Each segment adds a little to every search, but sealing holds the GIL: for most of a second at this size.
_SEGMENT_KB = 8000
_MOST_THREADS = 4
_MOST_SCANNED = 100  # a keyword search of more points of a segment goes through the lists of its terms
_VOICE = "voice"  # the user and the author in one, since a second condition is checked point by point
_COLD = edge.Memory.Cold
_HALF = edge.VectorStorageDatatype.Float16  # a search is bound by how fast the vectors can be read
_EXACT = edge.SearchParams(exact=True)  # or Edge would ask the empty graph, and find nothing
_NO_GRAPHS = edge.HnswIndexConfig(m=0, payload_m=0, ef_construct=4, full_scan_threshold=10_000, max_indexing_threads=1)

log = logging.getLogger(__name__)


class EdgeIndex:
    """Only one thread of one process may use a folder at a time, which `SharedIndex` sees to."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._draft, self._successor, self._old = (Path(f"{folder}{end}") for end in ("-copy", "-next", ".old"))
        self._shard: edge.EdgeShard | None = None
        self._has_dense = False
        self._rest_until = 0.0
        self._threads = 1
        # A killed process may have left these, and they may hold what has been deleted since.
        for leftover in (self._draft, self._old, *folder.glob("temp_segments/*")):
            shutil.rmtree(leftover, ignore_errors=True)
        if self._successor.exists():
            self._take_over()

    def add(self, points: Sequence[Point]) -> None:
        for batch in in_batches(points, _BATCH):
            made = [_point(point) for point in batch]
            with self._open(writing=True) as shard:
                shard.update(edge.UpdateOperation.upsert_points(made, update_mode=edge.UpdateMode.InsertOnly))
            self._seal()

    def set_dense(self, dense: dict[int, Dense]) -> None:
        for batch in in_batches(list(dense), _BATCH):
            with self._open(writing=True) as shard:
                if not self._has_dense:
                    width = len(dense[batch[0]])
                    shard.update(edge.UpdateOperation.create_dense_vector(DENSE, width, edge.Distance.Dot, None, _HALF))
                    self._has_dense = True
                present = [record.id for record in shard.retrieve(list(batch), False, False)]
                made = [edge.PointVectors(pk, {DENSE: dense[int(pk)].tolist()}) for pk in present]
                shard.update(edge.UpdateOperation.update_vectors(made))
            self._seal()

    def get_dense(self, pks: Sequence[int]) -> dict[int, Dense]:
        with self._open() as shard:
            records: list[Any] = shard.retrieve(list(pks), False, [DENSE]) if self._has_dense else []
        found = ((record.id, record.vector) for record in records)
        return {pk: np.fromiter(named[DENSE], np.float32) for pk, named in found if named and DENSE in named}

    def search(self, searches: Sequence[Search]) -> list[Hits]:
        with self._open() as shard:
            asked = {at: each for at, each in enumerate(searches) if self._has_dense or isinstance(each.vector, dict)}
            requests = [_request(each) for each in asked.values()]
            answers: list[Any] = shard.query_batch(edge.QueryBatchRequest(requests)) if requests else []
        found = {at: {hit.id: hit.score for hit in hits} for at, hits in zip(asked, answers, strict=True)}
        return [found.get(at, {}) for at in range(len(searches))]

    def delete(self, scope: Scope) -> None:
        with self._open(writing=True) as shard:
            shard.update(edge.UpdateOperation.delete_points_by_filter(_filter(scope)))
        self._seal()

    def scan(self, first: int, limit: int) -> list[IndexedPoint]:
        if not self._exists():
            return []
        with self._open() as shard:
            records: list[Any] = shard.scroll(edge.ScrollRequest(first, limit, with_payload=True, with_vector=True))[0]
        return [vectors.indexed_point(record.id, record.payload, record.vector) for record in records]

    def counts(self) -> tuple[int, int]:
        if not self._exists():
            return 0, 0
        embedded = edge.CountRequest(filter=edge.Filter(must=[edge.HasVectorCondition(DENSE)]))
        with self._open() as shard:
            return shard.count(edge.CountRequest()), shard.count(embedded) if self._has_dense else 0

    def purge_deleted(self) -> None:
        with self._open(writing=True):
            self._rewrite()

    def label(self) -> str | None:
        with suppress(OSError, ValueError):
            return (self._folder / _LABEL_FILE).read_text(encoding="ascii") or None
        return None

    def set_label(self, label: str) -> None:
        """This makes no shard yet, which would take longer than all else at a first start."""
        draft = self._folder / f"{_LABEL_FILE}.draft"
        try:
            self._folder.mkdir(exist_ok=True)
            draft.write_text(label, encoding="ascii")
            draft.replace(self._folder / _LABEL_FILE)
        except OSError as error:
            raise UnavailableError(f"Cannot write to {self._folder}: {error.strerror}.") from error

    def clear(self) -> None:
        """The folder is renamed first, so that a kill leaves the whole shard or none."""
        self.close()
        with suppress(FileNotFoundError):
            self._folder.rename(self._old)
        shutil.rmtree(self._old, ignore_errors=True)

    def close(self) -> None:
        shard, self._shard = self._shard, None
        if shard is not None:
            shard.close()

    def _rewrite(self) -> None:
        """Copy the points to a new shard, which then takes over. A kill leaves one of the two whole."""
        try:
            self._draft.mkdir()
            with closing(edge.EdgeShard.create(str(self._draft), _config())) as shard:
                for field, kind in FIELDS.items():
                    params = (edge.KeywordIndexParams if kind == "keyword" else edge.FloatIndexParams)(memory=_COLD)
                    shard.update(edge.UpdateOperation.create_field_index(field.replace("author", _VOICE), params))
            (self._draft / _LAYOUT_FILE).touch()
            with closing(EdgeIndex(self._draft)) as copy:
                for page in vectors.pages(self):
                    vectors.put(copy, page)
                if label := self.label():
                    copy.set_label(label)
            self._draft.rename(self._successor)
        finally:
            shutil.rmtree(self._draft, ignore_errors=True)
        self._take_over()

    def _take_over(self) -> None:
        self.clear()
        self._successor.rename(self._folder)

    def _seal(self) -> None:
        """Seal the open segment if it is full, and rewrite those that are mostly deleted points.

        A failure costs only memory, so the write before it stands.
        """
        if time.monotonic() < self._rest_until or shutil.disk_usage(self._folder.parent).free < _SPARE_BYTES_TO_SEAL:
            return
        try:
            with self._open(writing=True) as shard:
                if shard.optimize():
                    shard.flush()  # until which Edge keeps the segments that it has replaced
                    if self._threads != self._threads_wanted():
                        self.close()  # only opening sets them
        except UnavailableError as error:
            self._rest_until = time.monotonic() + _REST_SECONDS
            log.warning("The newest points of the index stay in memory for now: %s", error.__cause__ or error)

    def _threads_wanted(self) -> int:
        """Each takes a segment. Waking them costs more than they save while there are only one or two."""
        return min(os.cpu_count() or 1, _MOST_THREADS) if len(list(self._folder.glob("segments/*"))) > 2 else 1

    def _exists(self) -> bool:
        """A shard whose files were deleted would go on answering from memory, and lose all at its closing."""
        if not (found := (self._folder / _CONFIG_FILE).exists()):
            self.close()
        return found

    @contextmanager
    def _open(self, *, writing: bool = False) -> Iterator[edge.EdgeShard]:
        if (writing or self._shard is None) and shutil.disk_usage(self._folder.parent).free < _SPARE_BYTES:
            raise UnavailableError(f"The disk of {self._folder} is nearly full. Free some space.")
        try:
            if self._shard is None:
                self._shard = self._load()
            yield self._shard
        except (KeyboardInterrupt, SystemExit, GeneratorExit):
            raise
        except BaseException as error:  # Edge raises a bare Exception, and a damaged file can make it panic
            raise UnavailableError(
                f"The index in {self._folder} cannot be used: {error}. If it is damaged, run `longthread reindex`."
            ) from error

    def _load(self) -> edge.EdgeShard:
        if not self._exists():
            self._rewrite()  # a copy of no points is a new shard
        elif not (self._folder / _LAYOUT_FILE).exists():  # release 0.1.0 made it, and a copy has today's layout
            with closing(self):
                self._shard = edge.EdgeShard.load(str(self._folder))
                self._rewrite()
        self._threads = self._threads_wanted()
        shard = edge.EdgeShard.load(str(self._folder), _config(self._threads))
        try:
            shard.query(edge.QueryRequest(1, query=edge.Query.Nearest([], using=DENSE)))
            self._has_dense = True
        except Exception as error:  # Edge has no call that lists a shard's vectors
            self._has_dense = "not existing vector name" not in str(error).lower()
        return shard


def _config(threads: int = 1) -> edge.EdgeConfig:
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


def _point(made: Point) -> edge.Point:
    payload = made.payload() | {_VOICE: f"{made.user_pk}/{made.author}"}
    return edge.Point(made.pk, {SPARSE: _sparse(made.terms)}, payload)


def _request(search: Search) -> edge.QueryRequest:
    if isinstance(search.vector, dict):
        query, params = edge.Query.Nearest(_sparse(search.vector), using=SPARSE), _rarity_among(search.scope.user_pk)
    else:
        query, params = edge.Query.Nearest(search.vector.tolist(), using=DENSE), _EXACT
    return edge.QueryRequest(search.limit, query=query, filter=_filter(search.scope), params=params)


@functools.lru_cache(maxsize=1024)
def _rarity_among(user_pk: int) -> edge.SearchParams:
    return edge.SearchParams(idf=edge.IdfParams(_filter(Scope(user_pk))))


def _filter(scope: Scope) -> edge.Filter:
    return edge.Filter(must=[_owned_by(scope.user_pk, scope.author), *map(as_filter, scope.limits())])


@functools.lru_cache(maxsize=4096)
def _owned_by(user_pk: int, author: str | None) -> edge.FieldCondition:
    key, value = (_VOICE, f"{user_pk}/{author}") if author else ("user", str(user_pk))
    return edge.FieldCondition(key, match=edge.MatchValue(value))


def _sparse(vector: Sparse) -> edge.SparseVector:
    indices = sorted(vector)
    return edge.SparseVector(indices, [vector[index] for index in indices])


def as_filter(node: dict[str, Any]) -> Any:
    """Make Edge's objects for a filter in Qdrant's JSON."""
    if "match" in node:
        ((kind, value),) = node["match"].items()
        return edge.FieldCondition(node["key"], match=edge.MatchAny(value) if kind == "any" else edge.MatchValue(value))
    if "range" in node:
        return edge.FieldCondition(node["key"], range=edge.RangeFloat(**node["range"]))
    if "has_id" in node:
        return edge.HasIdCondition(set(node["has_id"]))
    must, should = ([as_filter(child) for child in node.get(clause, ())] or None for clause in ("must", "should"))
    return edge.Filter(must=must, should=should)
