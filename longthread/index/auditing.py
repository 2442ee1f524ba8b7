"""Compares the index with SQL, and repairs it.

A glance takes the same time at any size. It compares the index's label, and the oldest and the newest points, which
tells another database's index, an older or a newer copy, and an emptied one. The audit walks through all points.
"""

import logging
import random
import time
from collections import defaultdict
from dataclasses import dataclass, field

from longthread.errors import ConfigurationError, UnavailableError
from longthread.index import coverage, reindexing
from longthread.index.coverage import Expected
from longthread.index.reindexing import REBUILDING, Standing
from longthread.index.vectors import Point, Scope, VectorIndex
from longthread.language.terms import document_vector, terms
from longthread.store import erasure, users
from longthread.store.claims import Claim
from longthread.store.database import INDEX_VERSION, Database

_GLANCE, _PAGE = 8, 64  # points
_LAST_KEY = 2**62
_SAMPLE = 16  # while all is well, the audit compares the terms of one point in so many
_REST_SECONDS = 600
_ABANDONED_SECONDS = 10

log = logging.getLogger(__name__)


@dataclass
class _Faults:
    lacking: list[Expected] = field(default_factory=list)
    """Absent, without their dense vector, or wrong."""
    foreign: list[Point] = field(default_factory=list)
    """Of some other text than SQL has under their key, or of none."""

    def __bool__(self) -> bool:
        return bool(self.lacking or self.foreign)


class Auditor:
    def __init__(self, database: Database, index: VectorIndex, claim: Claim | None) -> None:
        self._claim = claim
        self._database = database
        self._index = index
        self._rebuilding: tuple[Standing | None, float] = (None, 0.0)  # and since when that has been seen
        self._next_key = 0
        self._walk_is_for: str | None = None
        self._met_foreign = False
        self._rest_until = 0.0
        self.trouble: str | None = None
        """Why the audit cannot go on."""

    def open(self, embedder_name: str) -> bool:
        """Refuse another model's index, and glance. False if a store is down, which writes can do without."""
        try:
            found = self._standing()
            if _is_newer(found):
                raise ConfigurationError(
                    f"This data was indexed by a newer Longthread (index {found.version}). Upgrade first."
                )
            if found.model not in (None, embedder_name):
                raise ConfigurationError(
                    f"This data was indexed with the model {found.model!r}, not {embedder_name!r}. Set "
                    "LONGTHREAD_EMBEDDING_MODEL back, or run `longthread reindex` to move to the new one. "
                    "Nothing is lost."
                )
            self._glance(found)
        except UnavailableError:
            return False
        return True

    def watch(self) -> None:
        """Glance. A reindex that is under way is left alone, unless its process seems to have died."""
        found = self._standing()
        if found.version == REBUILDING:
            if self._rebuilding[0] != found:
                self._rebuilding = (found, time.monotonic())
            if time.monotonic() - self._rebuilding[1] < _ABANDONED_SECONDS:
                return
        if not _is_newer(found):
            self._glance(found)

    def suspect(self) -> None:
        """For a search that found nothing. It only raises the alarm, and leaves the repair to a worker."""
        found = self._standing()
        if found.is_usable and found.repair is None and self._at_the_ends():
            with self._database.write(durable=False) as connection:
                if reindexing.still_holds(connection, found):
                    reindexing.ask_for_audit(connection)

    def audit(self) -> bool:
        """Check and repair the next page of points. True if the one after it should follow at once."""
        try:
            go_on, self.trouble = self._audit(self._standing()), None
        except UnavailableError as error:  # the glances log it
            go_on, self.trouble = False, str(error)
        return go_on

    def _audit(self, found: Standing) -> bool:
        if not found.is_usable:
            return False
        if not found.awaits_audit:
            reindexing.end_repair(self._database, found)
            if time.monotonic() < self._rest_until:
                return False
        elif found.repair != self._walk_is_for:
            self._next_key, self._walk_is_for = 0, found.repair
        faults = _Faults()
        next_key = self._compare(self._next_key, _PAGE, faults, 1 if found.awaits_audit else _SAMPLE)
        if faults:
            self._repair(faults, found)
        self._next_key = next_key
        self._met_foreign |= bool(faults.foreign)
        if not next_key:
            # A foreign point keeps its place when a new message takes its key, which may have happened behind the walk.
            again, self._met_foreign = self._met_foreign, False
            self._rest_until = time.monotonic() + _REST_SECONDS
            if found.awaits_audit and not again:
                reindexing.end_audit(self._database, found)
        return found.awaits_audit or bool(faults)

    def _standing(self) -> Standing:
        if self._claim is not None and self._claim.refusal:  # the index in use is not the one that this process sees
            raise UnavailableError(self._claim.refusal)
        with self._database.read() as connection:
            return reindexing.standing(connection)

    def _glance(self, found: Standing) -> None:
        if found.label is None:
            found = reindexing.begin(self._database)
        if not found.is_usable:
            return self._rebuild(found, "is outdated, or was left half made")
        if (label := self._index.label()) not in (None, found.label):
            return self._rebuild(found, "was made for another database, or before the last reindex")
        faults = self._at_the_ends()
        if faults.lacking and self._index.is_empty():
            return self._rebuild(found, "is empty")
        if label is None:  # it is new, or release 0.1.0 made it
            if faults.foreign:
                return self._rebuild(found, "was made for another database")
            self._index.set_label(str(found.label))
        return self._repair(faults, found) if faults else None

    def _rebuild(self, found: Standing, cause: str) -> None:
        if reindexing.reindex(self._database, self._index, found.model, if_still=found):
            log.warning("The index %s, and is being rebuilt from the stored messages.", cause)

    def _at_the_ends(self) -> _Faults:
        with self._database.read() as connection:
            starts = {0, *coverage.newest_keys(connection, _GLANCE // 2)}
        faults = _Faults()
        for first in starts:
            self._compare(first, _GLANCE, faults, 1)
        return faults

    def _compare(self, first: int, count: int, faults: _Faults, sample: int) -> int:
        """Add the faults of a page to `faults`. Returns the key at which the next page starts, or 0 after the last.

        SQL is read before the index, because a point is written before the commit that says so.
        """
        with self._database.snapshot() as connection:
            last = coverage.key_after(connection, first, count) or _LAST_KEY
            expected = coverage.expected(connection, first, last)
        page = self._index.scan(first, count)
        last = min(last, page[-1][0].pk) if len(page) == count else last
        held = {point.pk: (point, dense is not None) for point, dense in page if point.pk <= last}
        lacking = []
        for each in (each for each in expected if each.pk <= last):
            point, embedded = held.pop(each.pk, (None, False))
            if point is not None and not _is_of(point, each, by_terms=not random.randrange(sample)):
                faults.foreign.append(point)
                lacking.append(each)
            elif point is None or (each.embedded and not embedded):
                lacking.append(each)
        if lacking:  # or were they deleted just now?
            with self._database.snapshot() as connection:
                faults.lacking += set(coverage.expected(connection, first, last)).intersection(lacking)
        faults.foreign += self._strays([point for point, _ in held.values()])
        return 0 if last == _LAST_KEY else last + 1

    def _strays(self, points: list[Point]) -> list[Point]:
        """Those with no source, which no deletion is about to sweep or has swept just now."""
        if not points:
            return []
        with self._database.read() as connection:
            gone = erasure.without_source(connection, points)
            sweeping = {note.user_pk for note in erasure.notes(connection).values()} if gone else set()
        gone = [point for point in gone if point.user_pk not in sweeping]
        remaining = {point.pk for point, _ in self._index.scan(gone[0].pk, _PAGE)} if gone else set()
        return [point for point in gone if point.pk in remaining]

    def _repair(self, faults: _Faults, found: Standing) -> None:
        with self._database.write(durable=False) as connection:
            if not reindexing.still_holds(connection, found):
                return
            if reindexing.ask_for_audit(connection):
                log.warning("The index does not match the database, and is being repaired.")
        doomed, lacking = defaultdict(list), defaultdict(list)
        for point in faults.foreign:
            doomed[point.user_pk].append(point.pk)
        for each in faults.lacking:
            lacking[each.user_pk].append(each)
        for user_pk, pks in doomed.items():
            self._index.delete(Scope(user_pk, pks=pks))
        for user_pk, points in lacking.items():
            with self._database.write(durable=False) as connection:
                if users.lock_user(connection, user_pk):
                    coverage.queue_again(connection, user_pk, points)


def _is_newer(found: Standing) -> bool:
    return found.version is not None and found.version.isdigit() and int(found.version) > INDEX_VERSION


def _is_of(point: Point, expected: Expected, *, by_terms: bool) -> bool:
    if (point.user_pk, point.session_pk) != (expected.user_pk, expected.session_pk):
        return False
    return not by_terms or point.terms.keys() == document_vector(terms(expected.text)).keys()
