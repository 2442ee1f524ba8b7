"""What has changed a memory since it was said: a later statement, which may retire it, or the caller's deletion."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, func, select

from longthread.records.memories import value_text
from longthread.store.database import insert_new
from longthread.store.key_lists import among
from longthread.store.prepared import Prepared
from longthread.store.schema import deleted_memories, memories, messages, revisions, sessions

_MOST_LATER = 3


class Revision(NamedTuple):
    earlier_pk: int
    later_pk: int
    retires: bool


class Later(NamedTuple):
    said: datetime
    pk: int
    message_pk: int
    text: str


@dataclass(frozen=True)
class Revised:
    """A memory, and the statements since that it must not be shown without."""

    pk: int
    message_pk: int | None
    text: str
    is_quotation: bool
    later: list[Later]


_earlier, _later = memories.alias("earlier"), memories.alias("later")
_ALL = (
    select(
        revisions.c.earlier_pk,
        _earlier.c.message_pk.label("source"),
        _earlier.c.value.label("was"),
        _earlier.c.origin,
        *(_later.c[name] for name in ("valid_from", "pk", "message_pk", "value")),
    )
    .join(_earlier, _earlier.c.pk == revisions.c.earlier_pk)
    .join(_later, _later.c.pk == revisions.c.later_pk)
    .where(_later.c.hidden_by.is_(None))
)
_STATEMENTS = Prepared(
    select(memories.c.pk, memories.c.value).where(
        memories.c.pk.in_(select(revisions.c.earlier_pk).where(revisions.c.user_pk == bindparam("user")))
    )
)
_OF_MEMORIES = Prepared(_ALL.where(among(revisions.c.earlier_pk, "pks")))
_OF_MESSAGES = Prepared(_ALL.where(among(_earlier.c.message_pk, "pks")))


def add(connection: Connection, user_pk: int, found: Iterable[Revision]) -> None:
    insert_new(connection, revisions, [{"user_pk": user_pk, **each._asdict()} for each in found])


def delete(connection: Connection, memory_pks: Sequence[int]) -> None:
    either = among(revisions.c.earlier_pk, "pks") | among(revisions.c.later_pk, "later")
    connection.execute(revisions.delete().where(either), {"pks": memory_pks, "later": memory_pks})


def overrule(connection: Connection, memory_pks: Sequence[int]) -> None:
    """Nothing that was said later changes these any longer."""
    connection.execute(revisions.delete().where(among(revisions.c.earlier_pk, "pks")), {"pks": memory_pks})


def statements(connection: Connection, user_pk: int) -> dict[int, str]:
    """The text of each memory that may have been changed, by its key."""
    return {pk: _text(value) for pk, value in _STATEMENTS.tuples(connection, user=user_pk)}


def of_memories(connection: Connection, pks: Collection[int]) -> list[Revised]:
    return _revised(connection, _OF_MEMORIES, pks=pks) if pks else []


def of_messages(connection: Connection, pks: Collection[int]) -> list[Revised]:
    return _revised(connection, _OF_MESSAGES, pks=pks) if pks else []


def _revised(connection: Connection, query: Prepared, **parameters: Any) -> list[Revised]:
    rows = query.rows(connection, **parameters)
    asked, known = {row.earlier_pk: row for row in rows}, {row.earlier_pk for row in rows}
    changes = defaultdict(list)
    while rows:  # What changed a statement may have been changed in its turn.
        for row in rows:
            changes[row.earlier_pk].append(Later(row.valid_from, row.pk, row.message_pk, _text(row.value)))
        known |= (further := {row.pk for row in rows} - known)
        rows = _OF_MEMORIES.rows(connection, pks=further) if further else []
    return [
        Revised(pk, row.source, _text(row.was), row.origin == "quoted", _latest(pk, changes))
        for pk, row in asked.items()
    ]


def _latest(pk: int, changes: dict[int, list[Later]]) -> list[Later]:
    """The last few different statements that have changed a memory, in the order said."""
    found: set[Later] = set()
    waiting = [pk]
    while waiting:
        new = set(changes.get(waiting.pop(), ())) - found
        found |= new
        waiting += [each.pk for each in new]
    return sorted({each.text: each for each in sorted(found)}.values())[-_MOST_LATER:]


def _text(value: str) -> str:
    return value_text(json.loads(value))


def note_deletion(connection: Connection, message_pk: int, start: int, end: int) -> None:
    insert_new(connection, deleted_memories, [{"message_pk": message_pk, "start": start, "end": end}])


def deletions(connection: Connection, session_pks: Collection[int]) -> list[tuple[int, int, int]]:
    """The message's key, the start and the end of the words of each memory that was deleted from these sessions."""
    query = select(deleted_memories).join(messages).where(messages.c.session_pk.in_(session_pks))
    return list(connection.execute(query).tuples())


def newest_message(connection: Connection) -> int:
    return connection.scalar(select(func.max(messages.c.pk))) or 0


def user_turns_since(connection: Connection, user_pk: int, message_pk: int) -> list[int]:
    query = select(messages.c.pk).join(sessions).where(sessions.c.user_pk + 0 == user_pk, messages.c.role == "user")
    return list(connection.scalars(query.where(messages.c.pk > message_pk).order_by(messages.c.pk)))
