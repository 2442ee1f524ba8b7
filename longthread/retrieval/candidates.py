"""Gather the chunks worth ranking: from keyword, dense and graph search, and from around their best hits."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from operator import attrgetter

import numpy as np
from sqlalchemy import Connection

from longthread.models.embedding import Vectors, unit
from longthread.models.probes import Probes
from longthread.records.context import Stage
from longthread.retrieval.graph import Links, follow_links
from longthread.retrieval.rewrite import Query
from longthread.store import chunks
from longthread.store.chunks import ORDINAL_BITS, Chunk, chunk_pk
from longthread.store.vectors.index import Hits, Scope, Search, Sparse, VectorIndex

_PK = attrgetter("pk")
_CLOSE_HITS, _RECENT_HITS = 70, 30
_DAY = 86_400
_COMMON_WEIGHT = 0.7
_MESSAGE_CHUNKS = 6  # how much of a user's long message comes along with its matching chunk


@dataclass(frozen=True)
class QueryVectors:
    texts: Vectors
    """A row for each of the query's texts."""
    topic: Vectors
    probes: Probes


@dataclass(frozen=True)
class Pool:
    """The candidates, and each signal's scores for them."""

    chunks: list[Chunk] = field(default_factory=list)
    dense: Hits = field(default_factory=dict)
    keyword: Hits = field(default_factory=dict)
    topic: Hits = field(default_factory=dict)
    """Likeness to the query's content words, less the likeness to any middling hit."""
    recent: Hits = field(default_factory=dict)
    """Likeness to the last exchange, if the input may continue it."""
    lasting: Hits = field(default_factory=dict)
    """The log-odds that a chunk says something about its speaker that will matter later."""
    chance: tuple[float, float] = (0.0, 1.0)
    """The mean and the standard deviation of the dense scores of unrelated text."""
    graph: Links = field(default_factory=Links)
    found_by: dict[str, Collection[int]] = field(default_factory=dict)

    @property
    def searched(self) -> bool:
        return bool(self.found_by)


@dataclass(frozen=True)
class Finder:
    connection: Connection
    index: VectorIndex
    scope: Scope
    without: frozenset[Stage]

    def gather(self, query: Query, vectors: QueryVectors | None, depth: int, last_exchange: Sequence[int]) -> Pool:
        """`depth` is how many hits to take from a search. The input may continue the messages in `last_exchange`."""
        vectors = None if "dense" in self.without else vectors
        embedded = list(vectors.texts) if vectors else []
        keywords = [query.keywords] if query.keywords and "keyword" not in self.without else []
        scopes = self._scopes(query, depth)
        dense = self._find(Search(v, *scope) for scope in scopes for v in embedded)
        keyword = self._find(Search(v, *scope) for scope in scopes for v in keywords)
        leaders = _fused(dense, keyword)
        found: dict[str, Collection[int]] = {"dense": dense, "keyword": keyword}

        topics, subjects = [], []
        if vectors and dense:
            common = self._common(list(dense))
            topics = [] if "topic" in self.without else [unit(vectors.topic - common)]
            if said := self.index.get_dense([chunk_pk(pk, 0) for pk in last_exchange]) if last_exchange else {}:
                subjects = [unit(np.mean(list(said.values()), axis=0) - common)]
        found["topic"] = topic = self._find(
            Search(v, scope, limit // (1 if query.broad else 3)) for v in topics for scope, limit in scopes[:2]
        )
        found["recent"] = recent = self._find(Search(v, s, _RECENT_HITS) for v in subjects for s, _ in scopes[:2])
        links = Links()
        if "graph" not in self.without:
            links = follow_links(self.connection, self.scope, query, leaders)
            found["graph"] = links.from_question.keys() | links.from_hits.keys()
        if "neighbours" not in self.without:
            found["neighbours"] = self._around(leaders, depth, 4 if query.broad else 2)

        loaded = self._load({pk for hits in found.values() for pk in hits})
        pks = {chunk.pk for chunk in loaded}
        pool = Pool(loaded, keyword=self._completed(keyword, keywords, pks), graph=links, found_by=found)
        if not vectors:
            return pool
        lasting = vectors.probes.lasting
        return replace(
            pool,
            dense=self._completed(dense, embedded, pks),
            topic=self._completed(topic, topics, pks),
            recent=self._completed(recent, subjects, pks),
            lasting={pk: score + lasting[-1] for pk, score in self._completed({}, [lasting[:-1]], pks).items()},
            chance=vectors.probes.chance(embedded[0]),
        )

    def _completed(self, hits: Hits, vectors: Sequence[Vectors | Sparse], pks: set[int]) -> Hits:
        """A search scores only what it found. This adds its scores for what the others found."""
        rest = list(pks - hits.keys())
        more = self.index.search(
            [Search(vector, replace(self.scope, pks=rest, sessions=None), len(rest)) for vector in vectors if rest]
        )
        return hits | _best(more)

    def _scopes(self, query: Query, depth: int) -> list[tuple[Scope, int]]:
        """The user's turns are searched apart, or an assistant's many long answers would crowd them out."""
        scopes = [(replace(self.scope, author="user"), depth), (replace(self.scope, author="other"), min(depth, 150))]
        if query.periods and "time" not in self.without:
            spans = [(period.start.timestamp(), period.end.timestamp() + _DAY) for period in query.periods]
            scopes += [(replace(scope, periods=spans), 20) for scope, _ in scopes]
        return scopes

    def _find(self, searches: Iterable[Search]) -> Hits:
        return _best(self.index.search(list(searches)))

    def _common(self, by_likeness: list[int]) -> Vectors:
        """What all middling hits have in common: the language, the tone, the speakers. It is no part of a topic."""
        middling = by_likeness[min(len(by_likeness) // 5, 60) : 150][::-10]
        stored = self.index.get_dense(middling)
        return np.asarray(_COMMON_WEIGHT * np.sum(list(stored.values()), axis=0) / len(middling), np.float32)

    def _around(self, leaders: list[int], depth: int, reach: int) -> set[int]:
        """The turns next to the better hits, and the chunks next to them in their own messages."""
        close, near = leaders[: min(depth // 4, _CLOSE_HITS)], leaders[: min(depth // 2, 2 * _CLOSE_HITS)]
        messages = chunks.messages_around(self.connection, {pk >> ORDINAL_BITS for pk in close}, reach)
        messages += chunks.messages_around(self.connection, {pk >> ORDINAL_BITS for pk in near[len(close) :]}, 1)
        return {chunk_pk(pk, 0) for pk in messages} | {pk + step for pk in close for step in (-1, 1)}

    def _load(self, pks: set[int]) -> list[Chunk]:
        loaded = chunks.load(self.connection, self.scope.user_pk, pks)
        long = {chunk.message_pk for chunk in loaded if chunk.tokens < chunk.message_tokens and chunk.from_user}
        rest = {chunk_pk(pk, ordinal) for pk in long for ordinal in range(_MESSAGE_CHUNKS)} - pks
        loaded += chunks.load(self.connection, self.scope.user_pk, rest)
        if self.scope != Scope(self.scope.user_pk):
            loaded = [chunk for chunk in loaded if admits(self.scope, chunk)]
        return sorted(loaded, key=_PK)


def admits(scope: Scope, chunk: Chunk) -> bool:
    """The caller's filters, for the chunks that did not come through the index."""
    return (
        scope.session_pk in (None, chunk.session_pk)
        and (scope.sessions is None or chunk.session_pk in scope.sessions)
        and (scope.pks is None or chunk.pk in scope.pks)
        and scope.role in (None, chunk.role)
        and (scope.since is None or chunk.said / 1e6 >= scope.since)
        and (scope.until is None or chunk.said / 1e6 < scope.until)
    )


def _best(answers: Iterable[Hits]) -> Hits:
    """Each chunk's best score in any of the answers, best first."""
    if len(answers := [hits for hits in answers if hits]) == 1:
        return answers[0]
    rising = sorted((score, pk) for hits in answers for pk, score in hits.items())
    best = {pk: score for score, pk in rising}
    return {pk: best[pk] for _, pk in reversed(rising)}


def _fused(*rankings: Hits) -> list[int]:
    """Reciprocal rank fusion: a first order, good enough to say where to look further."""
    scores: Hits = {}
    for hits in rankings:
        for rank, pk in enumerate(islice(hits, 600)):
            scores[pk] = scores.get(pk, 0.0) + 1 / (10 + rank)
    return sorted(scores, key=scores.__getitem__, reverse=True)
