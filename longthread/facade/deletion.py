"""Deleting a message, a session or a user."""

from collections.abc import Callable

from sqlalchemy import Connection

from longthread.facade.core import Core
from longthread.ingest import erasing
from longthread.records.base import check_id
from longthread.store import history, proxied, sessions, users


def delete_user(core: Core, user_id: str) -> bool:
    return _delete(core, user_id, erasing.erase_user)


def delete_session(core: Core, user_id: str, session_id: str) -> bool:
    check_id(session_id, "session_id")

    def erase(connection: Connection, user_pk: int) -> list[str]:
        own = sessions.find_session(connection, user_pk, session_id)
        found = [own, *proxied.abandoned_branches(connection, user_pk, session_id)]
        return [note for session in found if session for note in erasing.erase_session(connection, user_pk, session.pk)]

    return _delete(core, user_id, erase)


def delete_message(core: Core, user_id: str, session_id: str, message_id: str) -> bool:
    check_id(session_id, "session_id")
    check_id(message_id, "message_id")

    def erase(connection: Connection, user_pk: int) -> list[str]:
        session = sessions.find_session(connection, user_pk, session_id)
        turn = history.find_turn(connection, session.pk, message_id) if session else None
        return erasing.remove_messages(connection, user_pk, turn.session_pk, [turn.seq]) if turn else []

    return _delete(core, user_id, erase)


def _delete(core: Core, user_id: str, erase: Callable[[Connection, int], list[str]]) -> bool:
    with core.write() as connection:
        user_pk = sessions.find_user(connection, core.tenant, check_id(user_id, "user_id"))
        found = user_pk is not None and users.hold(connection, user_pk, alone=True)
        notes = erase(connection, user_pk) if user_pk is not None and found else []
    if notes:
        core.sweeper.sweep_now(notes)
    return bool(notes)
