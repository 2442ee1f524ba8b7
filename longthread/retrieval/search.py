"""From an input to ranked candidates: the part of the read path that search and context share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from pydantic import TypeAdapter

from longthread.models.embedding import Embedder, Vectors
from longthread.records.context import Effort, Passage, SearchRequest, SearchResults, Stage
from longthread.records.messages import StoredMessage
from longthread.retrieval import quoting
from longthread.retrieval.candidates import Finder, Pool
from longthread.retrieval.rank import Ranking, rank, reranked
from longthread.retrieval.rewrite import Query, QueryVectors, expand, rewrite, stands_alone
from longthread.retrieval.view import View
from longthread.store import graph, history, metadata
from longthread.store.chunks import ORDINAL_BITS, Chunk

_SHALLOWEST, _DEEPEST = 150, 2000
_MOST_WHEN_FAST = 24_000  # a narrow question seldom gets more, whatever the budget
_TOKENS_PER_HIT, _TOKENS_PER_BROAD_HIT = 110, 50
_SEARCH_MATCH_WEIGHT = 2
_PASSAGES = TypeAdapter(list[Passage])  # One call is quicker than a constructor's for each.


@dataclass(frozen=True)
class Wanted:
    tokens: int
    """How much will be chosen from the candidates."""
    effort: Effort
    without: frozenset[Stage] = frozenset()
    last_exchange: Sequence[int] = ()
    """The keys of the messages that the input may continue."""
    shown: Mapping[int, int] = field(default_factory=dict)
    """By message key, how many characters the context holds already."""
    session_pk: int | None = None
    """The session that is under way."""

    def depth(self, query: Query) -> int:
        """How many hits to take from each search."""
        usual = self.tokens if query.broad else min(self.tokens, _MOST_WHEN_FAST)
        tokens = 2 * max(self.tokens, _MOST_WHEN_FAST) if self.effort == "thorough" else usual
        return min(max(tokens // (_TOKENS_PER_BROAD_HIT if query.broad else _TOKENS_PER_HIT), _SHALLOWEST), _DEEPEST)


def understand(view: View, text: str, recent: Sequence[StoredMessage], *, literal: bool = False) -> Query:
    """The rewritten query, with its embeddings. With `literal`, even "thanks" is something to search for."""
    with view.stage("rewrite"):
        user = view.connection, view.user_pk or 0
        speakers, called = history.speaker_names(*user), partial(graph.speakers_called, *user)
        rewritten = partial(rewrite, text, now=view.now, speakers=speakers, called=called)
        query = rewritten(recent)
        query = replace(query, idle=not text.strip()) if literal else query
        if (view.user_pk is None and not view.shared_users) or query.idle:
            return query
        if view.llm is not None and "rewrite" in view.llm.tasks:
            if (expanded := expand(query, recent, view.llm)) is None:
                view.notices.append("The LLM gave no rewrite, so the built-in rewriter answered.")
            query = expanded or query
    with view.stage("embed"), view.optional("Only keywords were searched."):
        rows = _embedded(view.embedder, [query.gist] if query.subject else [*query.texts, query.topic], {})
        probes = view.probes.get(len(own := next(iter(rows.values()))))
        query = replace(query, kinds=probes.kinds_of(own))
        if query.subject and stands_alone(query):
            query = replace(rewritten([]), kinds=query.kinds)
        rows = _embedded(view.embedder, [*query.texts, query.topic], rows)
        texts = np.stack([rows[text] for text in query.texts])
        return replace(query, vectors=QueryVectors(texts, rows[query.topic], probes))
    return query


def _embedded(embedder: Embedder, texts: Sequence[str], known: dict[str, Vectors]) -> dict[str, Vectors]:
    new = [text for text in dict.fromkeys(texts) if text not in known]
    return known | dict(zip(new, embedder.embed(new, query=True), strict=True)) if new else known


def find(view: View, query: Query, wanted: Wanted) -> tuple[Pool, Ranking]:
    """What the context holds already is found but not ranked, or it would make all else look poor beside it."""
    pool = Pool()
    with view.stage("search"), view.optional("History was not searched."):
        if view.scope is not None and not query.idle:
            pool = Finder(view, view.scope, wanted.without).gather(query, wanted.depth(query), wanted.last_exchange)
    with view.stage("rank"):
        new = pool.table.beyond(wanted.shown)
        columns = {signal: column[new] for signal, column in pool.columns.items()}
        ranking = rank(rest := replace(pool, table=pool.table.only(new), columns=columns), query, wanted.without)
        return pool, reranked(ranking, rest, query, wanted.session_pk, in_context="neighbours" not in wanted.without)


def search(view: View, request: SearchRequest) -> SearchResults:
    """The best passage of each of the best messages."""
    view = replace(view, project=request.project, filters=request, asked_at=request.now)
    query = understand(view, request.query, [], literal=True)
    # Someone who searches expects to see the words; a context also wants what surrounds them.
    tokens = request.limit * _TOKENS_PER_HIT
    wanted = Wanted(tokens, "thorough" if tokens > _MOST_WHEN_FAST else request.effort, frozenset({"neighbours"}))
    _, ranking = find(view, query, wanted)
    ranking = replace(ranking, relevance=ranking.relevance + _SEARCH_MATCH_WEIGHT * ranking.match)
    best: dict[int, int] = {}
    for at in np.argsort(-ranking.relevance, kind="stable").tolist():
        best.setdefault(ranking.table.pks[at] >> ORDINAL_BITS, at)
    chosen = ranking.table.chunks(list(best.values())[: request.limit])
    runs = [[chunk] for chunk in view.with_later_words(chosen)]
    return SearchResults(results=passages(view, runs, ranking.scores()), notices=view.notices)


def passages(view: View, runs: Sequence[list[Chunk]], scores: Mapping[int, float]) -> list[Passage]:
    """A passage for each run of adjacent chunks."""
    about = metadata.of_messages(view.connection, {run[0].pk >> ORDINAL_BITS for run in runs})
    found = []
    for run in runs:
        first, whole = run[0], "".join([chunk.text for chunk in run])
        project, flat = about.get(first.pk >> ORDINAL_BITS, (None, {}))
        later = sorted({each for chunk in run if chunk.later for each in chunk.later})
        passage = {
            "text": whole.strip(),
            "user_id": first.shared_by or view.user_id,
            "session_id": first.session_id,
            "message_id": first.message_id,
            "role": first.role,
            "speaker": first.speaker,
            "created_at": quoting.time_of(first),
            "start": first.start + len(whole) - len(whole.lstrip()),
            "end": run[-1].end - len(whole) + len(whole.rstrip()),
            "score": round(max([scores[chunk.pk] for chunk in run]), 4),
            "project": project,
            "metadata": flat,
            "later": [{"text": each.text, "created_at": each.said} for each in later],
        }
        found.append(passage)
    return _PASSAGES.validate_python(found)
