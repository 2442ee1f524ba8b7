"""Connections, transactions and migrations."""

import functools
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sql
from sqlalchemy import Connection, Table, exc
from sqlalchemy.dialects import postgresql, sqlite

from longthread.errors import ConfigurationError, UnavailableError
from longthread.store.fairness import give_way, working_for
from longthread.store.forking import release_at_fork
from longthread.store.prepared import Prepared
from longthread.store.schema import meta, metadata

INDEX_VERSION = 1
"""Raised whenever chunks, terms or embedded texts change, so that what was derived the old way is made again."""

MIGRATIONS = Path(__file__).with_name("migrations")
_BUSY_SECONDS = 30
_SCRUB_SECONDS = 1
_IDLE_SECONDS = 5  # how long a fork waits for calls that are under way
_REWRITE_KEY = "rewrite_due"
_TRIVIAL_BYTES = 1 << 20
_REST_FACTOR = 50  # rewriting holds up writers for at most a fiftieth of the time
# A server that has vanished is noticed within a minute, rather than whenever TCP gives up.
_POSTGRES_DEFAULTS = {
    "client_encoding": "utf8",
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
}
_POOL: dict[str, Any] = {"pool_size": 16, "max_overflow": 48, "pool_use_lifo": True}  # the last used has a warm cache
_MOST_PARAMETERS = 5000
_MIGRATION_LOCK = 0x4C54  # PostgreSQL advisory lock
_META = Prepared(sql.select(meta.c.value).where(meta.c.key == sql.bindparam("key")))

T = TypeVar("T")

_busy_at_fork: set[str | None] = set()
"""The SQLite files that were in use when this process was forked."""


class Database:
    """SQLite or PostgreSQL, given as a URL or a file, and migrated to the current schema when opened.

    It serves only the process that opened it.
    """

    def __init__(self, where: str | Path) -> None:
        try:
            url = _with_driver(sql.URL.create("sqlite", database=str(where)) if isinstance(where, Path) else where)
            self._sqlite = url.get_backend_name() == "sqlite"
            options: dict[str, Any] = {"connect_args": {"timeout": _BUSY_SECONDS}}
            if not self._sqlite:
                options = {"pool_pre_ping": True, "connect_args": {**_POSTGRES_DEFAULTS, **url.query}}
            self.engine = sql.create_engine(url, **_POOL, hide_parameters=True, **options)
        except ImportError:
            raise ConfigurationError("PostgreSQL needs a driver: pip install 'psycopg[binary]'") from None
        except (exc.ArgumentError, TypeError, ValueError) as error:
            raise ConfigurationError(
                f"Cannot use LONGTHREAD_DATABASE_URL: {error}. Write it as sqlite:///FILE or postgresql://HOST/NAME."
            ) from None
        self.name = url.database if self._sqlite else url.set(query={}).render_as_string(hide_password=True)
        # SQLite has one writer. Threads queue here, rather than poll for its lock.
        self._writer: AbstractContextManager[Any] = threading.Lock() if self._sqlite else nullcontext()
        self._rested_at = 0.0
        self._pid = os.getpid()
        self._idle = threading.Condition()
        self._in_use = 0
        if self._sqlite:
            sql.event.listen(self.engine, "connect", _prepare_sqlite)
        try:
            self._migrate()
        except exc.ProgrammingError as error:
            self.close()
            raise ConfigurationError(
                f"Cannot set up the tables in {self.name}: {str(error.orig).splitlines()[0]}. "
                "Use a database of Longthread's own, which this role owns."
            ) from None
        except BaseException:
            self.close()
            raise
        release_at_fork(self)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        self._check_process()
        give_way()
        with self._idle:
            self._in_use += 1
        try:
            with self.engine.connect() as connection:
                yield connection
        except (exc.IntegrityError, exc.ProgrammingError, exc.DataError):
            raise
        except (exc.DBAPIError, exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).strip().splitlines()[0]
            raise UnavailableError(f"The database {self.name} cannot be used: {cause}.") from error
        finally:
            with self._idle:
                self._in_use -= 1
                self._idle.notify_all()

    @contextmanager
    def write(self, *, durable: bool = True) -> Iterator[Connection]:
        """One transaction. What can be derived again need not be `durable` against a power cut."""
        self._check_process()  # before the writers' lock, which a thread of the parent may have held
        give_way()
        with self._writer, working_for(), self.read() as connection:
            if self._sqlite:
                connection.exec_driver_sql(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection.execution_options(writing=True)
            connection.commit()
        give_way()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Reads that all see the same moment, and hold up no writer."""
        with self.read() as connection:
            if self._sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    def scrub(self) -> bool:
        """Empty SQLite's log, which still holds what was deleted. False while a long read needs it."""
        if not self._sqlite:
            return True
        with self._writer, working_for(), self.read() as connection:
            connection.exec_driver_sql(f"PRAGMA busy_timeout={_SCRUB_SECONDS * 1000}")
            try:
                return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout={_BUSY_SECONDS * 1000}")

    def rewrite(self, most_bytes: float) -> None:
        """After a deletion, write an SQLite file of up to this size afresh, unless that was done just now.

        Deleted rows are overwritten at once. But a row that SQLite once moved may have left a copy in the unused part
        of a page, which only this removes.
        """
        if not self._sqlite:
            return
        with self.read() as connection:
            if (due := get_meta(connection, _REWRITE_KEY)) is None:
                return
            size = connection.scalar(sql.text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))
        if size > most_bytes or (size > _TRIVIAL_BYTES and time.monotonic() < self._rested_at):
            return
        self.vacuum()
        if self.scrub():
            with self.write(durable=False) as connection:
                connection.execute(meta.delete().where(meta.c.key == _REWRITE_KEY, meta.c.value == due))

    def vacuum(self) -> None:
        with self._writer, working_for(), self.read() as connection:
            started = time.monotonic()
            try:
                if not self._sqlite:
                    connection.execution_options(isolation_level="AUTOCOMMIT")
                connection.exec_driver_sql("VACUUM" if self._sqlite else f"VACUUM {', '.join(metadata.tables)}")
            finally:
                self._rested_at = started + (time.monotonic() - started) * _REST_FACTOR

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def released(self) -> Iterator[None]:
        """Hold no connection, while the process forks."""
        with self._idle:
            idle = self._idle.wait_for(lambda: not self._in_use, _IDLE_SECONDS)
            self.engine.dispose()
            yield
            if self._sqlite and not idle and self._pid != os.getpid():
                _busy_at_fork.add(self.name)

    def _check_process(self) -> None:
        if self._pid != os.getpid():
            raise ConfigurationError(
                "This Longthread was opened before the process forked, and cannot be used in the child. Open one in "
                "each child: in gunicorn's post_fork, Celery's worker_process_init or a Pool's initializer."
            )
        if self.name in _busy_at_fork:
            raise ConfigurationError(
                f"The parent process was in the middle of using {self.name} when it forked, so this child cannot use "
                "it safely. Fork while no call is under way, or use multiprocessing's 'spawn' start method."
            )

    def _migrate(self) -> None:
        known = sorted(file.name.partition("_")[0] for file in (MIGRATIONS / "versions").glob("[0-9]*.py"))
        with self.read() as connection:
            has_version = sql.inspect(connection).has_table("alembic_version")
            current = connection.scalar(sql.text("SELECT version_num FROM alembic_version")) if has_version else None
        if current == known[-1]:
            return
        if current is not None and current not in known:
            raise ConfigurationError(f"This data was written by a newer Longthread (schema {current}). Upgrade first.")
        from alembic import command, config

        with self.write() as connection:
            if not self._sqlite:
                if connection.scalar(sql.text("SHOW server_encoding")) != "UTF8":
                    raise ConfigurationError(f"The database {self.name} is not in UTF-8. Create it with ENCODING UTF8.")
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(settings, "head")


def _with_driver(given: str | sql.URL) -> sql.URL:
    url = sql.make_url(given)
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() not in ("sqlite", "postgresql"):
        raise ValueError(f"{url.get_backend_name()} is not supported")
    if url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:"):
        raise ValueError("SQLite needs a file")
    return url


def mark_for_rewrite(connection: Connection, token: str) -> None:
    if connection.dialect.name == "sqlite":
        set_meta(connection, _REWRITE_KEY, token)


def is_writing(connection: Connection) -> bool:
    return bool(connection.get_execution_options().get("writing"))


def _prepare_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # transactions begin where `write` says so
    connection.execute("PRAGMA foreign_keys=ON")
    connection.execute("PRAGMA secure_delete=ON")
    connection.execute("PRAGMA fullfsync=ON")  # on macOS, a plain fsync leaves the data in the drive's cache
    connection.execute("PRAGMA cache_size=-16000")  # KiB: the rows behind one large context
    # Switching to WAL does not honour the busy timeout, so of two first openers one may be refused. The other's holds.
    try:
        connection.execute("PRAGMA journal_mode=WAL")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise


def insert_new(connection: Connection, table: Table, rows: Sequence[dict[str, Any]]) -> None:
    """Insert the rows whose keys are not taken yet."""
    if rows:
        connection.execute(_insert_new(connection.dialect.name, table), rows)


@functools.cache
def _insert_new(dialect: str, table: Table) -> sql.Insert:
    statement = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    return statement.on_conflict_do_nothing()


def in_batches(values: Sequence[T], size: int = _MOST_PARAMETERS) -> Iterator[Sequence[T]]:
    """By default, slices small enough for one IN clause."""
    return (values[start : start + size] for start in range(0, len(values), size))


def get_meta(connection: Connection, key: str) -> str | None:
    value: str | None = _META.scalar(connection, key=key)
    return value


def set_meta(connection: Connection, key: str, value: str | None) -> None:
    if value is None:
        connection.execute(meta.delete().where(meta.c.key == key))
    else:
        insert_new(connection, meta, [{"key": key, "value": value}])
        connection.execute(meta.update().where(meta.c.key == key), {"value": value})


def meta_starting(connection: Connection, prefix: str) -> dict[str, str]:
    query = sql.select(meta).where(meta.c.key.startswith(prefix, autoescape=True))
    return {row.key: row.value for row in connection.execute(query)}
