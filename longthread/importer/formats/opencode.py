"""OpenCode's sessions, from `opencode export` or from its database. That is only read, so OpenCode may be running."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from longthread.errors import InvalidInputError
from longthread.importer.entries import Entry, Json, entries_of, object_in
from longthread.importer.formats import content, lists
from longthread.importer.limits import UnknownShapeError, UnreadableError
from longthread.importer.readers import Conversation, FileImport, Format, ParsedMessage, per_entry, with_origin
from longthread.importer.redaction import Redactor

_BOOKKEEPING = {"step-start", "step-finish", "snapshot", "patch", "agent", "subtask", "retry", "compaction"}
_SESSIONS = "SELECT id, title, directory, parent_id, revert, time_created FROM session ORDER BY time_created, id"
_MESSAGES = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
_PARTS = "SELECT data FROM part WHERE message_id = ? ORDER BY id"
_NEWER_MESSAGES = "SELECT 1 FROM session_message WHERE session_id = ? AND type = 'user'"


def _claims(export: Json) -> bool:
    if isinstance(export.get("info"), dict) and export.get("messages") == []:
        return "projectID" in export["info"]
    return "info" in export and lists.holds(export.get("messages"), lambda each: {"info", "parts"} <= each.keys())


def _conversations(export: Json, line: int, file: FileImport) -> Iterator[Conversation]:
    yield _conversation(export["info"], entries_of(export["messages"], line), file)


def _conversation(info: Json, messages: Iterable[Entry], file: FileImport) -> Conversation:
    started, drafts = (info.get("time") or {}).get("created"), _drafts(info, messages, file)
    about = {"title": info.get("title"), "directories": [info.get("directory")], "redactor": Redactor()}
    return file.conversation("opencode", info.get("id"), started, drafts, **about)


def _drafts(session: Json, messages: Iterable[Entry], file: FileImport) -> Iterator[ParsedMessage]:
    undone = False
    for position, (entry, following) in enumerate(pairwise(chain(messages, [Entry(None, -1)])), 1):
        with file.record(entry.line or None, f"message {position}"):
            info, parts = object_in(entry)["info"], entry.value["parts"]
            if undone := undone or (bool(session.get("revert")) and session["revert"]["messageID"] == info.get("id")):
                file.skip("message on an abandoned branch")
                file.abandoned.append(str(info.get("id")))
            elif following.line < 0 and _is_being_written(info, parts):
                file.skip("reply that is still being written")
            else:
                time = file.times.parse((info.get("time") or {}).get("created"), entry.line)
                drafts = _from_message(info, parts, file, delegated=bool(session.get("parentID")))
                yield from with_origin(drafts, entry.line, info.get("id"), time, position)


def _is_being_written(info: Json, parts: list[Json]) -> bool:
    steps = [kind for kind in map(content.kind_of, parts) if kind.startswith("step-")]
    return steps[-1:] == ["step-start"] and not info.get("error") and "completed" not in (info.get("time") or {})


def _from_message(info: Json, parts: list[Json], file: FileImport, *, delegated: bool) -> list[ParsedMessage]:
    role = content.role_of(info.get("role"))
    blocks = [block for part in parts for block in _blocks(part, file)]
    if info.get("summary") is True and (recap := content.flatten(blocks, file)).strip():
        return [content.recap_message(recap)]
    return content.of_agent(content.split_blocks(role, blocks, file), file, delegated=delegated)


def _blocks(part: Json, file: FileImport) -> list[Any]:
    kind = content.kind_of(part)
    if part.get("synthetic") or part.get("ignored"):
        file.leave_out("note written by the agent's program")
        return []
    if kind == "tool":
        state = part["state"]
        result = state.get("output", state.get("error"))
        return content.call_with_result(part.get("callID"), part.get("tool"), state.get("input"), result)
    return content.file_names([part], file) if kind == "file" else [] if kind in _BOOKKEEPING else [part]


@contextmanager
def open_database(path: Path | None, file: FileImport) -> Iterator[Iterator[Conversation]]:
    if path is None:
        raise UnknownShapeError("is a database, which is read only where it lies on disk")
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
            if not tables >= {"session", "message", "part"}:
                raise UnknownShapeError("is a database, but not OpenCode's")
            yield _stored_sessions(db, file, has_newer="session_message" in tables)
    except sqlite3.Error as error:
        raise UnreadableError(f"the database cannot be read ({error})") from None


def _stored_sessions(db: sqlite3.Connection, file: FileImport, *, has_newer: bool) -> Iterator[Conversation]:
    for own, title, directory, parent, revert, created in db.execute(_SESSIONS):
        with file.record(None, f"session {own}"):
            if not db.execute(_MESSAGES, (own,)).fetchone():
                if has_newer and db.execute(_NEWER_MESSAGES, (own,)).fetchone():
                    raise InvalidInputError("it is stored in a form that is not known; try `opencode export`")
                file.skip("empty conversation")
            info = {"id": own, "title": title, "directory": directory, "parentID": parent}
            info |= {"revert": json.loads(revert or "null"), "time": {"created": created}}
            yield _conversation(info, _messages(db, own), file)


def _messages(db: sqlite3.Connection, session_id: str) -> Iterator[Entry]:
    for own, data in db.execute(_MESSAGES, (session_id,)):
        try:
            parts = [json.loads(part) for (part,) in db.execute(_PARTS, (own,))]
            entry = Entry({"info": json.loads(data) | {"id": own}, "parts": parts}, 0)
        except (ValueError, TypeError, RecursionError) as error:
            entry = Entry(None, 0, fault=f"the row {own} is damaged ({error})")
        yield entry


FORMAT = Format("opencode", _claims, per_entry(_conversations), may_be_silent=True)
