"""What the proxy asks of the history. The id of a message that it stored holds its origin and its fingerprint."""

import hashlib
import uuid
from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Row, case, func, select

from longthread.records.base import MAX_ID_CHARS
from longthread.store.database import in_batches
from longthread.store.schema import messages, sessions

SENT, REPLY = "proxy-sent-", "proxy-made-"
"""How the ids begin of a message that a client sent, and of one that the upstream model made."""
UNNAMED = "chat-"
"""How the id begins of a session that the client did not name."""
ABANDONED = "~abandoned"

_PRINT_CHARS = 16
_ORIGIN = func.substr(messages.c.id, 1, len(SENT))
_PRINT = func.substr(messages.c.id, len(SENT) + 1, _PRINT_CHARS)


def message_id(origin: str, fingerprint: str) -> str:
    return f"{origin}{fingerprint}-{uuid.uuid4().hex[:12]}"


def unnamed_id() -> str:
    return UNNAMED + uuid.uuid4().hex[:16]


def abandoned_id(session_id: str) -> str:
    """The session that keeps the edited and regenerated turns of another."""
    if len(session_id) + len(ABANDONED) > MAX_ID_CHARS:
        session_id = session_id[:200] + hashlib.blake2b(session_id.encode(), digest_size=8).hexdigest()
    return session_id + ABANDONED


def latest(connection: Connection, session_pk: int, most: int) -> list[Row[Any]]:
    """A session's last messages, oldest first. Only those that the proxy did not store come with a `body`."""
    body = case((_ORIGIN.in_([SENT, REPLY]), None), else_=messages.c.body)
    named = (_ORIGIN.label("origin"), _PRINT.label("fingerprint"), body.label("body"))
    query = select(messages.c.pk, messages.c.seq, messages.c.id, messages.c.role, messages.c.bytes, *named)
    query = query.where(messages.c.session_pk == session_pk).order_by(messages.c.seq.desc()).limit(most)
    rows: list[Any] = list(connection.execute(query))
    return rows[::-1]


def unnamed_with(connection: Connection, user_pk: int, fingerprints: Collection[str], most: int) -> list[Row[Any]]:
    """The user's open, unnamed sessions that hold any of these messages: those with most first, then the latest."""
    found = func.count(_PRINT.distinct())
    query = select(sessions).join(messages).where(sessions.c.user_pk == user_pk, sessions.c.closed_at.is_(None))
    query = query.where(sessions.c.id.startswith(UNNAMED), _PRINT.in_(fingerprints)).group_by(sessions.c.pk)
    return list(connection.execute(query.order_by(found.desc(), sessions.c.last_message_at.desc()).limit(most)))


def take_back(connection: Connection, abandoned: Row[Any], fingerprints: Collection[str]) -> None:
    """Drop abandoned messages that the client has returned to. Nothing was derived from them."""
    gone = 0
    for batch in in_batches(list(fingerprints)):
        gone += connection.execute(
            messages.delete().where(messages.c.session_pk == abandoned.pk, _PRINT.in_(batch))
        ).rowcount
    if gone:
        connection.execute(
            sessions.update().where(sessions.c.pk == abandoned.pk).values(messages=sessions.c.messages - gone)
        )
