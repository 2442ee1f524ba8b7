"""Which project each session and memory belongs to. In a column, no project is the empty text."""

from sqlalchemy import Connection, bindparam, func, select

from longthread.records.sessions import Project
from longthread.store.schema import memories, sessions

_SESSIONS = select(sessions.c.pk).where(sessions.c.user_pk == bindparam("user"))
_IS_VISIBLE = sessions.c.project.in_(["", bindparam("project")])
_VISIBLE_SESSIONS = _SESSIONS.where(_IS_VISIBLE)
_ONE_INVISIBLE = _SESSIONS.where(~_IS_VISIBLE).limit(1)


def visible_sessions(connection: Connection, user_pk: int, project: str | None) -> frozenset[int] | None:
    """Those of this project and of none. None if that is all of them."""
    values = {"user": user_pk, "project": project}
    if project is None or connection.scalar(_ONE_INVISIBLE, values) is None:
        return None
    return frozenset(connection.scalars(_VISIBLE_SESSIONS, values).all())


def listing(connection: Connection, user_pk: int | None) -> list[Project]:
    """The most recently active first, and then those that have only memories."""
    totals = select(
        sessions.c.project, func.count(), func.sum(sessions.c.messages), func.max(sessions.c.last_message_at)
    )
    theirs = (sessions.c.user_pk == user_pk, sessions.c.project != "", sessions.c.abandoned_from.is_(None))
    talk = {name: rest for name, *rest in connection.execute(totals.where(*theirs).group_by(sessions.c.project))}
    keys = select(memories.c.project, func.count(memories.c.key.distinct())).group_by(memories.c.project)
    held = dict(connection.execute(keys.where(memories.c.user_pk == user_pk, memories.c.project != "")).all())
    found = []
    for name in sorted(talk.keys() | held.keys()):
        count, messages, last = talk.get(name, (0, 0, None))
        found.append(
            Project(id=name, sessions=count, messages=messages, memories=held.get(name, 0), last_message_at=last)
        )
    return sorted(found, key=lambda each: -each.last_message_at.timestamp() if each.last_message_at else float("inf"))
