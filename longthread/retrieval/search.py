"""From an input to ranked candidates: the part of the read path that search and context share."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np
from sqlalchemy import Connection

from longthread.errors import UnavailableError
from longthread.language.embedding import Embedder, Vectors
from longthread.language.llm import Llm
from longthread.language.reranking import Reranker
from longthread.records.context import Filters, SearchRequest, SearchResults, Stage
from longthread.records.messages import Turn
from longthread.retrieval import cues, quoting
from longthread.retrieval.candidates import Finder, Pool
from longthread.retrieval.rank import Ranking, rank
from longthread.retrieval.rewrite import Query, expand, rewrite
from longthread.store import history, sessions
from longthread.store.chunks import Chunk
from longthread.store.vectors.index import Scope, VectorIndex

_SHALLOWEST, _DEEPEST = 90, 2000
_TOKENS_PER_HIT = 80


@dataclass(frozen=True)
class Reading:
    """One request's access to one user's data, and what it has to report."""

    connection: Connection
    index: VectorIndex
    embedder: Embedder
    reranker: Reranker
    llm: Llm | None
    user_pk: int | None
    """None for a user who has written nothing."""
    notices: list[str] = field(default_factory=list)
    milliseconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.milliseconds[name] = round((time.perf_counter() - started) * 1000, 2)

    @contextmanager
    def optional(self, consequence: str) -> Iterator[None]:
        """If a model or the index is down, go on without it, and say so."""
        try:
            yield
        except UnavailableError as error:
            self.notices.append(f"{consequence} {error}")


def understand(
    reading: Reading, text: str, recent: Sequence[Turn], now: datetime | None
) -> tuple[Query, Vectors | None]:
    """The rewritten query and its embeddings, which are None when there is nothing to search for, or no model."""
    with reading.stage("rewrite"):
        speakers = [] if reading.user_pk is None else history.speaker_names(reading.connection, reading.user_pk)
        query = rewrite(text, recent, speakers, now or datetime.now(UTC))
        if reading.user_pk is None or cues.is_pleasantry(query.gist):
            return query, None
        if reading.llm is not None and "rewrite" in reading.llm.tasks:
            if (expanded := expand(query, recent, reading.llm)) is None:
                reading.notices.append("The LLM gave no rewrite, so the built-in rewriter answered.")
            query = expanded or query
    with reading.stage("embed"), reading.optional("Only keywords were searched."):
        return query, reading.embedder.embed(query.texts, query=True)
    return query, None


def find(
    reading: Reading, query: Query, vectors: Vectors | None, filters: Filters, tokens: int, without: frozenset[Stage]
) -> tuple[Pool, Ranking]:
    """Enough ranked candidates to choose `tokens` from."""
    pool = Pool()
    with reading.stage("search"), reading.optional("History was not searched."):
        if (scope := _scope(reading, filters)) is not None and not cues.is_pleasantry(query.gist):
            depth = min(max(tokens // _TOKENS_PER_HIT, _SHALLOWEST), _DEEPEST)
            pool = Finder(reading.connection, reading.index, scope, without).gather(query, vectors, depth)
    with reading.stage("rank"):
        return pool, rank(pool, query, without)


def search(reading: Reading, request: SearchRequest) -> SearchResults:
    """The best passage of each of the best messages."""
    query, vectors = understand(reading, request.query, [], request.now)
    _, ranking = find(reading, query, vectors, request, request.limit * _TOKENS_PER_HIT, frozenset())
    scores = ranking.scores()
    best: dict[int, Chunk] = {}
    for at in np.argsort(-ranking.relevance, kind="stable"):
        best.setdefault(ranking.chunks[at].message_pk, ranking.chunks[at])
    results = [quoting.passage([chunk], scores) for chunk in list(best.values())[: request.limit]]
    return SearchResults(results=results, notices=reading.notices)


def _scope(reading: Reading, filters: Filters) -> Scope | None:
    """None if nothing can match."""
    if reading.user_pk is None:
        return None
    session = filters.session_id and sessions.find_session(reading.connection, reading.user_pk, filters.session_id)
    if filters.session_id and not session:
        return None
    since, until = (moment.timestamp() if moment else None for moment in (filters.since, filters.until))
    return Scope(reading.user_pk, session.pk if session else None, filters.role, since=since, until=until)
