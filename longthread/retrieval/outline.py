"""An outline gives one line of each turn, for a question that is broad, or that names a time and no subject."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta
from itertools import chain, compress
from math import log

import numpy as np

from longthread.language.terms import term_id, terms
from longthread.retrieval import cues
from longthread.retrieval.allocate import Offer
from longthread.retrieval.quoting import excerpt
from longthread.retrieval.rank import Ranking
from longthread.retrieval.rewrite import Query
from longthread.retrieval.table import Column, Table, best_few
from longthread.retrieval.view import View
from longthread.store import chunks
from longthread.store.catalogue import ROLES
from longthread.store.chunks import Chunk

_LEAST_CHANCE, _LONG_TURN = 0.35, 80
_MOST_TOKENS, _WHOLE_PART, _IF_IN_DOUBT, _CLEAR_SHARE = 11_800, 0.04, 0.3, 0.04
_LONGEST, _SHORTEST, _HALFWAY = 200, 60, 40  # A line's bytes fall with its rank.
_LINE_TOKENS, _LABEL_TOKENS, _HEADING_TOKENS, _FRAME_TOKENS = 16, 3, 14, 80
_REACH, _EVENNESS, _LEAST_SHARE = 6, 0.5, 4.5e-4
_OPENING_CHARS, _REPLIES = 500, 3
_MOST_OF_PERIOD, _MOST_WHEN_UNSURE = 8000, 1000
_TOLD_BYTES, _TOLD_TOKENS, _TOLD_LABEL_TOKENS = 160, 60, 12  # The tokens include a share of a heading.
_LONGEST_WHEN_UNSURE = timedelta(days=8)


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
    if not (opens := table.from_user & table.opens_message).any():
        return np.zeros(len(table))
    own = table.best_by_step(ranking.relevance)[0]
    own = (own - np.percentile(own[opens], 5)).clip(0) * opens
    scores = own + (own + table.nearby(own, np.array([_REACH]))[0]) / (_REACH + 1)
    in_session = np.bincount(table.session, scores * opens) / np.bincount(table.session, opens).clip(1)
    odds = opens * np.exp((scores - _EVENNESS * in_session[table.session]) / 2)
    return np.asarray(odds / odds.sum())


def said_in(view: View, query: Query) -> Table:
    """Return what the user and the assistant said in the periods that the input names."""
    if view.scope is None or not query.periods:
        return Table()
    table = Table.of(view.reader, chunks.keys_in(view.connection, view.scope.user_pk, query.periods))
    return table.only(table.from_user | (table["role"] == ROLES["assistant"])).within(view.scope)


def with_period(view: View, query: Query, offer: Offer, room: int) -> Offer:
    """A search for such words finds only chatter, unless that speaks of the period, as a later "yesterday" does."""
    if query.only_a_time:
        named = chunks.periods(view.connection, [chunk.pk for chunk in offer.wanted])
        about = [chunk for chunk in offer.wanted if any(_overlaps(query, *span) for span in named.get(chunk.pk, ()))]
        found = _told(said_in(view, query), min(room, _MOST_OF_PERIOD) - sum(chunk.tokens for chunk in about))
        offer = replace(offer, wanted=[*about, *found], is_outline=any(chunk.is_excerpt for chunk in found))
        return replace(offer, clear={chunk.pk for chunk in offer.wanted}, is_much_more=False)
    if _may_mean_the_period(query, offer.wanted):
        return replace(offer, wanted=[*offer.wanted, *_told(said_in(view, query), min(room, _MOST_WHEN_UNSURE))])
    return offer


def _may_mean_the_period(query: Query, found: list[Chunk]) -> bool:
    """True for a question about a few past days, if nothing that was found from then has any of its other words."""
    is_short = all(p.end <= query.now and p.end - p.start <= _LONGEST_WHEN_UNSURE for p in query.periods)
    if not (query.periods and is_short and cues.ASKS.search(query.gist)) or query.speakers or query.entities:
        return False
    then = (chunk for chunk in found if _overlaps(query, chunk.said / 1e6, chunk.said / 1e6 + 1e-3))
    return all({*terms(query.topic)}.isdisjoint(terms(chunk.text)) for chunk in then)


def _overlaps(query: Query, start: float, end: float) -> bool:
    return any(each.start.timestamp() < end and start < each.end.timestamp() for each in query.periods)


def _told(table: Table, room: int) -> list[Chunk]:
    """All of it if that fits. Or else a line of each turn, or of the user's turns, evenly spread over the period."""
    if table["tokens"].sum() + _TOLD_LABEL_TOKENS * len(table) <= room * 0.9:
        return table.chunks(range(len(table)))
    opens, most = table.opens_message, max(room // _TOLD_TOKENS - 1, 1)
    places = np.flatnonzero(opens & table.from_user if opens.sum() > most else opens)
    places = places[table["said"][places].argsort(kind="stable")]
    spread = places[np.linspace(0, len(places) - 1, min(most, len(places))).astype(int)]
    return [excerpt(chunk, lambda _: 1.0, _TOLD_BYTES) for chunk in table.chunks(spread.tolist())]
