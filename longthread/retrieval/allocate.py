"""Choose the chunks to recall: drop what the context holds already, then take the most worth per token."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from longthread.language.tokens import TokenCounter
from longthread.records.context import Outcome
from longthread.retrieval import quoting
from longthread.retrieval.features import LONG_MESSAGE
from longthread.retrieval.rank import Ranking
from longthread.store.chunks import CHUNK_ENCODING, Chunk

_LINE_TOKENS = 5  # a speaker's label, and a share of a date heading
_HEADING_TOKENS = 9
_ASSURED_SHARE = 0.3
_TINY = 5  # a repeated "yes" is not a duplicate: it answers another question
_MOST_MISSES = 12  # then the last few tokens are not worth what could still fit in them

Marked = tuple[Chunk, Outcome | None]
"""A candidate, and why it is ruled out, if it is."""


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


def deduplicate(ordered: list[Chunk], shown: Mapping[int, int]) -> list[Marked]:
    """Mark what the window shows, and repeats of the very same text. Similar text may be a correction, and stays.

    The latest copy stands in for the others, in the place of the best, so that a value set back reads as current.
    """
    latest: dict[int, Chunk] = {}
    for chunk in ordered:
        rival = latest.setdefault(chunk.fingerprint, chunk)
        if rival is not chunk and (chunk.said, chunk.pk) > (rival.said, rival.pk):
            latest[chunk.fingerprint] = chunk
    marks: dict[int, Marked] = {}
    for chunk in ordered:
        if (copy := chunk if chunk.tokens <= _TINY else latest[chunk.fingerprint]) is not chunk:
            marks.setdefault(copy.pk, (copy, None))
        marks.setdefault(chunk.pk, (chunk, None if copy is chunk else "duplicate"))
    return [(c, "in_window" if shown.get(c.message_pk, 0) >= c.end else mark) for c, mark in marks.values()]


def select(marks: Iterable[Marked], room: int, counter: TokenCounter) -> Selection:
    """Fill `room` by the stored counts, then count the rendered text, since joining can add tokens."""
    outcomes: dict[int, Outcome] = {}
    chosen: list[Chunk] = []
    left = room - room // 400 - quoting.render([], counter)[1]
    misses = 0
    days: set[int] = set()
    labels: dict[str, int] = {}
    for chunk, mark in marks:
        if mark is not None or left < _TINY or misses >= _MOST_MISSES:
            outcomes[chunk.pk] = mark or "ranked_too_low"
            continue
        label, day = quoting.label(chunk), quoting.day_of(chunk)
        if label not in labels:
            labels[label] = counter.count(label)
        cost = labels[label] + (chunk.tokens if counter.name == CHUNK_ENCODING else counter.count(chunk.text) + 1)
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
        message, tokens = quoting.render(quoting.merged(chosen), counter)
        if (excess := tokens - room) <= 0:
            return Selection(chosen, message, tokens, outcomes)
        while chosen and excess > 0:
            outcomes[chosen[-1].pk] = "out_of_budget"
            excess -= chosen.pop().tokens
    return Selection(outcomes=outcomes)
