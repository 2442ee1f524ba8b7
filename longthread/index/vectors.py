"""What Longthread asks of Qdrant. Points hold vectors, keys and filter fields, never text."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

DENSE, SPARSE = "dense", "terms"
FIELDS = dict.fromkeys(("user", "session", "role", "author"), "keyword") | dict.fromkeys(("said", "about"), "float")

Author = Literal["user", "other", "bulk", "memory"]
"""A chunk that the user wrote, any other with a dense vector, one with keywords only, or a long-term memory."""
Dense = NDArray[np.float32]
Sparse = dict[int, float]
Hits = dict[int, float]
"""Scores by chunk key, best first."""


@dataclass(frozen=True)
class Point:
    pk: int
    terms: Sparse
    user_pk: int
    session_pk: int
    role: str
    author: Author
    said: float
    """Seconds since 1970."""
    about: Sequence[float] = ()
    """The times that the text names."""

    def payload(self) -> dict[str, Any]:
        return {
            "user": str(self.user_pk),
            "session": str(self.session_pk),
            "role": self.role,
            "author": self.author,
            "said": self.said,
            "about": list(self.about),
        }


IndexedPoint = tuple[Point, Dense | None]


def indexed_point(pk: int, payload: Mapping[str, Any], vectors: Mapping[str, Any] | None) -> IndexedPoint:
    """A point as Qdrant returns it."""
    sparse, dense = ((vectors or {}).get(name) for name in (SPARSE, DENSE))
    terms = dict(zip(sparse.indices, sparse.values, strict=True)) if sparse else {}
    fields = (payload[name] for name in ("role", "author", "said", "about"))
    point = Point(pk, terms, int(payload["user"]), int(payload["session"]), *fields)
    return point, None if dense is None else np.array(dense, np.float32)


@dataclass(frozen=True)
class Scope:
    """A set of points. It cannot be made without a user."""

    user_pk: int
    session_pk: int | None = None
    role: str | None = None
    author: Author | None = None
    since: float | None = None
    until: float | None = None
    periods: Sequence[tuple[float, float]] = ()
    """Said in, or speaking of, any of these."""
    pks: Collection[int] | None = None
    sessions: Collection[int] | None = None
    """In any of these."""

    def conditions(self) -> dict[str, Any]:
        """The scope as a filter in Qdrant's JSON."""
        return {"must": [*_equal(user=self.user_pk, author=self.author), *self.limits()]}

    def limits(self) -> list[dict[str, Any]]:
        """Its conditions on all but the user and the author."""
        must = _equal(session=self.session_pk, role=self.role)
        if self.since is not None or self.until is not None:
            must.append({"key": "said", "range": {"gte": self.since, "lt": self.until}})
        if self.periods:  # an empty "should" would match everything
            ranges = [{"gte": start, "lt": end} for start, end in self.periods]
            must.append({"should": [{"key": key, "range": span} for span in ranges for key in ("said", "about")]})
        if self.sessions is not None:
            must.append({"key": "session", "match": {"any": list(map(str, self.sessions))}})
        if self.pks is not None:
            must.append({"has_id": list(self.pks)})
        return must


def _equal(**fields: object) -> list[dict[str, Any]]:
    return [{"key": key, "match": {"value": str(value)}} for key, value in fields.items() if value is not None]


@dataclass(frozen=True)
class Search:
    """A keyword search if `vector` is sparse, with term rarity counted among this user's points alone."""

    vector: Dense | Sparse
    scope: Scope
    limit: int


class VectorIndex(Protocol):
    """Every method raises UnavailableError when Qdrant cannot be used."""

    def add(self, points: Sequence[Point]) -> None:
        """Insert points, with their keyword vectors only. One that is there already keeps its dense vector."""

    def set_dense(self, dense: dict[int, Dense]) -> None:
        """Give points their dense vectors. A point that is gone stays gone."""

    def get_dense(self, pks: Sequence[int]) -> dict[int, Dense]:
        """The dense vectors of those points that have one."""

    def search(self, searches: Sequence[Search]) -> list[Hits]: ...

    def delete(self, scope: Scope) -> None: ...

    def scan(self, first: int, limit: int) -> list[IndexedPoint]:
        """Points of all users in the order of their keys, starting at `first`."""

    def purge_deleted(self) -> None:
        """Take what was deleted off the disk, where that is in our hands."""

    def counts(self) -> tuple[int, int]:
        """The number of points, and of those that have their dense vector."""

    def label(self) -> str | None:
        """What ties the index to its database. It is kept with the points, so that a copy of them bears it too."""

    def set_label(self, label: str) -> None: ...

    def clear(self) -> None:
        """Drop all points and the label, and forget the width of the dense vectors."""

    def close(self) -> None: ...


def pages(index: VectorIndex) -> Iterator[list[IndexedPoint]]:
    first = 0
    while page := index.scan(first, 256):
        yield page
        first = page[-1][0].pk + 1


def put(index: VectorIndex, entries: Sequence[IndexedPoint]) -> None:
    index.add([point for point, _ in entries])
    index.set_dense({point.pk: dense for point, dense in entries if dense is not None})
