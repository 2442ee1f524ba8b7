"""Task state in a context."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from sqlalchemy import Row

from longthread.language.frames import indented
from longthread.language.tokens import TokenCounter
from longthread.records.base import storable, to_json
from longthread.records.state import Item, StateVersion
from longthread.retrieval.quoting import conversation_name
from longthread.retrieval.search import UserAccess
from longthread.retrieval.section import Section, framed
from longthread.store import history, states

# In the order in which they are kept when there is not room for all.
_FIELDS = (
    "goal",
    "next_action",
    "constraints",
    "errors",
    "plan",
    "facts",
    "important_files",
    "hypotheses",
    "completed",
)
_ARGUMENT_CHARS = 200

_Line = tuple[str, str]
"""A heading and one item under it."""


def state_section(
    access: UserAccess,
    session: Row[Any] | None,
    agent_id: str | None,
    room: int,
    counter: TokenCounter,
    *,
    earlier: bool = False,
) -> Section:
    """`earlier` marks the state of another session than the one that the context is for."""
    if session is None:
        return Section()
    owners = [None] if agent_id is None else [None, agent_id]
    versions = [states.latest(access.connection, session.pk, owner) for owner in owners]
    lines = [line for name in _FIELDS for state in versions for line in _lines(state, name)]
    for call in history.pending_calls(access.connection, session):
        lines.append(("tool calls awaiting results", to_json(f"{call.name}({call.arguments[:_ARGUMENT_CHARS]})")))
    if lines and earlier:
        lines.insert(0, ("as it was left in the conversation", conversation_name(session.title, session.id)))
    section, taken = framed("task_state", lines, _show, room, counter)
    if len(taken) < len(lines):
        access.notices.append(f"{len(lines) - len(taken)} of {len(lines)} task state items did not fit in the budget.")
    return section


def _lines(state: StateVersion, name: str) -> Iterator[_Line]:
    value = getattr(state, name)
    heading = name.replace("_", " ") + (" (this agent's own)" if state.agent_id else "")
    return ((heading, _item(item)) for item in (value if isinstance(value, list) else [value]) if item)


def _item(item: Item) -> str:
    if isinstance(item, str):
        return indented(storable(item))
    return indented(f"[source: {item.source}] {to_json(item.text)}")  # quoted, whatever the tool put in it


def _show(lines: list[_Line]) -> str:
    groups = groupby(lines, lambda line: line[0])
    return "\n".join(f"{heading}:" + "".join(f"\n- {item}" for _, item in items) for heading, items in groups)
