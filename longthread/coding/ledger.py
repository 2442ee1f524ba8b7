"""What the hooks have stored and have shown. It holds ids and hashes, and none of a conversation's text."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from longthread.coding.events import Mark
from longthread.coding.folder import digest

_TABLES = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS sessions (key PRIMARY KEY, project, stored_as, compacted_at, last_mark);
CREATE TABLE IF NOT EXISTS sent (key PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS stand_ins (session, message_id, kind, length, hash, PRIMARY KEY (session, message_id));
CREATE TABLE IF NOT EXISTS own_calls (session, call_id, PRIMARY KEY (session, call_id)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS given (session, key, PRIMARY KEY (session, key)) WITHOUT ROWID;
"""


class Place(NamedTuple):
    project: str
    stored_as: str | None
    """The id of the session in the store, once it has a message."""
    compacted_at: float | None
    last_mark: str | None
    """Of the latest event that was stored."""


class Ledger:
    """Sessions are named by the agent's own id."""

    def __init__(self, file: Path) -> None:
        self._file = file
        with closing(sqlite3.connect(file, timeout=30)) as connection:
            connection.executescript(_TABLES)

    def place(self, session: str, project: str) -> Place:
        """A session stays in the project in which it was first seen."""
        query = "SELECT project, stored_as, compacted_at, last_mark FROM sessions WHERE key = ?"
        while not (rows := self._read(query, digest(session))):
            self._write("INSERT OR IGNORE INTO sessions (key, project) VALUES (?, ?)", [(digest(session), project)])
        return Place(*rows[0])

    def note_stored_as(self, session: str, stored_as: str) -> None:
        self._write("UPDATE sessions SET stored_as = ? WHERE key = ?", [(stored_as, digest(session))])

    def note_last_mark(self, session: str, mark: str) -> None:
        self._write("UPDATE sessions SET last_mark = ? WHERE key = ?", [(mark, digest(session))])

    def note_compaction(self, session: str, when: float) -> None:
        self._write("UPDATE sessions SET compacted_at = ? WHERE key = ?", [(when, digest(session))])

    def sent_among(self, keys: list[str]) -> set[str]:
        """A message that was sent is never sent again, so one that the user erases stays erased."""
        return {key for (key,) in self._read(f"SELECT key FROM sent WHERE key IN ({','.join('?' * len(keys))})", *keys)}

    def note_sent(self, keys: Iterable[str]) -> None:
        self._write("INSERT OR IGNORE INTO sent VALUES (?)", [(key,) for key in keys])

    def stand_ins(self, session: str) -> dict[str, Mark]:
        """By message id, oldest first."""
        query = "SELECT message_id, kind, length, hash FROM stand_ins WHERE session = ? ORDER BY rowid"
        return {message_id: Mark(*rest) for message_id, *rest in self._read(query, digest(session))}

    def note_stand_ins(self, session: str, marks: dict[str, Mark]) -> None:
        rows = [(digest(session), message_id, *mark) for message_id, mark in marks.items()]
        self._write("INSERT OR IGNORE INTO stand_ins VALUES (?, ?, ?, ?, ?)", rows)

    def drop_stand_in(self, session: str, message_id: str) -> None:
        self._write("DELETE FROM stand_ins WHERE session = ? AND message_id = ?", [(digest(session), message_id)])

    def own_calls(self, session: str) -> set[str]:
        return {call for (call,) in self._read("SELECT call_id FROM own_calls WHERE session = ?", digest(session))}

    def note_own_calls(self, session: str, calls: Iterable[str]) -> None:
        self._write("INSERT OR IGNORE INTO own_calls VALUES (?, ?)", [(digest(session), call) for call in calls])

    def given(self, session: str) -> set[str]:
        return {key for (key,) in self._read("SELECT key FROM given WHERE session = ?", digest(session))}

    def note_given(self, session: str, keys: Iterable[str]) -> None:
        self._write("INSERT OR IGNORE INTO given VALUES (?, ?)", [(digest(session), key) for key in keys])

    def clear_given(self, session: str) -> None:
        self._write("DELETE FROM given WHERE session = ?", [(digest(session),)])

    def _read(self, query: str, *values: object) -> list[Any]:
        with closing(sqlite3.connect(self._file, timeout=30)) as connection:
            return connection.execute(query, values).fetchall()

    def _write(self, statement: str, rows: list[Any]) -> None:
        if rows:
            with closing(sqlite3.connect(self._file, timeout=30)) as connection, connection:
                connection.executemany(statement, rows)
