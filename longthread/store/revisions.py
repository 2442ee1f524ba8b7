"""What has changed a memory since it was said: a later statement, which may retire it, or the caller's deletion."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, func, select

from longthread.records.memories import value_text
from longthread.store.database import insert_new
from longthread.store.prepared import Prepared, among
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


def _chains(first: ColumnElement[bool]) -> Prepared:
    """Each of some memories with each statement that changed it, or that changed one of those in its turn."""
    earlier, later, link = memories.alias("earlier"), memories.alias("later"), revisions.alias("link")
    direct = select(revisions.c.earlier_pk, revisions.c.later_pk).join(
        memories, memories.c.pk == revisions.c.earlier_pk
    )
    chain = direct.where(first).cte(recursive=True)
    chain = chain.union(select(chain.c.earlier_pk, link.c.later_pk).where(link.c.earlier_pk == chain.c.later_pk))
    return Prepared(
        select(*earlier.c["pk", "message_pk", "value", "origin"], *later.c["valid_from", "pk", "message_pk", "value"])
        .where(earlier.c.pk == chain.c.earlier_pk, later.c.pk == chain.c.later_pk, later.c.hidden_by.is_(None))
        .order_by(later.c.valid_from, later.c.pk)
    )


_OF_MEMORIES, _OF_MESSAGES = _chains(among(memories.c.pk, "pks")), _chains(among(memories.c.message_pk, "pks"))
_CHANGED = select(revisions.c.earlier_pk).where(revisions.c.user_pk == bindparam("user"))
_STATEMENTS = Prepared(select(memories.c.pk, memories.c.value).where(memories.c.pk.in_(_CHANGED)))


def add(connection: Connection, user_pk: int, found: Iterable[Revision]) -> None:
    insert_new(connection, revisions, [{"user_pk": user_pk, **each._asdict()} for each in found])


def delete(connection: Connection, pks: Sequence[int], later: Sequence[int] | None = None) -> None:
    """Nothing changes these memories any longer, and nothing is changed by them, or by `later` if that is given."""
    either = among(revisions.c.earlier_pk, "pks") | among(revisions.c.later_pk, "later")
    connection.execute(revisions.delete().where(either), {"pks": pks, "later": pks if later is None else later})


def statements(connection: Connection, user_pk: int) -> dict[int, str]:
    """The text of each memory that may have been changed, by its key."""
    return {pk: _text(value) for pk, value in _STATEMENTS.tuples(connection, user=user_pk)}


def of_memories(connection: Connection, pks: Collection[int]) -> list[Revised]:
    return _revised(_OF_MEMORIES.tuples(connection, pks=pks)) if pks else []


def of_messages(connection: Connection, pks: Collection[int]) -> list[Revised]:
    return _revised(_OF_MESSAGES.tuples(connection, pks=pks)) if pks else []


def _revised(rows: Sequence[Any]) -> list[Revised]:
    """Each keeps the last few different statements that have changed it, in the order said."""
    found: dict[int, Revised] = {}
    for pk, message_pk, was, origin, *later, value in rows:
        each = found.setdefault(pk, Revised(pk, message_pk, _text(was), origin == "quoted", []))
        new = Later._make((*later, _text(value)))
        each.later[:] = [*(old for old in each.later if old.text != new.text), new][-_MOST_LATER:]
    return list(found.values())


def _text(value: str) -> str:
    return value_text(json.loads(value))


def note_deletion(connection: Connection, message_pk: int, start: int, end: int) -> None:
    insert_new(connection, deleted_memories, [{"message_pk": message_pk, "start": start, "end": end}])


def deletions(connection: Connection, session_pks: Collection[int]) -> Sequence[Any]:
    """Where the words of each memory stand that was deleted from these sessions, by the message's key and its ids."""
    query = select(deleted_memories, sessions.c.id.label("session_id"), messages.c.id.label("message_id"))
    query = query.select_from(deleted_memories.join(messages).join(sessions)).where(among(sessions.c.pk, "pks"))
    return connection.execute(query.order_by(*deleted_memories.c), {"pks": session_pks}).all()


def newest_message(connection: Connection) -> int:
    return connection.scalar(select(func.max(messages.c.pk))) or 0


def user_turns_since(connection: Connection, user_pk: int, message_pk: int) -> list[int]:
    query = select(messages.c.pk).join(sessions).where(sessions.c.user_pk + 0 == user_pk, messages.c.role == "user")
    return list(connection.scalars(query.where(messages.c.pk > message_pk).order_by(messages.c.pk)))
