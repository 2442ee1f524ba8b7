"""Temporary disk space for what must be remembered during an import, so that memory does not grow with the input."""

import marshal
import sqlite3
from collections.abc import Iterator
from itertools import count
from typing import Any


class Scratch:
    """A private SQLite database, which SQLite keeps in its cache while small and deletes on closing."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", isolation_level=None)
        self._db.executescript(
            """
            PRAGMA journal_mode = OFF; PRAGMA cache_size = -8000;
            CREATE TABLE shelved (shelf INTEGER, value BLOB);
            CREATE INDEX by_shelf ON shelved (shelf);
            CREATE TABLE known (key BLOB PRIMARY KEY, value) WITHOUT ROWID;
            BEGIN;
            """
        )
        self._numbers = count(1)
        self.shelved_bytes = 0
        self.taken_bytes = 0

    def close(self) -> None:
        self._db.close()

    def number(self) -> int:
        """A number not given out before, to name a shelf or to keep keys apart."""
        return next(self._numbers)

    def shelve(self, shelf: int, value: Any) -> None:
        packed = marshal.dumps(value)
        self.shelved_bytes += len(packed)
        self._db.execute("INSERT INTO shelved VALUES (?, ?)", (shelf, packed))

    def shelf(self, shelf: int) -> Iterator[Any]:
        """What was put on a shelf, in order."""
        for (packed,) in self._db.execute("SELECT value FROM shelved WHERE shelf = ? ORDER BY rowid", (shelf,)):
            self.taken_bytes += len(packed)
            yield marshal.loads(packed)

    def clear_shelves(self) -> None:
        self._db.execute("DELETE FROM shelved")
        self.shelved_bytes = self.taken_bytes = 0

    def get(self, *key: object) -> Any:
        row = self._db.execute("SELECT value FROM known WHERE key = ?", (ascii(key),)).fetchone()
        return row[0] if row else None

    def put(self, *key: object, value: int | str) -> None:
        self._db.execute("INSERT OR REPLACE INTO known VALUES (?, ?)", (ascii(key), value))

    def first_time(self, *key: object) -> bool:
        return self._db.execute("INSERT OR IGNORE INTO known VALUES (?, 1)", (ascii(key),)).rowcount == 1


class Groups:
    """Sorts interleaved values into groups. Groups come back in order of first appearance."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._keys = scratch.number()
        self._latest: tuple[str | None, int] | None = None

    @property
    def latest(self) -> str | None:
        return self._latest[0] if self._latest else None

    def add(self, key: str | None, value: Any) -> None:
        if self._latest is None or self._latest[0] != key:
            shelf = self._scratch.get("group", self._keys, key)
            if shelf is None:
                shelf = self._scratch.number()
                self._scratch.put("group", self._keys, key, value=shelf)
                self._scratch.shelve(self._keys, (key, shelf))
            self._latest = key, shelf
        self._scratch.shelve(self._latest[1], value)

    def __iter__(self) -> Iterator[tuple[str | None, Iterator[Any]]]:
        for key, shelf in self._scratch.shelf(self._keys):
            yield key, self._scratch.shelf(shelf)
