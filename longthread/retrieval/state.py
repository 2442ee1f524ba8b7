"""Task state in a context."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Row

from longthread.language.frames import indented
from longthread.language.tokens import TokenCounter
from longthread.records.base import storable, to_json
from longthread.retrieval.quoting import conversation_name
from longthread.retrieval.section import Known, Line, Section, digest, framed
from longthread.retrieval.view import View

# When there is not room for all, they are kept in this order.
_FIELDS = (
    "goal", "next_action", "constraints", "errors", "plan", "facts", "important_files", "hypotheses", "completed",
)  # fmt: skip


def state_section(
    view: View, session: Row[Any], known: Known, room: int, counter: TokenCounter, *, earlier: bool = False
) -> Section:
    """`earlier` marks the state of another session than the one that the context is for."""
    items = list(_items(view, session))
    if items and earlier:
        name = conversation_name(session.title and view.scrubbed(session.title), session.id)
        items.insert(0, ("as it was left in the conversation", name))
    # Only the latest state in the prompt counts: one that has changed back is news.
    if [key := digest(str(items))] == known.keys("state")[-1:]:
        return Section()
    lines = [Line("state", key, "- ", text, heading=f"{heading}:", session_id=session.id) for heading, text in items]
    section = framed("task_state", lines, room, counter)
    if missing := len(lines) - len(section.lines):
        view.notices.append(f"{missing} of {len(lines)} task state items did not fit in the budget.")
    return section


def _items(view: View, session: Row[Any]) -> Iterator[tuple[str, str]]:
    """Each item with its heading. What came from a tool is in quotation marks, whatever the tool put in it."""
    versions = [view.state(session.pk, owner) for owner in dict.fromkeys([None, view.agent_id])]
    for name, state in ((name, state) for name in _FIELDS for state in versions):
        heading = name.replace("_", " ") + (" (this agent's own)" if state.agent_id else "")
        for item in filter(None, value if isinstance(value := getattr(state, name), list) else [value]):
            text = storable(item) if isinstance(item, str) else f"[source: {item.source}] {to_json(item.text)}"
            yield heading, indented(text)
    for call in view.pending_calls(session):
        yield "tool calls awaiting results", to_json(f"{call.name}({call.arguments})")
