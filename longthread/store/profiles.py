"""The schema of each user's profile, and the profile itself if an LLM wrote it."""

from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from longthread.store.database import insert_new
from longthread.store.prepared import Prepared
from longthread.store.schema import profiles

_OF_USER = Prepared(select(profiles).where(profiles.c.user_pk == bindparam("user")))


def get_profile(connection: Connection, user_pk: int | None) -> Row[Any] | None:
    found: Row[Any] | None = _OF_USER.first(connection, user=user_pk)
    return found


def set_profile(connection: Connection, user_pk: int, **columns: Any) -> None:
    insert_new(connection, profiles, [{"user_pk": user_pk}])
    connection.execute(profiles.update().where(profiles.c.user_pk == user_pk), columns)


def drop_value(connection: Connection, user_pk: int) -> None:
    connection.execute(profiles.update().where(profiles.c.user_pk == user_pk), {"value": None})
