"""Ties the index to its database by a label, and fills it again from SQL. All processes see in SQL how it stands."""

import logging
import time
import uuid
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from longthread.errors import ConfigurationError
from longthread.index.indexing import EMBEDDER_KEY
from longthread.index.vectors import VectorIndex
from longthread.jobs import queue
from longthread.jobs.queue import Kind, Work
from longthread.store import chunks, history, memories, schema, sessions
from longthread.store.database import INDEX_VERSION, Database, get_meta, insert_new, set_meta

VERSION_KEY, LABEL_KEY, REPAIR_KEY = "index_version", "index_label", "index_repair"
REBUILDING = "rebuilding"
AUDIT_DUE, QUEUED = "audit due", "queued"

_INDEX_KINDS: tuple[Kind, ...] = (*queue.POINT_KINDS, "link")
_LAST_WRITE_SECONDS = 1
_ONE_PROCESS_AT_A_TIME = select(schema.meta).where(schema.meta.c.key == VERSION_KEY).with_for_update()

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
        insert_new(connection, schema.meta, [{"key": key, "value": value} for key, value in new.items()])
        connection.execute(_ONE_PROCESS_AT_A_TIME)
        found, label = standing(connection), index.label()
        if found.version != str(INDEX_VERSION):
            for key, value in new.items():
                set_meta(connection, key, value)
            _start_afresh(connection, index, rechunk=True)
        # An index without a label is new, lost, or of release 0.1.0.
        elif label != found.label and (label is not None or index.counts()[0] != count_points(connection)):
            log.warning("The index is lost or another database's, and is being rebuilt from the stored messages.")
            _start_afresh(connection, index, rechunk=False)
        index.set_label(str(get_meta(connection, LABEL_KEY)))


def _start_afresh(connection: Connection, index: VectorIndex, *, rechunk: bool) -> None:
    index.clear()
    set_meta(connection, REPAIR_KEY, QUEUED)
    queue.discard(connection, _INDEX_KINDS)  # a running one would take its cleared points for written
    if rechunk:
        chunks.delete_all(connection)
    for session in sessions.recallable(connection):
        sizes = history.sizes(connection, session.pk)
        queue.enqueue(connection, [("index", w) for w in queue.portions(session.user_pk, session.pk, sizes, True)])
    queue.enqueue(connection, [("index_memories", Work(pk)) for pk in memories.mark_all_unindexed(connection)])


def count_points(connection: Connection) -> int:
    """How many points there should be, once no job is left."""
    queries = select(func.count()).select_from(schema.chunks), select(func.count()).where(schema.memories.c.indexed > 0)
    return sum(connection.scalar(query) or 0 for query in queries)


def repair_notices(connection: Connection) -> list[str]:
    repair = get_meta(connection, REPAIR_KEY)
    if repair is None or (repair == QUEUED and not queue.points_to_come(connection, live=False)):
        return []
    return ["The index is being repaired from the stored messages. Until a worker has done so, recall may be lacking."]
