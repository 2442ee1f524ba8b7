"""Finds the chats in which several people speak."""

from sqlalchemy import Connection, bindparam, exists, select

from longthread.store.schema import messages, sessions, speakers

_AS_USER = (messages.c.session_pk == speakers.c.session_pk, messages.c.role == "user", ~messages.c.machine_written)
_OF_SEVERAL = (
    select(sessions.c.id)
    .select_from(speakers.join(sessions, sessions.c.pk == speakers.c.session_pk))
    .where(speakers.c.user_pk == bindparam("user"))
    .where(exists().where(*_AS_USER, messages.c.speaker == speakers.c.name))
    .where(exists().where(*_AS_USER, messages.c.speaker != speakers.c.name))
)


def sessions_of_several(connection: Connection, user_pk: int | None) -> set[str]:
    """The ids of the sessions that have more than one speaker in the user's role."""
    return set(connection.scalars(_OF_SEVERAL, {"user": user_pk}))
