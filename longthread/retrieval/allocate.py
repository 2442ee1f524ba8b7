"""Choose the chunks to recall: the most worth per token first, for as long as the next is worth its tokens."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from longthread.language.tokens import TokenCounter
from longthread.records.context import Effort, Outcome
from longthread.retrieval import quoting
from longthread.retrieval.rank import Ranking
from longthread.retrieval.section import Section
from longthread.retrieval.table import Table, best_few
from longthread.retrieval.window import LARGE_RESULT_TOKENS
from longthread.store.catalogue import ROLES
from longthread.store.chunks import CHUNK_ENCODING, Chunk

PRICE = 1.3e-5
"""The share of an input's evidence that a token must be expected to bring. docs/evaluation.md shows the trade."""
_FIRST_TOKENS, _FIRST_DISCOUNT = 1800, 0.7
_LINE_TOKENS = 16  # a speaker's label, and a share of a heading
_ASSURED_SHARE = 0.3
_TINY = 5  # a repeated "yes" is not a duplicate: it answers another question
_CLEAR_CHANCE, _CLEAR_CLOSENESS = 0.1, 0.3  # chosen with benchmarks/hooks.py
_RIVAL, _MOST_RIVALS = 0.25, 3


@dataclass(frozen=True)
class Offer:
    """The candidates, in the order in which they are taken."""

    wanted: list[Chunk] = field(default_factory=list)
    rest: list[int] = field(default_factory=list)
    """The keys of those that are not worth their tokens."""


@dataclass(frozen=True)
class Selection:
    section: Section = field(default_factory=Section)
    chunks: list[Chunk] = field(default_factory=list)
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    """For each wanted candidate, in order of priority."""


def appraise(ranking: Ranking, room: int, effort: Effort) -> Offer:
    if not (table := ranking.table) or (effort == "fast" and not ranking.needed):
        return Offer([], [table.pks[at] for at in best_few(ranking.relevance, len(table))])
    if effort == "sparing":
        return _sparingly(ranking)
    tokens = table["tokens"] + _LINE_TOKENS
    worth = ranking.need**2 * ranking.shares()  # need counts twice: where it is in doubt, so is the ranking
    allowance = room * _ASSURED_SHARE
    for at in ranking.assured:
        if tokens[at] <= allowance:
            allowance -= tokens[at]
            worth[at] += tokens[at]
    order = np.argsort(-worth / tokens, kind="stable")
    # The first passages distract least, and where something is surely needed they guard against a wrong first choice.
    discount = _FIRST_DISCOUNT * ranking.need * (np.cumsum(tokens[order]) < _FIRST_TOKENS)
    wanted = (worth[order] >= PRICE * (1 - discount) * tokens[order]) | (effort == "thorough")
    wanted[(order == order[0]) | (order == ranking.relevance.argmax())] = True
    return _offer(table, order[wanted].tolist(), order[~wanted].tolist())


def _sparingly(ranking: Ranking) -> Offer:
    """Nothing unless one chunk stands out. With it come close rivals, and the reply that it got."""
    table, shares = ranking.table, ranking.shares()
    best = (order := best_few(shares, len(table)))[0]
    if ranking.need * shares[best] < _CLEAR_CHANCE or ranking.closeness < _CLEAR_CLOSENESS:
        return _offer(table, [], order)
    rivals = [at for at in order[1 : 1 + _MOST_RIVALS] if shares[at] >= _RIVAL * shares[best]]
    follows = (table["session_pk"] == table["session_pk"][best]) & (table["seq"] == table["seq"][best] + 1)
    replies = [at for at in order if follows[at]] if table.from_user[best] else []
    wanted = dict.fromkeys([best, *replies[:1], *rivals])
    return _offer(table, list(wanted), [at for at in order if at not in wanted])


def _offer(table: Table, wanted: list[int], rest: list[int]) -> Offer:
    """Before a chunk goes the latest one with the very same text, so that a value set back reads as current."""
    by_time, texts = table["said"].argsort(kind="stable").tolist(), table["fingerprint"].tolist()
    latest = {texts[at]: at for at in by_time}
    always_new = (table["tokens"] <= _TINY) | (table["role"] == ROLES["tool"])
    copies = dict.fromkeys(each for at in wanted for each in (at if always_new[at] else latest[texts[at]], at))
    return Offer(table.chunks(copies), [table.pks[at] for at in rest])


def select(offer: Offer, shown: Mapping[int, int], room: int, counter: TokenCounter) -> Selection:
    """Fill `room` by the stored counts, then count the rendered text, since joining can add tokens."""
    outcomes: dict[int, Outcome] = {}
    chosen: list[Chunk] = []
    left = room - room // 400 - counter.message(quoting.EMPTY, recurring=True)
    headings: set[str] = set()
    count_label = cache(counter.count_recurring)
    for chunk, mark in _marked(offer, shown):
        if mark is not None or left < chunk.tokens:
            outcomes[chunk.pk] = mark or "out_of_budget"
            continue
        label, heading = quoting.label(chunk), quoting.heading(chunk)
        cost = count_label(label)
        cost += chunk.tokens if counter.name == CHUNK_ENCODING else counter.count(chunk.text) + 1
        cost += 0 if heading in headings else counter.count_recurring(heading + "\n")
        if chunk.later:
            chunk = chunk._replace(later=(later := tuple(each for each in chunk.later if each.message_pk not in shown)))
            cost += counter.count(quoting.note(later, "", chunk.shared_by))
        if cost > left:
            outcomes[chunk.pk] = "out_of_budget"
            continue
        outcomes[chunk.pk] = "kept"
        chosen.append(chunk)
        headings.add(heading)
        left -= cost
    while chosen:
        message, tokens = quoting.render(quoting.merged(chosen), counter)
        if (excess := tokens - room) <= 0:
            return Selection(Section([message], tokens), chosen, outcomes)
        while chosen and excess > 0:
            outcomes[chosen[-1].pk] = "out_of_budget"
            excess -= chosen.pop().tokens
    return Selection(outcomes=outcomes)


def _marked(offer: Offer, shown: Mapping[int, int]) -> Iterator[tuple[Chunk, Outcome | None]]:
    """Each wanted chunk, and why it is ruled out, if it is. Text that is only similar may be a correction."""
    spent: Counter[int] = Counter()
    said: set[str | None] = set()
    for chunk in offer.wanted:
        if shown.get(chunk.message_pk, 0) >= chunk.end:
            yield chunk, "in_window"
        elif chunk.role in ("tool", "function"):  # Only its best passages come, or one log could fill the context.
            yield chunk, "ranked_too_low" if spent[chunk.message_pk] >= LARGE_RESULT_TOKENS else None
            spent[chunk.message_pk] += chunk.tokens
            said.add(chunk.call)  # A result already names the call that made it.
        else:
            yield chunk, "duplicate" if chunk.text.strip() in said else None
            said.add(chunk.text.strip() if chunk.tokens > _TINY else None)
