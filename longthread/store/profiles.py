"""Each user's profile, and the schema that it follows."""

from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from longthread.store.database import insert_new
from longthread.store.prepared import Prepared
from longthread.store.schema import profiles

_OF_USER = Prepared(select(profiles).where(profiles.c.user_pk == bindparam("user")))


def get_profile(connection: Connection, user_pk: int | None) -> Row[Any] | None:
    found: Row[Any] | None = _OF_USER.first(connection, user=user_pk)
    return found


def set_profile(connection: Connection, user_pk: int, **columns: str | None) -> None:
    insert_new(connection, profiles, [{"user_pk": user_pk}])
    connection.execute(profiles.update().where(profiles.c.user_pk == user_pk), columns)
