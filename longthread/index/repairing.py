"""Keeps the index true to SQL. All processes see in SQL how it stands.

A label ties the index to its database, and an index with another label is filled afresh. Otherwise the counts are
compared, and what differs is repaired. An edited message leaves the counts equal in an older copy of either store, but
the two then differ in their newest points, so those are compared too.
"""

import logging
import threading
import time
import uuid
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, exists, func, select

from longthread.errors import ConfigurationError, UnavailableError
from longthread.index.indexing import EMBEDDER_KEY, NOT_BULK, drop_orphans
from longthread.index.vectors import Point, Scope, VectorIndex
from longthread.jobs import queue
from longthread.jobs.queue import Kind, Work
from longthread.language.terms import document_vector, terms
from longthread.store import history, schema, sessions, users
from longthread.store.chunks import MEMORY_ORDINAL, ORDINAL_BITS, chunk_pk
from longthread.store.database import INDEX_VERSION, Database, get_meta, insert_new, set_meta
from longthread.store.memories import with_keys
from longthread.store.schema import chunks, jobs, memories, messages, meta

VERSION_KEY, LABEL_KEY, REPAIR_KEY = "index_version", "index_label", "index_repair"
REBUILDING = "rebuilding"
AUDIT_DUE, QUEUED = "audit due", "queued"

_INDEX_KINDS: tuple[Kind, ...] = (*queue.POINT_KINDS, "link")
_LAST_WRITE_SECONDS = 1
_ONE_PROCESS_AT_A_TIME = select(meta).where(meta.c.key == VERSION_KEY).with_for_update()
_NEWEST, _PAGE = 8, 32  # points
_REST_FACTOR = 200  # so that counting takes half a percent of the time, whatever the size

log = logging.getLogger(__name__)


class Standing(NamedTuple):
    version: str | None
    label: str | None
    """The index bears the same one, if it is this database's and from its last reindex."""
    repair: str | None
    """None if all is well, `QUEUED` while the jobs of a repair run, and anything else while an audit is due."""

    @property
    def awaits_audit(self) -> bool:
        return self.repair not in (None, QUEUED)


def standing(connection: Connection) -> Standing:
    found = Standing(*(get_meta(connection, key) for key in (VERSION_KEY, LABEL_KEY, REPAIR_KEY)))
    if found.version is not None and found.version.isdigit() and int(found.version) > INDEX_VERSION:
        raise ConfigurationError(f"This data was indexed by a newer Longthread (index {found.version}). Upgrade first.")
    return found


def require_model(database: Database, name: str) -> None:
    with database.read() as connection:
        model = get_meta(connection, EMBEDDER_KEY)
    if model not in (None, name):
        raise ConfigurationError(
            f"This data was indexed with the model {model!r}, not {name!r}. Set LONGTHREAD_EMBEDDING_MODEL back, "
            "or run `longthread reindex` to move to the new one. Nothing is lost."
        )


def reindex(database: Database, index: VectorIndex, model: str) -> None:
    """Empty the index and queue everything again. If this is cut short, the next check of the label finishes it."""
    with database.write() as connection:
        set_meta(connection, VERSION_KEY, REBUILDING)
        set_meta(connection, EMBEDDER_KEY, model)  # from here on, a process with another model writes no vectors
        interrupted = queue.discard(connection, _INDEX_KINDS)
    if interrupted:
        time.sleep(_LAST_WRITE_SECONDS)  # for a batch that passed that check just before
    check_label(database, index)


def check_label(database: Database, index: VectorIndex) -> None:
    """Start the index afresh if it is lost, outdated or another database's."""
    with database.read() as connection:
        found = standing(connection)
    label = index.label()
    if label is not None and (found.version, found.label) == (str(INDEX_VERSION), label):
        return
    with database.write() as connection:
        new = {VERSION_KEY: str(INDEX_VERSION), LABEL_KEY: uuid.uuid4().hex}
        insert_new(connection, meta, [{"key": key, "value": value} for key, value in new.items()])
        connection.execute(_ONE_PROCESS_AT_A_TIME)
        found, label = standing(connection), index.label()
        if found.version != str(INDEX_VERSION):
            for key, value in new.items():
                set_meta(connection, key, value)
            _start_afresh(connection, index, rechunk=True)
        # An index without a label is new, lost, or of release 0.1.0.
        elif label != found.label and (label is not None or index.counts()[0] != count_points(connection)[0]):
            log.warning("The index is lost or another database's, and is being rebuilt from the stored messages.")
            _start_afresh(connection, index, rechunk=False)
        index.set_label(str(get_meta(connection, LABEL_KEY)))


def _start_afresh(connection: Connection, index: VectorIndex, *, rechunk: bool) -> None:
    index.clear()
    set_meta(connection, REPAIR_KEY, QUEUED)
    queue.discard(connection, _INDEX_KINDS)  # a running one would take its cleared points for written
    if rechunk:  # The users come first, as an erasure locks them first.
        connection.execute(schema.users.update().values(cache_epoch=schema.users.c.cache_epoch + 1))
        connection.execute(chunks.delete())
    for session in sessions.recallable(connection):
        sizes = history.sizes(connection, session.pk)
        queue.enqueue(connection, [("index", w) for w in queue.portions(session.user_pk, session.pk, sizes, True)])
    owners = set(connection.scalars(memories.update().values(indexed=0).returning(memories.c.user_pk)))
    queue.enqueue(connection, [("index_memories", Work(pk)) for pk in sorted(owners)])


def count_points(connection: Connection) -> tuple[int, int]:
    """How many points there should be once no job is left, and how many of them with a dense vector."""
    points, embedded = connection.execute(select(func.count(), func.count().filter(NOT_BULK)).select_from(chunks)).one()
    remembered = connection.scalar(select(func.count()).where(memories.c.indexed > 0)) or 0
    return points + remembered, embedded + remembered


def repair_notices(connection: Connection) -> list[str]:
    repair = get_meta(connection, REPAIR_KEY)
    if repair is None or (repair == QUEUED and not queue.points_to_come(connection, live=False)):
        return []
    return ["The index is being repaired from the stored messages. Until a worker has done so, recall may be lacking."]


class Expected(NamedTuple):
    """A point that SQL calls for. A memory's has session 0."""

    pk: int
    user_pk: int
    session_pk: int
    text: str
    embedded: bool
    queued: bool
    """True while a job is still to write it, so that it cannot be compared."""


class Auditor:
    def __init__(self, database: Database, index: VectorIndex) -> None:
        self._database = database
        self._index = index
        self._rest_until = 0.0
        self.trouble: str | None = None
        """Why the last audit could not be finished."""

    def check_newest(self) -> None:
        """Compare the label and the newest points, which takes the same time at any size."""
        check_label(self._database, self._index)
        with self._database.read() as connection:
            chunk = connection.scalar(select(chunks.c.pk).order_by(chunks.c.pk.desc()).offset(_NEWEST - 1).limit(1))
            memory = connection.scalar(select(func.max(memories.c.pk)))
        for first in {chunk or 0, chunk_pk(memory or 0, 0)}:
            # All points beyond a restored database must go now, before new messages take their keys.
            while (compared := self._compare(first))[0] and compared[1]:
                first = compared[1]

    def audit(self, stopping: threading.Event) -> None:
        """Compare the newest points and the counts, and all points if anything differs."""
        try:
            self.check_newest()
            with self._database.read() as connection:
                found = standing(connection)
                repaired = found.repair == QUEUED and not queue.points_to_come(connection, live=False)
            if repaired:
                self._set_repair(None)
            if (started := time.monotonic()) >= self._rest_until or found.awaits_audit:
                if found.awaits_audit or self._counts_differ():
                    self._compare_all(stopping)
                self._rest_until = started + (time.monotonic() - started) * _REST_FACTOR
            self.trouble = None
        except UnavailableError as error:
            self.trouble = str(error)
            raise

    def _compare_all(self, stopping: threading.Event) -> None:
        first = 0
        while first := self._compare(first)[1]:
            if stopping.is_set():
                return
        if self._awaits_audit():
            self._set_repair(QUEUED)

    def _counts_differ(self) -> bool:
        """False while jobs are writing points, since the counts say nothing then."""
        with self._database.read() as connection:
            if queue.points_to_come(connection, live=True):
                return False
            count = count_points(connection)
            return self._index.counts() != count and count_points(connection) == count

    def _compare(self, first: int) -> tuple[bool, int]:
        """Repair one page. Returns whether it differed, and the key at which the next starts, or 0 after the last.

        SQL is read before the index, because a point is written before the commit that says so.
        """
        expected, page = self._expected(first), self._index.scan(first, _PAGE)
        runs = [each.pk for each in expected], [point.pk for point, _ in page]
        last = min((keys[-1] for keys in runs if len(keys) == _PAGE), default=None)
        written = {each.pk: each for each in expected if not each.queued and (last is None or each.pk <= last)}
        page = [(point, dense) for point, dense in page if last is None or point.pk <= last]
        chunked = {each.pk >> ORDINAL_BITS for each in written.values() if each.session_pk}
        sound = {point.pk: dense is not None for point, dense in page if _is_of(point, written.get(point.pk))}
        others = [point for point, _ in page if point.pk not in sound]
        wrong = [
            each for each in others if each.pk in written or (each.session_pk and each.pk >> ORDINAL_BITS in chunked)
        ]
        if lacking := {each for each in written.values() if each.pk not in sound or sound[each.pk] < each.embedded}:
            lacking.intersection_update(self._expected(first))  # They may have been deleted or queued just now.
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
        return bool(lacking or orphans), 0 if last is None else last + 1

    def _expected(self, first: int) -> list[Expected]:
        """A page of the points from this key on."""
        spans = messages.c.seq.between(jobs.c.first_seq, jobs.c.last_seq)
        queued = exists().where(jobs.c.session_pk == messages.c.session_pk, jobs.c.kind.in_(queue.POINT_KINDS), spans)
        of_chunks = select(chunks.c.pk, chunks.c.user_pk, messages.c.session_pk, chunks.c.text, NOT_BULK, queued)
        of_chunks = of_chunks.join(messages).where(chunks.c.pk >= first).order_by(chunks.c.pk).limit(_PAGE)
        of_memories = select(memories.c.pk, memories.c.user_pk, memories.c.indexed).order_by(memories.c.pk)
        with self._database.snapshot() as connection:
            found = [Expected(*row) for row in connection.execute(of_chunks)]
            rows = connection.execute(of_memories.where(memories.c.pk >= first >> ORDINAL_BITS).limit(_PAGE)).all()
            texts = {each.pk: each.searched for each in with_keys(connection, [row.pk for row in rows])}
        found += [Expected(chunk_pk(pk, MEMORY_ORDINAL), user, 0, texts[pk], True, done < 2) for pk, user, done in rows]
        return sorted(found)[:_PAGE]

    def _awaits_audit(self) -> bool:
        with self._database.read() as connection:
            return standing(connection).awaits_audit

    def _set_repair(self, state: str | None) -> None:
        with self._database.write(durable=False) as connection:
            set_meta(connection, REPAIR_KEY, state)


def _is_of(point: Point, expected: Expected | None) -> bool:
    if expected is None or (point.user_pk, point.session_pk) != (expected.user_pk, expected.session_pk):
        return False
    return point.terms.keys() == document_vector(terms(expected.text)).keys()


def _queue_again(connection: Connection, user_pk: int, points: Sequence[Expected]) -> None:
    """Queue the jobs that write these points. The vectors that the index still has are not made anew."""
    of_chunks = {point.pk >> ORDINAL_BITS for point in points if point.session_pk}
    spans = select(messages.c.session_pk, messages.c.seq).where(messages.c.pk.in_(of_chunks))
    for session_pk, seq in connection.execute(spans.order_by(messages.c.pk)).all():
        queue.enqueue_joined(connection, ["index"], Work(user_pk, session_pk, seq, seq, background=True))
    if of_memories := {point.pk >> ORDINAL_BITS for point in points if not point.session_pk}:
        connection.execute(memories.update().where(memories.c.pk.in_(of_memories)), {"indexed": 0})
        queue.enqueue_once(connection, "index_memories", Work(user_pk, background=True))
