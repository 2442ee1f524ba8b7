"""Each history is indexed in a temporary folder. Only its vectors are kept, so that it is embedded once."""

import hashlib
import itertools
import sqlite3
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from longthread.client import wait_until_done
from longthread.errors import UnavailableError
from longthread.evals.cases import Case, Question
from longthread.facade.longthread import Longthread
from longthread.models.embedding import Embedder, Vectors
from longthread.settings import Settings
from longthread.store.database import in_batches

USER = "eval"
"""This is the one user of each index."""

Progress = Callable[[str, int, int], object]
"""It is told what is being done, how much of it is done, and how much there is."""

_BATCH = 1000


class CachedEmbedder:
    """It keeps vectors on disk, under a hash of the model's name, its endpoint and the text."""

    def __init__(self, inner: Embedder, cache_dir: Path, endpoint: str | None = None) -> None:
        self.name, self._inner, self._prefix = inner.name, inner, f"{inner.name}{endpoint or ''}"
        self._path = cache_dir / "eval" / "vectors.sqlite3"
        self._path.parent.mkdir(parents=True, exist_ok=True)

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        if query:
            return self._inner.embed(texts, query=True)
        keys = {text: hashlib.sha256(f"{self._prefix}\0{text}".encode()).digest()[:16] for text in texts}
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
def temporary(settings: Settings, **options: Any) -> Iterator[Longthread]:
    """Open a Longthread away from the user's own data and servers."""
    apart = settings.model_copy(update={"database_url": None, "qdrant_url": None})
    with tempfile.TemporaryDirectory(prefix="longthread-") as at, Longthread(at, settings=apart, **options) as memory:
        yield memory


def played(
    case: Case, settings: Settings, embedder: Embedder, progress: Progress
) -> Generator[tuple[Longthread, Question], None, None]:
    """Yield each question with a Longthread that holds just the messages it may see until the next is taken."""
    with temporary(settings, embedder=embedder) as memory:
        stored = 0
        for seen, questions in itertools.groupby(sorted(case.questions, key=case.seen_by), case.seen_by):
            fill(memory, case, slice(stored, stored := seen), progress)
            yield from ((memory, question) for question in questions)


def fill(memory: Longthread, case: Case, lines: slice = slice(None), progress: Progress = lambda *_: None) -> None:
    for session, group in itertools.groupby(case.lines[lines], lambda line: line.session):
        for batch in in_batches([line.message() for line in group], _BATCH):
            memory.add(USER, session, batch)
    label, jobs = f"Indexing {case.name}", memory.status(USER).pending
    status = wait_until_done(lambda: memory.status(USER), watch=lambda now: progress(label, jobs - now.pending, jobs))
    if status.failed:
        raise UnavailableError(f"Indexing {case.name} failed: {'; '.join(status.errors)}")
