"""The trace's account of each candidate."""

import math
from collections.abc import Iterator, Mapping

from longthread.records.context import Candidate, Outcome
from longthread.retrieval.candidates import Pool, Signal
from longthread.retrieval.quoting import time_of
from longthread.retrieval.recall import Recall

_PREVIEW_CHARS = 200


def explain(
    user_id: str, found: Recall, scores: Mapping[int, float], selected: Mapping[int, Outcome], shown: Mapping[int, int]
) -> list[Candidate]:
    """`selected` holds the outcomes of the wanted chunks, and `shown` how much of each message the window has."""
    described = {
        pk: candidate
        for owner, each in ((user_id, found), *found.borrowed.items())
        for pk, candidate in _candidates(owner, each, scores, selected, shown)
    }
    return [described[pk] for pk in dict.fromkeys([*selected, *described]) if pk in described]


def _candidates(
    owner: str, found: Recall, scores: Mapping[int, float], selected: Mapping[int, Outcome], shown: Mapping[int, int]
) -> Iterator[tuple[int, Candidate]]:
    pool, ending = found.pool, found.ending.chunks if found.ending else []
    read = (chunk for table in (pool.table, found.ranking.table) for chunk in table.chunks(range(len(table))))
    by_pk = {chunk.pk: chunk for chunk in (*read, *ending)}
    # Tool results beyond the room never reach the selection.
    crowded_out = set() if found.ending else set(found.ranking.table.pks).difference(found.offer.rest)
    sources = pool.found_by | {"last_session": {chunk.pk for chunk in ending}}
    signals = {"keyword": _known(pool, "keyword"), "dense": _known(pool, "dense")}
    signals["graph"] = pool.graph.from_question | pool.graph.from_hits
    least = min(scores.values(), default=0.0)
    for chunk in filter(None, map(by_pk.get, dict.fromkeys([*found.offer.rest, *by_pk]))):
        dropped: Outcome = "out_of_budget" if chunk.pk in crowded_out else "ranked_too_low"
        candidate = Candidate(
            user_id=owner,
            session_id=chunk.session_id,
            message_id=chunk.message_id,
            start=chunk.start,
            end=chunk.end,
            speaker=chunk.speaker,
            created_at=time_of(chunk),
            text=chunk.text.strip()[:_PREVIEW_CHARS],
            tokens=chunk.tokens,
            score=round(scores.get(chunk.pk, least), 4),
            signals={name: round(hits[chunk.pk], 4) for name, hits in signals.items() if chunk.pk in hits},
            found_by=[source for source, hits in sources.items() if chunk.pk in hits] or ["same_message"],
            outcome=selected.get(chunk.pk, "in_window" if shown.get(chunk.message_pk, 0) >= chunk.end else dropped),
        )
        yield chunk.pk, candidate


def _known(pool: Pool, signal: Signal) -> dict[int, float]:
    scores = zip(pool.table.pks, pool.scores(signal).tolist(), strict=True)
    return {pk: score for pk, score in scores if not math.isnan(score)}
