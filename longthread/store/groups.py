"""Finds the other people in a group chat."""

from sqlalchemy import Connection, bindparam, exists, select

from longthread.store.schema import messages, speakers, users

_AS_USER = (messages.c.session_pk == speakers.c.session_pk, messages.c.role == "user", ~messages.c.machine_written)
_NAMED = (
    select(speakers.c.name, users.c.id)
    .join_from(speakers, users, users.c.pk == speakers.c.user_pk)
    .where(speakers.c.session_pk == bindparam("session"))
    .where(exists().where(*_AS_USER, messages.c.speaker == speakers.c.name))
    .where(exists().where(*_AS_USER, messages.c.speaker != speakers.c.name))
)


def others(connection: Connection, session_pk: int) -> set[str]:
    """Where several speak in the user's role, those who have a name that is not the user's id."""
    found = connection.execute(_NAMED, {"session": session_pk})
    return {name for name, user_id in found if name.casefold() not in ("user", user_id.casefold())}
