"""Choose the chunks to recall: drop what the context holds already, then take the most worth per token."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from longthread.language.tokens import TokenCounter
from longthread.records.context import Outcome
from longthread.retrieval import quoting
from longthread.retrieval.features import LONG_MESSAGE
from longthread.retrieval.rank import Ranking
from longthread.store.chunks import Chunk

_LINE_TOKENS = 5  # a speaker's label, and a share of a date heading
_HEADING_TOKENS = 9
_ASSURED_SHARE = 0.3
_TINY = 5  # a repeated "yes" is not a duplicate: it answers another question
_MOST_MISSES = 12  # then the last few tokens are not worth what could still fit in them


@dataclass(frozen=True)
class Selection:
    chunks: list[Chunk] = field(default_factory=list)
    message: dict[str, str] | None = None
    tokens: int = 0
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    """For each candidate, in order of priority."""


def prioritise(ranking: Ranking, room: int) -> list[Chunk]:
    """Candidates by expected worth per token."""
    chunks = ranking.chunks
    if not chunks:
        return []
    tokens = np.array([chunk.tokens for chunk in chunks])
    whole = np.minimum([chunk.message_tokens for chunk in chunks], LONG_MESSAGE)
    priority = ranking.relevance + np.log(tokens / whole / (tokens + _LINE_TOKENS))
    allowance = room * _ASSURED_SHARE
    for at in ranking.assured:
        if tokens[at] <= allowance:
            allowance -= tokens[at]
            priority[at] += 100
    return [chunks[at] for at in np.argsort(-priority, kind="stable").tolist()]


def deduplicate(ordered: list[Chunk], shown: Mapping[int, int]) -> dict[Chunk, Outcome | None]:
    """Mark what the window shows, and repeats of the very same text. Similar text may be a correction, and stays.

    The latest copy stands in for the others, in the place of the best, so that a value set back reads as current.
    """
    marks: dict[Chunk, Outcome | None] = dict.fromkeys(ordered)
    if len({chunk.fingerprint for chunk in ordered}) < len(ordered):
        latest = {chunk.fingerprint: chunk for chunk in sorted(ordered, key=attrgetter("said", "pk"))}
        marks = {}
        for chunk in ordered:
            marks[chunk if chunk.tokens <= _TINY else latest[chunk.fingerprint]] = None
            marks.setdefault(chunk, "duplicate")
    if shown:
        marks.update((chunk, "in_window") for chunk in ordered if shown.get(chunk.message_pk, 0) >= chunk.end)
    return marks


def select(marks: Mapping[Chunk, Outcome | None], room: int, counter: TokenCounter) -> Selection:
    """Fill `room` by the stored counts, then count the rendered text, since joining can add tokens."""
    outcomes: dict[int, Outcome] = {}
    chosen: list[Chunk] = []
    left = room - room // 400 - counter.message(quoting.render([]))
    misses = 0
    days: set[int] = set()
    labels: dict[str, int] = {}
    for chunk, mark in marks.items():
        if mark is not None or left < _TINY or misses >= _MOST_MISSES:
            outcomes[chunk.pk] = mark or "ranked_too_low"
            continue
        label, day = quoting.label(chunk), quoting.day_of(chunk)
        if label not in labels:
            labels[label] = counter.count(label)
        cost = labels[label] + (chunk.tokens if counter.name == "o200k_base" else counter.count(chunk.text) + 1)
        cost += 0 if day in days else _HEADING_TOKENS
        if cost > left:
            misses += 1
            outcomes[chunk.pk] = "out_of_budget"
            continue
        outcomes[chunk.pk] = "kept"
        chosen.append(chunk)
        days.add(day)
        left -= cost
    while chosen:
        message = quoting.render(quoting.merged(chosen))
        if (excess := counter.message(message) - room) <= 0:
            return Selection(chosen, message, room + excess, outcomes)
        while chosen and excess > 0:
            outcomes[chosen[-1].pk] = "out_of_budget"
            excess -= chosen.pop().tokens
    return Selection(outcomes=outcomes)
