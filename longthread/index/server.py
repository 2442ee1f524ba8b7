"""A Qdrant server or cluster, through qdrant-client."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import httpx
import numpy as np
from qdrant_client import QdrantClient, models
from qdrant_client.common.client_exceptions import QdrantException
from qdrant_client.http.exceptions import ApiException
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from longthread.errors import UnavailableError
from longthread.index import vectors
from longthread.index.vectors import DENSE, FIELDS, SPARSE, Dense, Hits, IndexedPoint, Point, Scope, Search, Sparse
from longthread.settings import Settings
from longthread.store.database import in_batches

_BATCH = 256
_ATTEMPTS, _FIRST_PAUSE_SECONDS = 4, 0.02
_REST_SECONDS = 2
_DOT, _HALF = models.Distance.DOT, models.VectorStorageDatatype.FLOAT16

T = TypeVar("T")


def connect(settings: Settings, collection: str) -> "ServerIndex":
    """Nothing is sent until the index is used."""
    key = settings.qdrant_api_key.get_secret_value() if settings.qdrant_api_key else None
    timeout = settings.qdrant_timeout_seconds
    port = 443 if str(settings.qdrant_url).startswith("https://") else 6333  # unless the URL names one
    client = QdrantClient(settings.qdrant_url, port=port, api_key=key, timeout=timeout, check_compatibility=False)
    return ServerIndex(client, collection, settings)


class ServerIndex:
    """One collection for all users, laid out by the `user` field.

    Dense search scans one user's points, as the embedded index does. With a graph for each user, Qdrant 1.19 finds
    nothing when a filter's other conditions exclude the graph's entry point.
    """

    def __init__(self, client: QdrantClient, collection: str, settings: Settings) -> None:
        self._client = client
        self._collection = collection
        self._settings = settings
        self._ready = False
        self._dense_seen = False
        self._resting = (0.0, "")  # until when, and why

    def add(self, points: Sequence[Point]) -> None:
        upsert = partial(self._client.upsert, self._collection, wait=True, update_mode=models.UpdateMode.INSERT_ONLY)
        for batch in in_batches(points, _BATCH):
            made = [models.PointStruct(id=p.pk, vector={SPARSE: _sparse(p.terms)}, payload=p.payload()) for p in batch]
            self._call(partial(upsert, made))

    def set_dense(self, dense: dict[int, Dense]) -> None:
        def write(batch: Sequence[int]) -> None:
            if not self._has_dense():
                config = models.DenseVectorConfig(size=len(dense[batch[0]]), distance=_DOT, datatype=_HALF)
                self._client.create_vector_name(self._collection, DENSE, models.DenseVectorNameConfig(dense=config))
                self._has_dense()
            present = [int(r.id) for r in self._client.retrieve(self._collection, batch, with_payload=False)]
            if made := [models.PointVectors(id=pk, vector={DENSE: dense[pk].tolist()}) for pk in present]:
                self._client.update_vectors(self._collection, made, wait=True)

        for batch in in_batches(list(dense), _BATCH):
            self._call(partial(write, batch))

    def get_dense(self, pks: Sequence[int]) -> dict[int, Dense]:
        def read() -> list[Any]:
            if not self._has_dense():
                return []
            return self._client.retrieve(self._collection, pks, with_payload=False, with_vectors=[DENSE])

        records = self._call(read) if pks else []
        return {r.id: np.array(r.vector[DENSE], np.float32) for r in records if r.vector and DENSE in r.vector}

    def search(self, searches: Sequence[Search]) -> list[Hits]:
        def ask() -> dict[int, Hits]:
            asked = {
                at: _request(s) for at, s in enumerate(searches) if isinstance(s.vector, dict) or self._has_dense()
            }
            answers = self._client.query_batch_points(self._collection, list(asked.values())) if asked else []
            return {at: {int(p.id): p.score for p in answer.points} for at, answer in zip(asked, answers, strict=True)}

        found = self._call(ask)
        return [found.get(at, {}) for at in range(len(searches))]

    def delete(self, scope: Scope) -> None:
        chosen = models.FilterSelector(filter=_filter(scope))
        self._call(lambda: self._client.delete(self._collection, chosen, wait=True))

    def scan(self, first: int, limit: int) -> list[IndexedPoint]:
        scroll = partial(self._client.scroll, self._collection, offset=first, limit=limit, with_vectors=True)
        records: list[Any] = self._call(scroll)[0]
        return [vectors.indexed_point(record.id, record.payload, record.vector) for record in records]

    def purge_deleted(self) -> None:
        """A server drops deleted points from its disk when its own optimiser rebuilds their segment."""

    def counts(self) -> tuple[int, int]:
        count = partial(self._client.count, self._collection)
        embedded = models.Filter(must=[models.HasVectorCondition(has_vector=DENSE)])
        return self._call(lambda: (count().count, count(embedded).count if self._has_dense() else 0))

    def label(self) -> str | None:
        metadata = self._call(lambda: self._client.get_collection(self._collection)).config.metadata
        return (metadata or {}).get("label")

    def set_label(self, label: str) -> None:
        self._call(lambda: self._client.update_collection(self._collection, metadata={"label": label}))

    def clear(self) -> None:
        self._call(lambda: self._client.delete_collection(self._collection), create=False)
        self._ready = self._dense_seen = False

    def close(self) -> None:
        self._client.close()

    def _call(self, request: Callable[[], T], *, create: bool = True) -> T:
        """Every request is idempotent, so it is retried, with a fresh look at the collection.

        That also settles races: another replica made the collection or its dense vector first, or dropped them, or
        deleted a point.
        """
        if time.monotonic() < self._resting[0]:  # so that each of a request's searches does not wait anew
            raise UnavailableError(self._resting[1])
        retrying = Retrying(
            retry=retry_if_exception(_may_pass),
            stop=stop_after_attempt(_ATTEMPTS),
            wait=wait_exponential(_FIRST_PAUSE_SECONDS, exp_base=4),
            reraise=True,
        )
        try:
            return retrying(lambda: self._attempt(request, create))
        except (ApiException, QdrantException) as error:
            if getattr(error, "source", None) is not None:
                self._resting = (time.monotonic() + _REST_SECONDS, _explained(error))
            raise UnavailableError(_explained(error)) from error

    def _attempt(self, request: Callable[[], T], create: bool) -> T:
        try:
            if create and not self._ready:
                self._create()
                self._ready = True
            return request()
        except (ApiException, QdrantException):
            self._ready = self._dense_seen = False
            raise

    def _create(self) -> None:
        if not self._client.collection_exists(self._collection):
            self._client.create_collection(
                self._collection,
                vectors_config={},
                sparse_vectors_config={SPARSE: models.SparseVectorParams(modifier=models.Modifier.IDF)},
                hnsw_config=models.HnswConfigDiff(m=0, payload_m=0),  # no graphs
                shard_number=self._settings.qdrant_shards,
                replication_factor=self._settings.qdrant_replicas,
                write_consistency_factor=self._settings.qdrant_replicas // 2 + 1,
            )
        indexed = self._client.get_collection(self._collection).payload_schema
        for field, kind in FIELDS.items():
            if field not in indexed:
                keyword = models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD, is_tenant=field == "user")
                schema = keyword if kind == "keyword" else models.FloatIndexParams(type=models.FloatIndexType.FLOAT)
                self._client.create_payload_index(self._collection, field, schema)

    def _has_dense(self) -> bool:
        """This also moves dense vectors to disk if that is wanted, which the request that creates them cannot do."""
        if not self._dense_seen:
            named = self._client.get_collection(self._collection).config.params.vectors
            dense = named.get(DENSE) if isinstance(named, dict) else None
            if dense is not None and self._settings.qdrant_on_disk and dense.memory != models.Memory.COLD:
                cold = models.VectorParamsDiff(memory=models.Memory.COLD)
                self._client.update_collection(self._collection, vectors_config={DENSE: cold})
            self._dense_seen = dense is not None
        return self._dense_seen


def _may_pass(error: BaseException) -> bool:
    timed_out = isinstance(getattr(error, "source", None), httpx.TimeoutException)
    refused = getattr(error, "status_code", None) in (401, 403)
    return isinstance(error, ApiException | QdrantException) and not (timed_out or refused)


def _explained(error: Exception) -> str:
    if getattr(error, "status_code", None) in (401, 403):
        return "Qdrant refused the key. Check LONGTHREAD_QDRANT_API_KEY."
    cause = " ".join(str(error).split())[:300]
    return f"Qdrant cannot be used: {cause}. Check LONGTHREAD_QDRANT_URL and that the server is 1.19 or later."


def _request(search: Search) -> models.QueryRequest:
    common: dict[str, Any] = {"filter": _filter(search.scope), "limit": search.limit, "with_payload": False}
    if not isinstance(search.vector, dict):
        exact = models.SearchParams(exact=True)  # the collections of release 0.1.0 have graphs
        return models.QueryRequest(query=search.vector.tolist(), using=DENSE, params=exact, **common)
    params = models.SearchParams(idf=models.IdfCorpusParams(corpus=_filter(Scope(search.scope.user_pk))))
    return models.QueryRequest(query=_sparse(search.vector), using=SPARSE, params=params, **common)


def _sparse(vector: Sparse) -> models.SparseVector:
    return models.SparseVector(indices=list(vector), values=list(vector.values()))


def _filter(scope: Scope) -> models.Filter:
    return models.Filter.model_validate(scope.conditions())
