"""Long-term memories. A key's values form a timeline, so the order in which they arrive does not matter."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, and_, bindparam, literal, or_, select

from longthread.records.base import Page, to_json
from longthread.records.memories import Memory, MemoryView, Origin, Source, StoredStatus, value_text
from longthread.records.metadata import Flat
from longthread.store.chunks import MEMORY_ORDINAL, ORDINAL_BITS, chunk_pk
from longthread.store.paging import page
from longthread.store.prepared import Prepared, among
from longthread.store.schema import Instant, memories, messages, revisions, sessions


@dataclass(frozen=True)
class Entry:
    """A value to add to a key's timeline."""

    key: str
    value: Any
    kind: str
    origin: Origin
    valid_from: datetime
    expires_at: datetime | None = None
    pinned: bool = False
    agent_id: str | None = None
    message_pk: int | None = None
    applies_when: str | None = None
    project: str | None = None
    metadata: Flat = field(default_factory=dict)
    status: StoredStatus = "current"
    in_profile: bool = False
    """True if its words may give a field of the profile, which reads no others."""
    hidden_by: str | None = None


@dataclass(frozen=True)
class Stored:
    pk: int
    memory: Memory
    message_pk: int | None
    speaker: str | None
    applies_when: str | None
    hidden_by: str | None
    stored_status: StoredStatus
    in_profile: bool

    def entry(self) -> Entry:
        """The entry that would store this value again."""
        own = {name: getattr(self, name) for name in ("message_pk", "applies_when", "hidden_by", "in_profile")}
        shared = {name: value for name, value in self.memory if name in Entry.__annotations__}
        return replace(Entry(**shared | own), status=self.stored_status)

    @property
    def search_group(self) -> str:
        """Each group is searched apart, so that thousands of distilled facts cannot crowd out the others."""
        if self.is_unsure or self.memory.kind == "instruction":
            return "unsure" if self.is_unsure else "instruction"
        return "written" if self.memory.origin == "written" else "distilled"

    @property
    def timeline(self) -> tuple[str | None, ...]:
        return self.memory.key, self.memory.agent_id, self.memory.project

    @property
    def is_unsure(self) -> bool:
        return self.stored_status == "unsure"

    @property
    def is_withdrawn(self) -> bool:
        return self.stored_status == "withdrawn"

    @property
    def is_shown(self) -> bool:
        return self.stored_status == "current" and self.hidden_by is None

    @property
    def is_callers(self) -> bool:
        """True if the caller chose its key, and no message is behind it."""
        return self.memory.origin == "written" and self.message_pk is None

    @property
    def is_distillers(self) -> bool:
        """The caller has neither written, edited nor pinned it, so it is ours to retire."""
        return self.memory.origin != "written" and not self.memory.pinned

    @property
    def point(self) -> int:
        return chunk_pk(self.pk, MEMORY_ORDINAL)

    @property
    def text(self) -> str:
        return value_text(self.memory.value)

    @property
    def searched(self) -> str:
        """The text that it is found by. A caller's key says what its value is about."""
        text = self.text
        if self.memory.origin != "written":
            return text
        if self.message_pk is None:
            return f"{self.memory.key.replace('_', ' ')}: {text}"
        return text if self.applies_when is None or self.applies_when in text else f"{self.applies_when}: {text}"


_next = memories.alias("next")
_VALID_TO = (
    select(_next.c.valid_from)
    .where(*(_next.c[name] == memories.c[name] for name in ("user_pk", "key", "agent_id", "project")))
    .where(_next.c.status == "current", _next.c.valid_from >= memories.c.valid_from)
    .where(or_(_next.c.valid_from > memories.c.valid_from, _next.c.pk > memories.c.pk))
    .order_by(_next.c.valid_from)
    .limit(1)
    .scalar_subquery()
)
_RETIRING = (
    select(_next.c.key)
    .join_from(revisions, _next, _next.c.pk == revisions.c.later_pk)
    .where(revisions.c.earlier_pk == memories.c.pk, revisions.c.retires)
    .order_by(_next.c.valid_from, _next.c.pk)
    .limit(1)
)
_RETIRED_AT = _RETIRING.with_only_columns(_next.c.valid_from).scalar_subquery()
_SHOWN = and_(memories.c.status == "current", memories.c.hidden_by.is_(None))
_STANDS = and_(_SHOWN, _VALID_TO.is_(None), _RETIRED_AT.is_(None))
_ALL = select(
    memories,
    _VALID_TO.label("valid_to"),
    _RETIRED_AT.label("retired_at"),
    _RETIRING.scalar_subquery().label("retired_by"),
    messages.c.speaker,
    messages.c.id.label("message_id"),
    sessions.c.id.label("session_id"),
).select_from(memories.outerjoin(messages).outerjoin(sessions, sessions.c.pk == messages.c.session_pk))
_COLUMNS = list(map(str, _ALL.selected_columns.keys()))
_OF_USER = _ALL.where(memories.c.user_pk == bindparam("user"))
# Adding 0 keeps the planner off the indexes of users, where a list of keys is the shorter way.
_IS_USERS = memories.c.user_pk + 0 == bindparam("user")
_SEEN_BY_AGENT = memories.c.agent_id.in_([literal(""), bindparam("agent")])
_IN_PROJECT = memories.c.project.in_([literal(""), bindparam("project")])
_NOW = bindparam("now", callable_=lambda: datetime.now(UTC), type_=Instant)


def _unexpired(at: Any) -> ColumnElement[bool]:
    return or_(memories.c.expires_at.is_(None), memories.c.expires_at > at)


_CURRENT = _OF_USER.where(_SEEN_BY_AGENT, _STANDS, _unexpired(_NOW))
_LATEST = _OF_USER.where(_SEEN_BY_AGENT, _SHOWN, _VALID_TO.is_(None))
_NEWEST = (memories.c.valid_from.desc(), memories.c.pk.desc())
_PINNED = Prepared(_CURRENT.where(memories.c.pinned == True).order_by(*_NEWEST))  # noqa: E712  # so it uses the index
# "IS NOT" keeps the planner on the index of kinds, away from that of all unpinned memories.
_RULES = _CURRENT.where(memories.c.kind == "instruction", memories.c.pinned.is_not(True)).order_by(*_NEWEST)
_INSTRUCTIONS = Prepared(_RULES.where(or_(memories.c.applies_when.is_(None), among(memories.c.pk, "pks"))))
_HELD = or_(_VALID_TO.is_(None), memories.c.valid_from < _VALID_TO)  # A value that was corrected never held.
_BY_PK = Prepared(_ALL.where(_IS_USERS, _SEEN_BY_AGENT, _SHOWN, _unexpired(_NOW), among(memories.c.pk, "pks"), _HELD))
_HOLDING = select(memories.c.pk).where(_SEEN_BY_AGENT, _STANDS, _unexpired(_NOW))
_OVERRIDING = Prepared(
    _HOLDING.with_only_columns(memories.c.key, memories.c.agent_id).where(
        memories.c.user_pk == bindparam("user"),
        among(memories.c.key, "keys"),
        (memories.c.agent_id != "") | ((memories.c.project != "") & (memories.c.project == bindparam("project"))),
    )
)
_FOR_PROFILE = [
    Prepared(_CURRENT.where(_IN_PROJECT, which).order_by(*_NEWEST).limit(200))
    for which in (memories.c.in_profile == True, among(memories.c.key, "keys"))  # noqa: E712
]
_CURRENT_AMONG = Prepared(_HOLDING.where(_IS_USERS, among(memories.c.pk, "pks")))


def _stored(row: Sequence[Any]) -> Stored:
    cells = dict(zip(_COLUMNS, row, strict=True))  # several times quicker than the row's attributes
    source = cells["message_id"] and Source(session_id=cells["session_id"], message_id=cells["message_id"])
    plain = {name: cells[name] for name in ("key", "kind", "origin", "pinned", "valid_from", "expires_at", "metadata")}
    plain |= {"project": cells["project"] or None, "retired_by": cells["retired_by"]}
    plain["valid_to"] = min(filter(None, (cells["valid_to"], cells["retired_at"])), default=None)
    plain |= {"agent_id": cells["agent_id"] or None, "status": _status(cells)}
    memory = Memory(**plain, value=json.loads(cells["value"]), source=source)
    own = ("message_pk", "speaker", "applies_when", "hidden_by", "status", "in_profile")
    return Stored(cells["pk"], memory, *(cells[name] for name in own))


def _status(cells: dict[str, Any]) -> str:
    if cells["status"] != "current":
        return str(cells["status"])
    if cells["hidden_by"]:
        return "hidden"
    if cells["valid_to"] or cells["retired_by"]:
        return "retired" if cells["retired_by"] else "replaced"
    return "expired" if cells["expires_at"] and cells["expires_at"] <= datetime.now(UTC) else "current"


def _read(
    connection: Connection, query: Select[Any] | Prepared, user_pk: int | None, agent_id: str | None, **more: Any
) -> list[Stored]:
    values = {"user": user_pk, "agent": agent_id or "", **more}
    rows = query.tuples(connection, **values) if isinstance(query, Prepared) else connection.execute(query, values)
    return [_stored(row) for row in rows]


def _valid_at(moment: datetime | None) -> Select[Any]:
    if moment is None:
        return _CURRENT
    not_ended = (or_(end.is_(None), moment < end) for end in (_VALID_TO, _RETIRED_AT))
    return _OF_USER.where(_SEEN_BY_AGENT, _SHOWN, memories.c.valid_from <= moment, *not_ended, _unexpired(moment))


def _seen_in(query: Select[Any], project: str | None) -> Select[Any]:
    """A project sees its own values and those of none. With None for a project, here and below, all are meant."""
    return query if project is None else query.where(memories.c.project.in_(["", project]))


def add(connection: Connection, user_pk: int, entry: Entry) -> Memory:
    row = {**vars(entry), "user_pk": user_pk, "agent_id": entry.agent_id or "", "value": to_json(entry.value)}
    pk = connection.scalar(memories.insert().returning(memories.c.pk), row | {"project": entry.project or ""})
    return _stored(connection.execute(_ALL.where(memories.c.pk == pk)).one()).memory


def get(connection: Connection, user_pk: int | None, key: str, view: MemoryView) -> Memory | None:
    query = _first(_seen_in(_valid_at(view.as_of), view.project), key, view.project)
    return next((each.memory for each in _read(connection, query, user_pk, view.agent_id)), None)


def last_value(
    connection: Connection, user_pk: int, key: str, agent_id: str | None, project: str | None
) -> Stored | None:
    """The key's latest value, even a retired or expired one."""
    values = _LATEST if project is None else _LATEST.where(memories.c.project == project)
    return next(iter(_read(connection, _first(values, key, project), user_pk, agent_id)), None)


def _first(values: Select[Any], key: str, project: str | None) -> Select[Any]:
    """An agent's own value comes before the shared one. Then comes that of the project named, or of none."""
    order = (memories.c.agent_id.desc(), memories.c.project != (project or ""), *_NEWEST)
    return values.where(memories.c.key == key).order_by(*order).limit(1)


def every_value(connection: Connection, user_pk: int | None, limit: int | None = None, **equal: Any) -> list[Stored]:
    """All values, whatever their status or agent, in the order stored. `equal` gives columns their values."""
    given = ((name, value) for name, value in equal.items() if value is not None)
    columns = {"session_pk": messages.c.session_pk, **dict(memories.c.items())}
    query = _OF_USER.where(*(columns[name] == value for name, value in given))
    return _read(connection, query.order_by(memories.c.pk).limit(limit), user_pk, None)


def timeline(
    connection: Connection, user_pk: int | None, key: str, agent_id: str | None, project: str | None
) -> list[Stored]:
    found = every_value(connection, user_pk, key=key, agent_id=agent_id or "", project=project)
    return sorted(found, key=lambda each: each.memory.valid_from)


def quotations(connection: Connection, user_pk: int, limit: int) -> list[tuple[str, str]]:
    """The key and the words of the latest quoted memories."""
    query = select(memories.c.key, memories.c.value).where(memories.c.user_pk == user_pk)
    query = query.where(memories.c.origin == "quoted", memories.c.status == "current")
    return [(key, json.loads(value)) for key, value in connection.execute(query.order_by(*_NEWEST).limit(limit))]


def listing(connection: Connection, user_pk: int | None, view: MemoryView) -> Page[Memory]:
    query = _seen_in(_valid_at(view.as_of), view.project).params(user=user_pk, agent=view.agent_id or "")
    return page(connection, query, memories.c.pk, lambda row: _stored(row).memory, view.limit, view.cursor)


def latest(
    connection: Connection, user_pk: int | None, project: str, limit: int, agent_id: str | None = None, **equal: str
) -> list[Stored]:
    """The newest current values that a project sees, of those whose columns have these values."""
    query = _seen_in(_CURRENT, project).where(*(memories.c[name] == value for name, value in equal.items()))
    return _read(connection, query.order_by(*_NEWEST).limit(limit), user_pk, agent_id)


def for_profile(
    connection: Connection, user_pk: int | None, agent_id: str | None, project: str, keys: list[str]
) -> list[Stored]:
    """The current values that may state a field, and those that have one of these keys."""
    return [e for each in _FOR_PROFILE for e in _read(connection, each, user_pk, agent_id, project=project, keys=keys)]


def pinned(connection: Connection, user_pk: int, agent_id: str | None) -> list[Stored]:
    return _read(connection, _PINNED, user_pk, agent_id)


def all_instructions(connection: Connection, user_pk: int, agent_id: str | None) -> list[Stored]:
    return _read(connection, _RULES, user_pk, agent_id)


def instructions(
    connection: Connection, user_pk: int, agent_id: str | None, points: Collection[int], project: str | None
) -> list[Stored]:
    """Return the instructions that have no condition, and those behind these points."""
    found = _read(connection, _INSTRUCTIONS, user_pk, agent_id, pks=[point >> ORDINAL_BITS for point in points])
    return [each for each in found if project is None or each.memory.project in (None, project)]


def by_points(connection: Connection, user_pk: int, agent_id: str | None, points: Collection[int]) -> list[Stored]:
    """The unexpired values behind these points, replaced ones included, as far as this agent may see them."""
    return _read(connection, _BY_PK, user_pk, agent_id, pks=[point >> ORDINAL_BITS for point in points])


def successors(connection: Connection, user_pk: int, pks: Collection[int]) -> list[Stored]:
    """The shared values that hold now in place of those of these that were replaced."""
    found = _read(connection, _OF_USER.where(among(memories.c.pk, "pks")), user_pk, None, pks=pks) if pks else []
    keys = sorted({each.memory.retired_by or each.memory.key for each in found if each.memory.valid_to is not None})
    return _read(connection, _CURRENT.where(memories.c.key.in_(keys)), user_pk, None) if keys else []


def current_points(connection: Connection, user_pk: int, agent_id: str | None, points: Collection[int]) -> list[int]:
    """Those of the points whose values hold now, as far as this agent may see them."""
    found = _CURRENT_AMONG.scalars(
        connection, user=user_pk, agent=agent_id or "", pks=[point >> ORDINAL_BITS for point in points]
    )
    return [chunk_pk(pk, MEMORY_ORDINAL) for pk in found]


def overriding_keys(
    connection: Connection, user_pk: int, agent_id: str | None, project: str | None, keys: Collection[str]
) -> tuple[set[str], set[str]]:
    """Those of the keys of which the agent has a value of its own, and those of which the agent or the project has."""
    rows = _OVERRIDING.tuples(connection, user=user_pk, agent=agent_id or "", project=project or "", keys=list(keys))
    return {key for key, agent in rows if agent}, {key for key, _ in rows}


def delete(connection: Connection, pks: Sequence[int]) -> None:
    connection.execute(memories.delete().where(among(memories.c.pk, "pks")), {"pks": pks})


def with_keys(connection: Connection, pks: Collection[int]) -> list[Stored]:
    """Whatever values have these keys: expired, hidden and private ones too."""
    return _read(connection, _ALL.where(among(memories.c.pk, "pks")), None, None, pks=pks)


def change(connection: Connection, pks: Collection[int], **columns: Any) -> None:
    connection.execute(memories.update().where(among(memories.c.pk, "pks")).values(columns), {"pks": pks})


def from_messages(connection: Connection, user_pk: int, message_pks: Collection[int]) -> list[Stored]:
    query = _ALL.where(_IS_USERS, among(memories.c.message_pk, "pks"))
    return _read(connection, query.order_by(memories.c.pk), user_pk, None, pks=message_pks) if message_pks else []
