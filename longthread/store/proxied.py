"""What the proxy has stored, as far as edits, deletions and snapshots must carry it along, drop it or remember it.

A tombstone is a keyed hash of the user's id and of fingerprints. No row refers to it, so it outlives its session and
its user, and it holds no text.
"""

import hashlib
import secrets
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from itertools import takewhile
from typing import Any

from sqlalchemy import Connection, Row, select

from longthread.records.base import to_json
from longthread.records.proxied import ABANDONED_SUFFIX, ProxiedMessage, ProxyFacts, fingerprint
from longthread.store import history, schema
from longthread.store.database import get_meta, in_batches, insert_new
from longthread.store.schema import messages, meta, proxied_messages, recollections, sessions, tombstones, users
from longthread.store.users import tenant_and_id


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
    connection.execute(schema.compactions.delete().where(schema.compactions.c.session_pk == session_pk))


def drop_recollections(connection: Connection, user_pk: int, keys: Mapping[str, Collection[int]] | None) -> None:
    """Drop each recollection that may hold these messages or memories, and the later ones that relied on it.

    With None, all the user's recollections go.
    """
    # This comes first, so that a prompt that is being built from these records is either refused or seen below.
    connection.execute(users.update().where(users.c.pk == user_pk).values(cache_epoch=users.c.cache_epoch + 1))
    sources, own = schema.recollection_sources.c, recollections.c
    if keys is None:
        theirs = select(sessions.c.pk).where(sessions.c.user_pk == user_pk)
        connection.execute(recollections.delete().where(own.session_pk.in_(theirs)))
    near = select(own.session_pk, own.compaction_pk, own.pk, sources.first, sources.last)
    near = near.join_from(schema.recollection_sources, recollections).where(sources.user_pk == user_pk).order_by(own.pk)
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


Tombstone = tuple[str, ...]
"""One of these, where each letter is a fingerprint:

- ("is", F): a message F was erased.
- ("after", E, F): it followed E.
- ("before", G): a user's message that came before G was erased.
- ("opening", F): F came before the first turn that the model answered, as an app's greeting or examples do.
"""

TOMBSTONE_KEY = "tombstone_key"


def bury(connection: Connection, user_pk: int, session_pk: int | None, seqs: Collection[int] | None = None) -> None:
    """Note these messages, or all of the session's or the user's, if the proxy has written to their session."""
    owners = select(proxied_messages.c.session_pk).join(sessions).where(sessions.c.user_pk == user_pk).distinct()
    for pk in connection.scalars(owners.where(sessions.c.pk == session_pk) if session_pk else owners).all():
        query = select(messages.c.seq, messages.c.role, proxied_messages).outerjoin(proxied_messages)
        rows = connection.execute(query.where(messages.c.session_pk == pk).order_by(messages.c.seq)).all()
        own = [row.fingerprint or fingerprint(history.turns_at(connection, pk, [row.seq])[0].body) for row in rows]
        found: list[Tombstone] = []
        opening = max((row.seq for row in takewhile(lambda row: row.origin == "sent", rows)), default=0)
        for row, before, mark, after in zip(rows, ["", *own], own, [*own[1:], ""], strict=False):
            if seqs is None or row.seq in seqs:
                found += [("is", mark), ("after", before, mark), *([("before", after)] if row.role == "user" else [])]
                found += [("opening", mark)] if row.seq < opening else []
        tenant, user_id = tenant_and_id(connection, user_pk)
        put_tombstones(connection, tenant, user_id, found)


def put_tombstones(connection: Connection, tenant: str, user_id: str, erased: Iterable[Tombstone]) -> None:
    insert_new(connection, meta, [{"key": TOMBSTONE_KEY, "value": secrets.token_hex(32)}])
    now = datetime.now(UTC)
    for batch in in_batches(list(_by_digest(connection, tenant, user_id, erased))):
        connection.execute(tombstones.delete().where(tombstones.c.digest.in_(batch)))
        insert_new(connection, tombstones, [{"digest": digest, "erased_at": now} for digest in batch])


def buried_among(
    connection: Connection, tenant: str, user_id: str, wanted: Iterable[Tombstone]
) -> dict[Tombstone, datetime]:
    """Return those that exist, each with the time of its erasure."""
    known = _by_digest(connection, tenant, user_id, wanted)
    queries = (select(tombstones).where(tombstones.c.digest.in_(batch)) for batch in in_batches(list(known)))
    return {known[row.digest]: row.erased_at for query in queries for row in connection.execute(query)}


def _by_digest(connection: Connection, tenant: str, user_id: str, given: Iterable[Tombstone]) -> dict[str, Tombstone]:
    if (key := get_meta(connection, TOMBSTONE_KEY)) is None:
        return {}
    owner = to_json([tenant, user_id])
    return {
        hashlib.blake2b(to_json([owner, *each]).encode(), key=key.encode(), digest_size=12).hexdigest(): each
        for each in given
    }
