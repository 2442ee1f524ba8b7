"""The sections of a context, and their layout as messages in either format."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from itertools import chain
from typing import Any

from sqlalchemy import Row

from longthread.language.frames import Frame, frame, indented
from longthread.language.tokens import TokenCounter
from longthread.records.base import storable, to_json
from longthread.records.context import EntryKind, SectionName
from longthread.records.native import Body, native_of, without
from longthread.retrieval.quoting import WEEKDAYS, conversation_name, note
from longthread.retrieval.view import CALL_CHARS, View
from longthread.store.memories import Stored
from longthread.store.revisions import Later

# When there is not room for all, they are kept in this order.
_STATE_FIELDS = (
    "goal", "next_action", "constraints", "errors", "plan", "facts", "important_files", "hypotheses", "completed",
)  # fmt: skip
_DATED: tuple[SectionName, ...] = ("pinned", "summaries", "memories", "recall")
TODAY_TOKENS = 15


@dataclass(frozen=True)
class Line:
    """One entry of a frame."""

    kind: EntryKind
    key: str
    """Tells it from the others of its kind, in this context and in later ones."""
    label: str
    text: str
    place: tuple[int | datetime, ...] = ()
    """Lines are shown in this order."""
    heading: str = ""
    """Stands once above the lines that have it."""
    later: Sequence[Later] = ()
    stored: Stored | None = None
    session_id: str | None = None
    shared_by: str | None = None
    covers: range = range(0)
    """For a summary, the turns that it stands for: of its session, or else so many of all."""

    @property
    def id(self) -> str:
        return f"{self.kind}:{self.key}"


@dataclass(frozen=True)
class Section:
    messages: Sequence[dict[str, Any]] = ()
    tokens: int = 0
    lines: Sequence[Line] = ()


@dataclass(frozen=True)
class Known:
    """What the caller's prompt holds already. A context leaves it out."""

    entries: Sequence[str] = ()
    """The ids of entries from earlier contexts, oldest first. An id is a kind, a colon, and keys joined by "+"."""
    messages: Mapping[int, int] = field(default_factory=dict)
    """By message key, how many characters of it the prompt has."""
    text: str = ""

    def keys(self, kind: EntryKind) -> list[str]:
        return [key for own, key in self._ids if own == kind]

    def has(self, kind: EntryKind, key: object) -> bool:
        return (kind, str(key)) in self._ids

    @cached_property
    def _ids(self) -> dict[tuple[str, str], None]:
        """Each kind and key, the latest first."""
        parts = (each.partition(":") for each in reversed(self.entries))
        return dict.fromkeys((kind, key) for kind, _, keys in parts for key in keys.split("+"))


def digest(text: str) -> str:
    """The key of a line that has no record of its own."""
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def framed(name: Frame, lines: Sequence[Line], room: int, counter: TokenCounter) -> Section:
    """A frame around those of the lines, taken in order, that fit in `room`."""
    if lines and len(text := _shown(lines)) <= 8 * room:
        message = frame(name, text)
        if (tokens := counter.message(message, recurring=True)) <= room:
            return Section([message], tokens, lines)
    taken = []
    left = room - counter.message(frame(name, ""), recurring=True) if lines else 0
    for line in lines:
        if left > 0 and len(text := _shown([line])) <= 16 * left and (cost := counter.count(text + "\n")) <= left:
            taken.append(line)
            left -= cost
    while taken:
        message = frame(name, _shown(taken))
        if (tokens := counter.message(message)) <= room:
            return Section([message], tokens, taken)
        taken.pop()
    return Section()


def with_today(
    sections: dict[SectionName, Section], now: datetime, known: Known, room: int, counter: TokenCounter
) -> dict[SectionName, Section]:
    """Close the first dated frame with today's date, if TODAY_TOKENS of `room` are left.

    A prompt that is kept from turn to turn is told once a day, in what the turn adds, so its start never changes.
    """
    line = Line("note", f"today:{now.date()}", "", f"[Today is {now.date()} {WEEKDAYS[now.weekday()]}]", (9,))
    told = [key for key in known.keys("note") if key.startswith("today:")]
    spare = room - sum(section.tokens for section in sections.values())
    if told[:1] == [line.key] or spare < TODAY_TOKENS:
        return sections
    if (name := next((name for name in sections if name in _DATED and sections[name].messages), None)) is None:
        return sections | {"memories": framed("memories", [line] if told else [], spare, counter)}
    *others, last = (section := sections[name]).messages
    body, _, closing = last["content"].rpartition("\n")
    messages = [*others, last | {"content": f"{body}\n{line.text}\n{closing}"}]
    tokens = section.tokens + counter.count_recurring(f"{line.text}\n")  # No token runs on past a line's end.
    return sections | {name: replace(section, messages=messages, tokens=tokens, lines=[*section.lines, line])}


def in_order(lines: Iterable[Line]) -> list[Line]:
    return sorted(lines, key=lambda line: line.place)


def _shown(lines: Sequence[Line]) -> str:
    parts, above, beside = [], "", "\n".join(line.text for line in lines)
    for line in in_order(lines):
        if above != (above := line.heading):
            parts.append(above)
        parts.append(line.label + line.text)
        if line.later:
            parts[-1] += (noted := note(line.later, beside, line.shared_by))
            beside += noted
    return "\n".join(parts)


def state_section(
    view: View, session: Row[Any], known: Known, room: int, counter: TokenCounter, *, earlier: bool = False
) -> Section:
    """`earlier` marks the state of another session than the one that the context is for."""
    items = list(_state_items(view, session))
    if items and earlier:
        name = conversation_name(view.scrubbed(session.title or ""), session.id)
        items.insert(0, ("as it was left in the conversation", name))
    # Only the latest state in the prompt counts: one that has changed back is news.
    if [key := digest(str(items))] == known.keys("state")[:1]:
        return Section()
    lines = [Line("state", key, "- ", text, heading=f"{heading}:", session_id=session.id) for heading, text in items]
    section = framed("task_state", lines, room, counter)
    if missing := len(lines) - len(section.lines):
        view.notices.append(f"{missing} of {len(lines)} task state items did not fit in the budget.")
    return section


def _state_items(view: View, session: Row[Any]) -> Iterator[tuple[str, str]]:
    """Each item with its heading. What came from a tool is in quotation marks, whatever the tool put in it."""
    versions = [view.state(session.pk, owner) for owner in dict.fromkeys([None, view.agent_id])]
    for name, state in ((name, state) for name in _STATE_FIELDS for state in versions):
        heading = name.replace("_", " ") + (" (this agent's own)" if state.agent_id else "")
        for item in filter(None, value if isinstance(value := getattr(state, name), list) else [value]):
            text = storable(item) if isinstance(item, str) else f"[source: {item.source}] {to_json(item.text)}"
            yield heading, indented(text)
    for call in view.pending_calls(session):
        yield "tool calls awaiting results", to_json(f"{call.name}({call.arguments[:CALL_CHARS]})")


OPENER = {"role": "user", "content": "[The conversation so far:]"}
"""Stands first where the assistant would otherwise speak before the user."""


def alternating(messages: Iterable[Body]) -> list[Body]:
    """Neighbours of one role become one message. Tool results stay after their calls, within the assistant's turn."""
    turns: list[Body] = []
    for message in messages:
        last = turns[-1] if turns else {"role": "system"}
        if message["role"] == "assistant" and all(turn["role"] in ("system", "developer") for turn in turns):
            turns += [dict(OPENER), message]
        elif message["role"] == last["role"] in ("user", "assistant") and _can_join(last, message):
            first, second = (last, message) if last.get("name") == message.get("name") else map(_named, (last, message))
            turns[-1] = first | second | {"content": _concatenated(first.get("content"), "\n\n", second.get("content"))}
        else:
            turns.append(message)
    return turns


def _can_join(first: Body, second: Body) -> bool:
    """An answer in another protocol's blocks would lose its reasoning and its server-side tools to the other's."""
    in_blocks = first["role"] == "assistant" and (native_of(first) or native_of(second))
    return not (first.get("tool_calls") or in_blocks)


def _named(message: Body) -> Body:
    """A message has room for one name, so words that share it with another's are labelled."""
    rest = without(message, "name")
    if not message.get("name") or not message.get("content"):
        return rest
    return rest | {"content": _concatenated(f"{message['name']}:", " ", message["content"])}


def _concatenated(first: Any, gap: str, second: Any) -> Any:
    if not first or not second:
        return first or second
    if isinstance(first, str) and isinstance(second, str):
        return first + gap + second
    parts = ([{"type": "text", "text": each}] if isinstance(each, str) else each for each in (first, second))
    return list(chain(*parts))
