"""What is measured: a history, and questions whose evidence is known."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any


@dataclass(frozen=True, slots=True)
class Line:
    """One message of a history. Its id is unique within the case."""

    id: str
    session: str
    role: str
    text: str
    created_at: datetime
    name: str | None = None
    body: dict[str, Any] | None = None
    """The message as it was read, where it is more than text: tool calls, content parts, flags."""

    def message(self) -> dict[str, Any]:
        """The message as `Longthread.add` takes it."""
        body = self.body or {"role": self.role, "content": self.text, **({"name": self.name} if self.name else {})}
        return {**body, "id": self.id, "created_at": self.created_at.isoformat()}


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    evidence: tuple[str, ...]
    """The ids of the messages that a context must hold. Empty if the input needs nothing."""
    category: str = "general"
    answer: str | None = None
    now: datetime | None = None
    outdated: tuple[str, ...] = ()
    """The ids of messages that state a value since replaced."""
    forbidden: tuple[str, ...] = ()
    """Texts that a context must not hold."""
    session: str | None = None
    """The live session in which it is asked."""
    after: int | None = None
    """It is asked when only so many messages have been said. Default: all of them."""

    @property
    def corrections(self) -> tuple[str, ...]:
        """The evidence that replaces the outdated messages."""
        return tuple(one for one in self.evidence if one not in self.outdated) if self.outdated else ()


@dataclass(frozen=True, slots=True)
class Case:
    name: str
    lines: tuple[Line, ...]
    questions: tuple[Question, ...] = ()

    @property
    def now(self) -> datetime:
        """When a question with no time of its own is asked: a day after the last message."""
        return max(line.created_at for line in self.lines) + timedelta(days=1)

    def seen_by(self, question: Question) -> int:
        """How many messages, from the first, are in the history when the question is asked."""
        return len(self.lines) if question.after is None else question.after


def answerable(name: str, lines: Iterable[Line], questions: Iterable[Question]) -> Case:
    """A case without empty messages, labels that point nowhere, or questions that are left with no evidence."""
    present: dict[str, Line] = {}
    for line in lines:
        present.setdefault(line.id, line)
    present = {key: line for key, line in present.items() if line.text.strip()}

    def existing(ids: Iterable[str]) -> tuple[str, ...]:
        return tuple(filter(present.__contains__, dict.fromkeys(ids)))

    cleaned = (replace(one, evidence=existing(one.evidence), outdated=existing(one.outdated)) for one in questions)
    return Case(name, tuple(present.values()), tuple(one for one in cleaned if one.evidence))
