"""Keeps the index true to SQL, from which it can always be made again."""

import logging
import time
from contextlib import ExitStack

from longthread.errors import ConfigurationError, UnavailableError
from longthread.facade.core import Core, open_core
from longthread.ingest import writing
from longthread.ingest.indexing import EMBEDDER_KEY
from longthread.ingest.reindexing import drop_orphans
from longthread.models.embedding import Embedder
from longthread.records.messages import Status
from longthread.settings import Settings
from longthread.store import chunks, jobs, memories, users
from longthread.store.database import INDEX_VERSION, get_meta, set_meta
from longthread.store.jobs import Kind
from longthread.store.vectors.index import pages

VERSION_KEY = "index_version"
REBUILDING = "rebuilding"

_INDEX_KINDS: tuple[Kind, ...] = (*jobs.KEYWORD_KINDS, *jobs.EMBEDDING_KINDS, "link")
_LAST_WRITE_SECONDS = 1

log = logging.getLogger(__name__)


def check_index(core: Core) -> bool:
    """Refuse another model's index. Rebuild one that is missing, outdated, or was left half cleared.

    False if a store is down. Writes need no index, and reads will say so.
    """
    try:
        with core.database.read() as connection:
            model, version = get_meta(connection, EMBEDDER_KEY), get_meta(connection, VERSION_KEY)
            expected = chunks.any_stored(connection) or memories.any_indexed(connection)
        if version is not None and version.isdigit() and int(version) > INDEX_VERSION:
            raise ConfigurationError(f"This data was indexed by a newer Longthread (index {version}). Upgrade first.")
        if model not in (None, core.embedder.name):
            raise ConfigurationError(
                f"This data was indexed with the model {model!r}, not {core.embedder.name!r}. Set "
                "LONGTHREAD_EMBEDDING_MODEL back, or run `longthread reindex` to move to the new one. Nothing is lost."
            )
        if version not in (None, str(INDEX_VERSION)) or (expected and core.index.is_empty()):
            log.warning("The index is missing or outdated, and is being rebuilt from the stored messages.")
            _reindex(core, model)
        elif version is None:
            with core.database.write() as connection:
                set_meta(connection, VERSION_KEY, str(INDEX_VERSION))
    except UnavailableError:
        return False
    return True


def _reindex(core: Core, model: str | None) -> None:
    """Empty the index and queue everything again. Memories, summaries and state are left as they are."""
    with core.database.write() as connection:
        set_meta(connection, VERSION_KEY, REBUILDING)
        set_meta(connection, EMBEDDER_KEY, model)  # from here on, a process with another model writes no vectors
        interrupted = jobs.discard(connection, _INDEX_KINDS)
    if interrupted:
        time.sleep(_LAST_WRITE_SECONDS)  # for a batch that passed that check just before
    core.index.clear()
    with core.write() as connection:
        jobs.discard(connection, _INDEX_KINDS)  # one begun meanwhile would take its cleared points for written
        chunks.delete_all(connection)
        writing.index_again(connection)
        set_meta(connection, VERSION_KEY, str(INDEX_VERSION))


def reset_index(settings: Settings, embedder: Embedder | None = None) -> None:
    """Queue a new index, for data that may belong to another model or have a damaged one."""
    with ExitStack() as closing:
        core = open_core(closing, settings, embedder, None, None)
        core.embedder.embed(["ready"], query=True)  # a model that does not load must not cost the old index
        _reindex(core, core.embedder.name)


def overall_status(core: Core) -> Status:
    """Of all users of all tenants."""
    with core.database.read() as connection:
        backlog, messages = jobs.backlog(connection, None), users.count_all_messages(connection)
    counts = {"pending": backlog.pending, "failed": backlog.failed, "stalled": backlog.stalled}
    return Status(messages=messages, backlog=backlog.messages, errors=backlog.errors, **counts)


def purge(core: Core) -> int:
    """Rewrite the stores without what was deleted. Returns the number of points that remain. Nothing is embedded."""
    core.sweeper.sweep()
    kept = 0
    for page in pages(core.index):
        kept += len(page) - drop_orphans(core.database, core.index, [point for point, _ in page])
    core.index.compact()
    core.database.vacuum()
    if not core.database.scrub():
        raise UnavailableError(
            "A long read, such as a backup, keeps SQLite's log from being emptied. Purge again later."
        )
    return kept
