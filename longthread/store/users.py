"""Listing users, and the lock by which a deletion excludes the same user's other writes.

SQLite has one writer at a time, and needs no such lock. On PostgreSQL every transaction takes it before any other.
"""

from sqlalchemy import Connection, select

from longthread.records.base import Page
from longthread.store.paging import page
from longthread.store.schema import users


def lock_user(connection: Connection, user_pk: int, *, exclusive: bool = False) -> bool:
    """Keep deletions out until the commit, or with `exclusive` all other writers. False if the user is gone."""
    if connection.dialect.name == "sqlite":
        return True
    query = select(users.c.pk).where(users.c.pk == user_pk)
    return connection.scalar(query.with_for_update(read=not exclusive, key_share=not exclusive)) is not None


def list_users(connection: Connection, tenant: str, limit: int, cursor: str | None) -> Page[str]:
    query = select(users.c.pk, users.c.id).where(users.c.tenant == tenant)
    return page(connection, query, users.c.pk, lambda row: str(row.id), limit, cursor)
