"""Makes the index again from SQL, and keeps in SQL how the index stands, for every process to see."""

import time
import uuid
from dataclasses import dataclass

from sqlalchemy import Connection, select

from longthread.index import coverage
from longthread.index.indexing import EMBEDDER_KEY
from longthread.index.vectors import VectorIndex
from longthread.jobs import queue
from longthread.jobs.queue import Kind, Work
from longthread.store import chunks, history, memories, sessions
from longthread.store.database import INDEX_VERSION, Database, get_meta, insert_new, set_meta
from longthread.store.schema import meta

VERSION_KEY, _LABEL_KEY, _REPAIR_KEY = "index_version", "index_label", "index_repair"
REBUILDING = "rebuilding"
_QUEUED = "queued"

_INDEX_KINDS: tuple[Kind, ...] = (*coverage.POINT_KINDS, "link")
_LAST_WRITE_SECONDS = 1
_KEYS = (VERSION_KEY, _LABEL_KEY, EMBEDDER_KEY, _REPAIR_KEY)
_STANDING = select(meta).where(meta.c.key.in_(_KEYS))


@dataclass(frozen=True)
class Standing:
    version: str | None
    label: str | None
    """The index bears the same one, if it is this database's and from its last reindex."""
    model: str | None
    repair: str | None
    """None if all is well, "queued" while the jobs of a repair run, and before that a token of the audit asked for."""

    @property
    def is_usable(self) -> bool:
        return self.version == str(INDEX_VERSION)

    @property
    def awaits_audit(self) -> bool:
        return self.repair not in (None, _QUEUED)


def standing(connection: Connection) -> Standing:
    values = {row.key: row.value for row in connection.execute(_STANDING)}
    return Standing(*map(values.get, _KEYS))


def begin(database: Database) -> Standing:
    """For a database that has no label yet."""
    first = {VERSION_KEY: str(INDEX_VERSION), _LABEL_KEY: uuid.uuid4().hex}
    with database.write() as connection:
        insert_new(connection, meta, [{"key": key, "value": value} for key, value in first.items()])
        return standing(connection)


def still_holds(connection: Connection, found: Standing) -> bool:
    """No reindex has begun or ended since `found` was read, and none can until the commit."""
    connection.execute(select(meta).where(meta.c.key == VERSION_KEY).with_for_update())
    now = standing(connection)
    return (now.version, now.label, now.model) == (found.version, found.label, found.model)


def reindex(database: Database, index: VectorIndex, model: str | None, *, if_still: Standing | None = None) -> bool:
    """Empty the index and queue everything again. Memories, summaries and state are left as they are."""
    label = uuid.uuid4().hex
    with database.write() as connection:
        if if_still is not None and not still_holds(connection, if_still):
            return False
        set_meta(connection, VERSION_KEY, REBUILDING)
        set_meta(connection, _LABEL_KEY, label)
        set_meta(connection, _REPAIR_KEY, label)
        set_meta(connection, EMBEDDER_KEY, model)  # from here on, a process with another model writes no vectors
        interrupted = queue.discard(connection, _INDEX_KINDS)
    if interrupted:
        time.sleep(_LAST_WRITE_SECONDS)  # for a batch that passed that check just before
    index.clear()
    index.set_label(label)
    with database.write() as connection:
        set_meta(connection, VERSION_KEY, str(INDEX_VERSION))  # first, so that `still_holds` waits for this commit
        set_meta(connection, _REPAIR_KEY, _QUEUED)
        queue.discard(connection, _INDEX_KINDS)  # one begun meanwhile would take its cleared points for written
        chunks.delete_all(connection)
        for session in sessions.recallable(connection):
            sizes = history.sizes(connection, session.pk)
            queue.enqueue(connection, [("index", w) for w in queue.portions(session.user_pk, session.pk, sizes, True)])
        queue.enqueue(connection, [("index_memories", Work(pk)) for pk in memories.mark_all_unindexed(connection)])
    return True


def ask_for_audit(connection: Connection) -> bool:
    """False if one has been asked for already."""
    if asked := not standing(connection).awaits_audit:
        set_meta(connection, _REPAIR_KEY, uuid.uuid4().hex)
    return asked


def end_audit(database: Database, found: Standing) -> None:
    with database.write(durable=False) as connection:
        connection.execute(meta.update().filter_by(key=_REPAIR_KEY, value=found.repair).values(value=_QUEUED))


def end_repair(database: Database, found: Standing) -> None:
    """If its jobs are done."""
    if found.repair != _QUEUED:
        return
    with database.read() as connection:
        if coverage.is_catching_up(connection):
            return
    with database.write(durable=False) as connection:
        connection.execute(meta.delete().filter_by(key=_REPAIR_KEY, value=_QUEUED))


def repair_notices(connection: Connection) -> list[str]:
    repair = get_meta(connection, _REPAIR_KEY)
    if repair is None or (repair == _QUEUED and not coverage.is_catching_up(connection)):
        return []
    return ["The index is being repaired from the stored messages. Until a worker has done so, recall may be lacking."]
