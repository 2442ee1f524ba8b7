"""Bring along what was said later about the best hits, so that an old value does not appear without its correction.

A correction often has no word in common with the question, but it has some with the statement that it corrects.
"""

from dataclasses import replace

import numpy as np

from longthread.language.terms import query_vector, terms
from longthread.retrieval.candidates import Pool
from longthread.retrieval.rank import Ranking
from longthread.retrieval.search import UserAccess
from longthread.store import chunks
from longthread.store.chunks import Chunk
from longthread.store.vectors.index import Scope, Search

_SOURCES, _HITS, _MOST_TERMS = 2, 9, 40
# A later chunk earns the share of the source's keywords that it has (up to a cap, since a repeat corrects nothing),
# and its lead in cosine over the other hits.
_MOST_SHARE, _LIKENESS_WEIGHT = 0.3, 2.0
_ENOUGH = 0.2


def with_updates(access: UserAccess, scope: Scope | None, pool: Pool, ranking: Ranking) -> tuple[Pool, Ranking]:
    """The updates join the candidates, if they are not among them, and are assured of a place."""
    updates: list[Chunk] = []
    with access.stage("updates"), access.optional("Later statements were not looked for."):
        if ranking.chunks and scope is not None:
            sources = (ranking.chunks[at] for at in np.argsort(-ranking.relevance, kind="stable")[:_SOURCES])
            updates = [update for source in sources if (update := _update_of(source, access, scope))]
    if not updates:
        return pool, ranking
    ranking = ranking.assuring(updates)
    found_by = pool.found_by | {"updates": {update.pk for update in updates}}
    known = {chunk.pk for chunk in pool.chunks}
    return replace(
        pool, chunks=[*pool.chunks, *(c for c in ranking.chunks if c.pk not in known)], found_by=found_by
    ), ranking


def _update_of(source: Chunk, access: UserAccess, scope: Scope) -> Chunk | None:
    first_terms = terms(source.text)[:_MOST_TERMS]
    if not (keywords := query_vector(first_terms)):
        return None
    words = set(first_terms)
    scope = replace(scope, author="user" if source.from_user else "other", since=source.said / 1e6 - 1e-3)
    (hits,) = access.index.search([Search(keywords, scope, _HITS)])
    later = [
        chunk
        for chunk in chunks.load(access.connection, scope.user_pk, hits.keys())
        if chunk.speaker == source.speaker and chunk.place > source.place
    ]
    if not later:
        return None
    vectors = access.index.get_dense([source.pk, *(chunk.pk for chunk in later)])
    likeness = {pk: float(vectors[pk] @ vectors[source.pk]) for pk in vectors if source.pk in vectors.keys() - {pk}}
    usual, whole = float(np.median([*likeness.values()] or [0])), max(hits.values())

    def worth(chunk: Chunk) -> float:
        share = hits[chunk.pk] / whole
        if len(later) == 1:  # with nothing to compare it with, as in a new history, each word counts the same
            share = max(share, len(words.intersection(terms(chunk.text))) / len(words))
        return min(share, _MOST_SHARE) + _LIKENESS_WEIGHT * (likeness.get(chunk.pk, usual) - usual)

    best = max(sorted(later, reverse=True), key=worth)
    return best if worth(best) >= _ENOUGH else None
