"""The inspector's queries. They only read, and each returns a bounded number of rows."""

import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, func, or_, select, union

from longthread.records.context import Candidate
from longthread.records.inspection import Entity, Task
from longthread.store.schema import chunks, memories, mentions, messages, sessions, states, summaries

_OPENING_TURNS = 8

_SUMMARY = (
    select(summaries.c.text)
    .where(summaries.c.session_pk == sessions.c.pk, summaries.c.scope == "session")
    .limit(1)
    .scalar_subquery()
)
_OPENING = (
    select(chunks.c.pk)
    .select_from(chunks.join(messages))
    .where(messages.c.session_pk == sessions.c.pk, messages.c.seq <= _OPENING_TURNS)
    .where(messages.c.role == "user", ~messages.c.machine_written)
    .order_by(messages.c.seq, chunks.c.pk)
    .limit(1)
    .scalar_subquery()
)


def previews(
    connection: Connection, user_pk: int | None, containing: str, project: str | None, offset: int, limit: int
) -> tuple[Sequence[Row[Any]], int]:
    """A page of sessions, the most recently active first, and how many there are.

    Each row also has the session's `summary`, and the key of its `opening` chunk.
    """
    chosen = [sessions.c.user_pk == user_pk, *([] if project is None else [sessions.c.project == project])]
    if containing:
        chosen.append(or_(*(name.icontains(containing, autoescape=True) for name in (sessions.c.id, sessions.c.title))))
    order = func.coalesce(sessions.c.last_message_at, sessions.c.created_at).desc(), sessions.c.pk.desc()
    pks = list(connection.scalars(select(sessions.c.pk).where(*chosen).order_by(*order).offset(offset).limit(limit)))
    query = select(sessions, _SUMMARY.label("summary"), _OPENING.label("opening")).where(sessions.c.pk.in_(pks))
    return connection.execute(query.order_by(*order)).all(), connection.scalar(select(func.count()).where(*chosen)) or 0


def titles(connection: Connection, user_pk: int | None, ids: Sequence[str]) -> Sequence[Row[Any, Any, Any]]:
    """The `id`, the `title` and the key of the `opening` chunk of each session."""
    query = select(sessions.c.id, sessions.c.title, _OPENING.label("opening")).where(sessions.c.user_pk == user_pk)
    return connection.execute(query.where(sessions.c.id.in_(ids))).all()


def history_tokens(connection: Connection, user_pk: int | None) -> int:
    return int(connection.scalar(select(func.sum(chunks.c.tokens)).where(chunks.c.user_pk == user_pk)) or 0)


def chunk_keys_at(connection: Connection, user_pk: int | None, place: Candidate) -> Sequence[int]:
    query = select(chunks.c.pk).select_from(chunks.join(messages)).where(messages.c.session_pk == sessions.c.pk)
    query = query.where(sessions.c.user_pk == user_pk, sessions.c.id == place.session_id)
    return connection.scalars(query.where(messages.c.id == place.message_id, chunks.c.start == place.start)).all()


def seqs_before(connection: Connection, session_pk: int, seq: int, limit: int) -> list[int]:
    """Deleting leaves gaps, so a page cannot be worked out by subtraction."""
    query = select(messages.c.seq).where(messages.c.session_pk == session_pk, messages.c.seq < seq)
    return sorted(connection.scalars(query.order_by(messages.c.seq.desc()).limit(limit)))


def seqs_after(connection: Connection, session_pk: int, seq: int, limit: int) -> list[int]:
    query = select(messages.c.seq).where(messages.c.session_pk == session_pk, messages.c.seq > seq)
    return list(connection.scalars(query.order_by(messages.c.seq).limit(limit)))


def count_outside(connection: Connection, session_pk: int, first_seq: int, last_seq: int) -> tuple[int, int]:
    sides = func.count().filter(messages.c.seq < first_seq), func.count().filter(messages.c.seq > last_seq)
    earlier, later = connection.execute(select(*sides).where(messages.c.session_pk == session_pk)).one()
    return earlier, later


def commonest_entities(connection: Connection, user_pk: int | None, containing: str, limit: int) -> list[Entity]:
    """One pass over the user's part of the mentions' primary key."""
    query = select(mentions.c.entity, func.count()).where(mentions.c.user_pk == user_pk).group_by(mentions.c.entity)
    if containing:
        query = query.where(mentions.c.entity.contains(containing, autoescape=True))
    rows = connection.execute(query.order_by(func.count().desc(), mentions.c.entity).limit(limit))
    return [Entity(name=name, mentions=count) for name, count in rows]


def count_mentions(connection: Connection, user_pk: int | None, entity: str) -> int:
    query = select(func.count()).where(mentions.c.user_pk == user_pk, mentions.c.entity == entity)
    return connection.scalar(query) or 0


def latest_mentions(connection: Connection, user_pk: int | None, entity: str, limit: int) -> list[int]:
    """By when they were said, which for an import is not the order in which they were stored."""
    query = select(chunks.c.pk).select_from(mentions.join(chunks, mentions.c.chunk_pk == chunks.c.pk).join(messages))
    query = query.where(mentions.c.user_pk == user_pk, mentions.c.entity == entity)
    order = messages.c.created_at.desc(), messages.c.session_pk.desc(), messages.c.seq.desc(), chunks.c.pk.desc()
    return list(connection.scalars(query.order_by(*order).limit(limit)))


def texts_mentioning(
    connection: Connection, user_pk: int | None, entities: Sequence[str]
) -> list[tuple[str, int, str]]:
    """Each entity with the key and the text of the first chunk that mentions it, and of the last."""
    pk = mentions.c.chunk_pk
    query = select(mentions.c.entity, func.min(pk).label("first"), func.max(pk).label("last"))
    ends = query.where(mentions.c.user_pk == user_pk, mentions.c.entity.in_(entities)).group_by(mentions.c.entity)
    found = ends.subquery()
    texts = select(found.c.entity, chunks.c.pk, chunks.c.text).join(
        chunks, chunks.c.pk.in_([found.c.first, found.c.last])
    )
    return [(entity, pk, text) for entity, pk, text in connection.execute(texts)]


def entities_beside(connection: Connection, entity: str, chunk_pks: Sequence[int], limit: int) -> list[Entity]:
    query = select(mentions.c.entity, func.count()).where(mentions.c.chunk_pk.in_(chunk_pks))
    query = query.where(mentions.c.entity != entity).group_by(mentions.c.entity)
    rows = connection.execute(query.order_by(func.count().desc(), mentions.c.entity).limit(limit))
    return [Entity(name=name, mentions=count) for name, count in rows]


def latest_tasks(connection: Connection, user_pk: int | None, limit: int) -> list[Task]:
    latest = (
        select(states.c.session_pk, states.c.agent_id, func.max(states.c.version).label("version"))
        .join(sessions)
        .where(sessions.c.user_pk == user_pk)
        .group_by(states.c.session_pk, states.c.agent_id)
        .subquery()
    )
    query = select(states, sessions.c.id, sessions.c.project).select_from(states.join(sessions))
    query = query.where(*(states.c[column.name] == column for column in latest.c))
    return [
        Task(
            session_id=row.id,
            project=row.project or None,
            agent_id=row.agent_id or None,
            version=row.version,
            goal=json.loads(row.fields).get("goal"),
            updated_at=row.updated_at,
        )
        for row in connection.execute(query.order_by(states.c.updated_at.desc(), states.c.pk.desc()).limit(limit))
    ]


def agent_ids(connection: Connection, user_pk: int | None, limit: int) -> list[str]:
    both = union(
        select(memories.c.agent_id).where(memories.c.user_pk == user_pk, memories.c.agent_id != ""),
        select(states.c.agent_id).join(sessions).where(sessions.c.user_pk == user_pk, states.c.agent_id != ""),
    )
    return list(connection.scalars(both.order_by("agent_id").limit(limit)))
