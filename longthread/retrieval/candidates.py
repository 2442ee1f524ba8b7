"""Gather the chunks worth ranking: from keyword, dense and graph search, and from around their best hits."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice, repeat
from typing import Literal

import numpy as np
from sqlalchemy import Connection

from longthread.index.vectors import Hits, Scope, Search, Sparse
from longthread.models.embedding import Vectors, unit
from longthread.records.context import Stage
from longthread.retrieval.rewrite import Query
from longthread.retrieval.table import Column, Table
from longthread.retrieval.view import View
from longthread.store import chunks, graph
from longthread.store.chunks import ORDINAL_BITS, chunk_pk

Signal = Literal["dense", "keyword", "topic", "recent", "lasting", "graph", "linked", "bulk"]
"""`topic` is the likeness to the query's content words, less the likeness to any middling hit. `recent` is that to the
last exchange, if the input may continue it. `lasting` is the log-odds that a chunk says something about its speaker
that will matter later. `graph` is how strongly shared names tie it to the question, and `linked` to the best hits."""

_CLOSE_HITS, _RECENT_HITS, _CLOSED_HITS = 70, 30, 20
_BY_RANK = [1 / (10 + rank) for rank in range(600)]
_DAY = 86_400
_COMMON_WEIGHT = 0.7
_MESSAGE_CHUNKS = 6  # how much of a user's long message comes along with its matching chunk
_SEED_CHUNKS, _MOST_ENTITIES = 6, 12
_MOST_MENTIONS = 16  # A name in more chunks than this links everything to everything, and is left to keyword search.


@dataclass(frozen=True)
class Pool:
    """The candidates, and each signal's scores for them."""

    table: Table = field(default_factory=Table)
    columns: dict[Signal, Column] = field(default_factory=dict)
    """NaN where a candidate has no score."""
    chance: tuple[float, float] = (0.0, 1.0)
    """The mean and the standard deviation of the dense scores of unrelated text."""
    found_by: dict[str, Collection[int]] = field(default_factory=dict)
    common: Vectors | None = None
    """What all middling hits have in common: the language, the tone, the speakers. It is no part of a topic."""

    def scores(self, signal: Signal, missing: float = np.nan) -> Column:
        if (column := self.columns.get(signal)) is None:
            return np.full(len(self.table), missing)
        return np.where(np.isnan(column), missing, column)


@dataclass(frozen=True)
class Finder:
    view: View
    scope: Scope
    without: frozenset[Stage]

    def gather(self, query: Query, depth: int, last_exchange: Sequence[int]) -> Pool:
        """`depth` is how many hits to take from a search. The input may continue the messages in `last_exchange`."""
        vectors = None if "dense" in self.without else query.vectors
        embedded = list(vectors.texts) if vectors else []
        keywords = [query.keywords] if query.keywords and "keyword" not in self.without else []
        scopes = self._scopes(query, depth)
        answers = self._search(
            dense=[Search(vector, *scope) for scope in scopes for vector in embedded],
            keyword=[Search(vector, *scope) for scope in scopes for vector in keywords],
            bulk=[Search(vector, replace(self.scope, author="bulk"), depth // 3) for vector in keywords],
        )
        dense, keyword = (_best(answers[signal]) for signal in ("dense", "keyword"))
        leaders = _fused(dense, keyword)
        keyword |= _best(answers["bulk"])
        found: dict[str, Collection[int]] = {"dense": dense, "keyword": keyword}

        topics, subjects, common = [], [], None
        if vectors and dense:
            middling = _in_order(dense)[min(len(dense) // 5, 60) : 150][::-10]
            stored = list(self.view.index.get_dense(middling).values())
            common = np.asarray(np.sum(stored, axis=0) / len(middling), np.float32)
            topics = [] if "topic" in self.without else [unit(vectors.topic - _COMMON_WEIGHT * common)]
            if said := self.view.index.get_dense([chunk_pk(pk, 0) for pk in last_exchange]) if last_exchange else {}:
                subjects = [unit(np.mean(list(said.values()), axis=0) - _COMMON_WEIGHT * common)]
        share = 1 if query.broad else 3
        answers |= self._search(
            topic=[Search(vector, scope, limit // share) for vector in topics for scope, limit in scopes[:2]],
            recent=[Search(vector, scope, _RECENT_HITS) for vector in subjects for scope, _ in scopes[:2]],
        )
        hits: dict[Signal, Hits] = {"dense": dense, "keyword": keyword}
        for signal in ("topic", "recent"):
            found[signal] = hits[signal] = _best(answers[signal])
        links = {} if "graph" in self.without else _follow_links(self.view.connection, self.scope, query, leaders)
        found["graph"] = set().union(*links.values())
        if "neighbours" not in self.without:
            found["neighbours"] = self._around(leaders, depth, 4 if query.broad else 2)

        table = self._table(set().union(*found.values()))
        if "neighbours" not in self.without and table["tool_exchange"].any():
            best = [*leaders[:_CLOSED_HITS], *_in_order(_best(answers["bulk"]))[:_SEED_CHUNKS]]
            closing = chunks.closing_messages(self.view.connection, {pk >> ORDINAL_BITS for pk in best})
            found["neighbours"] = {*found["neighbours"], *(chunk_pk(pk, at) for pk in closing for at in (0, 1))}
            table = self._table(set().union(*found.values()))
        asked: dict[Signal, Sequence[Vectors | Sparse]] = {"keyword": keywords}
        # If no page of keyword hits is full, the other candidates have none of the words.
        complete = all(len(page) < limit for page, (_, limit) in zip(answers["keyword"], scopes[:2], strict=False))
        complete = complete and all(len(page) < depth // 3 for page in answers["bulk"])
        if vectors:
            asked |= {"dense": embedded, "topic": topics, "recent": subjects, "lasting": [vectors.probes.lasting[:-1]]}
        columns = self._columns(table, hits, asked, complete)
        columns |= {signal: table.scores(each, np.nan) for signal, each in links.items()}
        if not vectors:
            return Pool(table, columns, found_by=found)
        columns["lasting"] += vectors.probes.lasting[-1]
        return Pool(table, columns, vectors.probes.chance(embedded[0]), found, common)

    def _columns(
        self, table: Table, hits: dict[Signal, Hits], asked: dict[Signal, Sequence[Vectors | Sparse]], complete: bool
    ) -> dict[Signal, Column]:
        """A search scores only what it found. This adds its scores for what the others found."""
        columns = {signal: table.scores(hits.get(signal, {}), np.nan) for signal in asked if asked[signal]}
        lacking = {signal: np.isnan(columns[signal]) for signal in columns if signal != "keyword" or not complete}
        rest = {signal: table["pk"][mask].tolist() for signal, mask in lacking.items() if mask.any()}
        among = {signal: (Scope(self.scope.user_pk, pks=pks), len(pks)) for signal, pks in rest.items()}
        answers = self._search(**{signal: [Search(each, *among[signal]) for each in asked[signal]] for signal in rest})
        for signal, pks in rest.items():
            columns[signal][lacking[signal]] = list(map(_best(answers[signal]).get, pks, repeat(np.nan)))
        return columns

    def _scopes(self, query: Query, depth: int) -> list[tuple[Scope, int]]:
        """The user's turns are searched apart, or an assistant's many long answers would crowd them out."""
        scopes = [(replace(self.scope, author="user"), depth), (replace(self.scope, author="other"), min(depth, 150))]
        if query.periods and "time" not in self.without:
            spans = [(period.start.timestamp(), period.end.timestamp() + _DAY) for period in query.periods]
            scopes += [(replace(scope, periods=spans), 20) for scope, _ in scopes]
        return scopes

    def _search(self, **searches: list[Search]) -> dict[str, list[Hits]]:
        """In one call, since the index may be in another process."""
        flat = list(chain(*searches.values()))
        answers = iter(self.view.index.search(flat) if flat else ())
        return {signal: list(islice(answers, len(each))) for signal, each in searches.items()}

    def _around(self, leaders: list[int], depth: int, reach: int) -> set[int]:
        """The turns next to the better hits, and the chunks next to them in their own messages."""
        close, near = leaders[: min(depth // 4, _CLOSE_HITS)], leaders[: min(depth // 2, 2 * _CLOSE_HITS)]
        centres = {pk >> ORDINAL_BITS for pk in close}
        messages = chunks.messages_around(self.view.connection, centres, reach)
        messages |= chunks.messages_around(self.view.connection, {pk >> ORDINAL_BITS for pk in near} - centres, 1)
        return {pk << ORDINAL_BITS for pk in messages} | {pk + step for pk in close for step in (-1, 1)}

    def _table(self, pks: set[int]) -> Table:
        table = Table.of(self.view.reader, pks)
        long = table["pk"][(table["tokens"] < table["message_tokens"]) & table.from_user] >> ORDINAL_BITS
        if rest := set(((long << ORDINAL_BITS)[:, None] + np.arange(_MESSAGE_CHUNKS)).ravel().tolist()) - pks:
            table = Table.of(self.view.reader, pks | rest)
        return table if self.scope == Scope(self.scope.user_pk) else table.within(self.scope)


def _follow_links(connection: Connection, scope: Scope, query: Query, leaders: Sequence[int]) -> dict[Signal, Hits]:
    """Search the graph: from the names in the question and in its best hits, to the other chunks that mention them."""
    seeds = {pk: 1 / (1 + rank) ** 0.5 for rank, pk in enumerate(leaders[:_SEED_CHUNKS])}
    named = sorted(graph.entities_in(connection, seeds), key=lambda edge: -seeds[edge[0]])
    names = list(dict.fromkeys([*query.entities, *(name for _, name in named)]))[:_MOST_ENTITIES]
    found = {n: graph.chunks_with(connection, scope.user_pk, n, _MOST_MENTIONS + 1, scope.sessions) for n in names}
    mentions = {name: set(pks) for name, pks in found.items() if len(pks) <= _MOST_MENTIONS}
    # Each shared name counts in inverse proportion to its mentions. A seed with many names spreads itself thin.
    from_question: dict[int, float] = defaultdict(float)
    for pks in (asked := [mentions.pop(name, set()) for name in query.entities]):
        for pk in pks:
            from_question[pk] += 2 / (len(pks) + 1) / len(asked) ** 0.5
    from_hits: dict[int, float] = defaultdict(float)  # A second hop goes by a name that the question does not have.
    for seed, weight in seeds.items():
        for pks in (shared := [pks for pks in mentions.values() if seed in pks]):
            for pk in pks - {seed}:
                from_hits[pk] += 2 * weight / len(pks) / len(shared) ** 0.5
    return {"graph": from_question, "linked": from_hits}


def _best(answers: Iterable[Hits]) -> Hits:
    """Each chunk's best score in any of the answers."""
    best: Hits = {}
    for hits in answers:
        higher = {pk: best[pk] for pk in best.keys() & hits.keys() if best[pk] > hits[pk]}
        best |= hits
        best |= higher
    return best


def _in_order(scores: Hits) -> list[int]:
    return sorted(scores, key=scores.__getitem__, reverse=True)


def _fused(dense: Hits, keyword: Hits) -> list[int]:
    """Reciprocal rank fusion: a first order, good enough to say where to look further."""
    scores = dict(zip(_in_order(dense), _BY_RANK, strict=False))
    for pk, score in zip(_in_order(keyword), _BY_RANK, strict=False):
        scores[pk] = scores.get(pk, 0.0) + score
    return _in_order(scores)
