"""The values that are read from a file, where they wait on disk, and how to look into them whatever their shape."""

import json
import pickle
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, Generic, TypeVar

from longthread.errors import InvalidInputError
from longthread.records.base import MAX_NESTING

Json = dict[str, Any]
T = TypeVar("T")

TOO_DEEP = f"is nested more than {MAX_NESTING} levels deep"


@dataclass(frozen=True)
class Entry:
    """A value of the file, or with `fault` the reason why the one on this line could not be parsed."""

    value: Any
    line: int
    array: int = 0
    """The number of the top-level array that it is an item of, or 0."""
    fault: str | None = None


def entries_of(value: object, line: int) -> Iterator[Entry]:
    return (Entry(item, line) for item in (value if isinstance(value, list) else ()))


def sample_of(value: object) -> list[Json]:
    """Return the objects among the first few items of a list, to recognise a format by."""
    return [item for item in map(as_record, value[:20]) if isinstance(item, dict)] if isinstance(value, list) else []


def as_record(value: Any) -> Any:
    """A list that stands for a conversation is given the shape of one."""
    return {"messages": value} if isinstance(value, list) else value


def object_in(entry: Entry) -> Json:
    """Return the entry's value, if it was parsed and is an object."""
    if entry.fault:
        raise InvalidInputError(entry.fault)
    if not isinstance(entry.value, dict):
        raise InvalidInputError(f"expected an object, found {str(entry.value)[:40]!r}")
    return entry.value


def id_text(value: object) -> str | None:
    return str(value).strip() or None if isinstance(value, str | int) and not isinstance(value, bool) else None


def first_of(record: Json, *keys: str) -> Any:
    """Return the first of these fields that has a value."""
    return next((record[key] for key in keys if record.get(key) not in (None, "")), None)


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
        """Remember a key with a value. Return False if it was known already."""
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
        """Yield each key with its values, in order of first appearance."""
        query = "SELECT key FROM spooled WHERE spool = ? GROUP BY key ORDER BY min(rowid)"
        for (key,) in self._scratch.db.execute(query, (self._number,)):
            yield json.loads(key), self.values(json.loads(key))
