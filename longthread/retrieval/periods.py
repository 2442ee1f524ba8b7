"""What was said in a period, for an input that names a time and no subject: "What did we talk about on Tuesday?"."""

from dataclasses import replace
from datetime import timedelta

import numpy as np

from longthread.language.terms import terms
from longthread.retrieval import cues
from longthread.retrieval.allocate import Offer
from longthread.retrieval.excerpts import excerpt
from longthread.retrieval.rewrite import Query
from longthread.retrieval.table import Table
from longthread.retrieval.view import View
from longthread.store import chunks
from longthread.store.catalogue import ROLES
from longthread.store.chunks import ORDINAL_BITS, Chunk

_MOST_TOKENS, _MOST_WHEN_UNSURE = 8000, 1000
_LINE_BYTES, _LINE_TOKENS, _LABEL_TOKENS = 160, 60, 12  # The tokens include a share of a heading.
_LONGEST_WHEN_UNSURE = timedelta(days=8)


def said_in(view: View, query: Query) -> Table:
    """Return what the user and the assistant said in the periods that the input names."""
    if view.scope is None or not query.periods:
        return Table()
    table = Table.of(view.reader, chunks.keys_in(view.connection, view.scope.user_pk, query.periods))
    return table.only(table.within(view.scope) & (table.from_user | (table["role"] == ROLES["assistant"])))


def with_period(view: View, query: Query, offer: Offer, room: int) -> Offer:
    """A search for such words finds only chatter, unless that speaks of the period, as a later "yesterday" does."""
    if query.only_a_time:
        named = chunks.periods(view.connection, [chunk.pk for chunk in offer.wanted])
        about = [chunk for chunk in offer.wanted if any(_overlaps(query, *span) for span in named.get(chunk.pk, ()))]
        found = _told(said_in(view, query), min(room, _MOST_TOKENS) - sum(chunk.tokens for chunk in about))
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
    if table["tokens"].sum() + _LABEL_TOKENS * len(table) <= room * 0.9:
        return table.chunks(range(len(table)))
    opens, most = table["pk"] % (1 << ORDINAL_BITS) == 0, max(room // _LINE_TOKENS - 1, 1)
    places = np.flatnonzero(opens & table.from_user if opens.sum() > most else opens)
    places = places[table["said"][places].argsort(kind="stable")]
    spread = places[np.linspace(0, len(places) - 1, min(most, len(places))).astype(int)]
    return [excerpt(chunk, lambda _: 1.0, _LINE_BYTES) for chunk in table.chunks(spread.tolist())]
