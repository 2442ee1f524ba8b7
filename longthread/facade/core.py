"""Opens the stores and the models, and holds them for the facade's parts."""

import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Row

from longthread.errors import ConfigurationError, NotFoundError
from longthread.ingest.distilling import Distiller
from longthread.ingest.erasing import Sweeper
from longthread.ingest.indexing import Indexer
from longthread.ingest.profiles import Profiler
from longthread.ingest.reindexing import GuardedIndex, is_current
from longthread.ingest.resummarising import Resummariser
from longthread.ingest.summarising import thresholds
from longthread.ingest.worker import Chore, Handler, Worker
from longthread.models.embedding import Embedder, open_embedder
from longthread.models.llm import Llm, connect_llm
from longthread.models.reranking import Reranker
from longthread.records.base import check_id
from longthread.records.summaries import CompactionPolicy, Summariser
from longthread.settings import Settings
from longthread.store import sessions, users
from longthread.store.database import Database, get_meta, insert_new, is_writing
from longthread.store.jobs import Kind
from longthread.store.schema import meta
from longthread.store.vectors.index import VectorIndex
from longthread.store.vectors.shared import SharedIndex

DEFAULT_TENANT = "default"
DATABASE_FILE = "longthread.db"
COLLECTION_KEY = "collection"
_SWEEP_SECONDS, _EXPIRY_SECONDS = 3, 60

StageObserver = Callable[[Mapping[str, float]], None]
"""Told each search's or context's milliseconds by stage."""


@dataclass(frozen=True)
class Core:
    settings: Settings
    database: Database
    index: VectorIndex
    embedder: Embedder
    reranker: Reranker
    llm: Llm | None
    worker: Worker
    sweeper: Sweeper
    tenant: str = DEFAULT_TENANT
    stage_observers: list[StageObserver] = field(default_factory=list)

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A caller's transaction. The worker is told of the jobs that it leaves."""
        with self.database.write() as connection:
            yield connection
        self.worker.wake()

    def find_user(self, connection: Connection, user_id: str) -> int | None:
        """In a write, the user is then held against deletions until the commit."""
        user_pk = sessions.find_user(connection, self.tenant, check_id(user_id, "user_id"))
        return user_pk if user_pk is None or not is_writing(connection) or users.hold(connection, user_pk) else None

    def ensure_user(self, connection: Connection, user_id: str) -> int:
        while (user_pk := self.find_user(connection, user_id)) is None:
            sessions.ensure_user(connection, self.tenant, user_id)
        return user_pk

    def find_session(
        self, connection: Connection, user_id: str, session_id: str, *, lock: bool = False
    ) -> Row[Any] | None:
        user_pk, session_id = self.find_user(connection, user_id), check_id(session_id, "session_id")
        return None if user_pk is None else sessions.find_session(connection, user_pk, session_id, lock=lock)

    def require_session(self, connection: Connection, user_id: str, session_id: str, *, lock: bool = False) -> Row[Any]:
        session = self.find_session(connection, user_id, session_id, lock=lock)
        if session is None:
            raise NotFoundError(f"session_id: this user has no session {session_id!r}", field="session_id")
        return session

    def ensure_session(self, connection: Connection, user_id: str, session_id: str) -> Row[Any]:
        return sessions.ensure_session(
            connection, self.ensure_user(connection, user_id), check_id(session_id, "session_id")
        )


def open_core(
    closing: ExitStack,
    settings: Settings,
    embedder: Embedder | None,
    policy: CompactionPolicy | None,
    summariser: Summariser | None,
) -> Core:
    """Everything opened is registered with `closing`. No model is loaded and no job is run yet."""
    database = open_database(closing, settings)
    index = open_index(settings, database)
    closing.callback(index.close)
    if (llm := connect_llm(settings)) is not None:
        closing.callback(llm.close)
    embedder = embedder or open_embedder(settings)

    stopping = threading.Event()
    indexer = Indexer(database, GuardedIndex(database, index, embedder.name), embedder, stopping)
    compactor = Resummariser(
        database, policy or thresholds(settings.compact_tokens, settings.compact_messages), summariser, llm
    )
    handlers: dict[Kind, Handler] = {
        "index": indexer.index_keywords,
        "index_memories": indexer.index_memories,
        "embed_memories": indexer.embed_memories,
        "embed_user": partial(indexer.embed, from_user=True),
        "embed_rest": partial(indexer.embed, from_user=False),
        "link": indexer.link,
        "distil": Distiller(database, llm, settings.memory_ttl_seconds).distil,
        "resummarise": compactor.resummarise,
        "summarise": partial(compactor.summarise, to_the_end=False),
        "wrap_up": partial(compactor.summarise, to_the_end=True),
        "summarise_user": compactor.summarise_user,
        "profile": Profiler(database, llm).update,
    }
    sweeper = Sweeper(database, index)
    chores: list[Chore] = [(_SWEEP_SECONDS, sweeper.sweep), (_SWEEP_SECONDS, sweeper.rewrite)]
    if settings.retention_days is not None:
        chores.append((_EXPIRY_SECONDS, partial(sweeper.expire, settings.retention_days)))
    worker = Worker(database, handlers, stopping, partial(is_current, model=embedder.name), chores)
    closing.callback(worker.stop)
    return Core(settings, database, index, embedder, Reranker(settings.reranker_model), llm, worker, sweeper)


def open_database(closing: ExitStack, settings: Settings) -> Database:
    if not (settings.database_url and settings.qdrant_url):
        _prepare_folder(settings.data_dir)
    database = Database(settings.database_url or URL.create("sqlite", database=str(settings.data_dir / DATABASE_FILE)))
    closing.callback(database.close)
    return database


def _prepare_folder(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise ConfigurationError(
            f"Cannot write to the data folder {folder}: {cause}. Choose another with --data-dir or LONGTHREAD_DATA_DIR."
        ) from None


def open_index(settings: Settings, database: Database) -> VectorIndex:
    if settings.qdrant_url is None:
        return SharedIndex(settings.data_dir)
    from longthread.store.vectors.server import connect

    # Points carry this database's keys, so each database has a collection of its own.
    with database.read() as connection:
        collection = get_meta(connection, COLLECTION_KEY)
    if collection is None:
        with database.write() as connection:
            insert_new(connection, meta, [{"key": COLLECTION_KEY, "value": f"longthread-{uuid.uuid4().hex[:12]}"}])
            collection = str(get_meta(connection, COLLECTION_KEY))
    return connect(settings, collection)
