"""The metadata of messages, a row for each key, and what a filter leaves of a user's history.

A message has its session's metadata too, except for the keys that it has itself.
"""

import json
from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from longthread.records.metadata import Choices, Flat, matching_keys, spelling, spellings
from longthread.store.database import in_batches, insert_new
from longthread.store.prepared import Prepared, among
from longthread.store.schema import chunks, memories, message_metadata, messages, sessions

_entries = message_metadata.c
_OF_SESSIONS = select(sessions.c.pk, sessions.c.metadata).where(sessions.c.user_pk == bindparam("user"))
_INHERITED = Prepared(
    select(messages.c.pk, sessions.c.project, sessions.c.metadata).join(sessions).where(among(messages.c.pk, "pks"))
)
_OWN = Prepared(select(_entries.message_pk, _entries.key, _entries.value).where(among(_entries.message_pk, "pks")))
_OF_MEMORIES = Prepared(
    select(memories.c.pk, memories.c.project, memories.c.metadata, memories.c.message_pk).where(
        among(memories.c.pk, "pks")
    )
)


def put(connection: Connection, session: Row[Any], by_seq: Mapping[int, Flat]) -> None:
    """Store the metadata of these messages in place of what they had."""
    for seqs in in_batches(list(by_seq)):
        found = select(messages.c.pk).where(messages.c.session_pk == session.pk, messages.c.seq.in_(seqs))
        connection.execute(message_metadata.delete().where(_entries.message_pk.in_(found)))
        rows = [
            {"message_pk": pk, "key": key, "user_pk": session.user_pk, "value": spelling(value)}
            for pk, seq in connection.execute(found.add_columns(messages.c.seq))
            for key, value in by_seq[seq].items()
        ]
        insert_new(connection, message_metadata, rows)


def of_messages(connection: Connection, pks: Collection[int]) -> dict[int, tuple[str | None, Flat]]:
    """Return the project and the metadata of each of these messages that exists."""
    if not pks:
        return {}
    found = {pk: (project or None, flat) for pk, project, flat in _INHERITED.tuples(connection, pks=pks)}
    for pk, key, value in _OWN.rows(connection, pks=found):
        found[pk][1][key] = json.loads(value)
    return found


def of_memories(connection: Connection, pks: Collection[int]) -> dict[int, tuple[str | None, Flat]]:
    """The project and the metadata of each memory. A distilled one has the metadata of its message too."""
    rows = _OF_MEMORIES.tuples(connection, pks=pks)
    sources = of_messages(connection, {row[3] for row in rows if row[3]})
    return {pk: (project or None, sources.get(said_in, (None, {}))[1] | own) for pk, project, own, said_in in rows}


def matching(
    connection: Connection, user_pk: int, choices: Choices
) -> tuple[frozenset[int] | None, frozenset[int] | None]:
    """The keys of the sessions that match, if no message has a say of its own. Or else, second, those of the chunks."""
    wanted = spellings(choices)
    met = {pk: matching_keys(flat, wanted) for pk, flat in connection.execute(_OF_SESSIONS, {"user": user_pk}).all()}
    theirs = select(_entries.message_pk).where(_entries.user_pk == user_pk)
    if connection.scalar(theirs.where(_entries.key.in_(wanted)).limit(1)) is None:
        return frozenset(pk for pk, keys in met.items() if len(keys) == len(wanted)), None
    # "+ 0" has the planner start from the messages that match.
    query, lists = select(chunks.c.pk).where(chunks.c.user_pk + 0 == user_pk), {}
    for at, (key, values) in enumerate(wanted.items()):
        with_key = theirs.where(_entries.key == key)
        passing: Any = with_key.where(_entries.value.in_(values))
        if inherited := [pk for pk, keys in met.items() if key in keys]:
            lists[f"sessions{at}"] = inherited
            heirs = select(messages.c.pk).where(among(messages.c.session_pk, f"sessions{at}"))
            passing = passing.union_all(heirs.where(messages.c.pk.not_in(with_key)))
        query = query.where(chunks.c.message_pk.in_(passing))
    return None, frozenset(connection.scalars(query, lists).all())
