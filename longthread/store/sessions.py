"""Users and their sessions. Every other table is reached through the keys found here."""

from collections.abc import Callable, Collection
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, bindparam, func, select

from longthread.records.base import Page
from longthread.records.sessions import Session
from longthread.store.database import insert_new
from longthread.store.paging import page
from longthread.store.prepared import Prepared, among
from longthread.store.schema import messages, sessions, users

AsRecord = Callable[[Row[Any]], Session]

# Building a statement costs several times more than running it, so those of every request are built once.
_USER = Prepared(select(users.c.pk).where(users.c.tenant == bindparam("tenant"), users.c.id == bindparam("id")))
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


def latest_offset(connection: Connection, user_pk: int | None) -> int:
    """Return the seconds east of UTC at which the last message of the newest session was written."""
    return _OFFSET.scalar(connection, user=user_pk) or 0


def find_user(connection: Connection, tenant: str, user_id: str) -> int | None:
    pk: int | None = _USER.scalar(connection, tenant=tenant, id=user_id)
    return pk


def ensure_user(connection: Connection, tenant: str, user_id: str) -> int:
    while (pk := find_user(connection, tenant, user_id)) is None:
        insert_new(connection, users, [{"tenant": tenant, "id": user_id}])
    return pk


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
    query = select(sessions.c.pk, sessions.c.user_pk).where(sessions.c.abandoned_from.is_(None), ~sessions.c.stub)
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
    query = query.where(sessions.c.abandoned_from.is_(None), ~sessions.c.stub)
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
