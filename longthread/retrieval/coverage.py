"""For an input that asks for many things: versions of one statement make way for other statements and other days."""

from dataclasses import replace

import numpy as np

from longthread.retrieval.quoting import day_of
from longthread.retrieval.rank import Ranking
from longthread.retrieval.search import Reading

_COMPARED = 64
_ALIKE = 0.93  # a cosine that only rewordings reach
_CROWDING = 2.0


def spread_out(reading: Reading, ranking: Ranking) -> Ranking:
    """A chunk loses rank for each better one of the same day that says much the same. On another day it is news."""
    best = np.argsort(-ranking.relevance, kind="stable")[:_COMPARED].tolist()
    stored = {}
    with reading.stage("coverage"), reading.optional("Repetitions were not thinned out."):
        stored = reading.index.get_dense([ranking.chunks[at].pk for at in best]) if best else {}
    if not (best := [at for at in best if ranking.chunks[at].pk in stored]):
        return ranking
    vectors = np.stack([stored[ranking.chunks[at].pk] for at in best])
    days = np.array([day_of(ranking.chunks[at]) for at in best])
    repeats = (np.einsum("ad,bd->ab", vectors, vectors) >= _ALIKE) & (days[:, None] == days)
    relevance = ranking.relevance.copy()
    relevance[best] -= _CROWDING * np.log1p(np.tril(repeats, -1).sum(axis=1))
    return replace(ranking, relevance=relevance)
