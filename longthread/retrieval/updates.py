"""Bring along what was said later about the best hits, so that an old value does not appear without its correction.

A correction often has no word in common with the question, but it has some with the statement that it corrects.
"""

from dataclasses import replace
from statistics import median

from longthread.index.vectors import Hits, Scope, Search
from longthread.language.terms import query_vector, terms
from longthread.retrieval.candidates import Pool
from longthread.retrieval.rank import Ranking
from longthread.retrieval.table import Table
from longthread.retrieval.view import View
from longthread.store.catalogue import speaker_number
from longthread.store.chunks import Chunk

_SOURCES, _HITS, _MOST_TERMS = 2, 9, 40
# A later chunk earns the share of the source's keywords that it has (up to a cap, since a repeat corrects nothing),
# and its lead in cosine over the other hits.
_MOST_SHARE, _LIKENESS_WEIGHT = 0.3, 2.0
_ENOUGH = 0.2


def with_updates(view: View, pool: Pool, ranking: Ranking) -> tuple[Pool, Ranking]:
    """The updates join the ranking, if they are not in it, and are assured of a place."""
    updates: list[int] = []
    with view.stage("updates"), view.optional("Later statements were not looked for."):
        if ranking.table and (scope := view.scope) is not None:
            sources = [(each, first) for each in ranking.best(_SOURCES) if (first := terms(each.text)[:_MOST_TERMS])]
            searches = [Search(query_vector(first), _after(source, scope), _HITS) for source, first in sources]
            answers = view.index.search(searches) if searches else []
            found = (_update_of(*source, hits, view) for source, hits in zip(sources, answers, strict=True))
            updates = [pk for pk in found if pk is not None]
    for pk in updates:
        ranking = ranking.assuring(Table.of(view.reader, {pk}))
    return replace(pool, found_by=pool.found_by | {"updates": set(updates)}) if updates else pool, ranking


def _after(source: Chunk, scope: Scope) -> Scope:
    return replace(scope, author="user" if source.from_user else "other", since=source.said / 1e6 - 1e-3)


def _update_of(source: Chunk, first_terms: list[str], hits: Hits, view: View) -> int | None:
    found = view.reader.entries(hits.keys())[["pk", "speaker", "said", "session_pk", "seq"]].tolist()
    own = speaker_number(source.speaker)
    later = [pk for pk, speaker, *place in found if speaker == own and tuple(place) > source.place]
    if not later:
        return None
    alike = [
        Search(each, Scope(view.user_pk or 0, pks=later), _HITS) for each in view.index.get_dense([source.pk]).values()
    ]
    likeness = view.index.search(alike)[0] if alike else {}
    usual, whole = median(likeness.values() or [0.0]), max(hits.values())
    shares = {pk: hits[pk] / whole for pk in later}
    words = set(first_terms)
    # With nothing to compare it with, as in a new history, each word counts the same.
    for only in view.reader.chunks(later) if len(later) == 1 else ():
        shares[only.pk] = max(shares[only.pk], len(words.intersection(terms(only.text))) / len(words))

    def worth(pk: int) -> float:
        return min(shares[pk], _MOST_SHARE) + _LIKENESS_WEIGHT * (likeness.get(pk, usual) - usual)

    best: int = max(reversed(later), key=worth)
    return best if worth(best) >= _ENOUGH else None
