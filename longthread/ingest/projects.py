"""What follows from a session's project: that of the memories distilled from it, also when the session is moved."""

from typing import Any

from sqlalchemy import Connection, Row

from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.language.facts.reading import is_personal
from longthread.records.memories import value_text
from longthread.store import memories, projects, prompts, proxied, revisions, sessions
from longthread.store.profiles import set_profile


def is_about_the_person(kind: str, text: str) -> bool:
    """Such a memory holds in every project."""
    return kind != "instruction" and is_personal(text)


def inherited(connection: Connection, session_pk: int, entry: memories.Entry) -> str:
    """The project of a memory that was distilled from this session, which cannot move until the commit."""
    session = sessions.session_by_pk(connection, session_pk, lock=True)
    return "" if session is None or is_about_the_person(entry.kind, value_text(entry.value)) else session.project


def move(connection: Connection, session: Row[Any], project: str) -> None:
    """A locked session, with its abandoned branch and its memories. The empty text stands for no project."""
    if project == session.project:
        return
    branches = proxied.abandoned_branches(connection, session.user_pk, session.id)
    projects.move_sessions(connection, [each.pk for each in (session, *branches)], project)
    if not session.messages:
        return
    # Stored prompts hold what this session recalled where it was, and what its old neighbours recalled of it.
    prompts.forget_messages(connection, session.user_pk, session.pk)
    moving = [
        each.pk
        for each in memories.from_session(connection, session.user_pk, session.pk)
        if not is_about_the_person(each.memory.kind, value_text(each.memory.value))
    ]
    if moving:
        projects.move_memories(connection, moving, project)
        revisions.delete(connection, moving)
        memories.mark_reviewed(connection, moving, False)
        queue.enqueue_once(connection, "review", Work(session.user_pk))
        set_profile(connection, session.user_pk, value=None)
        queue.enqueue_once(connection, "profile", Work(session.user_pk))
