"""Deletes rows, and notes in the same transaction which points must follow. Foreign keys take most of what derives."""

import json
import uuid
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, exists, select

from longthread.records.base import to_json
from longthread.records.state import StateFields, StateVersion
from longthread.store import graph
from longthread.store.database import mark_for_rewrite, meta_starting, set_meta
from longthread.store.prepared import among
from longthread.store.schema import chunks, messages, meta, sessions, speakers, states, summaries, users

_NOTE = "erase:"


@dataclass(frozen=True)
class PendingSweep:
    """Points that are still to leave the index: those listed, or else all of the session or the user."""

    user_pk: int
    session_pk: int | None = None
    points: Sequence[int] | None = None
    erased: bool = True
    """False if the text only moved to another session. The database's files need no cleaning then."""


def put_note(connection: Connection, note: PendingSweep) -> str:
    key = _NOTE + uuid.uuid4().hex
    connection.execute(meta.insert(), {"key": key, "value": to_json(vars(note))})
    if note.erased:
        mark_for_rewrite(connection, key)
    return key


def notes(connection: Connection, keys: Collection[str] | None = None) -> dict[str, PendingSweep]:
    found = meta_starting(connection, _NOTE)
    stored = {key: json.loads(value) for key, value in found.items() if keys is None or key in keys}
    return {
        k: PendingSweep(n["user_pk"], n["session_pk"], n["points"], n.get("erased", True)) for k, n in stored.items()
    }


def drop_notes(connection: Connection, keys: Collection[str]) -> None:
    for key in keys:
        set_meta(connection, key, None)


def _of_messages(session_pk: int, seqs: Collection[int] | None) -> list[ColumnElement[bool]]:
    return [messages.c.session_pk == session_pk, *([] if seqs is None else [messages.c.seq.in_(seqs)])]


def message_pks(connection: Connection, session_pk: int, seqs: Collection[int] | None = None) -> list[int]:
    return list(connection.scalars(select(messages.c.pk).where(*_of_messages(session_pk, seqs))))


def seqs_by_session(connection: Connection, pks: Collection[int]) -> dict[int, list[int]]:
    found = defaultdict(list)
    query = select(messages.c.session_pk, messages.c.seq).where(among(messages.c.pk, "pks"))
    for session_pk, seq in connection.execute(query, {"pks": pks}) if pks else ():
        found[session_pk].append(seq)
    return found


def chunk_points(connection: Connection, session_pk: int, seqs: Collection[int]) -> list[int]:
    return list(connection.scalars(select(chunks.c.pk).join(messages).where(*_of_messages(session_pk, seqs))))


def delete_user(connection: Connection, user_pk: int) -> None:
    connection.execute(users.delete().where(users.c.pk == user_pk))


def delete_session(connection: Connection, session_pk: int) -> None:
    connection.execute(sessions.delete().where(sessions.c.pk == session_pk))


def delete_messages(connection: Connection, session_pk: int, seqs: Collection[int]) -> None:
    """The session's totals, speakers and nicknames become those of the messages that remain, which keep their seq."""
    doomed = select(messages.c.role, messages.c.speaker, messages.c.bytes).where(*_of_messages(session_pk, seqs))
    rows = connection.execute(doomed).all()
    connection.execute(messages.delete().where(*_of_messages(session_pk, seqs)))
    remaining = _of_messages(session_pk, None)
    last = select(messages.c.created_at).where(*remaining).order_by(messages.c.seq.desc()).limit(1)
    totals = {
        f"{role}_bytes": sessions.c[f"{role}_bytes"] - sum(row.bytes for row in rows if row.role == role)
        for role in ("user", "assistant")
    }
    change = sessions.update().where(sessions.c.pk == session_pk)
    connection.execute(
        change.values(messages=sessions.c.messages - len(rows), last_message_at=connection.scalar(last), **totals)
    )
    speaks = exists().where(
        *remaining, messages.c.speaker == speakers.c.name, messages.c.role.in_(["user", "assistant"])
    )
    named = (speakers.c.session_pk == session_pk, speakers.c.name.in_({row.speaker for row in rows}))
    if connection.execute(speakers.delete().where(*named, ~speaks)).rowcount:
        graph.drop_nicknames_of_the_absent(connection, session_pk)


def delete_summaries(connection: Connection, session_pk: int, first_seq: int) -> bool:
    """Drop the summaries that cover this message or a later one. Return True if there were any."""
    later = (summaries.c.session_pk == session_pk, summaries.c.last_seq >= first_seq)
    return connection.execute(summaries.delete().where(*later)).rowcount > 0


def delete_user_summary(connection: Connection, user_pk: int) -> bool:
    whole = (summaries.c.user_pk == user_pk, summaries.c.scope == "user")
    return connection.execute(summaries.delete().where(*whole)).rowcount > 0


def overwrite_states(connection: Connection, session_pk: int, versions: Sequence[StateVersion]) -> None:
    for each in versions:
        which = (states.c.session_pk == session_pk, states.c.agent_id == (each.agent_id or ""))
        change = states.update().where(*which, states.c.version == each.version)
        connection.execute(change, {"fields": to_json(each.model_dump(include=set(StateFields.model_fields)))})


def stored_before(connection: Connection, moment: datetime, most: int) -> list[Row[Any]]:
    """Some messages stored before `moment`. Keys rise with the time of storing, so only the oldest rows are read."""
    columns = (sessions.c.user_pk, messages.c.session_pk, messages.c.seq, messages.c.stored_at)
    rows = connection.execute(select(*columns).join(sessions).order_by(messages.c.pk).limit(most))
    return [row for row in rows if row.stored_at < moment]
