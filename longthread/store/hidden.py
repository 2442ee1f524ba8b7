"""Requests to forget, and the spans of messages and the memories that each hides. No row here holds any text."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, func, select

from longthread.language.matching import LEFT_OUT
from longthread.records.base import to_json
from longthread.records.hidden import Subject
from longthread.records.messages import StoredMessage, argument_spans
from longthread.records.native import Body
from longthread.store.database import insert_new
from longthread.store.prepared import Prepared, among
from longthread.store.schema import forget_requests, hidden_spans, memories, messages


class Request(NamedTuple):
    id: str
    asked_at: datetime
    project: str
    stored_subject: dict[str, Any]
    """It is empty until a request from an earlier release has been judged again."""
    message_pk: int | None
    start: int
    end: int
    session_pk: int | None = None
    seq: int = 0

    def subject(self) -> Subject:
        return Subject(**self.stored_subject)


class Place(NamedTuple):
    session_pk: int
    message_pk: int
    start: int
    end: int


_OWN = forget_requests.c
_OF_USER = _OWN.user_pk == bindparam("user")
_REQUESTS = Prepared(
    select(_OWN.id, _OWN.asked_at, _OWN.project, _OWN.subject, _OWN.message_pk, _OWN.start, _OWN.end)
    .add_columns(messages.c.session_pk, func.coalesce(messages.c.seq, 0))
    .outerjoin_from(forget_requests, messages)
    .where(_OF_USER)
    .order_by(_OWN.asked_at, _OWN.id)
)
_PLACES = select(*(hidden_spans.c[name] for name in Place._fields))
_IN_SESSION = Prepared(_PLACES.where(hidden_spans.c.session_pk == bindparam("session")))
_HIDERS = select(_OWN.id).join_from(hidden_spans, forget_requests, hidden_spans.c.request_pk == _OWN.pk)
_DETAILS = Prepared(_HIDERS.add_columns(hidden_spans.c.details).where(_OF_USER, hidden_spans.c.details != []))


def put(connection: Connection, user_pk: int, request: Request) -> None:
    """Store a request, or the new reading of one."""
    names = ("asked_at", "project", "message_pk", "start", "end")
    row = {name: getattr(request, name) for name in names} | {"subject": request.stored_subject}
    insert_new(connection, forget_requests, [{"user_pk": user_pk, "id": request.id, **row}])
    connection.execute(forget_requests.update().where(*_the_request(user_pk, request.id)), row)


def requests(connection: Connection, user_pk: int | None) -> list[Request]:
    return list(map(Request._make, _REQUESTS.tuples(connection, user=user_pk)))


def last_asked(connection: Connection, user_pk: int | None) -> datetime | None:
    return max((each.asked_at for each in requests(connection, user_pk)), default=None)


def places(connection: Connection, user_pk: int, request_id: str) -> list[Place]:
    query = _PLACES.join(forget_requests).where(*_the_request(user_pk, request_id))
    return sorted(map(Place._make, connection.execute(query)))


def hiders(connection: Connection, message_pk: int) -> Sequence[Any]:
    """The request's id, the start and the end of each hidden span of a message."""
    query = _HIDERS.add_columns(hidden_spans.c.start, hidden_spans.c.end)
    return connection.execute(query.where(hidden_spans.c.message_pk == message_pk)).all()


def details(connection: Connection, user_pk: int) -> defaultdict[str, set[int]]:
    """For each request, the hashes of the addresses, numbers and names that its hidden spans give."""
    found = defaultdict(set)
    for request_id, hashes in _DETAILS.tuples(connection, user=user_pk):
        found[request_id].update(hashes)
    return found


def add_places(
    connection: Connection, user_pk: int, request_id: str, found: Mapping[Place, Collection[int]]
) -> list[Place] | None:
    """Each place comes with its details. Returns those that are new, or None if the request has been undone."""
    pk = connection.scalar(select(_OWN.pk).where(*_the_request(user_pk, request_id)))
    if pk is None:
        return None
    known = set(places(connection, user_pk, request_id))
    there = select(messages.c.pk).where(among(messages.c.pk, "pks"))
    present = set(connection.scalars(there, {"pks": {each.message_pk for each in found}}))
    new = [each for each in found if each.message_pk in present and each not in known]
    insert_new(connection, hidden_spans, [{"request_pk": pk, **each._asdict()} for each in new])
    for place in (each for each in found if found[each]):
        span = (hidden_spans.c[name] == value for name, value in {"request_pk": pk, **place._asdict()}.items())
        connection.execute(hidden_spans.update().where(*span), {"details": sorted(found[place])})
    return new


def add_memories(connection: Connection, request_id: str, pks: Collection[int]) -> list[int]:
    """Hide these memories, and return the keys of those that were not hidden yet."""
    change = memories.update().where(among(memories.c.pk, "pks"), memories.c.hidden_by.is_(None))
    return list(connection.scalars(change.values(hidden_by=request_id).returning(memories.c.pk), {"pks": pks}))


def delete(connection: Connection, user_pk: int, request_id: str) -> None:
    theirs = memories.update().where(memories.c.user_pk == user_pk, memories.c.hidden_by == request_id)
    connection.execute(theirs.values(hidden_by=None))
    connection.execute(forget_requests.delete().where(*_the_request(user_pk, request_id)))


def _the_request(user_pk: int, request_id: str) -> tuple[Any, ...]:
    return _OWN.user_pk == user_pk, _OWN.id == request_id


@dataclass(frozen=True)
class Mask:
    """Blanks the hidden spans of one session's messages. The text keeps its length, so offsets into it hold."""

    spans: Mapping[int, list[tuple[int, int]]]

    def turn(self, turn: StoredMessage) -> StoredMessage:
        return replace(turn, body=self.body(turn.body, [turn])) if turn.pk in self.spans else turn

    def body(self, body: Body, turns: Sequence[StoredMessage]) -> Body:
        """Blank a message that was made from some of these turns."""
        hidden: set[str] = set()
        for turn in (each for each in turns if each.pk in self.spans):
            text, calls = turn.text, argument_spans(turn.body)
            for start, end in self.spans[turn.pk]:
                hidden.update([text[start:end]], text[start:end].split("\n"))
                hidden.update((text[a:b] for a, b in calls if start <= a and b <= end))
        words = sorted((each for each in hidden if each.strip()), key=len, reverse=True)
        return _blanked(body, words) if words else body


def mask(connection: Connection, session_pk: int) -> Mask:
    spans = defaultdict(list)
    for place in _IN_SESSION.rows(connection, session=session_pk):
        spans[place.message_pk].append((place.start, place.end))
    return Mask(spans)


def _blanked(value: Any, hidden: Sequence[str]) -> Any:
    if isinstance(value, list):
        return [_blanked(each, hidden) for each in value]
    if isinstance(value, dict):
        said = ("content", "refusal", "text", "tool_calls", "function_call", "function", "custom", "input")
        blanked = {key: _blanked(each, hidden) if key in said else each for key, each in value.items()}
        return blanked | ({"arguments": _arguments(value["arguments"], hidden)} if "arguments" in value else {})
    for words in hidden if isinstance(value, str) else ():
        value, is_whole = value.replace(words, LEFT_OUT[: len(words)].ljust(len(words))), value == words
        if is_whole:  # A long message has many lines, which need not all be looked for.
            break
    return value


def _arguments(given: Any, hidden: Sequence[str]) -> Any:
    """Providers refuse arguments that are no JSON, so they are emptied if blanking would break them."""
    text = given if isinstance(given, str) else to_json(given)
    if (blanked := _blanked(text, hidden)) == text:
        return given
    try:
        parsed = json.loads(blanked)
    except (ValueError, RecursionError):
        blanked, parsed = "{}".ljust(len(text)), {}
    return blanked if isinstance(given, str) else parsed
