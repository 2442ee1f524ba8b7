"""Score the candidates. One small model serves every kind of history; docs/evaluation.md says how it was fitted."""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from longthread.records.context import Stage
from longthread.retrieval.candidates import Pool
from longthread.retrieval.features import Column, Feature, Table, describe
from longthread.retrieval.rewrite import Query
from longthread.store.chunks import Chunk

WEIGHTS_FILE = "ranker.json"
_CLOSE_LINK = 0.8  # about what a name gives that only one of the two best hits and one other chunk have
_CROSS_ENCODER_WEIGHT = 0.35


@dataclass(frozen=True)
class Model:
    """A weighted sum of the features, plus one hidden layer for how they act together."""

    features: Sequence[str]
    direct: NDArray[np.float32]
    hidden: NDArray[np.float32]
    bias: NDArray[np.float32]
    output: NDArray[np.float32]

    @classmethod
    def from_weights(cls, weights: Mapping[str, Any]) -> Self:
        """Each feature has its direct weight, and then one for each hidden unit."""
        rows = np.array(list(weights["features"].values()), np.float32)
        bias, output = (np.array(weights[name], np.float32) for name in ("bias", "output"))
        return cls(list(weights["features"]), rows[:, 0], rows[:, 1:], bias, output)

    def score(self, matrix: NDArray[np.float32]) -> Column:
        # Not BLAS, whose threads take longer to wake than this takes to do.
        hidden = np.maximum(np.einsum("fc,fh->hc", matrix, self.hidden) + self.bias[:, None], 0)
        return np.asarray(np.einsum("fc,f->c", matrix, self.direct) + np.einsum("hc,h->c", hidden, self.output), float)


@functools.cache
def fitted_model() -> Model:
    return Model.from_weights(json.loads((files(__package__) / WEIGHTS_FILE).read_bytes()))


@dataclass(frozen=True)
class Ranking:
    chunks: list[Chunk] = field(default_factory=list)
    relevance: Column = field(default_factory=lambda: np.zeros(0))
    """The log-odds, up to a constant, that a chunk's message is one the input needs."""
    match: Column = field(default_factory=lambda: np.zeros(0))
    """How well a chunk's own words match, whoever said it and however long its message."""
    assured: Sequence[int] = ()
    """The positions of a few chunks that go first whatever their worth per token."""

    def scores(self) -> dict[int, float]:
        return dict(zip((chunk.pk for chunk in self.chunks), self.relevance.tolist(), strict=True))

    def share_after(self, session_pk: int, seq: int) -> float:
        """How much of all the relevance lies in a session's turns after `seq`."""
        if not self.chunks:
            return 1.0
        odds = np.exp(self.relevance - self.relevance.max())
        return float(odds[[c.session_pk == session_pk and c.seq > seq for c in self.chunks]].sum() / odds.sum())

    def assuring(self, wanted: Sequence[Chunk]) -> Self:
        """With these chunks assured too. One that was no candidate gets the lowest scores."""
        places = {chunk.pk: at for at, chunk in enumerate(self.chunks)}
        new = list({chunk.pk: chunk for chunk in wanted if chunk.pk not in places}.values())
        places.update((chunk.pk, at) for at, chunk in enumerate(new, len(self.chunks)))
        relevance, match = (np.append(each, [each.min()] * len(new)) for each in (self.relevance, self.match))
        assured = dict.fromkeys([*self.assured, *(places[chunk.pk] for chunk in wanted)])
        return replace(self, chunks=[*self.chunks, *new], relevance=relevance, match=match, assured=list(assured))

    def revised(self, positions: NDArray[np.intp], log_odds: Column) -> Self:
        """With a cross-encoder's opinion of some chunks. One that it did not read counts as a middling one."""
        relevance = self.relevance.copy()
        relevance[positions] += _CROSS_ENCODER_WEIGHT * (log_odds - np.quantile(log_odds, 0.3))
        return replace(self, relevance=relevance)


def feature_matrix(features: Sequence[Feature], size: int, without: frozenset[Stage]) -> NDArray[np.float32]:
    """A row for each feature. The model was fitted with whole stages at zero now and then, so it copes without any."""
    matrix = np.zeros((len(features), size), np.float32)
    for row, (stage, _, value) in zip(matrix, features, strict=True):
        if stage not in without:
            row[:] = value
    return matrix


def rank(pool: Pool, query: Query, without: frozenset[Stage]) -> Ranking:
    if not pool.chunks:
        return Ranking()
    features = describe(pool, query, Table(pool.chunks))
    matrix = feature_matrix(features, len(pool.chunks), without)
    rows = {name: row for (_, name, _), row in zip(features, matrix, strict=True)}
    # One paragraph of a long answer or log can hold the whole fact, though it is a small part of its message.
    # And what answers a question of two hops may have nothing in common with it.
    floors = {"match": 0.0, "keyword": 0.0, "shares_a_name_with_a_hit": _CLOSE_LINK}
    assured = dict.fromkeys(int(rows[name].argmax()) for name, floor in floors.items() if rows[name].max() > floor)
    return Ranking(pool.chunks, fitted_model().score(matrix), rows["match"].astype(float), list(assured))
