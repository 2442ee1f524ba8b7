"""What a proxied session's prompt holds besides its messages: compactions, and what its user turns recalled.

Each row hangs on the message that was last when it was made. So an edit takes with it all that came later, and the
prompt is again what it was before.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import Connection, Row, func, select

from longthread.records.base import to_json
from longthread.store import schema
from longthread.store.database import in_batches
from longthread.store.schema import compactions, memories, messages, recollection_sources, recollections, users

Source = tuple[Literal["message", "memory"], int, int]
"""Records whose text a recollection may hold: those with a key from the first number to the second."""
Version = tuple[int | None, ...]
"""Changes whenever the user erases something, or another request adds to the session's prompt."""

_OUTGROWN = 1.5  # a compaction that was made for a room this many times smaller is not built on


@dataclass(frozen=True)
class Compaction:
    """What a compaction kept. It holds places and no text, so an erased message simply drops out of it."""

    room: int
    """The tokens that the prompt had to fit in."""
    carried: int
    """The most tokens for what only the request can supply, such as its later system messages."""
    tail: int = 0
    """The seq from which all messages are whole."""
    whole: list[int] = field(default_factory=list)
    """The seqs of the earlier user messages that are whole too."""
    quoted: list[int] = field(default_factory=list)
    """The seqs of the messages that `spans` are taken from."""
    spans: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    explained: bool = False
    """There was room to tell the model that the conversation is shortened."""
    cut: list[int] = field(default_factory=list)
    """For a step that is too large: its seq, and the most tokens of each of its results."""


@dataclass(frozen=True)
class Recollection:
    """What one user turn recalled."""

    seq: int
    frames: list[str] = field(default_factory=list)
    entries: list[str] = field(default_factory=list)
    """The ids of the entries in `frames`."""
    expires_at: datetime | None = None
    """When the first memory among them expires."""


@dataclass(frozen=True)
class Change:
    """What a request adds to the prompt that it read."""

    version: Version
    compaction_pk: int | None
    message_pk: int | None = None
    compaction: Compaction | None = None
    recollection: Recollection | None = None
    sources: Sequence[Source] = ()


def read(
    connection: Connection, session: Row[Any], last_seq: int, room: int
) -> tuple[Change, Compaction, list[Recollection]]:
    """Return an empty change, the compaction in force, and what has been recalled since."""
    version = _version(connection, session, lock=False)  # first, so that it is never newer than what is read after it
    made = select(compactions).join(messages).where(compactions.c.session_pk == session.pk, messages.c.seq <= last_seq)
    made = made.where(compactions.c.room >= int(room / _OUTGROWN))
    row = connection.execute(made.order_by(compactions.c.pk.desc()).limit(1)).first()
    query = select(recollections).join(messages).where(messages.c.seq <= last_seq).order_by(recollections.c.pk)
    query = query.where(recollections.c.session_pk == session.pk, recollections.c.compaction_pk == (row and row.pk))
    now = datetime.now(UTC)
    recalled = []
    for each in connection.execute(query).all():
        if each.expires_at is not None and each.expires_at <= now:
            break  # the later ones left out what this one showed
        recalled.append(Recollection(each.seq, json.loads(each.frames), json.loads(each.entries), each.expires_at))
    kept = Compaction(**json.loads(row.kept)) if row else Compaction(room, room // 4)
    spans = {key: [(start, end) for start, end in spans] for key, spans in kept.spans.items()}
    return Change(version, row.pk if row else None), replace(kept, spans=spans), recalled


def write(connection: Connection, session: Row[Any], change: Change) -> bool:
    """Return False, and write nothing, if the change was made from outdated records. The session must be locked."""
    if _version(connection, session, lock=True) != change.version:
        return False
    owners = {"session_pk": session.pk, "message_pk": change.message_pk}
    own, compaction_pk = recollections.c.session_pk == session.pk, change.compaction_pk
    if change.compaction:
        if compaction_pk is not None:  # an edit may go back behind this compaction, but hardly behind the one before
            connection.execute(
                recollections.delete().where(own, func.coalesce(recollections.c.compaction_pk, 0) < compaction_pk)
            )
        row = {**owners, "room": change.compaction.room, "kept": to_json(vars(change.compaction))}
        compaction_pk = connection.scalar(compactions.insert().returning(compactions.c.pk), row)
    if found := change.recollection:
        expired = select(func.min(recollections.c.pk)).where(own, recollections.c.expires_at <= datetime.now(UTC))
        if (first := connection.scalar(expired)) is not None:
            since = (recollections.c.pk >= first, recollections.c.compaction_pk == compaction_pk)
            connection.execute(recollections.delete().where(own, *since))
        row = {**owners, **vars(found), "frames": to_json(found.frames), "entries": to_json(found.entries)}
        pk = connection.scalar(
            recollections.insert().returning(recollections.c.pk), row | {"compaction_pk": compaction_pk}
        )
        shared = {"recollection_pk": pk, "user_pk": session.user_pk}
        rows = [{**shared, "kind": kind, "first": first, "last": last} for kind, first, last in set(change.sources)]
        connection.execute(recollection_sources.insert(), rows)
    return True


def _version(connection: Connection, session: Row[Any], *, lock: bool) -> Version:
    cache_epoch = select(users.c.cache_epoch).where(users.c.pk == session.user_pk)
    tables = (compactions, recollections)
    latest = (select(func.max(table.c.pk)).where(table.c.session_pk == session.pk) for table in tables)
    return tuple(map(connection.scalar, (cache_epoch.with_for_update(read=True) if lock else cache_epoch, *latest)))


def proxied_among(connection: Connection, message_pks: Sequence[int]) -> set[int]:
    """Return the seqs of those messages that came through the proxy."""
    query = select(messages.c.seq).join(schema.proxied_messages)
    return {seq for pks in in_batches(message_pks) for seq in connection.scalars(query.where(messages.c.pk.in_(pks)))}


def everything(connection: Connection, kind: Literal["message", "memory"]) -> Source:
    """Name every record so far as the source of a text, such as a summary or a profile."""
    return kind, 0, connection.scalar(select(func.max((messages if kind == "message" else memories).c.pk))) or 0
