"""Describe each candidate by numbers that mean the same in any history and under any embedding model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from longthread.language.prose import Trait
from longthread.records.context import Stage
from longthread.retrieval import cues
from longthread.retrieval.candidates import Pool
from longthread.retrieval.rewrite import Query
from longthread.retrieval.table import LONG_MESSAGE, Column, Table
from longthread.store.catalogue import ROLES, speaker_number

Feature = tuple[Stage | None, str, Any]
"""The stage that it belongs to, its name, and its value: one for each candidate, or one for all."""

_DAY = 86_400.0
_MATCH_REACHES, _TOPIC_REACHES = np.array([4, 15]), np.array([4, 30])
_TRAIT_NAMES = [f"trait_{trait.name}".lower() for trait in Trait]
_TRAIT_BITS = np.array([[trait.value] for trait in Trait], np.int32)


def describe(pool: Pool, query: Query) -> list[Feature]:
    table = pool.table
    keyword = pool.scores("keyword", 0.0)
    keyword /= max(keyword.max(), 1e-9)
    by_words = 2 * keyword - 0.5  # on the scale of `_spread`; it stands in for a dense score that is not there yet
    dense, topic = _spread(pool.scores("dense"), by_words), _spread(pool.scores("topic"), by_words)
    match = (dense + by_words) / 2
    density = np.log(table.nearby(np.exp(3 * topic), _TOPIC_REACHES) / _TOPIC_REACHES[:, None] + 0.02) / 3
    return [
        (None, "match", match),
        (None, "match_rank", _closeness_to_top(match)),
        *_signal("dense", dense, table),
        *_signal("keyword", keyword, table),
        *_signal("topic", topic, table),
        *_absolute(pool, query),
        *_recent(pool, query, match),
        *_graph(pool, match),
        *_neighbours(table, match, keyword, topic, density),
        *_time(query, table),
        *_speaker(query, table),
        *_priors(pool, query, match),
        *_coverage(query, table, match, topic, density),
    ]


def likeness(pool: Pool) -> Column:
    """The dense score on an absolute scale: 0 for unrelated text, 1 for the input itself, NaN before it is embedded."""
    return (pool.scores("dense") - pool.chance[0]) / max(1 - pool.chance[0], 0.05)


def _spread(scores: Column, missing: Column | float) -> Column:
    """1 for the best few and 0 for the fortieth. Unlike a z-score, that does not depend on how deep the search went."""
    unknown = np.isnan(scores)
    known = np.sort(scores[~unknown])[::-1]
    if len(known) < 2:
        return np.zeros(len(scores)) + missing
    few = 1 + min(len(known) // 10, 2)
    top, base = known[:few].sum() / few, known[min(40, len(known) - 1)]
    return np.where(unknown, missing, ((scores - base) / max(top - base, 0.02)).clip(-2, 2))


def _closeness_to_top(scores: Column) -> Column:
    """1 for the best, falling with the logarithm of the rank, to 0 at about the 400th."""
    return np.asarray(1 - np.log(len(scores) - np.sort(scores).searchsorted(scores)) / 6)


def _signal(stage: Stage, scores: Column, table: Table) -> Iterator[Feature]:
    own = np.empty(len(scores))
    for side in (table.from_user, ~table.from_user):
        own[side] = _closeness_to_top(scores[side])
    yield stage, stage, scores
    yield stage, f"{stage}_rank", _closeness_to_top(scores)
    yield stage, f"{stage}_rank_on_own_side", own
    yield stage, f"{stage}_in_message", table.best_by_step(scores)[0]


def _absolute(pool: Pool, query: Query) -> Iterator[Feature]:
    """How good a match is in itself. Beside the best of a poor lot, every chunk would look promising."""
    alike = likeness(pool)
    alike[np.isnan(alike)] = 0.2
    keyword = np.minimum(pool.scores("keyword", 0.0) / (sum(query.keywords.values()) + 1) / 3, 2)
    signals: dict[Stage, Column] = {"dense": alike, "keyword": keyword, "topic": 4 * pool.scores("topic", 0.0)}
    for stage, values in signals.items():
        yield stage, f"absolute_{stage}", values
        yield stage, f"best_absolute_{stage}", values.max()
    standing = np.zeros(len(alike))
    for side in (pool.table.from_user, ~pool.table.from_user):
        if len(best := np.sort(own := alike[side])[::-1][:120]) > 3:
            standing[side] = (own - np.median(best)) / max(best[len(best) // 10 :].std(), 0.012) / 8
    yield "dense", "stands_out_on_own_side", standing.clip(-1, 2.5)


def _recent(pool: Pool, query: Query, match: Column) -> Iterator[Feature]:
    """A follow-up names little of its subject, and the last exchange names the rest."""
    follows = "recent" in pool.columns
    recent = _spread(pool.scores("recent"), 0.0) if follows else 0.0
    own_subject = query.chance_of("fact", "many", "overview") * (query.subject is None)
    yield "follow_up", "like_last_exchange", recent
    yield "follow_up", "like_last_exchange_if_leaning", recent * (1 - own_subject)
    yield "follow_up", "like_last_exchange_and_input", np.minimum(recent, match) if follows else 0.0


def _graph(pool: Pool, match: Column) -> Iterator[Feature]:
    bridged = np.sqrt(np.minimum(pool.scores("linked", 0.0), 1.0))
    yield "graph", "named_in_question", np.sqrt(np.minimum(pool.scores("graph", 0.0), 1.0))
    yield "graph", "shares_a_name_with_a_hit", bridged
    # A link matters most where the words alone would not have found the chunk.
    yield "graph", "second_hop", bridged * (1 - match).clip(0, 1) * (pool.table.best_by_step(bridged, 0.0)[-1] == 0)


def _neighbours(table: Table, match: Column, keyword: Column, topic: Column, density: Column) -> Iterator[Feature]:
    asking = table.best_by_step((table["traits"] & Trait.QUESTION.value > 0).astype(float), 0.0)[-1]
    side = table.from_user.astype(float)
    whole = np.log(table.total(np.exp(match + topic)) + 0.1) / 3  # a long reply spells out what its question was about
    sides, matches, topics = table.best_by_step(side), table.best_by_step(match), table.best_by_step(topic)
    wholes, keywords = table.best_by_step(whole, -0.7), table.best_by_step(keyword, 0.0)
    for step in (-2, -1, 1, 2):
        yield "neighbours", f"match_at_{step}", matches[step]
    yield "neighbours", "whole_message", whole
    for step in (-1, 1):
        yield "neighbours", f"whole_message_at_{step}", wholes[step]
        yield "neighbours", f"topic_at_{step}", topics[step]
        yield "neighbours", f"keyword_at_{step}", keywords[step]
        yield "neighbours", f"same_side_at_{step}", sides[step] == side
    answering = asking * (sides[-1] == 1 - side)
    yield "neighbours", "answers_a_question", answering
    yield "neighbours", "answers_a_match", answering * np.maximum(matches[-1], 0)
    crowded = np.log(table.nearby(np.exp(4 * (match - match.max())), _MATCH_REACHES) + 0.01) / 4
    for at, reach in enumerate(_MATCH_REACHES.tolist()):
        yield "neighbours", f"matches_within_{reach}", crowded[at]
    for at, reach in enumerate(_TOPIC_REACHES.tolist()):  # a subject runs over several exchanges, of which few name it
        yield "neighbours", f"topic_within_{reach}", density[at]
    yield "neighbours", "best_in_session", table.best_in_session(match)


def _time(query: Query, table: Table) -> Iterator[Feature]:
    said_in, said_near, about = np.zeros((3, len(table)))
    named = table.periods() if query.periods else {}
    for period in query.periods:
        start, end = period.start.timestamp(), period.end.timestamp()
        days_off = np.maximum(np.maximum(start - table.said, (table.said - end) / 2), 0) / _DAY  # news comes after
        said_in = np.maximum(said_in, days_off == 0)
        said_near = np.maximum(said_near, 1 / (1 + days_off / 2))
        for at, spans in named.items():
            overlaps = ((min(end, until) - max(start, since)) / (until - since) for since, until in spans)
            about[at] = max(about[at], max(*overlaps, 0) ** 0.5)
    yield "time", "said_in_period", said_in
    yield "time", "said_near_period", said_near
    yield "time", "about_period", about
    yield "time", "in_or_about_period", np.maximum(said_in, about)
    yield "time", "dated", table["dated"]
    yield "time", "dated_and_asked_when", table["dated"] if cues.WANTS_TIME.search(query.gist) else 0.0


def _speaker(query: Query, table: Table) -> Iterator[Feature]:
    named = np.zeros(len(table), bool)
    for name in query.speakers:
        named |= table["speaker"] == speaker_number(name)
    about_assistant = not query.speakers and cues.ABOUT_ASSISTANT.search(query.gist)
    yield "speaker", "by_named_speaker", named if len(query.speakers) == 1 else 0.0
    yield "speaker", "by_another_speaker", ~named if query.speakers else 0.0
    yield "speaker", "by_assistant_as_asked", table["role"] == ROLES["assistant"] if about_assistant else 0.0


def _priors(pool: Pool, query: Query, match: Column) -> Iterator[Feature]:
    table = pool.table
    traits = dict(zip(_TRAIT_NAMES, table["traits"] & _TRAIT_BITS > 0, strict=True))
    yield "priors", "length", np.log(table["tokens"] / 40) / 2
    yield "priors", "message_length", np.log(np.minimum(table["message_tokens"], LONG_MESSAGE) / 40) / 2
    yield "priors", "opens_message", table.opens_message
    yield "priors", "early_in_session", 1 / np.sqrt(table["seq"])
    yield "priors", "asking_side", table.lopsided * table.from_user
    yield "priors", "answering_side", table.lopsided * ~table.from_user
    for name, marked in traits.items():
        yield "priors", name, marked
    yield "priors", "number_as_asked", traits["trait_number"] if cues.WANTS_NUMBER.search(query.gist) else 0.0
    # A request for advice calls for lasting statements, not for answers.
    lasting = np.tanh(pool.scores("lasting", 0.0) / 4)
    yield "priors", "lasting", lasting
    yield "priors", "lasting_for_advice", lasting * query.chance_of("advice")
    yield "priors", "lasting_match", lasting * match
    yield "priors", "lasting_in_message", table.best_by_step(lasting)[0]
    for kind in ("general", "advice", "many", "overview"):
        yield "priors", f"input_{kind}", query.chance_of(kind)


def _coverage(query: Query, table: Table, match: Column, topic: Column, density: Column) -> Iterator[Feature]:
    """A list or a story is told by the user's own turns: the best of each session, from the beginning on."""
    broad, asking = query.chance_of("many", "overview"), table.lopsided * table.from_user
    side = table.session * 2 + table.from_user
    order = np.lexsort((-match - topic, side))
    in_session, sides = np.empty(len(order)), side[order]
    in_session[order] = 1 - np.log1p(np.arange(len(order)) - sides.searchsorted(sides)) / 4
    yield "coverage", "rank_in_session", in_session
    yield "coverage", "rank_in_session_if_broad", in_session * broad
    yield "coverage", "early_if_broad", (1 - np.sort(table.said).searchsorted(table.said) / len(order)) * broad
    yield "coverage", "asking_side_if_many", asking * query.chance_of("many")
    yield "coverage", "asking_side_if_overview", asking * query.chance_of("overview")
    yield "coverage", "match_if_broad", match * broad
    yield "coverage", "topic_if_broad", topic * broad
    for at, reach in enumerate(_TOPIC_REACHES.tolist()):
        yield "coverage", f"topic_within_{reach}_if_broad", density[at] * broad
