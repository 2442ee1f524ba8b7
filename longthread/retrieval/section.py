"""A section of a context, the lines that it is made of, and what a caller's prompt holds already."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from longthread.language.frames import Frame, frame
from longthread.language.tokens import TokenCounter
from longthread.records.context import EntryKind
from longthread.retrieval.quoting import note
from longthread.store.memories import Stored
from longthread.store.revisions import Later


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
    seq: int = 0
    """Where in the live session its subject begins, if the window could come to show that."""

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
        parts = (each.partition(":") for each in self.entries)
        return [key for own, _, keys in parts if own == kind for key in keys.split("+")]

    def has(self, kind: EntryKind, key: object) -> bool:
        return f"{kind}:{key}" in self._ids

    @cached_property
    def _ids(self) -> set[str]:
        parts = (each.partition(":") for each in self.entries)
        return {f"{kind}:{key}" for kind, _, keys in parts for key in keys.split("+")}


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
