"""Recall from other users' histories, such as a team's documents.

Each history is searched and appraised alone, because term rarity, and so every score, is relative to one user.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from longthread.retrieval.allocate import Offer
from longthread.retrieval.candidates import QueryVectors
from longthread.retrieval.recall import Recall, recall
from longthread.retrieval.rewrite import Query
from longthread.retrieval.search import UserAccess, Wanted
from longthread.store.chunks import Chunk


def with_borrowed(
    access: UserAccess, own: Recall, query: Query, vectors: QueryVectors | None, wanted: Wanted
) -> Recall:
    """The ranking stays the user's own, so that no summary is chosen from another's history."""
    if not access.lenders or own.ending:
        return own
    borrowed = {each.user_id: recall(each, query, vectors, wanted, None, pick_up=False) for each in access.of_lenders()}
    lists = [own.offer.wanted, *(_owned_by(name, each.offer.wanted) for name, each in borrowed.items())]
    repeats = [chunk for name, each in borrowed.items() for chunk in _owned_by(name, each.offer.repeats)]
    offer = Offer(_in_turns(lists), own.offer.rest, own.offer.repeats + repeats)
    in_vain = not offer.wanted and any(each.in_vain for each in (own, *borrowed.values()))
    return replace(own, offer=offer, in_vain=in_vain, borrowed=borrowed)


def _owned_by(user_id: str, chunks: list[Chunk]) -> list[Chunk]:
    return [chunk._replace(lender=user_id) for chunk in chunks]


def _in_turns(lists: Sequence[list[Chunk]]) -> list[Chunk]:
    """So that each gets about as many tokens, if there is not room for all."""
    placed = (zip(accumulate((c.tokens for c in chunks), initial=0), chunks, strict=False) for chunks in lists)
    return [chunk for _, chunk in sorted((pair for pairs in placed for pair in pairs), key=lambda pair: pair[0])]
