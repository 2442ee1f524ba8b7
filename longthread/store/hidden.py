"""Requests to forget, and the spans of messages and the memories that each hides. No row here holds any text."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, or_, select

from longthread.language.revisions import LEFT_OUT
from longthread.records.messages import StoredMessage
from longthread.records.native import Body
from longthread.store.database import in_batches, insert_new
from longthread.store.key_lists import among
from longthread.store.prepared import Prepared
from longthread.store.schema import forget_requests, hidden_spans, memories, messages

REPLY_REACH = 4
"""A reply, which may repeat a secret, lies within this many messages of what it answers."""


@dataclass(frozen=True)
class Request:
    id: str
    asked_at: datetime
    message_pk: int | None
    start: int
    end: int
    names_subject: bool
    """Or else it is about what the user has just said."""
    changes: int = 1
    """Counts the times that something was stored which it may cover."""
    settled: int = 0
    """That count when its subject was last looked for."""


class Place(NamedTuple):
    session_pk: int
    message_pk: int
    start: int
    end: int


_REQUESTS = select(*(forget_requests.c[name] for name in Request.__annotations__))
_PLACES = select(*(hidden_spans.c[name] for name in Place._fields))
_IN_SESSION = Prepared(_PLACES.where(hidden_spans.c.session_pk == bindparam("session")))
_PRESENT = select(messages.c.pk).where(among(messages.c.pk, "pks"))
_REOPEN = (
    forget_requests.update()
    .where(forget_requests.c.user_pk == bindparam("user"), forget_requests.c.message_pk.is_not(None))
    .values(changes=forget_requests.c.changes + 1)
)
_IN_THAT_SESSION = messages.c.session_pk == bindparam("session")
_SAID = select(messages.c.created_at).where(_IN_THAT_SESSION, messages.c.seq >= bindparam("first"))
_JUST_BEFORE = messages.c.seq.between(bindparam("first") - REPLY_REACH, bindparam("first"))
_REOPEN_FOR_MESSAGES = _REOPEN.where(
    or_(
        forget_requests.c.asked_at >= _SAID.order_by(messages.c.seq).limit(1).scalar_subquery(),
        forget_requests.c.message_pk.in_(select(messages.c.pk).where(_IN_THAT_SESSION, _JUST_BEFORE)),
    )
)


def add(connection: Connection, user_pk: int, found: Iterable[Request]) -> None:
    insert_new(connection, forget_requests, [{"user_pk": user_pk, **vars(each)} for each in found])


def requests(connection: Connection, user_pk: int | None) -> list[Request]:
    query = _REQUESTS.where(forget_requests.c.user_pk == user_pk)
    return [Request(*row) for row in connection.execute(query.order_by(forget_requests.c.asked_at, "id"))]


def places(connection: Connection, user_pk: int, request_id: str) -> list[Place]:
    query = _PLACES.join(forget_requests).where(*_the_request(user_pk, request_id))
    return sorted(map(Place._make, connection.execute(query)))


def reopen(connection: Connection, user_pk: int, session_pk: int, first_seq: int) -> bool:
    """A session's messages from `first_seq` on have become searchable. True if a request may cover them."""
    values = {"user": user_pk, "session": session_pk, "first": first_seq}
    return connection.execute(_REOPEN_FOR_MESSAGES, values).rowcount > 0


def reopen_since(connection: Connection, user_pk: int, said: datetime) -> None:
    connection.execute(_REOPEN.where(forget_requests.c.asked_at >= said), {"user": user_pk})


def set_settled(connection: Connection, user_pk: int, request: Request) -> bool:
    """False if it has been undone."""
    change = forget_requests.update().where(*_the_request(user_pk, request.id))
    return connection.execute(change.values(settled=request.changes)).rowcount > 0


def add_places(connection: Connection, user_pk: int, request_id: str, found: Collection[Place]) -> list[Place]:
    """Returns those that are new, and whose messages are still there."""
    pk = connection.scalar(select(forget_requests.c.pk).where(*_the_request(user_pk, request_id)))
    wanted = set(found).difference(places(connection, user_pk, request_id))
    present = set(connection.scalars(_PRESENT, {"pks": [each.message_pk for each in wanted]})) if wanted else set()
    new = [each for each in wanted if each.message_pk in present]
    insert_new(connection, hidden_spans, [{"request_pk": pk, **each._asdict()} for each in new])
    return new


def add_memories(connection: Connection, user_pk: int, request: Request, keys: Collection[str]) -> list[int]:
    """Hides these keys' values from before the request. Returns those that were not hidden yet."""
    change = memories.update().values(hidden_by=request.id).returning(memories.c.pk)
    change = change.where(
        memories.c.user_pk == user_pk, memories.c.valid_from <= request.asked_at, memories.c.hidden_by.is_(None)
    )
    return [
        pk for batch in in_batches(list(keys)) for pk in connection.scalars(change.where(memories.c.key.in_(batch)))
    ]


def delete(connection: Connection, user_pk: int, request_id: str) -> None:
    theirs = memories.update().where(memories.c.user_pk == user_pk, memories.c.hidden_by == request_id)
    connection.execute(theirs.values(hidden_by=None))
    connection.execute(forget_requests.delete().where(*_the_request(user_pk, request_id)))


def _the_request(user_pk: int, request_id: str) -> tuple[Any, ...]:
    return forget_requests.c.user_pk == user_pk, forget_requests.c.id == request_id


@dataclass(frozen=True)
class Mask:
    """Blanks the hidden spans of one session's messages. The text keeps its length, so offsets into it hold."""

    spans: Mapping[int, list[tuple[int, int]]]

    def turn(self, turn: StoredMessage) -> StoredMessage:
        return replace(turn, body=self.body(turn.body, [turn])) if turn.pk in self.spans else turn

    def body(self, body: Body, turns: Sequence[StoredMessage]) -> Body:
        """A message that was made from some of these turns."""
        hidden = [turn.text[start:end] for turn in turns for start, end in self.spans.get(turn.pk, ())]
        hidden.sort(key=len, reverse=True)
        return body | {key: _blanked(body[key], hidden) for key in ("content", "tool_calls") if hidden and key in body}


def mask(connection: Connection, session_pk: int) -> Mask:
    spans = defaultdict(list)
    for place in _IN_SESSION.rows(connection, session=session_pk):
        spans[place.message_pk].append((place.start, place.end))
    return Mask(spans)


def _blanked(value: Any, hidden: Sequence[str]) -> Any:
    if isinstance(value, list):
        return [_blanked(each, hidden) for each in value]
    if isinstance(value, dict):
        said = ("text", "function", "custom", "arguments", "input")
        return {key: _blanked(each, hidden) if key in said else each for key, each in value.items()}
    for words in hidden if isinstance(value, str) else ():
        value = value.replace(words, LEFT_OUT[: len(words)].ljust(len(words)))
    return value
