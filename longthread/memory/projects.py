"""A memory belongs to the project in which it was said, unless it is about the person."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row

from longthread.ingest.invalidating import invalidate
from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.memory import corrections
from longthread.memory.statements import is_personal
from longthread.store import erasure, hidden, memories, projects, proxied, revisions
from longthread.store.memories import Stored


def project_of(statement: str, said_in: str) -> str:
    return said_in and ("" if is_personal(statement) else said_in)


def move(connection: Connection, session: Row[Any], project: str) -> None:
    """Move a locked session, with its abandoned branch and its memories. The empty text stands for no project."""
    if project == session.project:
        return
    user_pk = session.user_pk
    pks = [each.pk for each in (session, *proxied.abandoned_branches(connection, user_pk, session.id))]
    projects.move_sessions(connection, pks, project)
    if not session.messages:
        return
    # Stored prompts hold what this session recalled where it was, and what its old neighbours recalled of it.
    invalidate(connection, user_pk, erasure.message_pks(connection, session.pk), summaries=False)
    held = [each for pk in pks for each in memories.every_value(connection, user_pk, session_pk=pk)]
    # One that a person has put into another project stays there.
    place(connection, user_pk, [each for each in held if (each.memory.project or "") == session.project], project)
    for request in hidden.requests(connection, user_pk):
        if request.session_pk == session.pk:  # Without its subject, it is read again where it now stands.
            hidden.put(connection, user_pk, request._replace(project=project, stored_subject={}))
        queue.enqueue_once(connection, "hide", Work(user_pk))


def place(connection: Connection, user_pk: int, values: Sequence[Stored], said_in: str, exactly: bool = False) -> None:
    """Put memories into the project that follows from where they were said, or `exactly` there, with corrections."""
    targets: dict[tuple[str, int | None], str] = {}
    for each in sorted(values, key=lambda each: each.pk):
        due = said_in if exactly else project_of(each.text, said_in)
        target = targets.setdefault((each.memory.key, each.message_pk), due)
        if target != (each.memory.project or ""):
            memories.change(connection, [each.pk], project=target, reviewed=False)
            revisions.delete(connection, [each.pk])
            invalidate(connection, user_pk, memory_pks=[each.pk])
            queue.enqueue_once(connection, "review", Work(user_pk))
    for (key, _), project in targets.items():
        corrections.spread(connection, user_pk, key, project)
