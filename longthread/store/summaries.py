"""Stored summaries: a tree of stretches for each session, one for the session, and one for the user."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Select, bindparam, func, select

from longthread.records.base import to_json
from longthread.records.sessions import Summary
from longthread.store.schema import sessions, summaries


@dataclass(frozen=True)
class Node:
    """A summary with its place in the tree."""

    scope: str
    level: int
    first_seq: int
    last_seq: int
    started_at: datetime
    ended_at: datetime
    method: str
    sources: list[str]
    tokens: int
    text: str
    session_pk: int | None = None
    session_id: str | None = field(default=None, compare=False)

    def summary(self) -> Summary:
        return Summary(**{name: getattr(self, name) for name in Summary.model_fields})


_SESSION_ID = select(sessions.c.id).where(sessions.c.pk == summaries.c.session_pk).scalar_subquery()
_NODES = select(*(summaries.c[each.name] for each in fields(Node)[:-1]), _SESSION_ID.label("session_id"))
_STRETCHES = _NODES.where(summaries.c.session_pk == bindparam("session"), summaries.c.scope == "stretch")
_TOP_LEVEL = _STRETCHES.with_only_columns(func.max(summaries.c.level))
_AT_LEVEL = _STRETCHES.where(summaries.c.level == bindparam("level"))
_LEVEL_FROM = _AT_LEVEL.where(summaries.c.first_seq >= bindparam("seq")).order_by(summaries.c.first_seq)


def _nodes(connection: Connection, query: Select[Any], **values: int) -> list[Node]:
    return [Node(**{**row._asdict(), "sources": json.loads(row.sources)}) for row in connection.execute(query, values)]


def add(connection: Connection, user_pk: int, nodes: Sequence[Node]) -> None:
    """Store new stretches. A session's or a user's summary replaces the one before."""
    for node in nodes:
        if node.scope != "stretch":
            same = (summaries.c.scope == node.scope, summaries.c.session_pk == node.session_pk)
            connection.execute(summaries.delete().where(summaries.c.user_pk == user_pk, *same))
        row = {name: value for name, value in vars(node).items() if name != "session_id"}
        connection.execute(summaries.insert(), row | {"user_pk": user_pk, "sources": to_json(node.sources)})


def frontier(connection: Connection, session_pk: int) -> list[Node]:
    """The stretches not yet rolled up, oldest and coarsest first. Together they cover all that is summarised."""
    top = connection.scalar(_TOP_LEVEL, {"session": session_pk})
    found: list[Node] = []
    for level in range(-1 if top is None else top, -1, -1):
        first = found[-1].last_seq + 1 if found else 0
        found += _nodes(connection, _LEVEL_FROM, session=session_pk, level=level, seq=first)
    return found


def of_session(connection: Connection, session_pk: int) -> list[Node]:
    order = (summaries.c.scope, summaries.c.level.desc(), summaries.c.first_seq)
    return _nodes(connection, _NODES.where(summaries.c.session_pk == session_pk).order_by(*order))


def of_whole_session(connection: Connection, session_pk: int) -> Node | None:
    found = _nodes(connection, _NODES.where(summaries.c.session_pk == session_pk, summaries.c.scope == "session"))
    return found[0] if found else None


def of_user(connection: Connection, user_pk: int) -> Node | None:
    found = _nodes(connection, _NODES.where(summaries.c.user_pk == user_pk, summaries.c.scope == "user"))
    return found[0] if found else None


def across_sessions(connection: Connection, user_pk: int, most: int) -> dict[str, Node]:
    """Session summaries by session id, oldest first: the latest half of `most`, and the rest evenly spread in time."""
    query = select(summaries.c.pk, sessions.c.id).join(sessions).where(summaries.c.user_pk == user_pk)
    in_time = query.where(summaries.c.scope == "session").order_by(summaries.c.ended_at, sessions.c.pk)
    rows = connection.execute(in_time).all()
    older, latest = rows[: -(most // 2)], rows[-(most // 2) :]
    chosen = [*older[:: max(-(-len(older) // (most // 2)), 1)], *latest]
    return {row.id: node for row in chosen for node in _nodes(connection, _NODES.where(summaries.c.pk == row.pk))}
