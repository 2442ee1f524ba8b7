"""A Qdrant server or cluster, through qdrant-client."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from qdrant_client import QdrantClient, models
from qdrant_client.common.client_exceptions import QdrantException
from qdrant_client.http.exceptions import ApiException

from longthread.errors import UnavailableError
from longthread.store.database import in_batches
from longthread.store.vectors.index import DENSE, FIELDS, SPARSE, Dense, Hits, Point, Scope, Search, Sparse

_BATCH = 256


class ServerIndex:
    """One collection for all users, laid out by the `user` field."""

    def __init__(self, client: QdrantClient, collection: str) -> None:
        self._client = client
        self._collection = collection
        self._ready = False
        self._dense_seen = False

    def add(self, points: Sequence[Point]) -> None:
        with self._open():
            for batch in in_batches(points, _BATCH):
                made = [
                    models.PointStruct(id=p.pk, vector={SPARSE: _sparse(p.terms)}, payload=p.payload()) for p in batch
                ]
                self._client.upsert(self._collection, made, wait=True, update_mode=models.UpdateMode.INSERT_ONLY)

    def set_dense(self, vectors: dict[int, Dense]) -> None:
        with self._open():
            for batch in in_batches(list(vectors), _BATCH):
                if not self._has_dense():
                    dense = models.DenseVectorConfig(size=len(vectors[batch[0]]), distance=models.Distance.DOT)
                    self._client.create_vector_name(self._collection, DENSE, models.DenseVectorNameConfig(dense=dense))
                present = [int(r.id) for r in self._client.retrieve(self._collection, batch, with_payload=False)]
                if made := [models.PointVectors(id=pk, vector={DENSE: vectors[pk].tolist()}) for pk in present]:
                    self._client.update_vectors(self._collection, made, wait=True)

    def get_dense(self, pks: Sequence[int]) -> dict[int, Dense]:
        with self._open():
            if not pks or not self._has_dense():
                return {}
            records: list[Any] = self._client.retrieve(self._collection, pks, with_payload=False, with_vectors=[DENSE])
        return {r.id: np.array(r.vector[DENSE], np.float32) for r in records if r.vector and DENSE in r.vector}

    def search(self, searches: Sequence[Search]) -> list[Hits]:
        with self._open():
            dense = self._has_dense()
            asked = {at: _request(s) for at, s in enumerate(searches) if dense or isinstance(s.vector, dict)}
            answers = self._client.query_batch_points(self._collection, list(asked.values())) if asked else []
        found = {at: {int(p.id): p.score for p in answer.points} for at, answer in zip(asked, answers, strict=True)}
        return [found.get(at, {}) for at in range(len(searches))]

    def delete(self, scope: Scope) -> None:
        with self._open():
            self._client.delete(self._collection, models.FilterSelector(filter=_filter(scope)), wait=True)

    def is_empty(self) -> bool:
        with self._open():
            return not self._client.scroll(self._collection, limit=1, with_payload=False)[0]

    def clear(self) -> None:
        with self._open():
            self._client.delete_collection(self._collection)
            self._ready = self._dense_seen = False

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _open(self) -> Iterator[None]:
        try:
            if not self._ready:
                self._create()
                self._ready = True
            yield
        except (ApiException, QdrantException) as error:
            self._ready = self._dense_seen = False
            cause = " ".join(str(error).split())
            raise UnavailableError(
                f"Qdrant cannot be used: {cause}. Check LONGTHREAD_QDRANT_URL and that the server is 1.19 or later."
            ) from error

    def _create(self) -> None:
        if not self._client.collection_exists(self._collection):
            self._client.create_collection(
                self._collection,
                vectors_config={},
                sparse_vectors_config={SPARSE: models.SparseVectorParams(modifier=models.Modifier.IDF)},
                hnsw_config=models.HnswConfigDiff(m=0, payload_m=16),  # a graph per user, and none across users
            )
        indexed = self._client.get_collection(self._collection).payload_schema
        tenant = models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD, is_tenant=True)
        for field in FIELDS.keys() - indexed.keys():
            schema = tenant if field == "user" else models.PayloadSchemaType(FIELDS[field])
            self._client.create_payload_index(self._collection, field, schema)

    def _has_dense(self) -> bool:
        if not self._dense_seen:
            vectors = self._client.get_collection(self._collection).config.params.vectors
            self._dense_seen = isinstance(vectors, dict) and DENSE in vectors
        return self._dense_seen


def _request(search: Search) -> models.QueryRequest:
    common: dict[str, Any] = {"filter": _filter(search.scope), "limit": search.limit, "with_payload": False}
    if not isinstance(search.vector, dict):
        return models.QueryRequest(query=search.vector.tolist(), using=DENSE, **common)
    params = models.SearchParams(idf=models.IdfCorpusParams(corpus=_filter(Scope(search.scope.user_pk))))
    return models.QueryRequest(query=_sparse(search.vector), using=SPARSE, params=params, **common)


def _sparse(vector: Sparse) -> models.SparseVector:
    return models.SparseVector(indices=list(vector), values=list(vector.values()))


def _filter(scope: Scope) -> models.Filter:
    return models.Filter.model_validate(scope.conditions())
