"""What a user has asked, in chat, to be forgotten. It is hidden and not erased, since we may have misread them."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from longthread.records.base import Identifier, Moment, Record
from longthread.records.memories import Memory, Source

Offset = Annotated[int, Field(ge=0, lt=2**31)]


class Span(Source):
    """Some characters of a message's text."""

    start: Offset
    end: Offset


class Words(Span):
    text: str


class Hidden(Record):
    """One request, and what it keeps from contexts, searches and the profile."""

    id: str
    asked_at: datetime
    request: Words | None
    """None once its message has been deleted."""
    passages: list[Words]
    memories: list[Memory]


class ArchivedRequest(Record):
    id: Identifier
    asked_at: Moment
    request: Span | None = None
    names_subject: bool
    passages: list[Span]
    memory_keys: list[Identifier]
