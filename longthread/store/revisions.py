"""Which memories a later statement may have changed. Those that it surely has are retired."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select

from longthread.records.memories import value_text
from longthread.store.database import in_batches, insert_new
from longthread.store.key_lists import among
from longthread.store.prepared import Prepared
from longthread.store.schema import memories, revisions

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
        revisions.c.retires,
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
    for batch in in_batches(memory_pks):
        connection.execute(
            revisions.delete().where(revisions.c.earlier_pk.in_(batch) | revisions.c.later_pk.in_(batch))
        )


def overrule(connection: Connection, memory_pks: Sequence[int]) -> None:
    """Nothing that was said later changes these any longer."""
    connection.execute(revisions.delete().where(among(revisions.c.earlier_pk, "pks")), {"pks": memory_pks})


def statements(connection: Connection, user_pk: int) -> dict[int, str]:
    """The text of each memory that may have been changed, by its key."""
    rows = _STATEMENTS.tuples(connection, user=user_pk)
    values = json.loads(f"[{','.join(value for _, value in rows)}]")  # in one call, since there may be hundreds
    return {pk: value_text(value) for (pk, _), value in zip(rows, values, strict=True)}


def of_memories(connection: Connection, pks: Collection[int]) -> list[Revised]:
    return _revised(connection, _OF_MEMORIES, pks=pks) if pks else []


def of_messages(connection: Connection, pks: Collection[int]) -> list[Revised]:
    return _revised(connection, _OF_MESSAGES, pks=pks) if pks else []


def _revised(connection: Connection, query: Prepared, **parameters: Any) -> list[Revised]:
    rows = query.rows(connection, **parameters)
    asked, known = {row.earlier_pk: row for row in rows}, {row.earlier_pk for row in rows}
    changes: dict[int, dict[Later, bool]] = defaultdict(dict)
    while rows:  # what changed a statement may have been changed in its turn
        for row in rows:
            later = Later(row.valid_from, row.pk, row.message_pk, value_text(json.loads(row.value)))
            changes[row.earlier_pk][later] = row.retires
        known |= (further := {row.pk for row in rows} - known)
        rows = _OF_MEMORIES.rows(connection, pks=further) if further else []
    return [
        Revised(pk, row.source, value_text(json.loads(row.was)), row.origin == "quoted", _most_telling(pk, changes))
        for pk, row in asked.items()
    ]


def _most_telling(pk: int, changes: dict[int, dict[Later, bool]]) -> list[Later]:
    """The sure changes before the doubtful ones, and the latest before the rest. In the order said."""
    found: dict[Later, bool] = {}
    waiting = [(pk, True)]
    while waiting:
        earlier, sure = waiting.pop()
        for later, retires in changes.get(earlier, {}).items():
            if later not in found or (sure and retires and not found[later]):
                found[later] = sure and retires
                waiting.append((later.pk, found[later]))
    distinct = {later.text: later for later in sorted(found, key=lambda later: (found[later], later))}
    return sorted(sorted(distinct.values(), key=lambda later: (found[later], later))[-_MOST_LATER:])
