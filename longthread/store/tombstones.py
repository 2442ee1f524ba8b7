"""Remembers which of a chat client's messages were erased, since the client goes on sending them.

A tombstone is a keyed hash of the user's id and of fingerprints. No row refers to it, so it outlives its session and
its user, and it holds no text.
"""

import hashlib
import secrets
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from itertools import takewhile

from sqlalchemy import Connection, select

from longthread.records.base import to_json
from longthread.records.proxied import fingerprint
from longthread.store import history
from longthread.store.database import get_meta, in_batches, insert_new
from longthread.store.schema import messages, meta, proxied_messages, sessions, tombstones, users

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
        user = connection.execute(select(users).where(users.c.pk == user_pk)).one()
        put(connection, user.tenant, user.id, found)


def put(connection: Connection, tenant: str, user_id: str, erased: Iterable[Tombstone]) -> None:
    insert_new(connection, meta, [{"key": TOMBSTONE_KEY, "value": secrets.token_hex(32)}])
    now = datetime.now(UTC)
    for batch in in_batches(list(_by_digest(connection, tenant, user_id, erased))):
        connection.execute(tombstones.delete().where(tombstones.c.digest.in_(batch)))
        insert_new(connection, tombstones, [{"digest": digest, "erased_at": now} for digest in batch])


def among(connection: Connection, tenant: str, user_id: str, wanted: Iterable[Tombstone]) -> dict[Tombstone, datetime]:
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
