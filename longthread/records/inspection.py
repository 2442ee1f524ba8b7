"""What the inspector reads beyond the public API."""

from datetime import datetime

from pydantic import Field

from longthread.records.base import Identifier, ProjectName, Record
from longthread.records.messages import Role
from longthread.records.metadata import Flat
from longthread.records.sessions import Session

LINE_CHARS = 8000


class Browse(Record):
    containing: str = Field("", max_length=1000)
    """Only the sessions that have this in their id or title."""
    project: ProjectName | None = None
    offset: int = Field(0, ge=0, lt=2**31)


class Preview(Session):
    summary: str | None
    """The start of the session's summary."""
    opening: str | None
    """The start of what the user said first."""


class Previews(Record):
    sessions: list[Preview]
    total: int


class LineRange(Record):
    """Which messages of a session to read. With none of `around`, `before` and `after`, the last ones."""

    around: Identifier | None = None
    """The id of the message in the middle."""
    offset: int = Field(0, ge=0, lt=2**31)
    """Where the text of that message starts, if it is too long to be given whole."""
    before: int | None = Field(None, ge=0, lt=2**31)
    after: int | None = Field(None, ge=0, lt=2**31)
    """With `before`, a `seq` that is itself left out."""
    limit: int = Field(40, ge=1, le=200)


class Line(Record):
    """A message as it is indexed and quoted, so that a passage's offsets apply to it."""

    seq: int
    id: str
    role: Role
    speaker: str
    created_at: datetime
    time_inferred: bool
    machine_written: bool
    metadata: Flat
    text: str
    """Up to 8,000 characters, from `offset`."""
    offset: int
    length: int


class Transcript(Record):
    lines: list[Line]
    earlier: int
    """With `later`, how many messages lie on either side."""
    later: int


class Entity(Record):
    name: str
    mentions: int


class Mention(Record):
    text: str
    session_id: str
    message_id: str
    role: Role
    speaker: str
    created_at: datetime
    start: int
    end: int


class Neighbourhood(Entity):
    aliases: list[str]
    neighbours: list[Entity]
    """Each with the number of chunks that it shares with this entity, among the `sampled` latest."""
    sampled: int
    latest: list[Mention]


class Task(Record):
    """The latest version of one task state."""

    session_id: str
    title: str | None
    agent_id: str | None
    version: int
    goal: str | None
    updated_at: datetime
