"""Keeps the index true to SQL, from which it can always be made again."""

import logging
from contextlib import ExitStack, suppress

from longthread.errors import ConfigurationError, UnavailableError
from longthread.facade.core import Core, open_core
from longthread.ingest import writing
from longthread.ingest.indexing import EMBEDDER_KEY
from longthread.language.embedding import Embedder
from longthread.settings import Settings
from longthread.store import chunks, jobs, memories, sessions
from longthread.store.database import INDEX_VERSION, get_meta, set_meta

_VERSION_KEY = "index_version"

log = logging.getLogger(__name__)


def check_index(core: Core) -> None:
    """Refuse another model's index. Rebuild one that is missing, outdated, or was left half cleared."""
    with core.database.read() as connection:
        model, version = get_meta(connection, EMBEDDER_KEY), get_meta(connection, _VERSION_KEY)
        expected = chunks.any_stored(connection) or memories.any_indexed(connection)
    if model not in (None, core.embedder.name):
        raise ConfigurationError(
            f"This data was indexed with the model {model!r}, not {core.embedder.name!r}. Set "
            "LONGTHREAD_EMBEDDING_MODEL back, or run `longthread reindex` to move to the new one. Nothing is lost."
        )
    with suppress(UnavailableError):  # writes need no index, and reads will say that it is down
        if version not in (None, str(INDEX_VERSION)) or (expected and core.index.is_empty()):
            log.warning("The index is missing or outdated, and is being rebuilt from the stored messages.")
            reindex(core)
        elif version is None:
            with core.database.write() as connection:
                set_meta(connection, _VERSION_KEY, str(INDEX_VERSION))


def reindex(core: Core) -> None:
    """Empty the index and queue everything again. Memories, summaries and state are left as they are."""
    with core.database.write() as connection:
        set_meta(connection, _VERSION_KEY, "rebuilding")
        jobs.discard(connection, ["index", "index_memories", "embed_memories", "embed_user", "embed_rest", "link"])
    core.index.clear()
    with core.write() as connection:
        chunks.delete_all(connection)
        writing.index_again(connection)
        set_meta(connection, EMBEDDER_KEY, None)
        set_meta(connection, _VERSION_KEY, str(INDEX_VERSION))


def reset_index(settings: Settings, embedder: Embedder | None = None) -> list[str]:
    """`reindex`, on data that may belong to another model or have a damaged index. Returns the users' ids."""
    with ExitStack() as closing:
        core = open_core(closing, settings, embedder, None, None)
        core.embedder.embed(["ready"], query=True)  # a model that does not load must not cost the old index
        reindex(core)
        with core.database.read() as connection:
            return sessions.user_ids(connection, core.tenant)
