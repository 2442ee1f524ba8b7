"""Gather the chunks worth ranking: from keyword, dense and graph search, and from around their best hits."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
from sqlalchemy import Connection

from longthread.language.embedding import Vectors, unit
from longthread.records.context import Stage
from longthread.retrieval.graph import related_chunks
from longthread.retrieval.rewrite import Query
from longthread.store import chunks
from longthread.store.chunks import ORDINAL_BITS, Chunk, chunk_pk
from longthread.store.vectors.index import Hits, Scope, Search, VectorIndex

_DAY = 86_400
_FEEDBACK_HITS = 5
_MESSAGE_CHUNKS = 6  # how much of a user's long message comes along with its matching chunk


@dataclass(frozen=True)
class Pool:
    """The candidates, and each signal's scores for them."""

    chunks: list[Chunk] = field(default_factory=list)
    dense: Hits = field(default_factory=dict)
    keyword: Hits = field(default_factory=dict)
    feedback: Hits = field(default_factory=dict)
    """Likeness to the best hits taken together."""
    echo: Hits = field(default_factory=dict)
    """Likeness to the one best hit, which finds a restatement of it."""
    graph: Hits = field(default_factory=dict)
    found_by: dict[str, Collection[int]] = field(default_factory=dict)


@dataclass(frozen=True)
class Finder:
    connection: Connection
    index: VectorIndex
    scope: Scope
    without: frozenset[Stage]

    def gather(self, query: Query, vectors: Vectors | None, depth: int) -> Pool:
        """`vectors` are the embeddings of `query.texts`; `depth` is how many hits to take from each search."""
        dense_vectors = [] if vectors is None or "dense" in self.without else list(vectors)
        keywords = [query.keywords] if query.keywords and "keyword" not in self.without else []
        # The user's turns are searched apart, or an assistant's many long answers would crowd them out.
        scopes = [(replace(self.scope, author="user"), depth), (replace(self.scope, author="other"), min(depth, 150))]
        if query.periods and "time" not in self.without:
            spans = [(period.start.timestamp(), period.end.timestamp() + _DAY) for period in query.periods]
            scopes += [(replace(scope, periods=spans), 20) for scope, _ in scopes]
        dense = self._best(Search(vector, *scope) for vector in dense_vectors for scope in scopes)
        keyword = self._best(Search(vector, *scope) for vector in keywords for scope in scopes)
        leaders = _fused(dense, keyword)
        found: dict[str, Collection[int]] = {"dense": dense, "keyword": keyword}

        likenesses = self._likenesses(leaders) if dense and "feedback" not in self.without else []
        found["feedback"] = self._best(Search(v, scope, limit // 4) for v in likenesses for scope, limit in scopes[:2])
        graph: Hits = {}
        if "graph" not in self.without:
            found["graph"] = graph = related_chunks(self.connection, self.scope.user_pk, query, leaders)
        if "neighbours" not in self.without:
            found["neighbours"] = self._around(leaders, list(graph)[:3], depth)

        loaded = self._load({pk for hits in found.values() for pk in hits})
        everyone = (replace(self.scope, pks=[chunk.pk for chunk in loaded]), max(len(loaded), 1))
        feedback, echo = self.index.search([Search(v, *everyone) for v in likenesses]) if likenesses else ({}, {})
        dense = self._best(Search(vector, *everyone) for vector in dense_vectors)
        keyword = self._best(Search(vector, *everyone) for vector in keywords)
        return Pool(loaded, dense, keyword, feedback, echo, graph, found)

    def _best(self, searches: Iterable[Search]) -> Hits:
        """Each chunk's best score in any of the searches, best first."""
        hits = sorted((pair for found in self.index.search(list(searches)) for pair in found.items()), key=_by_score)
        return dict(sorted(dict(reversed(hits)).items(), key=_by_score))

    def _likenesses(self, leaders: list[int]) -> list[Vectors]:
        stored = self.index.get_dense(leaders[:_FEEDBACK_HITS])
        best = [stored[pk] for pk in leaders[:_FEEDBACK_HITS] if pk in stored]
        return [unit(np.mean(best, axis=0)), best[0]] if best else []

    def _around(self, leaders: list[int], linked: list[int], depth: int) -> set[int]:
        """The turns next to the better hits, and the chunks next to them in their own messages."""
        close, near = [*leaders[: depth // 3], *linked], leaders[:depth]
        messages = chunks.messages_around(self.connection, {pk >> ORDINAL_BITS for pk in close}, 2)
        messages += chunks.messages_around(self.connection, {pk >> ORDINAL_BITS for pk in near[depth // 3 :]}, 1)
        return {chunk_pk(pk, 0) for pk in messages} | {pk + step for pk in close for step in (-1, 1)}

    def _load(self, pks: set[int]) -> list[Chunk]:
        loaded = chunks.load(self.connection, self.scope.user_pk, pks)
        long = {chunk.message_pk for chunk in loaded if chunk.from_user and chunk.tokens < chunk.message_tokens}
        rest = {chunk_pk(pk, ordinal) for pk in long for ordinal in range(_MESSAGE_CHUNKS)} - pks
        loaded += chunks.load(self.connection, self.scope.user_pk, rest)
        return sorted(filter(self._admits, loaded))

    def _admits(self, chunk: Chunk) -> bool:
        """The caller's filters, for the chunks that did not come through the index."""
        scope = self.scope
        return (
            scope.session_pk in (None, chunk.session_pk)
            and scope.role in (None, chunk.role)
            and (scope.since is None or chunk.said / 1e6 >= scope.since)
            and (scope.until is None or chunk.said / 1e6 < scope.until)
        )


def _by_score(hit: tuple[int, float]) -> tuple[float, int]:
    return -hit[1], -hit[0]


def _fused(*rankings: Hits) -> list[int]:
    """Reciprocal rank fusion: a first order, good enough to say where to look further."""
    scores: Counter[int] = Counter()
    for hits in rankings:
        for rank, pk in enumerate(islice(hits, 600)):
            scores[pk] += 10**6 // (10 + rank)
    return [pk for pk, _ in scores.most_common()]
