"""A broad question's evidence is longer than any budget. An outline gives one line of each turn that the user took."""

from collections import Counter
from dataclasses import replace
from math import log

import numpy as np

from longthread.language.terms import term_id, terms
from longthread.retrieval.allocate import PRICE, Offer
from longthread.retrieval.excerpts import excerpt
from longthread.retrieval.rank import Ranking
from longthread.retrieval.rewrite import Query
from longthread.retrieval.table import best_few
from longthread.store.chunks import ORDINAL_BITS, Chunk

_LEAST_CHANCE, _LONG_TURN = 0.35, 80
_MOST_TOKENS, _WHOLE_PART = 10_800, 0.12
_LINE_BYTES, _LINE_TOKENS, _LABEL_TOKENS, _HEADING_TOKENS = 100, 24, 3, 14
_CLEAR_SHARE, _LINE_PRICE = 0.04, PRICE / 8
_REACH, _NEARBY_WEIGHT = np.array([8]), 1.0
_OPENING_CHARS = 500


def wants_outline(query: Query, ranking: Ranking) -> bool:
    """Short turns are lines already, and are quoted whole."""
    is_broad = ranking.needed and query.chance_of("overview") > _LEAST_CHANCE
    return is_broad and ranking.table["message_tokens"].mean() > _LONG_TURN


def outline(query: Query, ranking: Ranking, offer: Offer, room: int, *, thorough: bool) -> Offer:
    """The few passages that matter most come whole, then the lines. More come whole if that leaves room."""
    table, room = ranking.table, room if thorough else min(room, _MOST_TOKENS)
    shares, scale = ranking.shares(), max(room / _MOST_TOKENS, 1) ** 0.4
    # An exchange counts with its reply, and with those around it, since a subject runs over several.
    own = table.total(shares)
    chances = own + table.best_by_step(own, 0.0)[1] + _NEARBY_WEIGHT * table.nearby(own, _REACH)[0] / _REACH
    chances *= table.from_user & (table["pk"] % (1 << ORDINAL_BITS) == 0)
    least = 0.0 if thorough else _LINE_PRICE * _LINE_TOKENS
    turns = table.chunks(at for at in best_few(chances, int(room / scale) // (_LINE_TOKENS - 4)) if chances[at] > least)
    counts = Counter(term for turn in turns for term in set(terms(turn.text[:_OPENING_CHARS])))

    def weight(term: str) -> float:
        """What sets a turn apart is in its rarer words, and in those of the question."""
        return log(1 + len(turns) / (counts[term] + 2)) + 2 * query.keywords.get(term_id(term), 0.0)

    share_of = dict(zip(table.pks, shares.tolist(), strict=True))
    sums = np.cumsum([chunk.tokens for chunk in offer.wanted])
    first = [
        chunk
        for chunk, tokens in zip(offer.wanted, sums, strict=True)
        if tokens <= room * _WHOLE_PART or share_of[chunk.pk] >= _CLEAR_SHARE
    ]
    lines = (excerpt(turn, weight, int(_LINE_BYTES * scale)) for turn in turns)
    taken: dict[int, Chunk] = {}
    sessions: set[int] = set()
    for chunk in (*first, *lines, *offer.wanted):
        held = taken.get(chunk.pk)
        cost = chunk.tokens - (held.tokens if held else -_LABEL_TOKENS)
        cost += _HEADING_TOKENS * (chunk.session_pk not in sessions)
        if cost <= room and not (held and chunk.is_excerpt):
            taken[chunk.pk], room = chunk, room - cost
            sessions.add(chunk.session_pk)
    rest = [pk for pk in (*(chunk.pk for chunk in offer.wanted), *offer.rest) if pk not in taken]
    is_cut = any(chunk.is_excerpt for chunk in taken.values())
    return replace(offer, wanted=list(taken.values()), rest=rest, clear=set(taken), is_outline=is_cut)
