"""The trace's account of each candidate."""

from collections.abc import Mapping

from longthread.records.context import Candidate, Outcome
from longthread.retrieval.quoting import time_of
from longthread.retrieval.recall import Recall

_PREVIEW_CHARS = 200


def explain(
    user_id: str, found: Recall, scores: Mapping[int, float], selected: Mapping[int, Outcome], shown: Mapping[int, int]
) -> list[Candidate]:
    """`selected` holds the outcomes of the wanted chunks, and `shown` how much of each message the window has."""
    pool, ending = found.pool, found.ending.chunks if found.ending else []
    by_pk = {chunk.pk: chunk for chunk in (*found.offer.rest, *pool.chunks, *ending)}
    outcomes = dict(selected)
    unwanted = {chunk.pk for chunk in found.offer.rest}
    # Tool results beyond the room never reach the selection.
    crowded_out = set() if found.ending else {chunk.pk for chunk in found.ranking.chunks} - unwanted
    for chunk in by_pk.values():
        dropped: Outcome = "out_of_budget" if chunk.pk in crowded_out else "ranked_too_low"
        outcomes.setdefault(chunk.pk, "in_window" if shown.get(chunk.message_pk, 0) >= chunk.end else dropped)
    sources = pool.found_by | {"last_session": {chunk.pk for chunk in ending}}
    signals = {"keyword": pool.keyword, "dense": pool.dense, "graph": pool.graph.from_question | pool.graph.from_hits}
    return [
        Candidate(
            user_id=chunk.lender or user_id,
            session_id=chunk.session_id,
            message_id=chunk.message_id,
            start=chunk.start,
            end=chunk.end,
            speaker=chunk.speaker,
            created_at=time_of(chunk),
            text=chunk.text.strip()[:_PREVIEW_CHARS],
            tokens=chunk.tokens,
            score=round(scores[chunk.pk], 4),
            signals={name: round(hits[chunk.pk], 4) for name, hits in signals.items() if chunk.pk in hits},
            found_by=[source for source, hits in sources.items() if chunk.pk in hits] or ["same_message"],
            outcome=outcomes[chunk.pk],
        )
        for chunk in map(by_pk.__getitem__, outcomes)
    ]
