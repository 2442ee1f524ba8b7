"""What stands between the indexing jobs and the index, since the stored data can change while a job runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from longthread.errors import UnavailableError
from longthread.ingest.indexing import EMBEDDER_KEY
from longthread.models.embedding import Vectors
from longthread.store import erasure
from longthread.store.database import Database, get_meta
from longthread.store.vectors.index import Dense, Entry, Hits, Point, Scope, Search, VectorIndex


def is_current(connection: Connection, model: str) -> bool:
    """False once another process has moved the data to another embedding model."""
    return get_meta(connection, EMBEDDER_KEY) in (None, model)


@dataclass(frozen=True)
class OutdatedEmbedder:
    """Takes the place of a model whose vectors mean nothing in the index any more."""

    name: str

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        raise _outdated(self.name)


def _outdated(model: str) -> UnavailableError:
    return UnavailableError(
        f"The data was reindexed with another model than {model!r}. Restart with the new LONGTHREAD_EMBEDDING_MODEL."
    )


def drop_orphans(database: Database, index: VectorIndex, points: Sequence[Point]) -> int:
    """Delete those of the points whose message or memory is gone, and return their number."""
    with database.read() as connection:
        orphans = erasure.without_source(connection, points)
    by_user = defaultdict(list)
    for point in orphans:
        by_user[point.user_pk].append(point.pk)
    for user_pk, pks in by_user.items():
        index.delete(Scope(user_pk, pks=pks))
    return len(orphans)


@dataclass(frozen=True)
class GuardedIndex:
    """Keeps no point of something deleted meanwhile, and takes no vector of a model replaced meanwhile."""

    database: Database
    inner: VectorIndex
    model: str

    def add(self, points: Sequence[Point]) -> None:
        self.inner.add(points)
        drop_orphans(self.database, self.inner, points)  # a deletion that commits after this sweeps them itself

    def set_dense(self, vectors: dict[int, Dense]) -> None:
        with self.database.read() as connection:
            if not is_current(connection, self.model):
                raise _outdated(self.model)
        self.inner.set_dense(vectors)

    def get_dense(self, pks: Sequence[int]) -> dict[int, Dense]:
        return self.inner.get_dense(pks)

    def search(self, searches: Sequence[Search]) -> list[Hits]:
        return self.inner.search(searches)

    def delete(self, scope: Scope) -> None:
        self.inner.delete(scope)

    def scan(self, first: int, limit: int) -> list[Entry]:
        return self.inner.scan(first, limit)

    def compact(self) -> None:
        self.inner.compact()

    def is_empty(self) -> bool:
        return self.inner.is_empty()

    def clear(self) -> None:
        self.inner.clear()

    def close(self) -> None:
        self.inner.close()
