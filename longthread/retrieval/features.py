"""Describe each candidate by numbers that mean the same in any history and under any embedding model."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from longthread.language.traits import Trait
from longthread.records.context import Stage
from longthread.retrieval import cues
from longthread.retrieval.candidates import Pool
from longthread.retrieval.rewrite import KnownSpeakers, Query, rewrite
from longthread.store.chunks import ORDINAL_BITS, Chunk
from longthread.store.vectors.index import Hits

Column = NDArray[np.float64]
Feature = tuple[Stage | None, str, Any]
"""The stage that it belongs to, its name, and its value: one for each candidate, or one for all."""

LONG_MESSAGE = 1200
"""Beyond this many tokens, a message's length says nothing more."""
_DAY = 86_400.0
_FLOOR = -1.0


class Table:
    """The candidates as columns, with the way from each to its message and to the messages around it."""

    def __init__(self, chunks: list[Chunk]) -> None:
        self._arrays: dict[str, NDArray[Any]] = {}
        self._columns = dict(zip(Chunk._fields, zip(*chunks, strict=True), strict=True))
        self.pks = self._columns["pk"]
        self.session = np.unique(self["session_pk"], return_inverse=True)[1]
        self._places, self._message = np.unique(self.session << 32 | self["seq"], return_inverse=True)
        self.from_user = (self["role"] == "user") & ~self["machine_written"]
        self.said = self["said"] / 1e6
        # Near 0 between two people; near 1 where one side asks and the other writes at length.
        self.lopsided = np.clip(np.log((self["assistant_bytes"] + 200) / (self["user_bytes"] + 200)) / 2 - 0.25, 0, 1)

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._arrays:
            self._arrays[name] = np.array(self._columns[name])
        return self._arrays[name]

    def scores(self, hits: Hits, missing: float) -> Column:
        return np.fromiter(map(hits.get, self.pks, repeat(missing)), float, len(self.pks))

    def periods(self) -> Iterator[tuple[int, list[list[float]]]]:
        return ((at, json.loads(text)) for at, text in enumerate(self._columns["periods"]) if text)

    def best(self, values: Column, step: int = 0, missing: float = _FLOOR) -> Column:
        """For each chunk, the best value in the message `step` turns from its own."""
        by_message = np.full(len(self._places), -np.inf)
        np.maximum.at(by_message, self._message, values)
        at = np.minimum(np.searchsorted(self._places, self._places + step), len(self._places) - 1)
        return np.where(self._places[at] == self._places + step, by_message[at], missing)[self._message]

    def total(self, weights: Column) -> Column:
        """For each chunk, the sum over its message."""
        return np.asarray(np.bincount(self._message, weights)[self._message], float)

    def nearby(self, weights: Column, reach: int) -> Column:
        """For each chunk, the sum over the other messages within `reach` turns."""
        by_message = np.zeros(len(self._places))
        np.maximum.at(by_message, self._message, weights)
        sums = np.concatenate([[0.0], np.cumsum(by_message)])
        low, high = np.searchsorted(self._places, [self._places - reach, self._places + reach + 1])
        return np.asarray(np.maximum(sums[high] - sums[low] - by_message, 0)[self._message])


def describe(pool: Pool, query: Query, table: Table) -> list[Feature]:
    keyword = table.scores(pool.keyword, 0.0)
    keyword /= max(keyword.max(), 1e-9)
    by_words = 2 * keyword - 0.5  # on the scale of `_spread`; it stands in for a dense score that is not there yet
    dense, topic = (_spread(table.scores(hits, np.nan), by_words) for hits in (pool.dense, pool.topic))
    match = (dense + by_words) / 2
    return [
        (None, "match", match),
        (None, "match_rank", _closeness_to_top(match)),
        *_signal("dense", dense, table),
        *_signal("keyword", keyword, table),
        *_signal("topic", topic, table),
        *_absolute(pool, query, table),
        *_recent(pool, query, table, match),
        *_graph(pool, table, match),
        *_neighbours(table, match, keyword, topic),
        *_time(query, table),
        *_speaker(query, table),
        *_priors(query, table),
        *_kinds(pool, query, table, match),
        *_coverage(query, table, match, topic),
    ]


def feature_names() -> list[str]:
    """In order. They are read off a blank candidate, so that they cannot differ from what `describe` gives."""
    blank = Chunk._make([1] * len(Chunk._fields))._replace(periods=None, role="user", machine_written=False)
    query = rewrite("", [], KnownSpeakers(), datetime.now(UTC))
    return [name for _, name, _ in describe(Pool([blank]), query, Table([blank]))]


def likeness(pool: Pool, table: Table) -> Column:
    """The dense score on an absolute scale: 0 for unrelated text, 1 for the input itself, NaN before it is embedded."""
    return (table.scores(pool.dense, np.nan) - pool.chance[0]) / max(1 - pool.chance[0], 0.05)


def _spread(scores: Column, missing: Column | float) -> Column:
    """1 for the best few and 0 for the fortieth. Unlike a z-score, that does not depend on how deep the search went."""
    known = np.sort(scores[~np.isnan(scores)])[::-1]
    if len(known) < 2:
        return np.zeros(len(scores)) + missing
    top, base = known[: 1 + min(len(known) // 10, 2)].mean(), known[min(40, len(known) - 1)]
    spread = (scores - base) / max(top - base, 0.02)
    return np.where(np.isnan(spread), missing, np.clip(spread, -2.0, 2.0))


def _closeness_to_top(scores: Column, among: NDArray[np.bool_] | None = None) -> Column:
    """1 for the best, falling with the logarithm of the rank, to 0 at about the 400th. Equal scores rank alike."""
    rivals = np.sort(scores if among is None else scores[among])
    return 1 - np.log(np.maximum(len(rivals) - np.searchsorted(rivals, scores), 1)) / 6


def _signal(stage: Stage, scores: Column, table: Table) -> Iterator[Feature]:
    own = np.where(table.from_user, *(_closeness_to_top(scores, side) for side in (table.from_user, ~table.from_user)))
    yield stage, stage, scores
    yield stage, f"{stage}_rank", _closeness_to_top(scores)
    yield stage, f"{stage}_rank_on_own_side", own
    yield stage, f"{stage}_in_message", table.best(scores)


def _absolute(pool: Pool, query: Query, table: Table) -> Iterator[Feature]:
    """How good a match is in itself. Beside the best of a poor lot, every chunk would look promising."""
    alike = np.nan_to_num(likeness(pool, table), nan=0.2)
    keyword = np.minimum(table.scores(pool.keyword, 0.0) / (sum(query.keywords.values()) + 1) / 3, 2)
    topic = 4 * table.scores(pool.topic, 0.0)
    signals: dict[Stage, Column] = {"dense": alike, "keyword": keyword, "topic": topic}
    for stage, values in signals.items():
        yield stage, f"absolute_{stage}", values
        yield stage, f"best_absolute_{stage}", values.max()
    standing = np.zeros(len(alike))
    for side in (table.from_user, ~table.from_user):
        if len(best := np.sort(alike[side])[::-1][:120]) > 3:
            standing[side] = (alike[side] - np.median(best)) / max(np.std(best[len(best) // 10 :]), 0.012) / 8
    yield "dense", "stands_out_on_own_side", np.clip(standing, -1, 2.5)


def _recent(pool: Pool, query: Query, table: Table, match: Column) -> Iterator[Feature]:
    """A follow-up names little of its subject, and the last exchange names the rest."""
    recent = _spread(table.scores(pool.recent, np.nan), 0.0)
    own_subject = query.chance_of("fact", "many", "overview") * (query.subject is None)
    yield "follow_up", "like_last_exchange", recent
    yield "follow_up", "like_last_exchange_if_leaning", recent * (1 - own_subject)
    yield "follow_up", "like_last_exchange_and_input", np.minimum(recent, match) * bool(pool.recent)


def _graph(pool: Pool, table: Table, match: Column) -> Iterator[Feature]:
    bridged = np.sqrt(np.minimum(table.scores(pool.graph.from_hits, 0.0), 1.0))
    yield "graph", "named_in_question", np.sqrt(np.minimum(table.scores(pool.graph.from_question, 0.0), 1.0))
    yield "graph", "shares_a_name_with_a_hit", bridged
    # A link matters most where the words alone would not have found the chunk.
    yield "graph", "second_hop", bridged * np.clip(1 - match, 0, 1) * (table.best(bridged, -1, 0.0) == 0)


def _neighbours(table: Table, match: Column, keyword: Column, topic: Column) -> Iterator[Feature]:
    asking = table.best(1.0 * ((table["traits"] & Trait.QUESTION) > 0), -1, 0.0)
    side = 1.0 * table.from_user
    answering = table.best(side, -1, -1.0) == 1 - side
    for step in (-2, -1, 1, 2):
        yield "neighbours", f"match_at_{step}", table.best(match, step)
    whole = np.log(table.total(np.exp(match + topic)) + 0.1) / 3  # a long reply spells out what its question was about
    yield "neighbours", "whole_message", whole
    for step in (-1, 1):
        yield "neighbours", f"whole_message_at_{step}", table.best(whole, step, -0.7)
        yield "neighbours", f"topic_at_{step}", table.best(topic, step)
        yield "neighbours", f"keyword_at_{step}", table.best(keyword, step, 0.0)
        yield "neighbours", f"same_side_at_{step}", table.best(side, step, -1.0) == side
    yield "neighbours", "answers_a_question", asking * answering
    yield "neighbours", "answers_a_match", asking * answering * np.maximum(table.best(match, -1), 0)
    weights = np.exp(4 * (match - match.max()))
    for reach in (4, 15):
        yield "neighbours", f"matches_within_{reach}", np.log(table.nearby(weights, reach) + 0.01) / 4
    for reach in (4, 30):  # a subject runs over several exchanges, of which few name it
        yield "neighbours", f"topic_within_{reach}", _density(table, topic, reach)
    in_session = np.full(table.session.max() + 1, -np.inf)
    np.maximum.at(in_session, table.session, match)
    yield "neighbours", "best_in_session", in_session[table.session]


def _time(query: Query, table: Table) -> Iterator[Feature]:
    said_in, said_near, about = np.zeros((3, len(table.pks)))
    for period in query.periods:
        start, end = period.start.timestamp(), period.end.timestamp()
        days_off = np.maximum(np.maximum(start - table.said, (table.said - end) / 2), 0) / _DAY  # news comes after
        said_in = np.maximum(said_in, days_off == 0)
        said_near = np.maximum(said_near, 1 / (1 + days_off / 2))
        for at, spans in table.periods():
            overlaps = ((min(end, until) - max(start, since)) / (until - since) for since, until in spans)
            about[at] = max(about[at], max(*overlaps, 0) ** 0.5)
    dated = table["periods"].astype(bool)
    yield "time", "said_in_period", said_in
    yield "time", "said_near_period", said_near
    yield "time", "about_period", about
    yield "time", "in_or_about_period", np.maximum(said_in, about)
    yield "time", "dated", dated
    yield "time", "dated_and_asked_when", dated * bool(cues.WANTS_TIME.search(query.gist))


def _speaker(query: Query, table: Table) -> Iterator[Feature]:
    named = np.isin(table["speaker"], query.speakers) if query.speakers else np.zeros(len(table.pks), bool)
    about_assistant = not query.speakers and bool(cues.ABOUT_ASSISTANT.search(query.gist))
    yield "speaker", "by_named_speaker", named * (len(query.speakers) == 1)
    yield "speaker", "by_another_speaker", ~named * bool(query.speakers)
    yield "speaker", "by_assistant_as_asked", (table["role"] == "assistant") * about_assistant


def _priors(query: Query, table: Table) -> Iterator[Feature]:
    traits = table["traits"]
    yield "priors", "length", np.log(table["tokens"] / 40) / 2
    yield "priors", "message_length", np.log(np.minimum(table["message_tokens"], LONG_MESSAGE) / 40) / 2
    yield "priors", "opens_message", table["pk"] % (1 << ORDINAL_BITS) == 0
    yield "priors", "early_in_session", 1 / np.sqrt(table["seq"])
    yield "priors", "asking_side", table.lopsided * table.from_user
    yield "priors", "answering_side", table.lopsided * ~table.from_user
    for trait in Trait:
        yield "priors", f"trait_{trait.name}".lower(), (traits & trait) > 0
    yield "priors", "number_as_asked", ((traits & Trait.NUMBER) > 0) * bool(cues.WANTS_NUMBER.search(query.gist))


def _kinds(pool: Pool, query: Query, table: Table, match: Column) -> Iterator[Feature]:
    """What the probes make of the input and of the chunk. A request calls for lasting statements, not for answers."""
    lasting = np.tanh(table.scores(pool.lasting, 0.0) / 4)
    yield "priors", "lasting", lasting
    yield "priors", "lasting_for_advice", lasting * query.chance_of("advice")
    yield "priors", "lasting_match", lasting * match
    yield "priors", "lasting_in_message", table.best(lasting)
    for kind in ("general", "advice", "many", "overview"):
        yield "priors", f"input_{kind}", query.chance_of(kind)


def _coverage(query: Query, table: Table, match: Column, topic: Column) -> Iterator[Feature]:
    """A list or a story is told by the user's own turns: the best of each session, from the beginning on."""
    broad, asking = query.chance_of("many", "overview"), table.lopsided * table.from_user
    side = table.session * 2 + table.from_user
    order = np.lexsort((-match - topic, side))
    in_session = np.empty(len(order))
    in_session[order] = 1 - np.log1p(np.arange(len(order)) - np.searchsorted(side[order], side[order])) / 4
    yield "coverage", "rank_in_session", in_session
    yield "coverage", "rank_in_session_if_broad", in_session * broad
    yield "coverage", "early_if_broad", (1 - np.searchsorted(np.sort(table.said), table.said) / len(order)) * broad
    yield "coverage", "asking_side_if_many", asking * query.chance_of("many")
    yield "coverage", "asking_side_if_overview", asking * query.chance_of("overview")
    yield "coverage", "match_if_broad", match * broad
    yield "coverage", "topic_if_broad", topic * broad
    for reach in (4, 30):
        yield "coverage", f"topic_within_{reach}_if_broad", _density(table, topic, reach) * broad


def _density(table: Table, topic: Column, reach: int) -> Column:
    return np.asarray(np.log(table.nearby(np.exp(3 * topic), reach) / reach + 0.02) / 3)
