"""Task state: one row for each version."""

import json
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, Select, bindparam, select

from longthread.errors import NotFoundError
from longthread.records.base import Page, to_json
from longthread.records.state import StateFields, StateVersion
from longthread.store.database import insert_new
from longthread.store.paging import page
from longthread.store.prepared import Prepared
from longthread.store.schema import states

_LATEST = Prepared(
    select(states)
    .where(states.c.session_pk == bindparam("session"), states.c.agent_id == bindparam("agent"))
    .order_by(states.c.version.desc())
    .limit(1)
)


def _of(session_pk: int | None, agent_id: str | None) -> Select[Any]:
    return select(states).where(states.c.session_pk == session_pk, states.c.agent_id == (agent_id or ""))


def _version(row: Row[Any]) -> StateVersion:
    fields = json.loads(row.fields)
    return StateVersion(**fields, version=row.version, agent_id=row.agent_id or None, updated_at=row.updated_at)


def latest(connection: Connection, session_pk: int | None, agent_id: str | None) -> StateVersion:
    row = _LATEST.first(connection, session=session_pk, agent=agent_id or "")
    return StateVersion(agent_id=agent_id) if row is None else _version(row)


def at_version(connection: Connection, session_pk: int, agent_id: str | None, version: int) -> StateVersion:
    if version == 0:
        return StateVersion(agent_id=agent_id)
    query = _of(session_pk, agent_id).where(states.c.version == version)
    if not 0 < version < 2**31 or (row := connection.execute(query).first()) is None:
        raise NotFoundError(f"version: this state has no version {version}", field="version")
    return _version(row)


def versions(
    connection: Connection, session_pk: int | None, agent_id: str | None, limit: int, cursor: str | None
) -> Page[StateVersion]:
    return page(connection, _of(session_pk, agent_id), states.c.version, _version, limit, cursor)


def of_all_agents(connection: Connection, session_pk: int) -> list[StateVersion]:
    query = select(states).where(states.c.session_pk == session_pk).order_by(states.c.agent_id, states.c.version)
    return [_version(row) for row in connection.execute(query)]


def add(connection: Connection, session_pk: int, state: StateVersion) -> None:
    row = {
        "session_pk": session_pk,
        "agent_id": state.agent_id or "",
        "version": state.version,
        "updated_at": state.updated_at or datetime.now(UTC),
        "fields": to_json(state.model_dump(include=set(StateFields.model_fields))),
    }
    insert_new(connection, states, [row])
