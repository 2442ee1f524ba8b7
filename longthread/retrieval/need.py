"""Absolute signals of whether anything in the history bears on an input. The ranker only says what bears most."""

from typing import NamedTuple

import numpy as np

from longthread.language.terms import term_id, terms
from longthread.retrieval import cues
from longthread.retrieval.candidates import Pool
from longthread.retrieval.features import likeness
from longthread.retrieval.rewrite import Query
from longthread.retrieval.table import Column, best_few

_LEADERS = 5


class Signals(NamedTuple):
    """The inputs of a logistic regression."""

    best_likeness: float
    leaders_likeness: float
    best_topic: float
    shared_keywords: float
    candidates: float
    """Among more candidates, the best is better by chance alone."""
    names_a_speaker: bool
    names_a_period: bool
    leans_on_last_exchange: float
    input_general: float
    input_advice: float
    input_edit: float
    """A follow-up that asks nothing, such as "make it shorter", works on the last reply alone."""
    input_asks_back: float
    constant: float = 1.0


def signals(pool: Pool, query: Query, relevance: Column) -> Signals | None:
    """None while the best candidates lack dense vectors, since their words alone cannot rule them out."""
    leaders, by_words = best_few(relevance, _LEADERS), best_few(pool.scores("keyword", 0.0), 2)
    alike = likeness(pool)
    if np.isnan(alike[[leaders[0], by_words[0]]]).any():
        return None
    follow_up, asks = query.chance_of("follow_up", "resume"), bool(cues.ASKS.search(query.gist))
    telling = pool.table.chunks({*leaders[:2], *by_words})
    return Signals(
        best_likeness=float(np.fmax.reduce(alike)),
        leaders_likeness=float(np.fmax.reduce(alike[leaders])),
        best_topic=float(pool.scores("topic", 0.0).max()),
        shared_keywords=max((share_of_keywords(query, chunk.text) for chunk in telling), default=0.0),
        candidates=float(np.log(len(pool.table) / 100) / 4),
        names_a_speaker=bool(query.speakers),
        names_a_period=bool(query.periods),
        leans_on_last_exchange=float(pool.scores("recent", 0.0)[leaders].max()),
        input_general=query.chance_of("general"),
        input_advice=query.chance_of("advice"),
        input_edit=follow_up * (not asks),
        input_asks_back=query.chance_of("fact", "many", "overview") + follow_up * asks,
    )


def share_of_keywords(query: Query, text: str) -> float:
    found = set(map(term_id, terms(text)))
    return sum(weight for term, weight in query.keywords.items() if term in found) / (sum(query.keywords.values()) + 1)
