"""An embedder that keeps its vectors on disk, so that a data set is embedded only once."""

import hashlib
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from longthread.models.embedding import Embedder, Vectors


class CachedEmbedder:
    """Queries are never cached: their cost is part of the latency that is measured."""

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
