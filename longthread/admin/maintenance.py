"""Work on the stores as a whole: backup, restore, the move to PostgreSQL and a Qdrant server, reindex and purge."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Collection
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, func, select, text

from longthread.core import Core, open_core, open_database, open_index
from longthread.errors import ConfigurationError, ConflictError, InvalidInputError, UnavailableError
from longthread.index.indexing import EMBEDDER_KEY, drop_orphans, without_source
from longthread.index.repairing import LABEL_KEY, REBUILDING, VERSION_KEY, reindex
from longthread.index.vectors import pages, put
from longthread.models.embedding import Embedder
from longthread.settings import Settings
from longthread.store import erasure
from longthread.store.database import Database, get_meta, insert_new, set_meta
from longthread.store.folder import DATABASE_FILE, require_data
from longthread.store.proxied import TOMBSTONE_KEY
from longthread.store.schema import api_keys, meta, metadata, users
from longthread.tempdirs import temporary_folder

_DERIVED = ("chunks", "mentions", "aliases")  # the tables that indexing makes again
_ROWS = 50  # since one message may have megabytes

Counts = dict[str, int]
"""Rows by table, and for a move the "points"."""


def backup(settings: Settings, file: Path) -> Counts:
    """Write everything but the index, as of one moment, to a new SQLite file. Servers may go on serving."""
    require_data(settings)
    if file.exists():
        raise InvalidInputError(f"{file} exists already. Name a new file.", field="file")
    try:
        with temporary_folder(file.parent) as aside:
            draft = aside / DATABASE_FILE
            draft.touch(0o600)
            with open_database(settings) as source, closing(Database(draft)) as target:
                counts = _copy_without_index(source, target)
                if not target.scrub():
                    raise UnavailableError(f"Cannot finish {file}. Run the backup again.")
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.rename(file)  # so that a file of this name is always whole
    except OSError as error:
        raise InvalidInputError(f"Cannot write {file}: {error.strerror}.", field="file") from None
    return counts


def restore(settings: Settings, file: Path) -> Counts:
    """Fill an empty installation from a backup. The index is rebuilt when it is next opened."""
    with temporary_folder(Path(tempfile.gettempdir())) as aside:
        copy = aside / DATABASE_FILE  # an older backup is migrated, which must not change the original
        try:
            with closing(sqlite3.connect(shutil.copyfile(file, copy))) as connection:
                connection.execute("SELECT 1 FROM alembic_version, messages, mentions LIMIT 1")
                if (verdict := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                    raise sqlite3.DatabaseError(verdict)
        except OSError as error:
            raise InvalidInputError(f"Cannot copy {file} to {aside}: {error.strerror}.", field="file") from None
        except sqlite3.Error as error:
            cause = f"{file} is damaged, or not made by `longthread backup`: {error}"
            raise InvalidInputError(cause, field="file") from None
        with closing(Database(copy)) as source, open_database(settings) as target:
            return _copy_without_index(source, target)


def move(settings: Settings, progress: Callable[[int], None] = lambda points: None) -> Counts:
    """Copy the data folder to the database and the Qdrant server in `settings`. The folder stays as it is."""
    if not (settings.database_url and settings.qdrant_url):
        raise ConfigurationError("Set LONGTHREAD_DATABASE_URL and LONGTHREAD_QDRANT_URL to where the data is to go.")
    embedded = settings.model_copy(update={"database_url": None, "qdrant_url": None})
    require_data(embedded)
    _require_unused(embedded.data_dir)
    with (
        open_database(embedded) as source,
        open_database(settings) as target,
        closing(open_index(embedded, source)) as old,
        closing(open_index(settings, target)) as new,
        source.snapshot() as reading,
        target.write() as writing,  # committed last, so a move that is cut short can be run again
    ):
        _require_empty(target, writing)
        new.clear()
        points = 0
        for page in pages(old):
            gone = {point.pk for point in without_source(reading, [point for point, _ in page])}
            put(new, [each for each in page if each[0].pk not in gone])
            progress(points := points + len(page) - len(gone))
        if label := old.label():
            new.set_label(label)
        for key in (EMBEDDER_KEY, VERSION_KEY, LABEL_KEY):
            set_meta(writing, key, get_meta(reading, key))
        return _copy_tables(reading, writing) | {"points": points}


def _copy_without_index(source: Database, target: Database) -> Counts:
    with source.snapshot() as reading, target.write() as writing:
        _require_empty(target, writing)
        set_meta(writing, VERSION_KEY, REBUILDING)
        set_meta(writing, EMBEDDER_KEY, None)
        return _copy_tables(reading, writing, without=_DERIVED)


def _copy_tables(source: Connection, target: Connection, without: Collection[str] = ()) -> Counts:
    """Copy the rows with their keys. Of `meta`, which is about one installation, only the tombstones' key goes."""
    if key := get_meta(source, TOMBSTONE_KEY):
        set_meta(target, TOMBSTONE_KEY, key)
    counts = {}
    for table in metadata.sorted_tables:
        if table is meta or table.name in without:
            continue
        counts[table.name] = 0
        for batch in source.execute(select(table).execution_options(yield_per=_ROWS)).mappings().partitions():
            insert_new(target, table, list(map(dict, batch)))  # Tombstones outlive users, so some may be there.
            counts[table.name] += len(batch)
        if target.dialect.name != "sqlite" and counts[table.name] and table.autoincrement_column is not None:
            sequence = func.pg_get_serial_sequence(table.name, "pk")
            target.execute(select(func.setval(sequence, func.max(table.c.pk))))
    return counts


def _require_empty(target: Database, connection: Connection) -> None:
    """Refuse a database that is in use, and keep other writers out of it until the commit."""
    if connection.dialect.name != "sqlite":
        connection.execute(text("LOCK TABLE users, api_keys IN EXCLUSIVE MODE"))
    if any(connection.scalar(select(table.c.pk).limit(1)) is not None for table in (users, api_keys)):
        raise ConflictError(f"The database {target.name} holds users or keys already. Use a new database or folder.")
    erasure.drop_notes(connection, erasure.notes(connection))  # They name keys that now come to mean something else.


def _require_unused(folder: Path) -> None:
    """A server that went on with the folder would take writes that never arrive."""
    try:
        with closing(sqlite3.connect(folder / DATABASE_FILE, timeout=0)) as connection:
            connection.execute("PRAGMA locking_mode=EXCLUSIVE")
            connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise ConflictError(f"{folder} is in use. Stop the server, then move.") from None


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
