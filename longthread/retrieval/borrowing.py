"""Recall from other users' histories, such as a team's documents.

Each history is searched and appraised alone, because term rarity, and so every score, is relative to one user.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from longthread.retrieval.allocate import Offer
from longthread.retrieval.candidates import Pool, QueryVectors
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
    found = [own]
    for lender in access.of_lenders():
        found.append(_owned_by(recall(lender, query, vectors, wanted, None, pick_up=False), lender.user_id))
    offer = Offer(_in_turns([each.offer.wanted for each in found]), [c for each in found for c in each.offer.rest])
    return replace(
        own,
        pool=_joined([each.pool for each in found]),
        offer=offer,
        in_vain=not offer.wanted and any(each.in_vain for each in found),
        borrowed={pk: score for each in found[1:] for pk, score in each.scores().items()},
    )


def _owned_by(found: Recall, user_id: str) -> Recall:
    def marked(chunks: list[Chunk]) -> list[Chunk]:
        return [chunk._replace(lender=user_id) for chunk in chunks]

    offer = Offer(marked(found.offer.wanted), marked(found.offer.rest))
    return replace(found, pool=replace(found.pool, chunks=marked(found.pool.chunks)), offer=offer)


def _in_turns(lists: Sequence[list[Chunk]]) -> list[Chunk]:
    """So that each gets about as many tokens, if there is not room for all."""
    placed = (zip(accumulate((c.tokens for c in chunks), initial=0), chunks, strict=False) for chunks in lists)
    return [chunk for _, chunk in sorted((pair for pairs in placed for pair in pairs), key=lambda pair: pair[0])]


def _joined(pools: Sequence[Pool]) -> Pool:
    """What the trace shows of them."""
    finders = dict.fromkeys(name for pool in pools for name in pool.found_by)
    return replace(
        pools[0],
        chunks=[chunk for pool in pools for chunk in pool.chunks],
        dense={pk: score for pool in pools for pk, score in pool.dense.items()},
        keyword={pk: score for pool in pools for pk, score in pool.keyword.items()},
        found_by={name: {pk for pool in pools for pk in pool.found_by.get(name, ())} for name in finders},
    )
