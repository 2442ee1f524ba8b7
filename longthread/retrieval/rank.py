"""Gives each candidate its chance of being needed, in chats and in an agent's sessions.

The ranker was fitted on chats. Here a few plain signals do better: who speaks, and how well the passage, the turns
around it and its session match. So an error that was met before brings the words that closed its exchange.
docs/evaluation.md says how the weights were chosen.
"""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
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
from longthread.store.catalogue import ROLES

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


_LEAST_TRAFFIC = 0.15  # of the candidates
_REACH, _BACKGROUND = np.array([15]), 100
_SAME_WORDS, _RIVAL_WORDS, _CLEAR_LEAD, _MOST_TERMS = 0.9, 0.8, 1.2, 12


def reranked(ranking: Ranking, pool: Pool, query: Query, session_pk: int | None, *, in_context: bool) -> Ranking:
    """The ranking as it is, unless much of the pool is the tool traffic of other sessions than the one under way."""
    table = pool.table
    earlier = table["session_pk"] != session_pk
    if not table or (table["tool_exchange"] & earlier).mean() < _LEAST_TRAFFIC:
        return ranking
    is_result = np.isin(table["role"], (ROLES["tool"], ROLES["function"]))
    traffic = table.is_bulk | is_result
    keyword = pool.scores("keyword", 0.0)
    keyword /= max(keyword[~traffic].max(initial=0), keyword.max() / 3, 1e-9)  # Above 1, traffic beats all talk.
    by_meaning = (_scaled(pool.scores("dense")) + _scaled(pool.scores("topic"))) / 2
    match = np.minimum((by_meaning + keyword) / 2, 1.2)
    odds, in_session = np.exp(4 * match), table.best_in_session(match).clip(0)
    around = np.log(table.best_by_step(odds)[0] + table.nearby(odds, _REACH)[0]) / 4 + in_session
    size = np.log(table["tokens"] / np.where(table.from_user, 10, 30))
    # An earlier asking of the input says where to look, but is no answer.
    askings = table.from_user & (np.nan_to_num(likeness(pool)) > _SAME_WORDS) & in_context
    score = 2.2 * match + (3.0 * around if in_context else 6.0 * match) + 0.3 * size + 2.5 * size.clip(None, 0)
    score += np.where(traffic, 9.0 * (keyword - 1).clip(0, 1), 2.2 * table.opens_message - 0.7 * table["tool_exchange"])
    score[askings] -= 20
    # Only the best few pieces of traffic count, and none outweighs the best talk, which may hold an error's fix.
    old = np.flatnonzero(traffic & earlier)
    score[old[np.argsort(-score[old], kind="stable")]] -= 1.0 + 1.5 * np.log1p(np.arange(len(old)))
    best_talk = score[talk].max() if (talk := ~traffic & ~askings).any() else score.max()
    score[old] -= max(score[old].max(initial=-np.inf) - best_talk, 0) * in_context
    # The results with the input's words are what is sought if it asks about output, or if no talk has as many.
    wants_output = bool(cues.ABOUT_OUTPUT.search(query.gist))
    results = [at for at in best_few(keyword * is_result, 5 if wants_output else 1) if is_result[at]]
    for rank, at in enumerate(results):
        if keyword[at] >= (_RIVAL_WORDS if wants_output else _CLEAR_LEAD):
            score[at] = max(score[at], best_talk + 0.5 - rank)
    leaders = {*best_few(match * ~askings, 1), *results}
    return replace(
        ranking,
        relevance=score - np.log(table.parts),
        assured=[at for at in leaders if keyword[at] >= _RIVAL_WORDS and not askings[at]],
        reaches_back=_reaches_back(query),
    )


def _scaled(scores: Column) -> Column:
    """About 1 for the best, and 0 for a middling candidate or one with no score."""
    if len(best := np.sort(scores[~np.isnan(scores)])[::-1][:_BACKGROUND]) < 2:
        return np.zeros(len(scores))
    return np.asarray(np.nan_to_num((scores - best[-1]) / max(best[:3].mean() - best[-1], 1e-3)).clip(-1, 2))


def _reaches_back(query: Query) -> float:
    """The probability that a prompt needs earlier sessions, and is no routine step of the one under way.

    Within one project everything is alike, so the matches cannot tell. A prompt that needs the past asks about it, or
    else names its subject at some length.
    """
    asks_back = bool(cues.LOOKS_BACK.search(query.gist)) or bool(query.periods)
    named = np.log1p(min(sum(query.keywords.values()), _MOST_TERMS))
    leans = 4.3 * query.chance_of("follow_up", "resume") + 1.5 * bool(cues.ABOUT_NOW.search(query.gist))
    return float(1 / (1 + np.exp(6.2 - 3.7 * named - 4.0 * asks_back + leans)))
