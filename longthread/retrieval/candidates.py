"""Gather the chunks worth ranking: from keyword, dense and graph search, and from around their best hits."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
from sqlalchemy import Connection

from longthread.language.embedding import Vectors, unit
from longthread.records.context import Stage
from longthread.retrieval.graph import Links, follow_links
from longthread.retrieval.rewrite import Query
from longthread.store import chunks
from longthread.store.chunks import ORDINAL_BITS, Chunk, chunk_pk
from longthread.store.vectors.index import Hits, Scope, Search, VectorIndex

_DAY = 86_400
_COMMON_WEIGHT = 0.7
_MESSAGE_CHUNKS = 6  # how much of a user's long message comes along with its matching chunk


@dataclass(frozen=True)
class Pool:
    """The candidates, and each signal's scores for them."""

    chunks: list[Chunk] = field(default_factory=list)
    dense: Hits = field(default_factory=dict)
    keyword: Hits = field(default_factory=dict)
    topic: Hits = field(default_factory=dict)
    """Likeness to the query's content words, less the likeness to any middling hit."""
    echo: Hits = field(default_factory=dict)
    """Likeness to the one best hit, which finds a later statement of the same thing."""
    graph: Links = field(default_factory=Links)
    found_by: dict[str, Collection[int]] = field(default_factory=dict)


@dataclass(frozen=True)
class Finder:
    connection: Connection
    index: VectorIndex
    scope: Scope
    without: frozenset[Stage]

    def gather(self, query: Query, vectors: Vectors | None, depth: int) -> Pool:
        """`vectors` embed `query.texts` and then `query.topic`; `depth` is how many hits to take from a search."""
        embedded = [] if vectors is None or "dense" in self.without else list(vectors)
        keywords = [query.keywords] if query.keywords and "keyword" not in self.without else []
        scopes = self._scopes(query, depth)
        dense = self._best(Search(vector, *scope) for vector in embedded[:-1] for scope in scopes)
        keyword = self._best(Search(vector, *scope) for vector in keywords for scope in scopes)
        leaders = _fused(dense, keyword)
        found: dict[str, Collection[int]] = {"dense": dense, "keyword": keyword}

        second = self._second_pass(embedded[-1], leaders[0], list(dense)) if dense else {}
        for stage, vector in second.items():
            share = 3 if stage == "topic" else 10
            found[stage] = self._best(Search(vector, scope, limit // share) for scope, limit in scopes[:2])
        links = Links()
        if "graph" not in self.without:
            links = follow_links(self.connection, self.scope.user_pk, query, leaders)
            found["graph"] = links.from_question.keys() | links.from_hits.keys()
        if "neighbours" not in self.without:
            found["neighbours"] = self._around(leaders, depth)

        # A search scores only what it found, so every candidate is now scored by each.
        loaded = self._load({pk for hits in found.values() for pk in hits})
        everyone = (replace(self.scope, pks=[chunk.pk for chunk in loaded]), max(len(loaded), 1))
        scores = dict(zip(second, self.index.search([Search(v, *everyone) for v in second.values()]), strict=True))
        dense = self._best(Search(vector, *everyone) for vector in embedded[:-1])
        keyword = self._best(Search(vector, *everyone) for vector in keywords)
        return Pool(loaded, dense, keyword, scores.get("topic", {}), scores.get("updates", {}), links, found)

    def _scopes(self, query: Query, depth: int) -> list[tuple[Scope, int]]:
        """The user's turns are searched apart, or an assistant's many long answers would crowd them out."""
        scopes = [(replace(self.scope, author="user"), depth), (replace(self.scope, author="other"), min(depth, 150))]
        if query.periods and "time" not in self.without:
            spans = [(period.start.timestamp(), period.end.timestamp() + _DAY) for period in query.periods]
            scopes += [(replace(scope, periods=spans), 20) for scope, _ in scopes]
        return scopes

    def _best(self, searches: Iterable[Search]) -> Hits:
        """Each chunk's best score in any of the searches, best first."""
        answers = self.index.search(list(searches))
        if len(answers) == 1:
            return answers[0]
        rising = sorted((score, pk) for hits in answers for pk, score in hits.items())
        best = {pk: score for score, pk in rising}
        return {pk: best[pk] for _, pk in reversed(rising)}

    def _second_pass(self, topic: Vectors, leader: int, by_likeness: list[int]) -> dict[Stage, Vectors]:
        """What all middling hits have in common (the language, the tone, the speakers) is taken out of the topic."""
        middling = by_likeness[len(by_likeness) // 5 : 150][::-10]
        stored = self.index.get_dense([leader, *middling])
        common = np.sum([stored[pk] for pk in middling if pk in stored], axis=0) / len(middling)
        vectors: dict[Stage, Vectors] = {"topic": topic - _COMMON_WEIGHT * common}
        if leader in stored:
            vectors["updates"] = stored[leader] - _COMMON_WEIGHT * common
        return {stage: unit(vector) for stage, vector in vectors.items() if stage not in self.without}

    def _around(self, leaders: list[int], depth: int) -> set[int]:
        """The turns next to the better hits, and the chunks next to them in their own messages."""
        close, near = leaders[: depth // 4], leaders[: depth // 2]
        messages = chunks.messages_around(self.connection, {pk >> ORDINAL_BITS for pk in close}, 2)
        messages += chunks.messages_around(self.connection, {pk >> ORDINAL_BITS for pk in near[depth // 4 :]}, 1)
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


def _fused(*rankings: Hits) -> list[int]:
    """Reciprocal rank fusion: a first order, good enough to say where to look further."""
    scores: Counter[int] = Counter()
    for hits in rankings:
        for rank, pk in enumerate(islice(hits, 600)):
            scores[pk] += 10**6 // (10 + rank)
    return [pk for pk, _ in scores.most_common()]
