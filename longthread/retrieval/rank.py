"""Score the candidates. One small model serves every kind of history; docs/evaluation.md says how it was fitted."""

from dataclasses import dataclass

import numpy as np

from longthread.records.context import Stage
from longthread.retrieval.candidates import Pool
from longthread.retrieval.features import Column, Table, describe
from longthread.retrieval.rewrite import Query
from longthread.store.chunks import Chunk


@dataclass(frozen=True)
class Ranking:
    chunks: list[Chunk]
    relevance: Column
    """The log-odds, up to a constant, that a chunk's message is one the input needs."""
    match: Column
    """How well a chunk's own words match, whoever said it and however long its message."""

    def scores(self) -> dict[int, float]:
        return dict(zip((chunk.pk for chunk in self.chunks), self.relevance.tolist(), strict=True))

    def share_after(self, session_pk: int, seq: int) -> float:
        """How much of all the relevance lies in a session's turns after `seq`."""
        if not self.chunks:
            return 1.0
        odds = np.exp(self.relevance - self.relevance.max())
        return float(odds[[c.session_pk == session_pk and c.seq > seq for c in self.chunks]].sum() / odds.sum())


def rank(pool: Pool, query: Query, without: frozenset[Stage]) -> Ranking:
    if not pool.chunks:
        return Ranking([], np.zeros(0), np.zeros(0))
    f = {name: value for stage, name, value in describe(pool, query, Table(pool.chunks))}
    score = 5 * f["match"] + f["match_at_-1"] + f["match_at_1"] + 2 * f["asking_side"] + f["in_or_about_period"] * 2
    return Ranking(pool.chunks, score + f["by_named_speaker"] + 3 * f["graph"], f["match"])
