"""Each history is embedded and indexed once, in a folder of the cache that is named after its content."""

import hashlib
import itertools
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock

from longthread.errors import ConfigurationError, InvalidInputError, UnavailableError
from longthread.evals.cases import Case, Question
from longthread.facade.longthread import Longthread
from longthread.models.embedding import Embedder, Vectors
from longthread.records.base import to_json
from longthread.records.messages import Status
from longthread.settings import Settings
from longthread.store.database import INDEX_VERSION, in_batches
from longthread.waiting import wait_until_done

USER = "eval"
"""The one user of each cached index."""

Progress = Callable[[str, int, int], None]
"""It is told what is being done, how much of it is done, and how much there is."""

_BATCH = 1000
_INDEX_SETTINGS = {"encoding", "compact_tokens", "compact_messages", "llm_model", "llm_tasks"}


class CachedEmbedder:
    """It keeps vectors on disk, but not those of queries, whose cost is part of the latency that is measured."""

    def __init__(self, inner: Embedder, cache_dir: Path) -> None:
        self.name = inner.name
        self._inner = inner
        self._path = cache_dir / "eval" / "vectors.sqlite3"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with closing(self._connect()) as db:
            db.execute("PRAGMA journal_mode=WAL")
            db.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL)")

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        if query:
            return self._inner.embed(texts, query=True)
        keys = {text: hashlib.sha256(f"{self.name}\0{text}".encode()).digest()[:16] for text in texts}
        found = {}
        with closing(self._connect()) as db:
            for text, key in keys.items():
                if row := db.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone():
                    found[text] = np.frombuffer(row[0], np.float32)
            if missing := [text for text in keys if text not in found]:
                found.update(zip(missing, self._inner.embed(missing), strict=True))
                with db:
                    rows = [(keys[text], found[text].tobytes()) for text in missing]
                    db.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
        return np.stack([found[text] for text in texts])

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._path, timeout=60)


def index_key(case: Case, settings: Settings, embedder: Embedder) -> str:
    digest = hashlib.sha256(
        to_json([INDEX_VERSION, embedder.name, settings.model_dump(include=_INDEX_SETTINGS)]).encode()
    )
    for line in case.lines:
        digest.update(to_json([line.session, line.message()], sort_keys=True).encode())
    return digest.hexdigest()[:24]


@contextmanager
def indexed(
    case: Case, settings: Settings, embedder: Embedder, progress: Progress, *, fresh: bool = False
) -> Iterator[Longthread]:
    """A Longthread that holds this history alone."""
    folder = settings.cache_dir / "eval" / "indexes" / index_key(case, settings, embedder)
    lock = FileLock(folder.with_suffix(".lock"))
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        progress(f"Waiting for the index of {case.name}", 0, 1)
        lock.acquire()
        if fresh and folder.exists():
            shutil.rmtree(folder)
    except OSError as error:
        lock.release()
        raise unusable_cache(settings, error) from None
    try:
        with Longthread(settings=apart(settings, folder), embedder=embedder) as memory:
            _fill(memory, case, progress)
            yield memory
    finally:
        lock.release()


def played(
    case: Case, settings: Settings, embedder: Embedder, progress: Progress, *, fresh: bool = False
) -> Generator[tuple[Longthread, Question], None, None]:
    """Each question, with a Longthread that holds just the messages it may see until the next is taken.

    A history that grows between questions cannot use a cached index, but its vectors are cached all the same.
    """
    if all(case.seen_by(question) == len(case.lines) for question in case.questions):
        with indexed(case, settings, embedder, progress, fresh=fresh) as memory:
            yield from ((memory, question) for question in case.questions)
        return
    with (
        tempfile.TemporaryDirectory(prefix="longthread-eval-") as folder,
        Longthread(settings=apart(settings, Path(folder)), embedder=embedder) as memory,
    ):
        stored = 0
        for seen, questions in itertools.groupby(sorted(case.questions, key=case.seen_by), case.seen_by):
            # The first step is the long one. A bar for each later step would only flicker.
            _fill(memory, Case(case.name, case.lines[:seen]), (lambda *_: None) if stored else progress, stored)
            stored = seen
            yield from ((memory, question) for question in questions)


def for_endpoint(settings: Settings) -> Settings:
    """Settings with a cache of its own for a remote embedder, whose vectors the model's name does not identify."""
    if settings.embedding_base_url is None:
        return settings
    digest = hashlib.sha256(settings.embedding_base_url.rstrip("/").encode()).hexdigest()[:16]
    return settings.model_copy(update={"cache_dir": settings.cache_dir / "eval" / "endpoints" / digest})


def apart(settings: Settings, folder: Path) -> Settings:
    """Settings that keep everything in `folder`, away from the user's own data and servers."""
    return settings.model_copy(update={"data_dir": folder, "database_url": None, "qdrant_url": None})


def unusable_cache(settings: Settings, error: Exception) -> ConfigurationError:
    return ConfigurationError(
        f"Cannot use the cache {settings.cache_dir / 'eval'}: {error}. Set LONGTHREAD_CACHE_DIR to a writable folder."
    )


def _fill(memory: Longthread, case: Case, progress: Progress, stored: int = 0) -> None:
    """Messages have ids and jobs are durable, so an interrupted run is taken up where it stopped."""
    label, total = f"Indexing {case.name}", len(case.lines)
    if memory.status(USER).messages < total:
        for session, group in itertools.groupby(case.lines[stored:], lambda line: line.session):
            try:
                for batch in in_batches([line.message() for line in group], _BATCH):
                    memory.add(USER, session, batch)
            except InvalidInputError as error:
                raise InvalidInputError(f"{case.name}, session {session!r}: {error}") from None

    def watch(status: Status) -> None:
        left = sum(status.backlog.get(kind, 0) for kind in ("index", "embed_user", "embed_rest"))
        progress(label, max(total - left, 0), total)

    status = wait_until_done(lambda: memory.status(USER), watch=watch)
    if status.failed:
        raise UnavailableError(f"Indexing {case.name} failed: {'; '.join(status.errors)}. Run again with --fresh.")
