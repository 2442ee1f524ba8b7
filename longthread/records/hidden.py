"""Forgetting: a request in chat hides, since we may have misread it, and an erasure by subject deletes."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from longthread.records.base import Identifier, Moment, Record
from longthread.records.memories import Memory, Source

Offset = Annotated[int, Field(ge=0, lt=2**31)]
Hashes = Annotated[list[int], Field(max_length=2000)]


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
    """It is None once its message has been deleted."""
    passages: list[Words]
    memories: list[Memory]


class Subject(Record):
    """What is to be forgotten. It holds only hashes, so that no word of it is left when its message is deleted."""

    about: Literal["subject", "last", "everything"] = "subject"
    """A request names a subject, means what the user said last, or means everything."""
    words: Hashes = []
    topic: int | None = None
    """Set if it is the general name of a matter, such as pay or health, that may be stated in other words."""
    mine: bool = False
    """True if it is the user's own, as "my address" is."""
    name: bool = False
    personal: bool = False
    """True if it is about the person, and so is hidden in every project."""


class ArchivedRequest(Record):
    id: Identifier
    asked_at: Moment
    request: Span | None = None
    subject: Subject | None = None
    """A request without one is judged again."""
    project: Identifier | None = None
    passages: list[Span]
    memory_keys: list[Identifier]
    names_subject: bool | None = Field(None, exclude=True)
    """Version 1 had this in place of `subject`. It is ignored."""


class ForgetRequest(Record):
    about: str = Field(max_length=500)
    """The subject, in words that were used for it: "my address", "Marek"."""
    dry_run: bool = False
    """List what would go, and erase nothing."""
    at_most: int | None = Field(None, ge=0)
    """Erase nothing if the messages, memories and notices are more than this, as when a dry run is out of date."""


class ForgottenMessage(Record):
    session_id: str
    message_id: str
    speaker: str
    created_at: datetime
    text: str
    """The words for which it goes. The whole message is erased."""


class Forgotten(Record):
    dry_run: bool
    messages: list[ForgottenMessage] = []
    memories: list[Memory] = []
    """Every value that goes: those on the subject, and all that were distilled from the messages."""
    notices: list[str] = []
    """The titles and task states that the subject goes from."""
