"""Choose the chunks to recall: the most worth per token first, for as long as the next is worth its tokens."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from longthread.language.frames import frame
from longthread.language.tokens import TokenCounter
from longthread.memory.grammar import is_chinese
from longthread.records.context import Effort, Outcome
from longthread.retrieval import quoting
from longthread.retrieval.quoting import TINY
from longthread.retrieval.rank import Ranking
from longthread.retrieval.rewrite import Query
from longthread.retrieval.section import Section
from longthread.retrieval.table import Column, Table, best_few
from longthread.retrieval.window import LARGE_RESULT_TOKENS
from longthread.store.catalogue import ROLES
from longthread.store.chunks import CHUNK_ENCODING, Chunk

# A price is the share of an input's evidence that a token must be expected to bring.
_PRICE, _LEAST_PRICE, _AGENTS_PRICE, _ADVICE_PRICE = 3.2e-5, 1.3e-5, 2.4e-5, 5.9e-5
_SESSION_BYTES = np.log([20_000, 150_000])  # From a short session to a long one.
_CLEAR_TIMES, _KINSHIP_WEIGHT, _LESS_IN_CHINESE = 3, 3.2, 0.8
_LINE_TOKENS = 8  # a speaker's label, and a share of a heading
_ASSURED_SHARE, _DOUBTFUL_NEED = 0.3, 0.3
_CLEAR_CHANCE, _CLEAR_CLOSENESS = 0.1, 0.3  # chosen with benchmarks/hooks.py
_RIVAL, _MOST_RIVALS = 0.25, 3
_DOUBTFUL, _SPARING_PRICE, _SPARING_ROOM = (0.7, 0.95), 1.4e-4, (500, 1300)

_TOOLS = "The tools search_exact and get_timeline find more."
OUTLINE = f"[This is an outline: most turns are cut to a line, and most replies are left out. {_TOOLS}]"
MUCH_MORE = f"[Much did not fit. {_TOOLS}]"


@dataclass(frozen=True)
class Offer:
    """The candidates, in the order in which they are taken."""

    wanted: list[Chunk] = field(default_factory=list)
    rest: list[int] = field(default_factory=list)
    """The keys of those that are not worth their tokens."""
    clear: Collection[int] = ()
    """The keys of those that are worth several times their tokens."""
    is_outline: bool = False
    is_much_more: bool = False
    """Far more is worth its tokens than there is room for."""


@dataclass(frozen=True)
class Selection:
    section: Section = field(default_factory=Section)
    chunks: list[Chunk] = field(default_factory=list)
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    """For each wanted candidate, in order of priority."""


def appraise(query: Query, ranking: Ranking, kinship: Column, room: int, effort: Effort) -> Offer:
    if not (table := ranking.table) or (effort == "fast" and not ranking.needed):
        return Offer([], [table.pks[at] for at in best_few(ranking.relevance, len(table))])
    if effort == "sparing":
        return _sparingly(ranking) if ranking.reaches_back is None else _for_agent(ranking, ranking.reaches_back)
    tokens = table["tokens"] + _LINE_TOKENS
    shares = _calibrated(ranking) * np.exp(_KINSHIP_WEIGHT * kinship) if kinship.any() else ranking.shares()
    worth = ranking.need**2 * shares  # Need counts twice: where it is in doubt, so is the ranking.
    allowance = room * _ASSURED_SHARE
    for at in ranking.assured:
        if tokens[at] <= allowance:
            allowance -= tokens[at]
            worth[at] += tokens[at]
    order = np.argsort(-worth / tokens, kind="stable")
    wanted = worth[order] >= (price := _price(query, ranking)) * tokens[order]
    is_much_more = bool(tokens[order][wanted].sum() > 2 * room)
    wanted |= np.isin(order, np.r_[order[0], ranking.relevance.argmax(), ranking.assured]) | (effort == "thorough")
    clear = table["pk"][(worth >= _CLEAR_TIMES * price * tokens) | (effort == "thorough")]
    offer = _offer(table, order[wanted].tolist(), order[~wanted].tolist())
    return replace(offer, clear=set(clear.tolist()), is_much_more=is_much_more)


def _calibrated(ranking: Ranking) -> Column:
    """A logistic regression's correction. After a clear leader the shares are too high, and in a flat field too low."""
    shares = ranking.shares()
    ranks, entropy = (-shares).argsort().argsort() + 1, -shares @ np.log(shares + 1e-12)
    entropy *= min(ranking.need / _DOUBTFUL_NEED, 1)  # A field is also flat when little in it bears on the input.
    return np.asarray(0.25 * shares**0.55 * ranks**-0.68 * np.exp(0.38 * entropy))


def _price(query: Query, ranking: Ranking) -> float:
    """The ranking is less sure in Chinese, for a follow-up, and in long sessions with many turns on each subject."""
    if ranking.reaches_back is not None:
        return _AGENTS_PRICE
    usual = _ADVICE_PRICE if query.chance_of("advice") > 0.5 else _PRICE  # Advice needs one preference, not all.
    usual *= _LESS_IN_CHINESE if is_chinese(query.gist) else 1
    size = ranking.shares() @ np.log1p(ranking.table.session_bytes.sum(axis=0))
    return _LEAST_PRICE if query.leans_back else float(np.interp(size, _SESSION_BYTES, [usual, _LEAST_PRICE]))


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


def _for_agent(ranking: Ranking, reaches_back: float) -> Offer:
    """Nothing for a routine prompt, a little for a doubtful one, and otherwise all that is well worth its tokens."""
    tokens = ranking.table["tokens"] + _LINE_TOKENS
    worth = reaches_back * ranking.shares()
    order = np.argsort(-worth / tokens**0.5, kind="stable")  # A few whole passages read better than many scraps.
    room = np.interp(reaches_back, _DOUBTFUL, _SPARING_ROOM, left=0) * (ranking.closeness >= _CLEAR_CLOSENESS)
    wanted = worth[order] >= _SPARING_PRICE * tokens[order]
    wanted &= (tokens[order] * wanted).cumsum() <= room
    return _offer(ranking.table, order[wanted].tolist(), order[~wanted].tolist())


def _offer(table: Table, wanted: list[int], rest: list[int]) -> Offer:
    """With each wanted chunk come the latest of those that have the very same text, for their dates."""
    texts, copies = table["fingerprint"].tolist(), defaultdict(list)
    for at in table["said"].argsort(kind="stable").tolist():
        copies[texts[at]].append(at)
    always_new = (table["tokens"] <= TINY) | (table["role"] == ROLES["tool"])
    found = dict.fromkeys(each for at in wanted for each in (at, *(() if always_new[at] else copies[texts[at]][-8:])))
    return Offer(table.chunks(found), [table.pks[at] for at in rest], {table.pks[at] for at in wanted})


def select(offer: Offer, shown: Mapping[int, int], room: int, counter: TokenCounter) -> Selection:
    """Fill `room` by the stored counts, then count the rendered text, since joining can add tokens."""
    outcomes: dict[int, Outcome] = {}
    chosen: list[Chunk] = []
    closing = OUTLINE if offer.is_outline else MUCH_MORE if offer.is_much_more else ""
    left = room - room // 400 - counter.message(frame("recalled_history", closing), recurring=True)
    headings: set[str] = set()
    count_label = cache(counter.count_recurring)
    for chunk, mark in _marked(offer, shown):
        outcomes |= dict.fromkeys((each.pk for each in chunk.repeats), "duplicate")
        if mark is not None or left < chunk.tokens or outcomes.get(chunk.follows or 0) == "out_of_budget":
            outcomes[chunk.pk] = mark or "out_of_budget"
            continue
        label, heading = quoting.label(chunk), quoting.heading(chunk)
        cost = count_label(label) + (counter.count(quoting.dates(chunk)) if chunk.repeats else 0)
        cost += chunk.tokens if counter.name == CHUNK_ENCODING else counter.count(chunk.text) + 1
        cost += (not offer.is_outline) if heading in headings else counter.count_recurring(heading + "\n")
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
        message, tokens = quoting.render(quoting.merged(chosen), closing, counter, gaps=not offer.is_outline)
        if (excess := tokens - room) <= 0:
            return Selection(Section([message], tokens), chosen, outcomes)
        while chosen and excess > 0:
            outcomes[chosen[-1].pk] = "out_of_budget"
            excess -= chosen.pop().tokens
    return Selection(outcomes=outcomes)


def _marked(offer: Offer, shown: Mapping[int, int]) -> Iterator[tuple[Chunk, Outcome | None]]:
    """Each wanted chunk, and why it is ruled out, if it is."""
    spent: Counter[int] = Counter()
    calls: set[str | None] = set()
    for chunk in offer.wanted:
        if shown.get(chunk.message_pk, 0) >= chunk.end:
            yield chunk, "in_window"
        elif chunk.role in ("tool", "function"):  # Only its best passages come, or one log could fill the context.
            yield chunk, "ranked_too_low" if spent[chunk.message_pk] >= LARGE_RESULT_TOKENS else None
            spent[chunk.message_pk] += chunk.tokens
            calls.add(chunk.call)  # A result already names the call that made it.
        else:
            yield chunk, "duplicate" if chunk.text.strip() in calls else None
