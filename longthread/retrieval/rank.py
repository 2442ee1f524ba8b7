"""Score the candidates. One small model serves every kind of history; docs/evaluation.md says how it was fitted."""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from longthread.language.terms import term_id, terms
from longthread.records.context import Stage
from longthread.retrieval import cues
from longthread.retrieval.candidates import Pool
from longthread.retrieval.features import Feature, describe, likeness
from longthread.retrieval.rewrite import Query
from longthread.retrieval.table import Column, Table, best_few

WEIGHTS_FILE = "ranker.json"
_BLOCK = 24  # candidates in one product. BLAS shares a larger one among threads, which are slow to wake
_CLOSE_LINK = 0.8  # about what a name gives that only one of the two best hits and one other chunk have
_LEAST_NEED = 0.06  # low, because to recall nothing in error costs far more than a few passages do
_LEADERS = 5


class Model:
    """A weighted sum of the features, plus one hidden layer for how they act together. Beside it, the model of need."""

    def __init__(self, weights: Mapping[str, Any]) -> None:
        """Each feature has its direct weight, and then one for each hidden unit."""
        rows, self.need_weights = (np.array([*weights[part].values()], np.float32) for part in ("features", "need"))
        self.direct, self.hidden = rows[:, 0].copy(), rows[:, 1:].copy()
        self.bias, self.output = (np.array(weights[name], np.float32) for name in ("bias", "output"))

    def score(self, matrix: NDArray[np.float32]) -> Column:
        features, size = matrix.shape
        padded = np.zeros((features, size + -size % _BLOCK), np.float32)
        padded[:, :size] = matrix
        blocks = padded.reshape(features, -1, _BLOCK).transpose(1, 2, 0)
        hidden = blocks @ self.hidden
        hidden += self.bias
        scores = blocks @ self.direct + np.maximum(hidden, 0, out=hidden) @ self.output
        return np.asarray(scores.ravel()[:size], float)

    def need(self, signals: Mapping[str, float]) -> float:
        return float(1 / (1 + np.exp(-self.need_weights @ np.array([*signals.values()])))) if signals else 1.0


@functools.cache
def fitted_model() -> Model:
    return Model(json.loads((files(__package__) / WEIGHTS_FILE).read_bytes()))


@dataclass(frozen=True)
class Ranking:
    table: Table = field(default_factory=Table)
    relevance: Column = field(default_factory=lambda: np.zeros(0))
    """The log-odds, up to a constant, that a chunk's message is one the input needs."""
    match: Column = field(default_factory=lambda: np.zeros(0))
    """How well a chunk's own words match, whoever said it and however long its message."""
    assured: Sequence[int] = ()
    """The positions of a few chunks that go first whatever their worth per token."""
    need: float = 0.0
    """The probability that any of the chunks bears on the input."""
    closeness: float = 0.0
    """How like the input the best chunks are, from 0 to 1: by meaning, or by their words until they are embedded."""
    reaches_back: float | None = None
    """Set if the history is an agent's: the probability that the input is no routine step of the work under way."""

    @property
    def needed(self) -> bool:
        return self.need >= _LEAST_NEED

    def scores(self) -> dict[int, float]:
        return dict(zip(self.table.pks, self.relevance.tolist(), strict=True))

    def shares(self) -> Column:
        """The share of the input's evidence that each chunk is expected to hold, if there is any."""
        odds = self.table.parts * np.exp(self.relevance - self.relevance.max())
        return np.asarray(odds / odds.sum())


def feature_matrix(features: Sequence[Feature], size: int, without: frozenset[Stage]) -> NDArray[np.float32]:
    """A row for each feature. The model was fitted with whole stages at zero now and then, so it copes without any."""
    matrix = np.zeros((len(features), size), np.float32)
    for at, (stage, _, value) in enumerate(features):
        if stage not in without:
            matrix[at] = value
    return matrix


def rank(pool: Pool, query: Query, without: frozenset[Stage]) -> Ranking:
    if not pool.table:
        return Ranking()
    features = describe(pool, query)
    matrix = feature_matrix(features, len(pool.table), without)
    rows = {name: row for (_, name, _), row in zip(features, matrix, strict=True)}
    # One paragraph of a long answer or log can hold the whole fact, though it is a small part of its message.
    # And what answers a question of two hops may have nothing in common with it.
    floors = {"match": 0.0, "keyword": 0.0, "shares_a_name_with_a_hit": _CLOSE_LINK}
    assured = dict.fromkeys(int(rows[name].argmax()) for name, floor in floors.items() if rows[name].max() > floor)
    relevance = (model := fitted_model()).score(matrix)
    if signals := need_signals(pool, query, relevance):
        closeness = signals["leaders_likeness"]
    else:
        closeness = sum(_share_of_keywords(query, best.text) for best in pool.table.chunks(best_few(relevance, 1)))
    return Ranking(pool.table, relevance, rows["match"].astype(float), [*assured], model.need(signals), closeness)


def need_signals(pool: Pool, query: Query, relevance: Column) -> dict[str, float]:
    """Absolute signs of whether anything in the history bears on an input. The ranker only says what bears most.

    There are none while the best candidates lack dense vectors, since their words alone cannot rule them out.
    """
    leaders, by_words = best_few(relevance, _LEADERS), best_few(pool.scores("keyword", 0.0), 2)
    alike, is_bulk = likeness(pool), pool.table.is_bulk
    alike[is_bulk] = 0.0
    for best in pool.table.chunks(by_words[:1] if is_bulk[by_words[0]] else ()):  # Bulk never gets a dense vector.
        alike[by_words[0]] = _share_of_keywords(query, best.text) ** 2
    if np.isnan(alike[[leaders[0], by_words[0]]]).any():
        return {}
    follow_up, asks = query.chance_of("follow_up", "resume"), bool(cues.ASKS.search(query.gist))
    telling = pool.table.chunks({*leaders[:2], *by_words})
    return {
        "best_likeness": float(np.fmax.reduce(alike)),
        "leaders_likeness": float(np.fmax.reduce(alike[leaders])),
        "best_topic": float(pool.scores("topic", 0.0).max()),
        "shared_keywords": max((_share_of_keywords(query, chunk.text) for chunk in telling), default=0.0),
        "candidates": float(np.log(len(pool.table) / 100) / 4),  # Among more, the best is better by chance alone.
        "names_a_speaker": bool(query.speakers),
        "names_a_period": bool(query.periods),
        "leans_on_last_exchange": float(pool.scores("recent", 0.0)[leaders].max()),
        "input_general": query.chance_of("general"),
        "input_advice": query.chance_of("advice"),
        "input_edit": follow_up * (not asks),  # "Make it shorter" works on the last reply alone.
        "input_asks_back": query.chance_of("fact", "many", "overview") + follow_up * asks,
        "constant": 1.0,
    }


def _share_of_keywords(query: Query, text: str) -> float:
    found = set(map(term_id, terms(text)))
    return sum(weight for term, weight in query.keywords.items() if term in found) / (sum(query.keywords.values()) + 1)
