"""What a context may recall: ranked search results with their later corrections, or the end of the last session."""

from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import Row

from longthread.index.vectors import Scope
from longthread.retrieval import later_words
from longthread.retrieval.allocate import Offer, appraise, appraise_sparingly
from longthread.retrieval.candidates import Pool, QueryVectors
from longthread.retrieval.last_session import Ending, last_ending
from longthread.retrieval.rank import Ranking
from longthread.retrieval.rewrite import Query
from longthread.retrieval.search import UserAccess, Wanted, find, scope_of
from longthread.retrieval.updates import with_updates
from longthread.store import history
from longthread.store.chunks import Chunk

_CALL_CHARS = 200


@dataclass(frozen=True)
class Recall:
    pool: Pool
    ranking: Ranking
    offer: Offer
    ending: Ending | None
    in_vain: bool
    """History was searched, and nothing in it beyond the window bears on the input."""
    scope: Scope | None
    """What was in sight."""
    borrowed: dict[str, "Recall"] = field(default_factory=dict)
    """What was found in other users' histories, by their ids."""

    def scores(self) -> dict[int, float]:
        """The end of the last session counts as the best. What the window holds has none."""
        ranked = self.ranking.scores()
        for each in self.borrowed.values():
            ranked |= each.scores()
        if self.ending:
            ranked |= dict.fromkeys((chunk.pk for chunk in self.ending.chunks), max(ranked.values(), default=0.0))
        return ranked


def recall(
    access: UserAccess,
    query: Query,
    vectors: QueryVectors | None,
    wanted: Wanted,
    session: Row[Any] | None,
    *,
    pick_up: bool,
) -> Recall:
    pool, ranking, ending, scope = Pool(), Ranking(), None, scope_of(access, wanted.filters)
    # A bare "where were we?" has no subject, so a search could only find passages that share its words.
    has_subject = query.chance_of("resume_subject") > query.chance_of("resume")
    if not pick_up or has_subject or wanted.effort == "thorough":
        pool, ranking = find(access, query, vectors, wanted)
    if "updates" not in wanted.without and (ranking.needed or wanted.effort == "thorough"):
        pool, ranking = with_updates(access, scope, pool, ranking)
    if wanted.effort == "sparing":
        offer = appraise_sparingly(ranking, pool.found_by.get("updates", ()))
    else:
        offer = appraise(ranking, wanted.tokens, wanted.effort)
    if pick_up and scope is not None:
        subject = ranking if has_subject else Ranking()
        ending = last_ending(
            access.reader, scope, session and session.pk, subject, wanted.tokens * 2 // 3, access.project
        )
    if ending:
        last = {chunk.pk for chunk in ending.chunks}
        twins = ranking.table.twins_of({chunk.fingerprint for chunk in ending.chunks})
        others = [chunk for chunk in offer.wanted if chunk.pk not in last]
        offer = Offer([*ending.chunks, *others], offer.rest, offer.repeats + ranking.table.chunks(twins))
    in_vain = not offer.wanted and pool.searched and bool(ranking.table or not pool.table)
    return Recall(pool, ranking, _ready_to_quote(access, offer, wanted.tokens), ending, in_vain, scope)


def _ready_to_quote(access: UserAccess, offer: Offer, room: int) -> Offer:
    wanted = _with_calls(access, offer.wanted, room)
    noted = later_words.on_chunks(access.connection, wanted + offer.repeats)
    return replace(offer, wanted=noted[: len(wanted)], repeats=noted[len(wanted) :])


def _with_calls(access: UserAccess, chunks: list[Chunk], room: int) -> list[Chunk]:
    """A tool's result says little without the call that made it. Calls are read for as many as could fit."""
    calls: dict[int, str | None] = {}
    labelled = []
    for chunk in chunks:
        if chunk.role in ("tool", "function"):
            if chunk.message_pk not in calls:
                if room < 0:
                    continue
                calls[chunk.message_pk] = history.call_before(access.connection, chunk.session_pk, chunk.seq)
                room -= chunk.tokens
            call = " ".join((calls[chunk.message_pk] or "")[: 2 * _CALL_CHARS].split())
            chunk = chunk._replace(call=call if len(call) <= _CALL_CHARS else f"{call[:_CALL_CHARS]}…)")
        labelled.append(chunk)
    return labelled
