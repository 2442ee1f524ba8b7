"""Notices an index that differs from SQL, and repairs what differs.

Equal counts do not prove all well: an edited message leaves them equal in an older copy of either store. But the two
then differ in their newest points, so those are compared too.
"""

import logging
import threading
import time
from collections import defaultdict

from longthread.errors import UnavailableError
from longthread.index import coverage, reindexing
from longthread.index.coverage import Expected
from longthread.index.indexing import drop_orphans
from longthread.index.reindexing import AUDIT_DUE, QUEUED, REPAIR_KEY
from longthread.index.vectors import Point, Scope, VectorIndex
from longthread.jobs import queue
from longthread.language.terms import document_vector, terms
from longthread.store import users
from longthread.store.chunks import ORDINAL_BITS
from longthread.store.database import Database, set_meta

_NEWEST, _PAGE = 8, 32  # points
_REST_FACTOR = 200  # so that counting takes half a percent of the time, whatever the size

log = logging.getLogger(__name__)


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
            starts = coverage.newest_keys(connection, _NEWEST)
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
            count = coverage.count(connection)
            return self._index.counts() != (count, count) and coverage.count(connection) == count

    def _compare(self, first: int) -> tuple[bool, int]:
        """Repair one page. Returns whether it differed, and the key at which the next starts, or 0 after the last.

        SQL is read before the index, because a point is written before the commit that says so.
        """
        with self._database.snapshot() as connection:
            last = coverage.key_after(connection, first, _PAGE)
            expected = coverage.expected(connection, first, last)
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
                still = set(coverage.expected(connection, first, last))
            lacking = [each for each in lacking if each in still]
        if lacking and not self._awaits_audit():
            log.warning("The index does not match the database, and is being repaired.")
            self._set_repair(AUDIT_DUE)
        for point in wrong:
            self._index.delete(Scope(point.user_pk, pks=[point.pk]))
        self._queue_again(lacking)
        orphans = drop_orphans(self._database, self._index, others)
        return bool(lacking or orphans), 0 if last == coverage.LAST_KEY else last + 1

    def _queue_again(self, lacking: list[Expected]) -> None:
        by_user = defaultdict(list)
        for each in lacking:
            by_user[each.user_pk].append(each)
        for user_pk, points in by_user.items():
            with self._database.write(durable=False) as connection:
                if users.lock_user(connection, user_pk):
                    coverage.queue_again(connection, user_pk, points)

    def _awaits_audit(self) -> bool:
        with self._database.read() as connection:
            return reindexing.standing(connection).awaits_audit

    def _set_repair(self, state: str | None) -> None:
        with self._database.write(durable=False) as connection:
            set_meta(connection, REPAIR_KEY, state)


def _is_of(point: Point, expected: Expected) -> bool:
    same_place = (point.user_pk, point.session_pk) == (expected.user_pk, expected.session_pk)
    return same_place and point.terms.keys() == document_vector(terms(expected.text)).keys()
