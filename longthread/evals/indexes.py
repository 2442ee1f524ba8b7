"""Each history is embedded and indexed once, in a folder of the cache that is named after its content."""

import hashlib
import itertools
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from longthread.errors import UnavailableError
from longthread.evals.cases import Case, Question
from longthread.facade.longthread import Longthread
from longthread.models.embedding import Embedder, Vectors
from longthread.records.base import to_json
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

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        if query:
            return self._inner.embed(texts, query=True)
        keys = {text: hashlib.sha256(f"{self.name}\0{text}".encode()).digest()[:16] for text in texts}
        found = {}
        with closing(sqlite3.connect(self._path, timeout=60)) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL)")
            for text, key in keys.items():
                if row := db.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone():
                    found[text] = np.frombuffer(row[0], np.float32)
            if missing := [text for text in keys if text not in found]:
                found.update(zip(missing, self._inner.embed(missing), strict=True))
                rows = [(keys[text], found[text].tobytes()) for text in missing]
                db.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
        return np.stack([found[text] for text in texts])


@contextmanager
def indexed(
    case: Case, settings: Settings, embedder: Embedder, progress: Progress, *, fresh: bool = False
) -> Iterator[Longthread]:
    """Open a Longthread that holds this history alone."""
    made_with = [INDEX_VERSION, embedder.name, settings.model_dump(include=_INDEX_SETTINGS)]
    key = hashlib.sha256(to_json(made_with).encode())
    for line in case.lines:
        key.update(to_json([line.session, line.message()], sort_keys=True).encode())
    folder = settings.cache_dir / "eval" / "indexes" / key.hexdigest()[:24]
    with FileLock(folder.with_suffix(".lock")):
        if fresh and folder.exists():
            shutil.rmtree(folder)
        with Longthread(settings=_apart(settings, folder), embedder=embedder) as memory:
            _fill(memory, case, progress)
            yield memory


@contextmanager
def temporary(settings: Settings, **options: Any) -> Iterator[Longthread]:
    with (
        tempfile.TemporaryDirectory(prefix="longthread-") as folder,
        Longthread(settings=_apart(settings, Path(folder)), **options) as memory,
    ):
        yield memory


def played(
    case: Case, settings: Settings, embedder: Embedder, progress: Progress, *, fresh: bool = False
) -> Generator[tuple[Longthread, Question], None, None]:
    """Yield each question with a Longthread that holds just the messages it may see until the next is taken.

    A history that grows between questions cannot use a cached index, but its vectors are cached all the same.
    """
    if all(case.seen_by(question) == len(case.lines) for question in case.questions):
        with indexed(case, settings, embedder, progress, fresh=fresh) as memory:
            yield from ((memory, question) for question in case.questions)
        return
    with temporary(settings, embedder=embedder) as memory:
        stored = 0
        for seen, questions in itertools.groupby(sorted(case.questions, key=case.seen_by), case.seen_by):
            _fill(memory, Case(case.name, case.lines[:seen]), progress, stored)
            stored = seen
            yield from ((memory, question) for question in questions)


def for_endpoint(settings: Settings) -> Settings:
    """Give a remote embedder a cache of its own, since its model's name does not identify its vectors."""
    if settings.embedding_base_url is None:
        return settings
    digest = hashlib.sha256(settings.embedding_base_url.rstrip("/").encode()).hexdigest()[:16]
    return settings.model_copy(update={"cache_dir": settings.cache_dir / "eval" / "endpoints" / digest})


def _apart(settings: Settings, folder: Path) -> Settings:
    """Return settings that keep everything in `folder`, away from the user's own data and servers."""
    return settings.model_copy(update={"data_dir": folder, "database_url": None, "qdrant_url": None})


def _fill(memory: Longthread, case: Case, progress: Progress, stored: int = 0) -> None:
    """Messages have ids and jobs are durable, so an interrupted run is taken up where it stopped."""
    total = len(case.lines)
    if memory.status(USER).messages < total:
        for session, group in itertools.groupby(case.lines[stored:], lambda line: line.session):
            for batch in in_batches([line.message() for line in group], _BATCH):
                memory.add(USER, session, batch)
    jobs = memory.status(USER).pending
    label = f"Indexing {case.name}"
    status = wait_until_done(lambda: memory.status(USER), watch=lambda now: progress(label, jobs - now.pending, jobs))
    if status.failed:
        raise UnavailableError(f"Indexing {case.name} failed: {'; '.join(status.errors)}. Run again with --fresh.")
