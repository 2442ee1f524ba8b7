"""The queries that only an archive needs."""

import json
from collections.abc import Collection

from sqlalchemy import Connection, select

from longthread.records.archives import ArchivedMemory
from longthread.records.memories import Source
from longthread.store.schema import memories, messages, sessions


def session_pks(connection: Connection, user_pk: int) -> list[int]:
    return list(connection.scalars(select(sessions.c.pk).where(sessions.c.user_pk == user_pk).order_by(sessions.c.pk)))


def message_pk(connection: Connection, user_pk: int, source: Source) -> int | None:
    place = (sessions.c.user_pk == user_pk, sessions.c.id == source.session_id, messages.c.id == source.message_id)
    pk: int | None = connection.scalar(select(messages.c.pk).join(sessions).where(*place))
    return pk


def has_memories(connection: Connection, user_pk: int) -> bool:
    return connection.scalar(select(memories.c.pk).where(memories.c.user_pk == user_pk).limit(1)) is not None


def all_memories(connection: Connection, user_pk: int, keys: Collection[str] | None = None) -> list[ArchivedMemory]:
    sources = memories.outerjoin(messages).outerjoin(sessions, sessions.c.pk == messages.c.session_pk)
    query = select(memories, messages.c.id.label("message_id"), sessions.c.id.label("session_id")).select_from(sources)
    query = query if keys is None else query.where(memories.c.key.in_(keys))
    plain = ("key", "kind", "origin", "valid_from", "expires_at", "pinned", "applies_when", "metadata", "status")
    return [
        ArchivedMemory(
            **{name: getattr(row, name) for name in plain},
            value=json.loads(row.value),
            agent_id=row.agent_id or None,
            project=row.project or None,
            source=row.message_id and Source(session_id=row.session_id, message_id=row.message_id),
        )
        for row in connection.execute(query.where(memories.c.user_pk == user_pk).order_by(memories.c.pk))
    ]
