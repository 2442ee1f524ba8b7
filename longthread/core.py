"""Opens the stores and the models, and holds them for the facade's parts."""

import os
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sqlalchemy import Connection, Row

from longthread.errors import NotFoundError, UnavailableError
from longthread.index.indexing import Indexer, OutdatedEmbedder, is_current
from longthread.index.repairing import Auditor, repair_notices, require_model, standing
from longthread.index.shared import SharedIndex
from longthread.index.vectors import VectorIndex
from longthread.ingest.erasing import Sweeper
from longthread.ingest.summarising import SummaryJobs
from longthread.jobs import queue
from longthread.jobs.queue import Kind
from longthread.jobs.worker import FALLBACK_PREFIX, Chore, Handler, Worker
from longthread.memory.changes import Reviewer, changes_among
from longthread.memory.distilling import Distiller
from longthread.memory.hiding import Hider
from longthread.memory.profiles import Profiler
from longthread.models.embedders import open_embedder
from longthread.models.embedding import Embedder
from longthread.models.llm import Llm, connect_llm
from longthread.models.probes import ProbeCache
from longthread.records.base import check_id
from longthread.records.messages import Status
from longthread.records.sessions import Summariser, SummaryTrigger
from longthread.retrieval.view import View
from longthread.settings import Settings
from longthread.store import sessions, users
from longthread.store.catalogue import Catalogue
from longthread.store.database import Database, get_meta, insert_new, meta_starting
from longthread.store.folder import DATABASE_FILE, check_folder
from longthread.store.schema import meta

DEFAULT_TENANT = "default"
COLLECTION_KEY = "collection"
_SWEEP_SECONDS, _AUDIT_SECONDS, _EXPIRY_SECONDS = 3, 3, 60

StageObserver = Callable[[Mapping[str, float]], None]
"""Is told each search's or context's milliseconds by stage."""


@dataclass(frozen=True)
class Core:
    """What `Longthread` runs on, as one tenant sees it. The server and the commands open one themselves."""

    settings: Settings
    database: Database
    index: VectorIndex
    catalogue: Catalogue
    embedder: Embedder
    probes: ProbeCache
    llm: Llm | None
    worker: Worker
    sweeper: Sweeper
    auditor: Auditor
    tenant: str = DEFAULT_TENANT
    stage_observers: list[StageObserver] = field(default_factory=list)

    def start(self, *, worker: bool) -> None:
        """Check the index, repairing it if need be, and begin to run jobs unless another process is to."""
        require_model(self.database, self.embedder.name)
        with suppress(UnavailableError):  # writes can do without the index, and a worker checks it again
            self.auditor.check_newest()
        if worker:
            self.worker.start()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A caller's transaction. The worker is told of the jobs that it leaves."""
        with self.database.write() as connection:
            yield connection
        self.worker.wake()

    @contextmanager
    def read_user(self, user_id: str) -> Iterator[tuple[Connection, int | None]]:
        """Yield a connection and the user's key, which is None if they have written nothing."""
        with self.database.read() as connection:
            yield connection, self.find_user(connection, user_id)

    @contextmanager
    def view(self, user_id: str) -> Iterator[View]:
        """What may be seen of a user's data, for a read that searches nothing."""
        with self.read_user(user_id) as (connection, user_pk):
            yield self._view(connection, user_id, user_pk)

    @contextmanager
    def access(self, user_id: str, also_from: Sequence[str] = ()) -> Iterator[View]:
        """The view for one search or context, which finds all that the user has written before it."""
        with ExitStack() as reading:
            connection = reading.enter_context(self.database.read())
            user_pk, notices = self.find_user(connection, user_id), repair_notices(connection)
            others = {name: self.find_user(connection, name) for name in also_from if name != user_id}
            notices += [f"also_from: nothing is stored for {name!r}." for name, pk in others.items() if pk is None]
            shared = {name: pk for name, pk in others.items() if pk is not None}
            read = [pk for pk in (user_pk, *shared.values()) if pk is not None]
            if behind := [pk for pk in read if any(queue.unindexed(connection, pk))]:
                reading.close()  # catching up takes connections of its own, and may wait
                if [pk for pk in behind if not self.worker.catch_up(pk)]:
                    notices.append("Some messages are not searchable yet. The status shows the backlog.")
                connection = reading.enter_context(self.database.read())
            yield (view := replace(self._view(connection, user_id, user_pk), shared_users=shared, notices=notices))
        for observe in self.stage_observers:
            observe(view.milliseconds)

    def _view(self, connection: Connection, user_id: str, user_pk: int | None) -> View:
        embedder = self.embedder if is_current(connection, self.embedder.name) else OutdatedEmbedder(self.embedder.name)
        parts = self.index, self.catalogue, embedder, self.probes, self.llm
        return View(connection, *parts, user_id, user_pk, self.settings.mask_secrets)

    def status(self, user_pk: int | None = None) -> Status:
        """The status of one user, or of all users of all tenants."""
        with self.database.read() as connection:
            audits = standing(connection).awaits_audit  # read first, since it ends after it has queued its jobs
            troubles = [trouble] if audits and (trouble := self.auditor.trouble) else []
            backlog = queue.backlog(connection, user_pk)
            notices = {*meta_starting(connection, FALLBACK_PREFIX).values(), *(self.llm.notices() if self.llm else [])}
            return Status(
                messages=sessions.count_messages(connection, user_pk),
                pending=backlog.count("ready", "running", "stalled") + audits,
                failed=backlog.count("failed"),
                stalled=backlog.count("stalled") + len(troubles),
                backlog=dict(backlog.messages),
                errors=list(dict.fromkeys([*backlog.errors, *troubles])),
                notices=[*repair_notices(connection), *sorted(notices)],
            )

    def find_user(self, connection: Connection, user_id: str, *, exclusive: bool = False) -> int | None:
        return users.find_user(connection, self.tenant, user_id, exclusive=exclusive)

    def ensure_user(self, connection: Connection, user_id: str) -> int:
        return users.ensure_user(connection, self.tenant, user_id)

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
        user_pk = self.ensure_user(connection, user_id)
        return sessions.ensure_session(connection, user_pk, check_id(session_id, "session_id"))


class Namespace:
    def __init__(self, core: Core) -> None:
        self._core = core


@contextmanager
def open_core(
    settings: Settings,
    embedder: Embedder | None = None,
    compact_when: SummaryTrigger | None = None,
    summariser: Summariser | None = None,
) -> Iterator[Core]:
    """Open the stores. No model is loaded and no job is run yet."""
    opener = os.getpid()
    with ExitStack() as opened:
        database = opened.enter_context(open_database(settings))
        index = opened.enter_context(closing(open_index(settings, database)))
        if (llm := connect_llm(settings)) is not None:
            opened.callback(llm.close)
        embedder = embedder or open_embedder(settings)
        tokens, messages = settings.compact_tokens, settings.compact_messages
        is_due = compact_when or (lambda stretch: stretch.tokens >= tokens or stretch.messages >= messages)
        sweeper, auditor = Sweeper(database, index), Auditor(database, index)
        summaries = SummaryJobs(database, is_due, summariser, llm, settings.mask_secrets, changes_among)
        worker = _worker(settings, sweeper, auditor, embedder, summaries)
        opened.callback(worker.stop)
        probes = ProbeCache(embedder, settings.cache_dir)
        try:
            yield Core(settings, database, index, Catalogue(), embedder, probes, llm, worker, sweeper, auditor)
        finally:
            if os.getpid() != opener:  # In a forked child, closing would hand back the parent's jobs.
                opened.pop_all()


def _worker(settings: Settings, sweeper: Sweeper, auditor: Auditor, embedder: Embedder, jobs: SummaryJobs) -> Worker:
    database, index, llm = sweeper.database, sweeper.index, jobs.llm
    stopping = threading.Event()
    indexer = Indexer(database, index, embedder, stopping)
    distiller = Distiller(database, llm, settings.memory_ttl_seconds)
    handlers: dict[Kind, Handler] = {
        "hide": Hider(database).hide,
        "index": indexer.index_keywords,
        "index_memories": indexer.index_memories,
        "embed_memories": indexer.embed_memories,
        "embed_user": partial(indexer.embed, from_user=True),
        "embed_rest": partial(indexer.embed, from_user=False),
        "link": indexer.link,
        "distil": distiller.distil,
        "reread": distiller.reread,
        "review": Reviewer(database, index).review,
        "summarise": partial(jobs.summarise, to_the_end=False),
        "wrap_up": partial(jobs.summarise, to_the_end=True),
        "summarise_user": jobs.summarise_user,
        "profile": Profiler(database, llm).update,
    }
    chores: list[Chore] = [(_SWEEP_SECONDS, sweeper.sweep), (_SWEEP_SECONDS, sweeper.rewrite)]
    chores.append((_AUDIT_SECONDS, partial(auditor.audit, stopping)))
    if settings.retention_days is not None:
        chores.append((_EXPIRY_SECONDS, partial(sweeper.expire, settings.retention_days)))
    return Worker(database, handlers, stopping, partial(is_current, model=embedder.name), chores)


def open_database(settings: Settings) -> closing[Database]:
    check_folder(settings, make=True)
    return closing(Database(settings.database_url or settings.data_dir / DATABASE_FILE))


def open_index(settings: Settings, database: Database) -> VectorIndex:
    if settings.qdrant_url is None:
        return SharedIndex(settings.data_dir)
    from longthread.index.server import connect

    # Points carry this database's keys, so each database has a collection of its own.
    with database.write() as connection:
        insert_new(connection, meta, [{"key": COLLECTION_KEY, "value": f"longthread-{uuid.uuid4().hex[:12]}"}])
        collection = str(get_meta(connection, COLLECTION_KEY))
    return connect(settings, collection)
