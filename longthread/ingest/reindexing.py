"""Keeps the index true to SQL, from which it can always be made again."""

import logging
import time

from longthread.errors import ConfigurationError, UnavailableError
from longthread.ingest.indexing import EMBEDDER_KEY
from longthread.store import chunks, history, jobs, memories, sessions
from longthread.store.database import INDEX_VERSION, Database, get_meta, set_meta
from longthread.store.jobs import Kind, Work
from longthread.store.vectors.index import VectorIndex

VERSION_KEY = "index_version"
REBUILDING = "rebuilding"

_INDEX_KINDS: tuple[Kind, ...] = (*jobs.KEYWORD_KINDS, *jobs.EMBEDDING_KINDS, "link")
_LAST_WRITE_SECONDS = 1

log = logging.getLogger(__name__)


def check_index(database: Database, index: VectorIndex, embedder_name: str) -> bool:
    """Refuse another model's index. Rebuild one that is missing, outdated, or was left half cleared.

    False if a store is down. Writes need no index, and reads will say so.
    """
    try:
        with database.read() as connection:
            model, version = get_meta(connection, EMBEDDER_KEY), get_meta(connection, VERSION_KEY)
            expected = chunks.any_stored(connection) or memories.any_indexed(connection)
        if version is not None and version.isdigit() and int(version) > INDEX_VERSION:
            raise ConfigurationError(f"This data was indexed by a newer Longthread (index {version}). Upgrade first.")
        if model not in (None, embedder_name):
            raise ConfigurationError(
                f"This data was indexed with the model {model!r}, not {embedder_name!r}. Set "
                "LONGTHREAD_EMBEDDING_MODEL back, or run `longthread reindex` to move to the new one. Nothing is lost."
            )
        if version not in (None, str(INDEX_VERSION)) or (expected and index.is_empty()):
            log.warning("The index is missing or outdated, and is being rebuilt from the stored messages.")
            reindex(database, index, model)
        elif version is None:
            with database.write() as connection:
                set_meta(connection, VERSION_KEY, str(INDEX_VERSION))
    except UnavailableError:
        return False
    return True


def reindex(database: Database, index: VectorIndex, model: str | None) -> None:
    """Empty the index and queue everything again. Memories, summaries and state are left as they are."""
    with database.write() as connection:
        set_meta(connection, VERSION_KEY, REBUILDING)
        set_meta(connection, EMBEDDER_KEY, model)  # from here on, a process with another model writes no vectors
        interrupted = jobs.discard(connection, _INDEX_KINDS)
    if interrupted:
        time.sleep(_LAST_WRITE_SECONDS)  # for a batch that passed that check just before
    index.clear()
    with database.write() as connection:
        jobs.discard(connection, _INDEX_KINDS)  # one begun meanwhile would take its cleared points for written
        chunks.delete_all(connection)
        for session in sessions.recallable(connection):
            sizes = history.sizes(connection, session.pk)
            jobs.enqueue(connection, [("index", w) for w in jobs.portions(session.user_pk, session.pk, sizes, True)])
        jobs.enqueue(connection, [("index_memories", Work(pk)) for pk in memories.mark_all_unindexed(connection)])
        set_meta(connection, VERSION_KEY, str(INDEX_VERSION))
