"""A user's sessions, their projects, and who speaks in them. In a column, no project is the empty text."""

from collections.abc import Callable, Collection
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, bindparam, exists, func, select

from longthread.records.base import Page
from longthread.records.sessions import Project, Session
from longthread.store.database import insert_new
from longthread.store.paging import page
from longthread.store.prepared import Prepared, among
from longthread.store.schema import memories, messages, sessions, speakers, users

AsRecord = Callable[[Row[Any]], Session]

# Building a statement costs several times more than running it, so those of every request are built once.
_NAMED = select(sessions).where(sessions.c.user_pk == bindparam("user"), sessions.c.id == bindparam("id"))
_SESSION, _LOCKED_SESSION = Prepared(_NAMED), Prepared(_NAMED.with_for_update(key_share=True))
_BYTES = Prepared(
    select(sessions.c.pk, sessions.c.user_bytes, sessions.c.assistant_bytes).where(among(sessions.c.pk, "pks"))
)
_OFFSET = Prepared(
    select(messages.c.utc_offset)
    .join_from(sessions, messages, (messages.c.session_pk == sessions.c.pk) & (messages.c.seq == sessions.c.last_seq))
    .where(sessions.c.user_pk == bindparam("user"))
    .order_by(sessions.c.pk.desc())
    .limit(1)
)
_RECALLABLE = (sessions.c.abandoned_from.is_(None), ~sessions.c.stub)
_SESSIONS = select(sessions.c.pk).where(sessions.c.user_pk == bindparam("user"))
_IS_VISIBLE = sessions.c.project.in_(["", bindparam("project")])
_VISIBLE_SESSIONS = _SESSIONS.where(_IS_VISIBLE)
_ONE_INVISIBLE = _SESSIONS.where(~_IS_VISIBLE).limit(1)
_AS_USER = (messages.c.session_pk == speakers.c.session_pk, messages.c.role == "user", ~messages.c.machine_written)
_NAMED_SPEAKERS = (
    select(speakers.c.name, users.c.id)
    .join_from(speakers, users, users.c.pk == speakers.c.user_pk)
    .where(speakers.c.session_pk == bindparam("session"))
    .where(exists().where(*_AS_USER, messages.c.speaker == speakers.c.name))
    .where(exists().where(*_AS_USER, messages.c.speaker != speakers.c.name))
)
_OPENER = (
    select(messages.c.speaker)
    .where(messages.c.session_pk == bindparam("session"), *_AS_USER[1:])
    .order_by(messages.c.seq)
    .limit(1)
)


def latest_offset(connection: Connection, user_pk: int | None) -> int:
    """Return the seconds east of UTC at which the last message of the newest session was written."""
    return _OFFSET.scalar(connection, user=user_pk) or 0


def find_session(connection: Connection, user_pk: int, session_id: str, *, lock: bool = False) -> Row[Any] | None:
    found: Row[Any] | None = (_LOCKED_SESSION if lock else _SESSION).first(connection, user=user_pk, id=session_id)
    return found


def bytes_by_side(connection: Connection, pks: Collection[int]) -> dict[int, tuple[int, int]]:
    """Return how much the user and the assistant have written in each session."""
    return {pk: (user, assistant) for pk, user, assistant in _BYTES.tuples(connection, pks=pks)}


def ensure_session(connection: Connection, user_pk: int, session_id: str, **columns: object) -> Row[Any]:
    """Return the session's row, created with `columns` if need be, and locked until the commit."""
    while (row := find_session(connection, user_pk, session_id, lock=True)) is None:
        new = {"user_pk": user_pk, "id": session_id, "created_at": datetime.now(UTC), **columns}
        insert_new(connection, sessions, [new])
    return row


def session_by_pk(connection: Connection, session_pk: int, *, lock: bool = False) -> Row[Any] | None:
    query = select(sessions).where(sessions.c.pk == session_pk)
    return connection.execute(query.with_for_update(key_share=True) if lock else query).first()


def of_user(connection: Connection, user_pk: int) -> list[Row[Any]]:
    """Return all of a user's sessions, with abandoned branches and stubs, in the order stored."""
    return list(connection.execute(select(sessions).where(sessions.c.user_pk == user_pk).order_by(sessions.c.pk)))


def recallable(connection: Connection) -> list[Row[Any]]:
    """Return the sessions of all users, but for abandoned branches and stubs."""
    query = select(sessions.c.pk, sessions.c.user_pk).where(*_RECALLABLE)
    return list(connection.execute(query.order_by(sessions.c.pk)))


def update(connection: Connection, session_pk: int, **columns: object) -> None:
    connection.execute(sessions.update().where(sessions.c.pk == session_pk), columns)


def session_before(connection: Connection, session: Row[Any]) -> Row[Any] | None:
    """Return the open session that the same user started just before this one."""
    earlier = select(sessions).where(sessions.c.user_pk == session.user_pk, sessions.c.pk < session.pk)
    earlier = earlier.where(sessions.c.closed_at.is_(None))
    return connection.execute(earlier.order_by(sessions.c.pk.desc()).limit(1)).first()


def latest(
    connection: Connection, user_pk: int, pks: Collection[int] | None, most: int, project: str | None = None
) -> list[Row[Any]]:
    """Return the most recently active of `pks`, or of all sessions. Those of `project` go first."""
    query = select(sessions).where(sessions.c.user_pk == user_pk, sessions.c.last_message_at.is_not(None))
    query = query.where(*_RECALLABLE)
    query = query if pks is None else query.where(among(sessions.c.pk, "pks"))
    query = query.order_by(sessions.c.project != project) if project else query
    query = query.order_by(sessions.c.last_message_at.desc(), sessions.c.pk.desc()).limit(most)
    return list(connection.execute(query, {"pks": pks}))


def list_sessions(
    connection: Connection, user_pk: int | None, limit: int, cursor: str | None, project: str | None, record: AsRecord
) -> Page[Session]:
    query = select(sessions).where(sessions.c.user_pk == user_pk, ~sessions.c.stub)
    query = query if project is None else query.where(sessions.c.project == project)
    return page(connection, query, sessions.c.pk, record, limit, cursor)


def count_messages(connection: Connection, user_pk: int | None) -> int:
    """Count those of one user, or of everyone."""
    query = select(func.sum(sessions.c.messages))
    return int(connection.scalar(query if user_pk is None else query.where(sessions.c.user_pk == user_pk)) or 0)


def session_record(row: Row[Any]) -> Session:
    return Session(**{field: getattr(row, field) for field in Session.model_fields} | {"project": row.project or None})


def visible(connection: Connection, user_pk: int, project: str | None) -> frozenset[int] | None:
    """Return the sessions of this project and of none, or None if that is all of them."""
    values = {"user": user_pk, "project": project}
    if project is None or connection.scalar(_ONE_INVISIBLE, values) is None:
        return None
    return frozenset(connection.scalars(_VISIBLE_SESSIONS, values).all())


def list_projects(connection: Connection, user_pk: int | None) -> list[Project]:
    """Return the most recently active projects first, and then those that have only memories."""
    totals = select(
        sessions.c.project, func.count(), func.sum(sessions.c.messages), func.max(sessions.c.last_message_at)
    )
    theirs = (sessions.c.user_pk == user_pk, sessions.c.project != "", *_RECALLABLE)
    talk = {name: rest for name, *rest in connection.execute(totals.where(*theirs).group_by(sessions.c.project))}
    keys = select(memories.c.project, func.count(memories.c.key.distinct())).group_by(memories.c.project)
    held = dict(connection.execute(keys.where(memories.c.user_pk == user_pk, memories.c.project != "")).all())
    found = []
    for name in sorted(talk.keys() | held.keys()):
        count, said, last = talk.get(name, (0, 0, None))
        found.append(Project(id=name, sessions=count, messages=said, memories=held.get(name, 0), last_message_at=last))
    return sorted(found, key=lambda each: -each.last_message_at.timestamp() if each.last_message_at else float("inf"))


def other_speakers(connection: Connection, session_pk: int) -> set[str]:
    """Where several speak in the user's role, those who have a name that is not the user's id.

    A single name that opened the session is the user's, even if some later messages have none.
    """
    found = connection.execute(_NAMED_SPEAKERS, {"session": session_pk}).all()
    names = {name for name, user_id in found if name.casefold() not in ("user", user_id.casefold())}
    if len(found) == len(names) == 1 and connection.scalar(_OPENER, {"session": session_pk}) in names:
        return set()
    return names
