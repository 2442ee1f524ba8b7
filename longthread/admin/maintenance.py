"""Rebuilding the index, and purging the stores."""

from longthread.errors import UnavailableError
from longthread.facade.core import Core, open_core
from longthread.index.indexing import drop_orphans
from longthread.index.reindexing import reindex
from longthread.index.vectors import pages
from longthread.models.embedding import Embedder
from longthread.settings import Settings


def reset_index(settings: Settings, embedder: Embedder | None = None) -> None:
    """Queue a new index, for data that may belong to another model or have a damaged one."""
    with open_core(settings, embedder) as core:
        core.embedder.embed(["ready"], query=True)  # a model that does not load must not cost the old index
        reindex(core.database, core.index, core.embedder.name)


def purge(core: Core) -> int:
    """Rewrite the stores without what was deleted. Returns the number of points that remain. Nothing is embedded."""
    core.sweeper.sweep()
    kept = 0
    for page in pages(core.index):
        kept += len(page) - drop_orphans(core.database, core.index, [point for point, _ in page])
    core.index.purge_deleted()
    core.database.vacuum()
    if not core.database.scrub():
        raise UnavailableError(
            "A long read, such as a backup, keeps SQLite's log from being emptied. Purge again later."
        )
    return kept
