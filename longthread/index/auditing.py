"""Notices an index that differs from SQL, and repairs what differs.

Equal counts do not prove all well: an edited message leaves them equal in an older copy of either store. But the two
then differ in their newest points, so those are compared too.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from longthread.errors import UnavailableError
from longthread.index import reindexing
from longthread.index.indexing import drop_orphans
from longthread.index.reindexing import AUDIT_DUE, QUEUED, REPAIR_KEY
from longthread.index.vectors import Point, Scope, VectorIndex
from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.language.terms import document_vector, terms
from longthread.store import users
from longthread.store.chunks import MEMORY_ORDINAL, ORDINAL_BITS, chunk_pk
from longthread.store.database import Database, set_meta
from longthread.store.memories import with_keys
from longthread.store.schema import chunks, jobs, memories, messages

_NEWEST, _PAGE = 8, 32  # points
_LAST_KEY = 2**62
_REST_FACTOR = 200  # so that counting takes half a percent of the time, whatever the size

log = logging.getLogger(__name__)


class Expected(NamedTuple):
    """A point that was written. A memory's has session 0."""

    pk: int
    user_pk: int
    session_pk: int
    text: str
    embedded: bool


class Auditor:
    def __init__(self, database: Database, index: VectorIndex) -> None:
        self._database = database
        self._index = index
        self._rest_until = 0.0
        self.trouble: str | None = None
        """Why the last audit could not be finished."""

    def check_newest(self) -> None:
        """Compare the label and the newest points, which takes the same time at any size."""
        reindexing.check_label(self._database, self._index)
        with self._database.read() as connection:
            starts = _newest_keys(connection, _NEWEST)
        for first in starts:
            # All points beyond a restored database must go now, before new messages take their keys.
            while (compared := self._compare(first))[0] and compared[1]:
                first = compared[1]

    def audit(self, stopping: threading.Event) -> None:
        """Also compare the counts, and all points if anything differs."""
        try:
            self.check_newest()
            self._audit(stopping)
            self.trouble = None
        except UnavailableError as error:
            self.trouble = str(error)
            raise

    def _audit(self, stopping: threading.Event) -> None:
        with self._database.read() as connection:
            found = reindexing.standing(connection)
            repaired = found.repair == QUEUED and not queue.points_to_come(connection, live=False)
        if repaired:
            self._set_repair(None)
        if (started := time.monotonic()) < self._rest_until and not found.awaits_audit:
            return
        if found.awaits_audit or self._counts_differ():
            first = 0
            while first := self._compare(first)[1]:
                if stopping.is_set():
                    return
            if self._awaits_audit():
                self._set_repair(QUEUED)
        self._rest_until = started + (time.monotonic() - started) * _REST_FACTOR

    def _counts_differ(self) -> bool:
        """False while jobs are writing points, since the counts say nothing then."""
        with self._database.read() as connection:
            if queue.points_to_come(connection, live=True):
                return False
            count = reindexing.count_points(connection)
            return self._index.counts() != (count, count) and reindexing.count_points(connection) == count

    def _compare(self, first: int) -> tuple[bool, int]:
        """Repair one page. Returns whether it differed, and the key at which the next starts, or 0 after the last.

        SQL is read before the index, because a point is written before the commit that says so.
        """
        with self._database.snapshot() as connection:
            last = _key_after(connection, first, _PAGE)
            expected = _expected(connection, first, last)
        page = self._index.scan(first, _PAGE)
        last = min(last, page[-1][0].pk) if len(page) == _PAGE else last
        held = {point.pk: (point, dense is not None) for point, dense in page if point.pk <= last}
        lacking, wrong = [], []
        for each in (each for each in expected if each.pk <= last):
            point, embedded = held.pop(each.pk, (None, False))
            if point is not None and not _is_of(point, each):
                wrong.append(point)
                lacking.append(each)
            elif point is None or (each.embedded and not embedded):
                lacking.append(each)
        others = [point for point, _ in held.values()]
        chunked = {each.pk >> ORDINAL_BITS for each in expected if each.session_pk}
        wrong += [point for point in others if point.session_pk and point.pk >> ORDINAL_BITS in chunked]
        if lacking:  # unless they were deleted or queued just now
            with self._database.snapshot() as connection:
                still = set(_expected(connection, first, last))
            lacking = [each for each in lacking if each in still]
        if lacking and not self._awaits_audit():
            log.warning("The index does not match the database, and is being repaired.")
            self._set_repair(AUDIT_DUE)
        for point in wrong:
            self._index.delete(Scope(point.user_pk, pks=[point.pk]))
        for user_pk in {each.user_pk for each in lacking}:
            with self._database.write(durable=False) as connection:
                if users.lock_user(connection, user_pk):
                    _queue_again(connection, user_pk, [each for each in lacking if each.user_pk == user_pk])
        orphans = drop_orphans(self._database, self._index, others)
        return bool(lacking or orphans), 0 if last == _LAST_KEY else last + 1

    def _awaits_audit(self) -> bool:
        with self._database.read() as connection:
            return reindexing.standing(connection).awaits_audit

    def _set_repair(self, state: str | None) -> None:
        with self._database.write(durable=False) as connection:
            set_meta(connection, REPAIR_KEY, state)


def _is_of(point: Point, expected: Expected) -> bool:
    same_place = (point.user_pk, point.session_pk) == (expected.user_pk, expected.session_pk)
    return same_place and point.terms.keys() == document_vector(terms(expected.text)).keys()


def _expected(connection: Connection, first: int, last: int) -> list[Expected]:
    """The points with keys in this range, except those that are queued again. It needs a snapshot."""
    return [*_of_chunks(connection, first, last), *_of_memories(connection, first, last)]


def _of_chunks(connection: Connection, first: int, last: int) -> list[Expected]:
    query = select(chunks.c.pk, chunks.c.user_pk, chunks.c.text, messages.c.session_pk, messages.c.seq).join(messages)
    rows = connection.execute(query.where(chunks.c.pk.between(first, last))).all()
    spans = select(jobs.c.session_pk, jobs.c.kind, jobs.c.first_seq, jobs.c.last_seq)
    spans = spans.where(jobs.c.session_pk.in_({row.session_pk for row in rows}), jobs.c.kind.in_(queue.POINT_KINDS))
    unfinished = defaultdict(list)
    for session_pk, *span in connection.execute(spans):
        unfinished[session_pk].append(span)
    found = []
    for pk, user_pk, text, session_pk, seq in rows:
        coming = {kind for kind, low, high in unfinished[session_pk] if low <= seq <= high}
        if "index" not in coming:
            found.append(Expected(pk, user_pk, session_pk, text, embedded=not coming))
    return found


def _of_memories(connection: Connection, first: int, last: int) -> list[Expected]:
    within = memories.c.pk.between(first >> ORDINAL_BITS, ((last + 1) >> ORDINAL_BITS) - 1)
    query = select(memories.c.pk, memories.c.user_pk, memories.c.indexed).where(within, memories.c.indexed > 0)
    rows = connection.execute(query).all()
    failed = select(jobs.c.user_pk).where(jobs.c.kind == "embed_memories", jobs.c.state == "failed")
    rejected = set(connection.scalars(failed.where(jobs.c.user_pk.in_({row.user_pk for row in rows}))))
    texts = {each.pk: each.searched for each in with_keys(connection, [row.pk for row in rows])}
    return [
        Expected(chunk_pk(pk, MEMORY_ORDINAL), user_pk, 0, texts[pk], embedded=level == 2 and user_pk not in rejected)
        for pk, user_pk, level in rows
    ]


def _key_after(connection: Connection, first: int, count: int) -> int:
    """The key up to which, from `first`, there are at most `count` chunks and as many memories."""
    of_chunk = select(chunks.c.pk).where(chunks.c.pk >= first).order_by(chunks.c.pk)
    of_memory = select(memories.c.pk * (1 << ORDINAL_BITS) + MEMORY_ORDINAL)
    of_memory = of_memory.where(memories.c.pk >= first >> ORDINAL_BITS).order_by(memories.c.pk)
    ends = (connection.scalar(query.offset(count - 1).limit(1)) for query in (of_chunk, of_memory))
    return min((end for end in ends if end is not None), default=_LAST_KEY)


def _newest_keys(connection: Connection, count: int) -> set[int]:
    """The key at which the newest `count` chunks begin, and the newest memory's."""
    newest = select(chunks.c.pk).order_by(chunks.c.pk.desc()).offset(count - 1).limit(1)
    return {connection.scalar(newest) or 0, chunk_pk(connection.scalar(select(func.max(memories.c.pk))) or 0, 0)}


def _queue_again(connection: Connection, user_pk: int, points: Sequence[Expected]) -> None:
    """Queue the jobs that write these points. The vectors that the index still has are not made anew."""
    of_chunks = {point.pk >> ORDINAL_BITS for point in points if point.session_pk}
    spans = select(messages.c.session_pk, messages.c.seq).where(messages.c.pk.in_(of_chunks))
    for session_pk, seq in connection.execute(spans.order_by(messages.c.pk)).all():
        queue.enqueue_joined(connection, ["index"], Work(user_pk, session_pk, seq, seq, background=True))
    if of_memories := {point.pk >> ORDINAL_BITS for point in points if not point.session_pk}:
        connection.execute(memories.update().where(memories.c.pk.in_(of_memories)), {"indexed": 0})
        queue.enqueue_once(connection, "index_memories", Work(user_pk, background=True))
