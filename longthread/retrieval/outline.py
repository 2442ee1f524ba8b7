"""A broad question's evidence is longer than any budget. An outline gives one line of each turn that the user took."""

from collections import Counter
from dataclasses import replace
from itertools import chain, compress
from math import log

import numpy as np

from longthread.language.terms import term_id, terms
from longthread.retrieval import cues
from longthread.retrieval.allocate import Offer
from longthread.retrieval.excerpts import excerpt
from longthread.retrieval.rank import Ranking
from longthread.retrieval.rewrite import Query
from longthread.retrieval.table import Column, best_few
from longthread.store.chunks import ORDINAL_BITS, Chunk

_LEAST_CHANCE, _LONG_TURN = 0.35, 80
_MOST_TOKENS, _WHOLE_PART, _IF_IN_DOUBT, _CLEAR_SHARE = 11_800, 0.04, 0.3, 0.04
_LONGEST, _SHORTEST, _HALFWAY = 200, 60, 40  # A line's bytes fall with its rank.
_LINE_TOKENS, _LABEL_TOKENS, _HEADING_TOKENS, _FRAME_TOKENS = 16, 3, 14, 80
_REACH, _EVENNESS, _LEAST_SHARE = 6, 0.5, 4.5e-4
_OPENING_CHARS, _REPLIES = 500, 3


def wants_outline(query: Query, ranking: Ranking) -> bool:
    """Short turns are lines already, and are quoted whole. An agent's story is in its own closing words."""
    is_broad = ranking.needed and ranking.reaches_back is None and query.story > _LEAST_CHANCE
    return is_broad and not cues.WANTS_NUMBER.search(query.gist) and ranking.table["message_tokens"].mean() > _LONG_TURN


def outline(query: Query, ranking: Ranking, offer: Offer, room: int, *, thorough: bool) -> Offer:
    """The few passages that matter most come whole, then the lines. A short story is then quoted in full too."""
    room = (room if thorough else min(room, _MOST_TOKENS)) - _FRAME_TOKENS
    table, scale = ranking.table, max(room / _MOST_TOKENS, 1) ** 0.5
    shares = _shares_of_turns(ranking)
    order = best_few(shares, max(int(room / scale), 0) // _LINE_TOKENS)
    turns = table.chunks(at for at in order if shares[at] > (0 if thorough else _LEAST_SHARE))
    counts = Counter(term for turn in turns for term in set(terms(turn.text[:_OPENING_CHARS])))

    def weight(term: str) -> float:
        """What sets a turn apart is in its rarer words, and in those of the question."""
        return log(1 + len(turns) / (counts[term] + 2)) + 2 * query.keywords.get(term_id(term), 0.0)

    share_of = dict(zip(table.pks, ranking.shares().tolist(), strict=True))
    sums = np.cumsum([chunk.tokens for chunk in offer.wanted])
    whole = room * (_WHOLE_PART + _IF_IN_DOUBT * (1 - query.story))
    most = np.where([share_of.get(chunk.pk, 0) >= _CLEAR_SHARE for chunk in offer.wanted], max(whole, room / 4), whole)
    first = list(compress(offer.wanted, sums <= most))
    first += [chunk for chunk in offer.wanted if not chunk.from_user][: min(_REPLIES, room // 2000)]
    sizes = scale * (_SHORTEST + (_LONGEST - _SHORTEST) / (1 + np.arange(len(turns)) / _HALFWAY))
    lines = (excerpt(turn, weight, int(size)) for turn, size in zip(turns, sizes, strict=True))
    taken: dict[int, Chunk] = {}
    sessions: set[int] = set()
    for chunk in chain(first, lines, offer.wanted if thorough or len(turns) < 2 * _HALFWAY else ()):
        if room < _LINE_TOKENS:
            break
        held = taken.get(chunk.pk)
        cost = chunk.tokens - (held.tokens if held else -_LABEL_TOKENS)
        cost += _HEADING_TOKENS * (chunk.session_pk not in sessions)
        if cost <= room and not (held and chunk.is_excerpt):
            taken[chunk.pk], room = chunk, room - cost
            sessions.add(chunk.session_pk)
    rest = [pk for pk in (*(chunk.pk for chunk in offer.wanted), *offer.rest) if pk not in taken]
    is_cut = any(chunk.is_excerpt for chunk in taken.values())
    return replace(offer, wanted=list(taken.values()), rest=rest, clear=set(taken), is_outline=is_cut)


def _shares_of_turns(ranking: Ranking) -> Column:
    """For the first chunk of each of the user's turns, its share of the story.

    A subject runs over several exchanges, so a turn counts with those around it. A session that is full of the subject
    counts for less, or it would take the room of the others.
    """
    table = ranking.table
    if not (opens := table.from_user & (table["pk"] % (1 << ORDINAL_BITS) == 0)).any():
        return np.zeros(len(table))
    own = table.best_by_step(ranking.relevance)[0]
    own = (own - np.percentile(own[opens], 5)).clip(0) * opens
    scores = own + (own + table.nearby(own, np.array([_REACH]))[0]) / (_REACH + 1)
    in_session = np.bincount(table.session, scores * opens) / np.bincount(table.session, opens).clip(1)
    odds = opens * np.exp((scores - _EVENNESS * in_session[table.session]) / 2)
    return np.asarray(odds / odds.sum())
