"""Erasure. One transaction makes a thing unreadable; a sweep then takes it out of the index and the files.

The transaction leaves a note, so a sweep that a crash or an outage prevents is made up for by any worker. A job
that writes points after the sweep drops them itself, and if it is killed first, the audit of the index does.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from sqlalchemy import Connection

from longthread.errors import UnavailableError
from longthread.index.indexing import spans_of
from longthread.index.vectors import Scope, VectorIndex
from longthread.ingest.invalidating import invalidate
from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.store import erasure, history, memories, proxied, sessions, states, users
from longthread.store.chunks import ORDINAL_BITS, chunk_pk
from longthread.store.database import Database, in_batches
from longthread.store.erasure import PendingSweep

_EXPIRED_AT_ONCE = 500
# The largest SQLite files that are rewritten while the caller waits, and by a worker. Larger ones wait for a purge.
_REWRITE_NOW_BYTES, _REWRITE_LATER_BYTES = 16 << 20, 256 << 20

log = logging.getLogger(__name__)


def erase(connection: Connection, user_pk: int, session_id: str | None, message_id: str | None) -> list[str]:
    """Erase a user, a session with its abandoned branch, or a message.

    Like those below, this needs the user locked exclusively, and returns the keys of its notes.
    """
    if session_id is None:
        proxied.bury(connection, user_pk, None)
        erasure.delete_user(connection, user_pk)
        return [erasure.put_note(connection, PendingSweep(user_pk))]
    session = sessions.find_session(connection, user_pk, session_id)
    if message_id is None:
        found = [session, *proxied.abandoned_branches(connection, user_pk, session_id)]
        return [note for each in found if each for note in _erase_session(connection, user_pk, each.pk)]
    if session is None or (turn := history.find_turn(connection, session.pk, message_id)) is None:
        return []
    return remove_messages(connection, user_pk, turn.session_pk, history.seqs_of_whole(connection, turn))


def _erase_session(connection: Connection, user_pk: int, session_pk: int) -> list[str]:
    invalidate(connection, user_pk, pks := erasure.message_pks(connection, session_pk), summaries=False)
    distilled = [each.point for each in memories.from_messages(connection, user_pk, pks)]
    proxied.bury(connection, user_pk, session_pk)
    erasure.delete_session(connection, session_pk)
    if erasure.delete_user_summary(connection, user_pk):
        queue.enqueue_once(connection, "summarise_user", Work(user_pk))
    notes = PendingSweep(user_pk, session_pk), PendingSweep(user_pk, points=distilled)
    return [erasure.put_note(connection, note) for note in notes]


def remove_messages(
    connection: Connection, user_pk: int, session_pk: int, seqs: Collection[int], *, erase: bool = True
) -> list[str]:
    """Delete messages with all that derives from them. `erase` is False if the caller stores them again."""
    invalidate(connection, user_pk, pks := erasure.message_pks(connection, session_pk, seqs))
    points = erasure.chunk_points(connection, session_pk, seqs)
    for pk in set(pks) - {point >> ORDINAL_BITS for point in points}:  # A job may have written its points and no more.
        if turn := history.text_by_pk(connection, pk):
            points += [chunk_pk(pk, ordinal) for ordinal, _ in enumerate(spans_of(turn))]
    points += [each.point for each in memories.from_messages(connection, user_pk, pks)]
    if erase:
        proxied.bury(connection, user_pk, session_pk, set(seqs))
    erasure.delete_messages(connection, session_pk, seqs)
    return [erasure.put_note(connection, PendingSweep(user_pk, points=points, erased=erase))]


def remove_memories(connection: Connection, user_pk: int, values: Sequence[memories.Stored]) -> list[str]:
    if not values:
        return []
    pks = [each.pk for each in values]
    invalidate(connection, user_pk, memory_pks=pks)
    memories.delete(connection, pks)
    return [erasure.put_note(connection, PendingSweep(user_pk, points=[each.point for each in values]))]


@dataclass(frozen=True)
class Sweeper:
    database: Database
    index: VectorIndex

    def sweep_now(self, keys: Sequence[str]) -> None:
        """Clean up after a caller's deletion, which stands whatever happens here."""
        for step in (partial(self.database.rewrite, _REWRITE_NOW_BYTES), partial(self.sweep, keys)):
            try:
                step()
            except UnavailableError as error:
                log.warning("A deletion is committed, and a worker will finish cleaning up after it: %s", error)

    def rewrite(self) -> None:
        self.database.rewrite(_REWRITE_LATER_BYTES)

    def sweep(self, keys: Sequence[str] | None = None) -> None:
        """Carry out these notes, or all."""
        with self.database.read() as connection:
            notes = erasure.notes(connection, keys)
        scrubbed = not any(note.erased for note in notes.values()) or self.database.scrub()
        for note in notes.values():
            for points in [None] if note.points is None else in_batches(note.points):
                self.index.delete(Scope(note.user_pk, note.session_pk, pks=points))
        if notes and scrubbed:
            with self.database.write(durable=False) as connection:
                erasure.drop_notes(connection, notes)

    def expire(self, days: float) -> int:
        """Erase a batch of the messages stored more than `days` ago, and return their number."""
        with self.database.read() as connection:
            old = erasure.stored_before(connection, datetime.now(UTC) - timedelta(days=days), _EXPIRED_AT_ONCE)
        by_session = defaultdict(list)
        for row in old:
            by_session[row.user_pk, row.session_pk].append(row.seq)
        for (user_pk, session_pk), seqs in by_session.items():
            with self.database.write() as connection:
                if users.lock_user(connection, user_pk, exclusive=True):
                    remove_messages(connection, user_pk, session_pk, seqs)
                    session = sessions.session_by_pk(connection, session_pk)
                    if session and not session.messages and not states.of_all_agents(connection, session_pk):
                        _erase_session(connection, user_pk, session_pk)
        return len(old)
