"""Temporary disk space for what must be remembered during an import, so that memory does not grow with the input."""

import json
import pickle
import sqlite3
from collections.abc import Iterator
from itertools import count
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Scratch:
    """A private SQLite database, which SQLite keeps in its cache while small and deletes on closing."""

    def __init__(self) -> None:
        self.db = sqlite3.connect("", isolation_level=None)
        self.db.executescript(
            """
            PRAGMA journal_mode = OFF; PRAGMA cache_size = -8000;
            CREATE TABLE spooled (spool INTEGER, key TEXT, value BLOB);
            CREATE INDEX by_spool ON spooled (spool, key);
            CREATE TABLE known (key BLOB PRIMARY KEY, value) WITHOUT ROWID;
            BEGIN;
            """
        )
        self.numbers = count(1)

    def clear_spools(self) -> None:
        self.db.execute("DELETE FROM spooled")

    def get(self, *key: object) -> Any:
        row = self.db.execute("SELECT value FROM known WHERE key = ?", (ascii(key),)).fetchone()
        return row[0] if row else None

    def first_time(self, *key: object, value: str = "") -> bool:
        """Remember a key with a value. False if it was known already."""
        return self.db.execute("INSERT OR IGNORE INTO known VALUES (?, ?)", (ascii(key), value)).rowcount == 1


class Spool(Generic[T]):
    """A list that waits on disk. Values that are given keys are sorted into a list for each key."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._number = next(scratch.numbers)
        self.last_key: str | None = None

    def append(self, value: T, key: str | None = None) -> None:
        packed, self.last_key = pickle.dumps(value), key
        self._scratch.db.execute("INSERT INTO spooled VALUES (?, ?, ?)", (self._number, json.dumps(key), packed))

    def values(self, key: str | None = None) -> Iterator[T]:
        query = "SELECT value FROM spooled WHERE spool = ? AND key = ? ORDER BY rowid"
        for (packed,) in self._scratch.db.execute(query, (self._number, json.dumps(key))):
            yield pickle.loads(packed)

    def groups(self) -> Iterator[tuple[str | None, Iterator[T]]]:
        """Each key with its values, in order of first appearance."""
        query = "SELECT key FROM spooled WHERE spool = ? GROUP BY key ORDER BY min(rowid)"
        for (key,) in self._scratch.db.execute(query, (self._number,)):
            yield json.loads(key), self.values(json.loads(key))
