"""The inspector's queries. They only read."""

import json
from collections import Counter
from collections.abc import Sequence

from sqlalchemy import Connection, Row, func, select

from longthread.records.inspection import Task
from longthread.store.schema import chunks, memories, mentions, messages, sessions, states

_MOST_NAMES = 600
_SAID = mentions.join(chunks, mentions.c.chunk_pk == chunks.c.pk).join(messages)
_SAID = _SAID.join(sessions, sessions.c.pk == messages.c.session_pk)


def history_tokens(connection: Connection, user_pk: int | None) -> int:
    return int(connection.scalar(select(func.sum(chunks.c.tokens)).where(chunks.c.user_pk == user_pk)) or 0)


def mention_counts(connection: Connection, user_pk: int | None, project: str | None, containing: str) -> Counter[str]:
    """The commonest names in all that the project sees."""
    query = select(mentions.c.entity, func.count()).where(mentions.c.entity.contains(containing, autoescape=True))
    query = query if project is None else query.select_from(_SAID).where(sessions.c.project.in_(["", project]))
    query = query.where(mentions.c.user_pk == user_pk)
    query = query.group_by(mentions.c.entity).order_by(func.count().desc(), mentions.c.entity)
    return Counter(dict(connection.execute(query.limit(_MOST_NAMES)).all()))


def latest_mentions(connection: Connection, user_pk: int | None, project: str | None, entity: str) -> Sequence[int]:
    """Return the keys of the chunks that mention an entity, the last said first, whenever they were stored."""
    query = select(chunks.c.pk).select_from(_SAID).where(mentions.c.user_pk == user_pk, mentions.c.entity == entity)
    query = query if project is None else query.where(sessions.c.project.in_(["", project]))
    return connection.scalars(query.order_by(messages.c.created_at.desc(), chunks.c.pk.desc())).all()


def end_mentions(connection: Connection, user_pk: int | None, entities: Sequence[str]) -> Sequence[Row[str, int, int]]:
    """Each entity with the keys of the first chunk that mentions it and of the last."""
    query = select(mentions.c.entity, func.min(mentions.c.chunk_pk), func.max(mentions.c.chunk_pk))
    query = query.where(mentions.c.user_pk == user_pk, mentions.c.entity.in_(entities))
    return connection.execute(query.group_by(mentions.c.entity)).all()


def latest_tasks(connection: Connection, user_pk: int | None, project: str | None, limit: int) -> list[Task]:
    latest = (
        select(states.c.session_pk, states.c.agent_id, func.max(states.c.version).label("version"))
        .join(sessions)
        .where(sessions.c.user_pk == user_pk, *([] if project is None else [sessions.c.project == project]))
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
            goal=json.loads(row.fields).get("goal") or "",
            updated_at=row.updated_at,
        )
        for row in connection.execute(query.order_by(states.c.updated_at.desc(), states.c.pk.desc()).limit(limit))
    ]


def agent_ids(connection: Connection, user_pk: int | None, limit: int) -> list[str]:
    query = select(memories.c.agent_id).where(memories.c.user_pk == user_pk, memories.c.agent_id != "")
    return list(connection.scalars(query.distinct().order_by(memories.c.agent_id).limit(limit)))
