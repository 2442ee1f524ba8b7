"""The job that keeps memories true: it compares each new one with the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from longthread.index.vectors import Scope, Search, VectorIndex
from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.jobs.worker import Commit
from longthread.language.terms import query_vector, terms
from longthread.memory.changes import change
from longthread.store import memories, revisions
from longthread.store.chunks import ORDINAL_BITS
from longthread.store.database import Database
from longthread.store.memories import Stored
from longthread.store.revisions import Revision

_BY_MEANING, _BY_WORDS = 24, 8
_AT_ONCE, _LONGEST = 32, 700


@dataclass(frozen=True)
class Reviewer:
    database: Database
    index: VectorIndex

    def review(self, work: Work) -> Commit:
        user_pk = work.user_pk
        with self.database.read() as connection:
            waiting = memories.every_value(connection, user_pk, _AT_ONCE, reviewed=False, indexed=2)
        pairs = self._pairs(user_pk, [each for each in waiting if _is_compared(each)])
        # A memory that the caller wrote or pinned, or of which a part still holds, stays and shows the later words.
        found = [
            Revision(earlier.pk, later.pk, extent == "whole" and earlier.is_distillers)
            for earlier, later in pairs
            if (extent := change(earlier.searched, later.searched))
        ]

        def commit(connection: Connection) -> None:
            # One of a pair may have been deleted, withdrawn or moved to another project meanwhile.
            pks = {each.pk for group in (waiting, *pairs) for each in group}
            now = {each.pk: each for each in memories.with_keys(connection, pks)}
            left = (each for each in found if each.earlier_pk in now and each.later_pk in now)
            new = [each for each in left if _may_revise(now[each.earlier_pk], now[each.later_pk])]
            revisions.add(connection, user_pk, new)
            done = [each.pk for each in waiting if now.get(each.pk, each).memory.project == each.memory.project]
            memories.change(connection, done, reviewed=True)
            if any(each.retires for each in new):
                queue.enqueue_once(connection, "profile", work)
            if waiting:
                queue.enqueue_once(connection, "review", work)

        return commit

    def _pairs(self, user_pk: int, new: Sequence[Stored]) -> list[tuple[Stored, Stored]]:
        """Each with those most like it, the earlier first, whichever was stored first."""
        vectors = self.index.get_dense([each.point for each in new]) if new else {}
        scope, near = Scope(user_pk, author="memory"), {}
        for each in new:
            searches = [Search(vectors[each.point], scope, _BY_MEANING)] if each.point in vectors else []
            searches += [Search(words, scope, _BY_WORDS)] if (words := query_vector(terms(each.searched))) else []
            near[each.pk] = {point for hits in self.index.search(searches) for point in hits} if searches else set()
        with self.database.read() as connection:
            pks = {point >> ORDINAL_BITS for points in near.values() for point in points}
            others = {each.point: each for each in memories.with_keys(connection, pks)}
        alike = ((each, others[point]) for each in new for point in near[each.pk] & others.keys())
        pairs = (sorted(both, key=lambda e: (e.memory.valid_from, e.message_pk or 0, e.pk)) for both in alike)
        return list({(one.pk, two.pk): (one, two) for one, two in pairs if _may_revise(one, two)}.values())


def _is_compared(stored: Stored) -> bool:
    is_statement = isinstance(stored.memory.value, str) and len(stored.searched) <= _LONGEST
    return is_statement and not stored.is_withdrawn and stored.memory.agent_id is None


def _may_revise(earlier: Stored, later: Stored) -> bool:
    """Only the user's own words revise anything, and what they say in a project holds only there."""
    return (
        _is_compared(earlier)
        and _is_compared(later)
        and later.memory.origin != "written"
        and later.message_pk != earlier.message_pk
        and later.searched.casefold().rstrip(".!。！") != earlier.searched.casefold().rstrip(".!。！")
        and later.memory.project in (None, earlier.memory.project)
        and len({earlier.speaker, later.speaker} - {None, "user"}) < 2
    )
