"""What the hooks have stored and have shown. It holds ids and hashes, and none of a conversation's text."""

import json
import sqlite3
import threading
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from longthread.importer.projects import digest

_TABLES = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS sessions (key PRIMARY KEY, project, stored_as, compacted_at);
CREATE TABLE IF NOT EXISTS progress (session PRIMARY KEY, value);
CREATE TABLE IF NOT EXISTS sent (key PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS given (session, key, PRIMARY KEY (session, key)) WITHOUT ROWID;
"""


class Place(NamedTuple):
    project: str
    stored_as: str | None
    """The id of the session in the store, once it has a message."""
    compacted_at: float | None


@dataclass
class Progress:
    """How far a session has been stored."""

    offset: int = 0
    """The next reading of the transcript starts at this byte, where a message begins."""
    check: str = ""
    """A hash of the line at the offset, by which a rewritten transcript is noticed."""
    lines: int = 0
    position: int = 0
    """How many lines, and how many numbered messages, stand before the offset."""
    matched: int = 0
    """The line of the last message for which an event has come."""
    last_event: str = ""
    last_mark: str = ""
    """The file name of the last event that was dealt with, and a hash of the last such message."""
    early: list[Any] = field(default_factory=list)
    """The marks of the messages that were stored from events, and that the transcript may yet bring."""


class HookState(threading.local):
    """Sessions are named by the agent's own id. Each thread has its own connection."""

    def __init__(self, file: Path) -> None:
        self._db = sqlite3.connect(file, timeout=30)
        self._db.executescript(_TABLES)

    def place(self, session: str, project: str) -> Place:
        """A session stays in the project in which it was first seen."""
        query = "SELECT project, stored_as, compacted_at FROM sessions WHERE key = ?"
        while not (row := self._db.execute(query, [digest(session)]).fetchone()):
            with self._db as db:
                db.execute("INSERT OR IGNORE INTO sessions (key, project) VALUES (?, ?)", [digest(session), project])
        return Place(*row)

    def note_compaction(self, session: str, when: float) -> None:
        with self._db as db:
            db.execute("UPDATE sessions SET compacted_at = ? WHERE key = ?", [when, digest(session)])

    def progress(self, session: str) -> Progress:
        row = self._db.execute("SELECT value FROM progress WHERE session = ?", [digest(session)]).fetchone()
        return Progress(**json.loads(row[0])) if row else Progress()

    def was_sent(self, key: str) -> bool:
        """A message that was sent is never sent again, so one that the user erases stays erased."""
        return self._db.execute("SELECT 1 FROM sent WHERE key = ?", [key]).fetchone() is not None

    def save(self, session: str, stored_as: str | None, progress: Progress, sent: set[str]) -> None:
        """Record a capture, all at once. After a crash before this, the store takes the repeats as duplicates."""
        key = digest(session)
        with self._db as db:
            db.execute("UPDATE sessions SET stored_as = ? WHERE key = ?", [stored_as, key])
            db.execute("REPLACE INTO progress VALUES (?, ?)", [key, json.dumps(asdict(progress))])
            db.executemany("INSERT OR IGNORE INTO sent VALUES (?)", ([each] for each in sent))

    def given(self, session: str) -> list[str]:
        return [key for (key,) in self._db.execute("SELECT key FROM given WHERE session = ?", [digest(session)])]

    def note_given(self, session: str, keys: Iterable[str]) -> None:
        with self._db as db:
            db.executemany("INSERT OR IGNORE INTO given VALUES (?, ?)", ([digest(session), key] for key in keys))

    def clear_given(self, session: str) -> None:
        with self._db as db:
            db.execute("DELETE FROM given WHERE session = ?", [digest(session)])
