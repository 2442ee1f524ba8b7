"""Commit messages together with the jobs that they cause."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row

from longthread.errors import ConflictError
from longthread.jobs import queue
from longthread.jobs.queue import Kind, Work
from longthread.store import archives, history, sessions
from longthread.store.history import NewMessage


def require_open(session: Row[Any]) -> None:
    if session.closed_at is not None:
        raise ConflictError(f"session_id: {session.id!r} is closed. Resume it first.", field="session_id")


def append(connection: Connection, session: Row[Any], drafts: Sequence[NewMessage], *, background: bool) -> int:
    """Store the messages that a locked session does not have yet, and return their number."""
    return append_unseen(connection, session, history.unseen(connection, session.pk, drafts), background=background)


def append_unseen(connection: Connection, session: Row[Any], fresh: Sequence[NewMessage], *, background: bool) -> int:
    if not fresh:
        return 0
    require_open(session)
    sizes = history.append(connection, session, fresh)
    if background and session.last_seq == 0:  # An imported session began when its chat did.
        archives.set_created(connection, session.pk, min(session.created_at, fresh[0].columns["created_at"]))
    kinds: list[Kind] = ["index"]
    if any(each.columns["role"] == "user" for each in fresh):
        kinds.append("distil")
    for work in queue.portions(session.user_pk, session.pk, sizes, background):
        queue.enqueue_joined(connection, kinds, work)
    # A short session never reaches the threshold. It is summarised when it is imported, or left for a new one.
    whole = Work(session.user_pk, session.pk, background=background)
    queue.enqueue_once(connection, "wrap_up" if background else "summarise", whole)
    if session.last_seq == 0 and not background and (previous := sessions.session_before(connection, session)):
        queue.enqueue_once(connection, "wrap_up", Work(session.user_pk, previous.pk))
    return len(fresh)
