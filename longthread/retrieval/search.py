"""From an input to ranked candidates: the part of the read path that search and context share."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property, partial

import numpy as np
from sqlalchemy import Connection

from longthread.errors import UnavailableError
from longthread.index.vectors import Scope, VectorIndex
from longthread.models.embedding import Embedder, Vectors
from longthread.models.llm import Llm
from longthread.models.probes import ProbeCache
from longthread.records.context import Effort, Filters, Passage, SearchRequest, SearchResults, Stage
from longthread.records.messages import StoredMessage
from longthread.retrieval import later_words, quoting, sight
from longthread.retrieval.candidates import Finder, Pool, QueryVectors
from longthread.retrieval.rank import Ranking, rank
from longthread.retrieval.rewrite import KnownSpeakers, Query, expand, rewrite, stands_alone
from longthread.store import graph, history, metadata, sessions
from longthread.store.catalogue import Catalogue, ChunkReader
from longthread.store.chunks import ORDINAL_BITS, Chunk

_SHALLOWEST, _DEEPEST = 150, 2000
_MOST_WHEN_FAST = 24_000  # a narrow question seldom gets more, whatever the budget
_TOKENS_PER_HIT, _TOKENS_PER_BROAD_HIT = 110, 50
_SEARCH_MATCH_WEIGHT = 2


@dataclass(frozen=True)
class Wanted:
    filters: Filters
    tokens: int
    """How much will be chosen from the candidates."""
    effort: Effort
    without: frozenset[Stage] = frozenset()
    last_exchange: Sequence[int] = ()
    """The keys of the messages that the input may continue."""
    shown: Mapping[int, int] = field(default_factory=dict)
    """By message key, how many characters the context holds already."""

    def depth(self, query: Query) -> int:
        """How many hits to take from each search."""
        if self.effort == "thorough":
            tokens = 2 * max(self.tokens, _MOST_WHEN_FAST)
        else:
            tokens = self.tokens if query.broad else min(self.tokens, _MOST_WHEN_FAST)
        return min(max(tokens // (_TOKENS_PER_BROAD_HIT if query.broad else _TOKENS_PER_HIT), _SHALLOWEST), _DEEPEST)


@dataclass(frozen=True)
class UserAccess:
    """One request's access to one user's data, and what it has to report."""

    connection: Connection
    index: VectorIndex
    catalogue: Catalogue
    embedder: Embedder
    probes: ProbeCache
    llm: Llm | None
    user_pk: int | None
    """None for a user who has written nothing."""
    notices: list[str] = field(default_factory=list)
    milliseconds: dict[str, float] = field(default_factory=dict)
    project: str | None = None
    """Only its things and those of no project are in sight. None for everything."""
    doubt_index: Callable[[], list[str]] = list
    """Checks the index after a search that found nothing at all, and returns any notices."""
    user_id: str = ""
    lenders: Mapping[str, int] = field(default_factory=dict)
    """The keys of the other users who may be drawn on, by id."""

    @cached_property
    def reader(self) -> ChunkReader:
        assert self.user_pk is not None
        return ChunkReader(self.connection, self.catalogue, self.user_pk)

    def of_lenders(self) -> list["UserAccess"]:
        return [replace(self, user_id=name, user_pk=pk, lenders={}) for name, pk in self.lenders.items()]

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
    access: UserAccess, text: str, recent: Sequence[StoredMessage], now: datetime | None, *, literal: bool = False
) -> tuple[Query, QueryVectors | None]:
    """The rewritten query and its embeddings, which are None when there is nothing to search for, or no model.

    With `literal`, even "thanks" is something to search for.
    """
    with access.stage("rewrite"):
        rewritten = partial(
            rewrite, text, known=_known_speakers(access.connection, access.user_pk), now=now or datetime.now(UTC)
        )
        query = rewritten(recent)
        query = replace(query, idle=not text.strip()) if literal else query
        if (access.user_pk is None and not access.lenders) or query.idle:
            return query, None
        if access.llm is not None and "rewrite" in access.llm.tasks:
            if (expanded := expand(query, recent, access.llm)) is None:
                access.notices.append("The LLM gave no rewrite, so the built-in rewriter answered.")
            query = expanded or query
    with access.stage("embed"), access.optional("Only keywords were searched."):
        rows = _embedded(access.embedder, [query.gist] if query.subject else [*query.texts, query.topic], {})
        probes = access.probes.get(len(own := next(iter(rows.values()))))
        query = replace(query, kinds=probes.kinds_of(own))
        if query.subject and stands_alone(query):
            query = replace(rewritten([]), kinds=query.kinds)
        rows = _embedded(access.embedder, [*query.texts, query.topic], rows)
        return query, QueryVectors(np.stack([rows[text] for text in query.texts]), rows[query.topic], probes)
    return query, None


def _embedded(embedder: Embedder, texts: Sequence[str], known: dict[str, Vectors]) -> dict[str, Vectors]:
    new = [text for text in dict.fromkeys(texts) if text not in known]
    return known | dict(zip(new, embedder.embed(new, query=True), strict=True)) if new else known


def find(access: UserAccess, query: Query, vectors: QueryVectors | None, wanted: Wanted) -> tuple[Pool, Ranking]:
    """What the context holds already is found but not ranked, or it would make all else look poor beside it."""
    pool = Pool()
    with access.stage("search"), access.optional("History was not searched."):
        if (scope := scope_of(access, wanted.filters)) is not None and not query.idle:
            finder = Finder(access.reader, access.index, scope, wanted.without)
            pool = finder.gather(query, vectors, wanted.depth(query), wanted.last_exchange)
            if not pool.found_by["dense"] and not pool.found_by["keyword"]:
                access.notices.extend([each for each in access.doubt_index() if each not in access.notices])
    with access.stage("rank"):
        return pool, rank(pool.only(pool.table.beyond(wanted.shown)) if wanted.shown else pool, query, wanted.without)


def search(access: UserAccess, request: SearchRequest) -> SearchResults:
    """The best passage of each of the best messages."""
    access = replace(access, project=request.project)
    query, vectors = understand(access, request.query, [], request.now, literal=True)
    # Someone who searches expects to see the words; a context also wants what surrounds them.
    tokens = request.limit * _TOKENS_PER_HIT
    wanted = Wanted(
        request, tokens, "thorough" if tokens > _MOST_WHEN_FAST else request.effort, frozenset({"neighbours"})
    )
    _, ranking = find(access, query, vectors, wanted)
    ranking = replace(ranking, relevance=ranking.relevance + _SEARCH_MATCH_WEIGHT * ranking.match)
    best: dict[int, int] = {}
    for at in np.argsort(-ranking.relevance, kind="stable").tolist():
        best.setdefault(ranking.table.pks[at] >> ORDINAL_BITS, at)
    chosen = ranking.table.chunks(list(best.values())[: request.limit])
    runs = [[chunk] for chunk in later_words.on_chunks(access.connection, chosen)]
    return SearchResults(results=passages(access, runs, ranking.scores()), notices=access.notices)


def passages(access: UserAccess, runs: Sequence[list[Chunk]], scores: Mapping[int, float]) -> list[Passage]:
    about = metadata.of_messages(access.connection, {run[0].message_pk for run in runs})
    return [quoting.passage(run, scores, access.user_id, *about.get(run[0].message_pk, (None, {}))) for run in runs]


def _known_speakers(connection: Connection, user_pk: int | None) -> KnownSpeakers:
    if user_pk is None:
        return KnownSpeakers()
    return KnownSpeakers(
        history.speaker_names(connection, user_pk), partial(graph.speakers_called, connection, user_pk)
    )


def scope_of(access: UserAccess, filters: Filters) -> Scope | None:
    """None if nothing can match."""
    if access.user_pk is None:
        return None
    session = filters.session_id and sessions.find_session(access.connection, access.user_pk, filters.session_id)
    if filters.session_id and not session:
        return None
    since, until = (moment.timestamp() if moment else None for moment in (filters.since, filters.until))
    scope = Scope(access.user_pk, session.pk if session else None, filters.role, since=since, until=until)
    return sight.narrowed(access.connection, scope, access.project, filters.metadata)
