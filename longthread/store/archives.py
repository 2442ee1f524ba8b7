"""The queries that only an archive needs."""

import json
from datetime import datetime

from sqlalchemy import Connection, select

from longthread.records.archives import ArchivedMemory
from longthread.records.memories import Source
from longthread.store.schema import memories, messages, sessions


def session_pks(connection: Connection, user_pk: int) -> list[int]:
    return list(connection.scalars(select(sessions.c.pk).where(sessions.c.user_pk == user_pk).order_by(sessions.c.pk)))


def set_created(connection: Connection, session_pk: int, created_at: datetime) -> None:
    connection.execute(sessions.update().where(sessions.c.pk == session_pk).values(created_at=created_at))


def message_pks(connection: Connection, session_pk: int) -> dict[str, int]:
    query = select(messages.c.id, messages.c.pk).where(messages.c.session_pk == session_pk)
    return {row.id: row.pk for row in connection.execute(query)}


def all_memories(connection: Connection, user_pk: int) -> list[ArchivedMemory]:
    sources = memories.outerjoin(messages).outerjoin(sessions, sessions.c.pk == messages.c.session_pk)
    query = select(memories, messages.c.id.label("message_id"), sessions.c.id.label("session_id")).select_from(sources)
    plain = ("key", "kind", "origin", "valid_from", "expires_at", "pinned", "applies_when")
    return [
        ArchivedMemory(
            **{name: getattr(row, name) for name in plain},
            value=json.loads(row.value),
            agent_id=row.agent_id or None,
            source=row.message_id and Source(session_id=row.session_id, message_id=row.message_id),
        )
        for row in connection.execute(query.where(memories.c.user_pk == user_pk).order_by(memories.c.pk))
    ]
