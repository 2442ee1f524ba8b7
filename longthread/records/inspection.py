"""What the inspector reads beyond the public API."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from longthread.records.base import Identifier, ProjectName, Record
from longthread.records.context import Context, ContextRequest, Outcome, Passage
from longthread.records.memories import Memory
from longthread.records.messages import Role
from longthread.records.metadata import Flat
from longthread.records.sessions import Session

LINE_CHARS = 8000

Standing = Literal["current", "replaced", "retired", "expired", "forgotten"]
Fate = Literal[
    Outcome, Standing, "in_prompt", "cut_from_window", "not_needed", "not_searched", "not_reached", "not_chosen",
    "other_project", "other_agent", "filtered",
]  # fmt: skip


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
    calls_from: int | None
    """Where in the whole text its tool calls begin."""
    answers: str | None
    """For a tool's result, the start of the call that made it."""


class Transcript(Record):
    lines: list[Line]
    earlier: int
    """With `later`, how many messages lie on either side."""
    later: int


class Entity(Record):
    name: str
    """The graph's key."""
    mentions: int
    label: str = ""
    """As it was written."""


class Excerpt(Record):
    """A text to show for a query. Spans count its characters."""

    text: str
    marks: list[tuple[int, int]]
    """The query's words."""
    focus: tuple[int, int] | None
    """The sentence that matches best."""
    lacks: list[str]
    """The query's words that it does not have."""


class FoundPassage(Record):
    passage: Passage
    excerpt: Excerpt
    fate: Fate | None = None


class FoundMemory(Record):
    memory: Memory
    """With the start of its value, as text."""
    excerpt: Excerpt
    standing: Standing
    fate: Fate | None = None


class Ended(Record):
    memory: Memory
    standing: Standing
    by: Memory | None
    """The value that replaced it, or the statement that retired it."""


class Past(Record):
    ended: list[Ended]
    total: int


class PastView(Record):
    agent_id: Identifier | None = None
    project: ProjectName | None = None
    containing: str = Field("", max_length=1000)


class Findings(Record):
    words: list[str]
    """Those of the query that can be searched for."""
    absent: list[str]
    """Those that are nowhere in what was searched."""
    passages: list[FoundPassage]
    memories: list[FoundMemory]
    notices: list[str]


class Question(Record):
    request: ContextRequest


class Tracing(Question):
    expected: str = Field(min_length=1, max_length=1000)
    """A few words of what should have been remembered."""


class Explanation(Record):
    context: Context
    passages: list[FoundPassage]
    """The recalled ones, best first, after any recent turns that match as well."""
    memories: list[Excerpt]
    """The context's entries."""
    fates: list[Fate]
    """One for each candidate of the trace."""
    history_tokens: int


class SessionIds(Record):
    ids: list[Identifier] = Field(max_length=500)


class Titles(Record):
    titles: list[str | None]
    """One for each id. A session without a title whose id was made by a program has the user's first words."""


class Neighbourhood(Entity):
    aliases: list[Entity]
    neighbours: list[Entity]
    """Each with the number of chunks that it shares with this entity, among the `sampled` latest."""
    sampled: int
    latest: list[FoundPassage]


class Task(Record):
    """The latest version of one task state."""

    session_id: str
    project: str | None
    agent_id: str | None
    version: int
    goal: str | None
    updated_at: datetime
