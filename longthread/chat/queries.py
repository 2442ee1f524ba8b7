"""The queries by which the proxy recognises a resent history."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Select, bindparam, func, select, true

from longthread.records.messages import StoredMessage
from longthread.store import history
from longthread.store.database import in_batches, insert_new
from longthread.store.schema import messages, proxied_messages, sessions, thinking_prefixes

Place = Row[*tuple[Any, ...]]
"""A message's `pk`, `session_pk`, `seq` and `follows`, its session's `abandoned_from`, and its `home` session's id."""

_ORIGIN, _FINGERPRINT = proxied_messages.c.origin, proxied_messages.c.fingerprint
_RESPONSE_ID, _FOLLOWS = proxied_messages.c.response_id, proxied_messages.c.follows
_PLACES: Select[*tuple[Any, ...]] = (
    select(messages.c.pk, messages.c.session_pk, messages.c.seq, _FOLLOWS, sessions.c.abandoned_from)
    .add_columns(func.coalesce(sessions.c.abandoned_from, sessions.c.id).label("home"))
    .select_from(messages.join(sessions).outerjoin(proxied_messages, proxied_messages.c.message_pk == messages.c.pk))
    .where(sessions.c.user_pk == bindparam("user"))
    .order_by(messages.c.pk.desc())
    .limit(1)
)
_LATEST = (
    select(messages.c.pk, messages.c.seq, messages.c.id, messages.c.role, messages.c.bytes, _ORIGIN, _FINGERPRINT)
    .add_columns(_RESPONSE_ID, messages.c.created_at)
    .select_from(messages.outerjoin(proxied_messages))
    .where(messages.c.session_pk == bindparam("session"))
    .order_by(messages.c.seq.desc())
    .limit(bindparam("most"))
)


def latest(connection: Connection, session_pk: int, most: int) -> list[Row[Any]]:
    """Return a session's last messages, oldest first. Those that the proxy did not store have no `origin`."""
    return list(connection.execute(_LATEST, {"session": session_pk, "most": most}))[::-1]


def unnamed_with(connection: Connection, user_pk: int | None, prints: Collection[str], most: int) -> list[Row[Any]]:
    """Return the open, unnamed sessions that hold any of these messages: those with most first, then the latest."""
    found = func.count(_FINGERPRINT.distinct())
    query = select(sessions).join(proxied_messages).where(sessions.c.user_pk == user_pk, sessions.c.closed_at.is_(None))
    query = query.where(sessions.c.unnamed, _FINGERPRINT.in_(prints)).group_by(sessions.c.pk)
    return list(connection.execute(query.order_by(found.desc(), sessions.c.last_message_at.desc()).limit(most)))


def with_fingerprints(
    connection: Connection, session_pk: int, prints: Iterable[str]
) -> Iterator[Row[*tuple[Any, ...]]]:
    query = select(messages.c.seq, messages.c.id, _FINGERPRINT, _RESPONSE_ID, _FOLLOWS).join(proxied_messages)
    for batch in in_batches(list(set(prints))):
        yield from connection.execute(query.where(proxied_messages.c.session_pk == session_pk, _FINGERPRINT.in_(batch)))


def with_response_id(connection: Connection, user_pk: int, response_id: str) -> Place | None:
    return connection.execute(_PLACES.where(proxied_messages.c.response_id == response_id), {"user": user_pk}).first()


def in_any_branch(connection: Connection, user_pk: int, session_id: str | None, message_id: str) -> Place | None:
    """Find a message in this session, or in what was abandoned of it. None stands for any session."""
    either = (sessions.c.id == session_id) | (sessions.c.abandoned_from == session_id) if session_id else true()
    return connection.execute(_PLACES.where(either, messages.c.id == message_id), {"user": user_pk}).first()


def latest_responses(connection: Connection, user_pk: int, most: int) -> Iterator[StoredMessage]:
    for place in connection.execute(_PLACES.where(_RESPONSE_ID.is_not(None)).limit(most), {"user": user_pk}).all():
        yield from history.turns_between(connection, place.session_pk, place.seq, place.seq)


def set_facts(connection: Connection, message_pk: int, **facts: str) -> None:
    connection.execute(proxied_messages.update().where(proxied_messages.c.message_pk == message_pk), facts)


def prefixes_of(connection: Connection, blocks: Sequence[str]) -> set[tuple[str, str]]:
    """Return each of these thinking blocks that a reply brought, with the prompt that it was made on."""
    found = (select(thinking_prefixes).where(thinking_prefixes.c.block.in_(batch)) for batch in in_batches(blocks))
    return {(row.block, row.prefix) for query in found for row in connection.execute(query)}


def add_prefix(connection: Connection, block: str, prefix: str) -> None:
    insert_new(connection, thinking_prefixes, [{"block": block, "prefix": prefix}])
