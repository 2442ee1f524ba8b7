"""Chunks: the spans of messages that are indexed, ranked and quoted."""

import json
from collections.abc import Collection, Sequence
from itertools import starmap
from typing import Any, Final, NamedTuple

from sqlalchemy import BigInteger, Connection, Row, bindparam, exists, func, literal, or_, select, type_coerce

from longthread.records.context import Period
from longthread.records.messages import Role
from longthread.store.prepared import Prepared, among
from longthread.store.revisions import Later
from longthread.store.schema import chunks, messages, sessions

ORDINAL_BITS = 20
"""A chunk's key is its message's key followed by its ordinal, so indexing twice makes the same points."""
MEMORY_ORDINAL = (1 << ORDINAL_BITS) - 1
"""A memory's point has this one, which no message's chunks reach."""
CHUNK_ENCODING: Final = "o200k_base"
"""The vocabulary of a chunk's `tokens`, which counts its stripped text between a space and a line break."""


def chunk_pk(message_pk: int, ordinal: int) -> int:
    return message_pk << ORDINAL_BITS | ordinal


class Chunk(NamedTuple):
    """A chunk with what quoting needs to know of its message and session."""

    pk: int
    start: int
    end: int
    tokens: int
    fingerprint: int
    text: str
    message_id: str
    seq: int
    role: Role
    speaker: str
    said: int
    """Microseconds since 1970."""
    utc_offset: int
    machine_written: bool
    session_pk: int
    session_id: str
    session_title: str | None
    near_tool: bool
    """True for a tool's call or result, the reply that follows a result, and a program's message."""
    continues: bool
    """True if its message goes on after it."""
    call: str | None = None
    """For a tool's result that is about to be quoted, the call that made it."""
    shared_by: str | None = None
    """The user whose it is, if that is not the one whom the context is for."""
    later: tuple[Later, ...] = ()
    """For a statement that is about to be quoted, what the user has said since that may change it."""
    repeats: tuple["Chunk", ...] = ()
    """The earlier chunks that say the same, and for which it stands."""
    follows: int | None = None
    """The key of a chunk without which it makes no sense."""
    is_excerpt: bool = False

    @property
    def message_pk(self) -> int:
        return self.pk >> ORDINAL_BITS

    @property
    def place(self) -> tuple[int, int, int]:
        """Its message's place in time. Keys do not give that order, since an edited message has a new one."""
        return self.said, self.session_pk, self.seq

    @property
    def from_user(self) -> bool:
        return self.role == "user" and not self.machine_written


_before, _next = messages.alias("before"), chunks.alias("next")
_FOLLOWS_RESULT = exists().where(
    _before.c.session_pk == messages.c.session_pk, _before.c.seq == messages.c.seq - 1, _before.c.role == "tool"
)
_CHUNKS = select(
    *(chunks.c[name] for name in Chunk._fields[:6]),
    messages.c.id,
    messages.c.seq,
    messages.c.role,
    messages.c.speaker,
    type_coerce(messages.c.created_at, BigInteger),
    messages.c.utc_offset,
    messages.c.machine_written,
    messages.c.session_pk,
    sessions.c.id,
    sessions.c.title,
    messages.c.tool_exchange
    | messages.c.machine_written
    | messages.c.role.in_([literal("tool"), literal("function")])
    | ((messages.c.role == "assistant") & _FOLLOWS_RESULT),
    exists().where(_next.c.pk == chunks.c.pk + 1),
).select_from(chunks.join(messages).join(sessions, messages.c.session_pk == sessions.c.pk))
# "+ 0" keeps the planner on the primary key, away from a scan of all the user's chunks.
_BY_PK = Prepared(_CHUNKS.where(chunks.c.user_pk + 0 == bindparam("user"), among(chunks.c.pk, "pks")))
_PERIODS = Prepared(select(chunks.c.pk, chunks.c.periods).where(among(chunks.c.pk, "pks")))

_centre, _near = messages.alias("centre"), messages.alias("near")
_AROUND = Prepared(
    select(_near.c.pk)
    .select_from(_centre.join(_near, _near.c.session_pk == _centre.c.session_pk))
    .where(among(_centre.c.pk, "pks"))
    .where(_near.c.seq.between(_centre.c.seq - bindparam("reach"), _centre.c.seq + bindparam("reach")))
    .distinct()
)
_ENDS_EXCHANGE = (_near.c.seq > _centre.c.seq, _near.c.role == "assistant", ~_near.c.tool_exchange)
_CLOSING = select(_near.c.pk).where(_near.c.session_pk == _centre.c.session_pk, *_ENDS_EXCHANGE).order_by(_near.c.seq)
_CLOSINGS = select(_CLOSING.limit(1).scalar_subquery()).where(among(_centre.c.pk, "pks"))


def load(connection: Connection, user_pk: int, pks: Collection[int]) -> list[Chunk]:
    """Those of the chunks that exist and are this user's, as they are stored. `ChunkReader` gives them as shown."""
    return list(starmap(Chunk, _BY_PK.tuples(connection, user=user_pk, pks=pks)))


def periods(connection: Connection, pks: Collection[int]) -> dict[int, list[list[float]]]:
    """The start and the end of each time that these chunks name."""
    return {pk: json.loads(text) for pk, text in _PERIODS.rows(connection, pks=pks) if text}


def keys_in(connection: Connection, user_pk: int, times: Sequence[Period]) -> set[int]:
    """The keys of the chunks that were said in any of these periods."""
    said = or_(*((messages.c.created_at >= each.start) & (messages.c.created_at < each.end) for each in times))
    query = select(chunks.c.pk).select_from(sessions.join(messages).join(chunks))
    return set(connection.scalars(query.where(sessions.c.user_pk == user_pk, said)))


def messages_around(connection: Connection, message_pks: Collection[int], reach: int) -> set[int]:
    """These messages and those up to `reach` turns from them."""
    return set(_AROUND.scalars(connection, pks=message_pks, reach=reach))


def closing_messages(connection: Connection, message_pks: Collection[int]) -> set[int]:
    """After each of these messages, the first in which the assistant calls no tool."""
    return set(filter(None, connection.scalars(_CLOSINGS, {"pks": message_pks})))


def between(connection: Connection, session_pk: int | None, first_seq: int, last_seq: int, *where: Any) -> list[Chunk]:
    span = (messages.c.session_pk == session_pk, messages.c.seq.between(first_seq, last_seq))
    return list(starmap(Chunk, connection.execute(_CHUNKS.where(*span, *where).order_by(chunks.c.pk))))


def first_twins(connection: Connection, user_pk: int, fingerprints: Collection[int]) -> Sequence[Row[int, int]]:
    """For each fingerprint, the key of the user's earliest chunk that has it."""
    query = select(chunks.c.fingerprint, func.min(chunks.c.pk).label("pk")).where(chunks.c.user_pk == user_pk)
    return connection.execute(query.where(chunks.c.fingerprint.in_(fingerprints)).group_by(chunks.c.fingerprint)).all()
