"""Users, and the lock by which a deletion excludes the same user's other writes.

SQLite has one writer at a time, and needs no such lock. On PostgreSQL every transaction takes it before any other.
"""

from sqlalchemy import Connection, bindparam, select

from longthread.records.base import Page, check_id
from longthread.store.database import insert_new, is_writing
from longthread.store.paging import page
from longthread.store.prepared import Prepared
from longthread.store.schema import users

_USER = Prepared(select(users.c.pk).where(users.c.tenant == bindparam("tenant"), users.c.id == bindparam("id")))
_BY_PK = Prepared(select(users.c.tenant, users.c.id).where(users.c.pk == bindparam("user")))


def find_user(connection: Connection, tenant: str, user_id: str, *, exclusive: bool = False) -> int | None:
    """In a write, the user is then locked until the commit, as by `lock_user`."""
    pk: int | None = _USER.scalar(connection, tenant=tenant, id=check_id(user_id, "user_id"))
    return pk if pk is None or not is_writing(connection) or lock_user(connection, pk, exclusive=exclusive) else None


def tenant_and_id(connection: Connection, user_pk: int) -> tuple[str, ...]:
    return tuple(_BY_PK.first(connection, user=user_pk) or ("", ""))


def ensure_user(connection: Connection, tenant: str, user_id: str, *, exclusive: bool = False) -> int:
    while (pk := find_user(connection, tenant, user_id, exclusive=exclusive)) is None:
        insert_new(connection, users, [{"tenant": tenant, "id": user_id}])
    return pk


def lock_user(connection: Connection, user_pk: int, *, exclusive: bool = False) -> bool:
    """Keep deletions out until the commit, or with `exclusive` all other writers. False if the user is gone."""
    if connection.dialect.name == "sqlite":
        return True
    query = select(users.c.pk).where(users.c.pk == user_pk)
    return connection.scalar(query.with_for_update(read=not exclusive, key_share=not exclusive)) is not None


def list_users(connection: Connection, tenant: str, limit: int, cursor: str | None) -> Page[str]:
    query = select(users.c.pk, users.c.id).where(users.c.tenant == tenant)
    return page(connection, query, users.c.pk, lambda row: str(row.id), limit, cursor)
