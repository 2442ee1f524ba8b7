"""The trace's account of each candidate."""

from collections.abc import Mapping

from longthread.records.context import Candidate, Outcome
from longthread.retrieval.candidates import Pool
from longthread.retrieval.quoting import time_of

_PREVIEW_CHARS = 200


def explain(pool: Pool, scores: Mapping[int, float], outcomes: Mapping[int, Outcome]) -> list[Candidate]:
    by_pk = {chunk.pk: chunk for chunk in pool.chunks}
    signals = {"keyword": pool.keyword, "dense": pool.dense, "graph": pool.graph.from_question | pool.graph.from_hits}
    return [
        Candidate(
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
            found_by=[source for source, hits in pool.found_by.items() if chunk.pk in hits] or ["same_message"],
            outcome=outcomes[chunk.pk],
        )
        for chunk in map(by_pk.__getitem__, outcomes)
    ]
