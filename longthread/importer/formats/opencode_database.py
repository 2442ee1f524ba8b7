"""OpenCode's database, whose rows are given the shape of its export. It is only read, so OpenCode may be running."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from longthread.errors import InvalidInputError
from longthread.importer.entries import Entry
from longthread.importer.formats.opencode import conversation_of
from longthread.importer.limits import UnknownShapeError, UnreadableError
from longthread.importer.readers import Conversation, FileImport

_SESSIONS = "SELECT id, title, directory, parent_id, revert, time_created FROM session ORDER BY time_created, id"
_MESSAGES = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
_PARTS = "SELECT data FROM part WHERE message_id = ? ORDER BY id"
_NEWER_MESSAGES = "SELECT 1 FROM session_message WHERE session_id = ? AND type = 'user'"


@contextmanager
def open_database(path: Path | None, file: FileImport) -> Iterator[Iterator[Conversation]]:
    if path is None:
        raise UnknownShapeError("is a database, which is read only where it lies on disk")
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
            if not tables >= {"session", "message", "part"}:
                raise UnknownShapeError("is a database, but not OpenCode's")
            yield _conversations(db, file, has_newer="session_message" in tables)
    except sqlite3.Error as error:
        raise UnreadableError(f"the database cannot be read ({error})") from None


def _conversations(db: sqlite3.Connection, file: FileImport, *, has_newer: bool) -> Iterator[Conversation]:
    for own, title, directory, parent, revert, created in db.execute(_SESSIONS):
        with file.record(None, f"session {own}"):
            if not db.execute(_MESSAGES, (own,)).fetchone():
                if has_newer and db.execute(_NEWER_MESSAGES, (own,)).fetchone():
                    raise InvalidInputError("it is stored in a form that is not known; try `opencode export`")
                file.skip("empty conversation")
            info = {"id": own, "title": title, "directory": directory, "parentID": parent}
            info |= {"revert": json.loads(revert or "null"), "time": {"created": created}}
            yield conversation_of(info, _messages(db, own), file)


def _messages(db: sqlite3.Connection, session_id: str) -> Iterator[Entry]:
    for own, data in db.execute(_MESSAGES, (session_id,)):
        try:
            parts = [json.loads(part) for (part,) in db.execute(_PARTS, (own,))]
            entry = Entry({"info": json.loads(data) | {"id": own}, "parts": parts}, 0)
        except (ValueError, TypeError, RecursionError) as error:
            entry = Entry(None, 0, fault=f"the row {own} is damaged ({error})")
        yield entry
