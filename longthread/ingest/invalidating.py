"""Drops whatever was derived from messages and memories that are deleted, hidden, brought back or moved."""

from collections.abc import Collection

from sqlalchemy import Connection

from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.store import erasure, memories, profiles, proxied


def invalidate(
    connection: Connection,
    user_pk: int,
    message_pks: Collection[int] = (),
    memory_pks: Collection[int] = (),
    *,
    everything: bool = False,
    summaries: bool = True,
) -> None:
    """Drop the stored prompts, summaries, caches and LLM's profile that may hold their text, and queue new ones.

    Call it while the messages still exist, since their memories count too. `everything` drops all stored prompts.
    """
    if not (message_pks or memory_pks or everything):
        return
    queue.restart(connection, user_pk)  # A running job might commit what it read before.
    memory_pks = {*memory_pks, *(each.pk for each in memories.from_messages(connection, user_pk, message_pks))}
    proxied.drop_recollections(
        connection, user_pk, None if everything else {"message": message_pks, "memory": memory_pks}
    )
    for session_pk, seqs in erasure.seqs_by_session(connection, message_pks).items() if summaries else ():
        if erasure.delete_summaries(connection, session_pk, min(seqs)):
            erasure.delete_user_summary(connection, user_pk)
            queue.enqueue_once(connection, "wrap_up", Work(user_pk, session_pk))
            queue.enqueue_once(connection, "summarise_user", Work(user_pk))
    if memory_pks:
        profiles.drop_value(connection, user_pk)
        memories_changed(connection, user_pk)


def memories_changed(connection: Connection, user_pk: int, background: bool = False) -> None:
    for kind in ("index_memories", "profile"):
        queue.enqueue_once(connection, kind, Work(user_pk, background=background))
