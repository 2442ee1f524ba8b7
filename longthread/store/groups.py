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
_OPENER = (
    select(messages.c.speaker)
    .where(messages.c.session_pk == bindparam("session"), *_AS_USER[1:])
    .order_by(messages.c.seq)
    .limit(1)
)


def others(connection: Connection, session_pk: int) -> set[str]:
    """Where several speak in the user's role, those who have a name that is not the user's id.

    A single name that opened the session is the user's, even if some later messages have none.
    """
    found = connection.execute(_NAMED, {"session": session_pk}).all()
    names = {name for name, user_id in found if name.casefold() not in ("user", user_id.casefold())}
    if len(found) == len(names) == 1 and connection.scalar(_OPENER, {"session": session_pk}) in names:
        return set()
    return names
