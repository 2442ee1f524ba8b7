"""What the proxy has stored, as far as edits, deletions and snapshots must carry it along or drop it."""

from bisect import bisect_left
from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import Connection, Row, select

from longthread.records.proxied import ABANDONED_SUFFIX, ProxiedMessage, ProxyFacts
from longthread.store.database import in_batches, insert_new
from longthread.store.schema import (
    compactions,
    messages,
    proxied_messages,
    recollection_sources,
    recollections,
    sessions,
    users,
)


def facts_of(connection: Connection, message_pk: int) -> ProxiedMessage | None:
    row = connection.execute(select(proxied_messages).where(proxied_messages.c.message_pk == message_pk)).first()
    return None if row is None else ProxiedMessage.model_validate(row, from_attributes=True)


def abandoned_branches(connection: Connection, user_pk: int, session_id: str) -> list[Row[Any]]:
    """Return a session's abandoned branches. The proxy makes one, and a loaded snapshot may bring another."""
    return list(connection.execute(select(sessions).filter_by(user_pk=user_pk, abandoned_from=session_id)))


def mark_messages(connection: Connection, session_pk: int, facts: Mapping[str, ProxiedMessage]) -> None:
    query = select(messages.c.id, messages.c.pk).where(messages.c.session_pk == session_pk)
    for ids in in_batches(list(facts)):
        found = connection.execute(query.where(messages.c.id.in_(ids)))
        rows = [{"message_pk": row.pk, "session_pk": session_pk, **dict(facts[row.id])} for row in found]
        insert_new(connection, proxied_messages, rows)


def export_facts(connection: Connection, session: Row[Any]) -> ProxyFacts | None:
    """Return what the proxy knows of a session, or None if it has not written to it."""
    query = select(messages.c.id, proxied_messages).join(proxied_messages).order_by(messages.c.seq)
    rows = connection.execute(query.where(messages.c.session_pk == session.pk))
    marked = {row.id: ProxiedMessage.model_validate(row, from_attributes=True) for row in rows}
    facts = ProxyFacts(abandoned_from=session.abandoned_from, unnamed=session.unnamed, messages=marked)
    return None if facts == ProxyFacts() else facts


def load_facts(connection: Connection, session: Row[Any], exported_as: str, facts: ProxyFacts) -> bool:
    """The first step of loading a snapshot. True for an abandoned branch, from which nothing may be derived."""
    parent = session.abandoned_from
    if not session.messages:  # one that had messages stays what it was
        parent, renamed = facts.abandoned_from, session.id != exported_as
        if parent and renamed:  # a copy is still abandoned, but is not deleted with the original
            parent = session.id.removesuffix(ABANDONED_SUFFIX) or session.id
        columns = {"abandoned_from": parent, "unnamed": facts.unnamed and not renamed}
        if (session.abandoned_from, session.unnamed) != tuple(columns.values()):
            connection.execute(sessions.update().where(sessions.c.pk == session.pk), columns)
    return parent is not None


def drop_compactions(connection: Connection, session_pk: int) -> None:
    connection.execute(compactions.delete().where(compactions.c.session_pk == session_pk))


def drop_recollections(connection: Connection, user_pk: int, keys: Mapping[str, Collection[int]] | None) -> None:
    """Drop each recollection that may hold these messages or memories, and the later ones that relied on it.

    With None, all the user's recollections go.
    """
    # This comes first, so that a prompt that is being built from these records is either refused or seen below.
    connection.execute(users.update().where(users.c.pk == user_pk).values(cache_epoch=users.c.cache_epoch + 1))
    sources, own = recollection_sources.c, recollections.c
    if keys is None:
        theirs = select(sessions.c.pk).where(sessions.c.user_pk == user_pk)
        connection.execute(recollections.delete().where(own.session_pk.in_(theirs)))
    near = select(own.session_pk, own.compaction_pk, own.pk, sources.first, sources.last)
    near = near.join_from(recollection_sources, recollections).where(sources.user_pk == user_pk).order_by(own.pk)
    for kind, gone in ((kind, sorted(pks)) for kind, pks in (keys or {}).items() if pks):
        earliest: dict[tuple[int, int | None], int] = {}
        for row in connection.execute(
            near.where(sources.kind == kind, sources.last >= gone[0], sources.first <= gone[-1])
        ):
            if gone[bisect_left(gone, row.first)] <= row.last:
                earliest.setdefault((row.session_pk, row.compaction_pk), row.pk)
        for (session_pk, compaction_pk), pk in earliest.items():
            later = (own.session_pk == session_pk, own.compaction_pk == compaction_pk, own.pk >= pk)
            connection.execute(recollections.delete().where(*later))
