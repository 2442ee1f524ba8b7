"""What the inspector reads beyond the public API."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from longthread.records.base import Identifier, ProjectName, Record
from longthread.records.context import Context, ContextRequest, Outcome, Passage
from longthread.records.memories import Memory, Status
from longthread.records.messages import Role
from longthread.records.metadata import Flat

LINE_CHARS = 8000

Fate = Literal[
    Outcome, Status, "in_prompt", "cut_from_window", "not_needed", "not_searched", "not_reached", "not_chosen",
    "other_project", "other_agent", "filtered", "picked_up",
]  # fmt: skip


class LineRange(Record):
    """Which messages of a session to read. They are those `around`, `after` or `before` one, or else the last ones."""

    around: Identifier | None = None
    """The id of the message in the middle."""
    offset: int = Field(0, ge=0, lt=2**31)
    """Where the text of that message starts, if it is too long to be given whole."""
    before: int = Field(2**31, ge=0, le=2**31)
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
    hidden: list[tuple[int, int]]
    secrets: list[tuple[int, int]]
    """With `hidden`, the spans of the whole text that are kept from the model."""


class Transcript(Record):
    lines: list[Line]
    earlier: int
    """With `later`, how many messages lie on either side."""
    later: int


class Entity(Record):
    name: str
    """The graph's key."""
    mentions: int
    label: str
    """As it was written."""


class Excerpt(Record):
    """A text to show for a query, or none if it may not be shown. Spans count its characters."""

    text: str = ""
    marks: list[tuple[int, int]] = []
    """The query's words."""
    focus: tuple[int, int] | None = None
    """The sentence that matches best."""
    lacks: list[str]
    """The query's words that it does not have."""


class FoundPassage(Record):
    passage: Passage
    excerpt: Excerpt
    fate: Fate | None = None


class FoundMemory(Record):
    user_id: str
    memory: Memory
    excerpt: Excerpt
    fate: Fate | None


class Amendment(Record):
    seen: Memory
    """The value as it was shown."""
    action: Literal["confirm", "correct", "move", "restore", "delete"]
    value: Any = None
    kind: Identifier | None = None
    pinned: bool = False
    project: ProjectName = ""
    """Where it is moved to."""


class Findings(Record):
    words: list[str]
    """Those of the query that can be searched for."""
    absent: list[str]
    """Those that are nowhere in what was searched."""
    passages: list[FoundPassage]
    memories: list[FoundMemory]
    notices: list[str]


class Tracing(Record):
    request: ContextRequest
    expected: str = Field(min_length=1, max_length=1000)
    """A few words of what should have been remembered."""


class Explanation(Record):
    context: Context
    excerpts: list[Excerpt]
    """One for each entry of the context."""
    fates: list[Fate]
    """One for each candidate of the trace."""
    history_tokens: int


class Neighbourhood(Entity):
    neighbours: list[Entity]
    """Each with the number of chunks that it shares with this entity, among the latest 200."""
    latest: list[FoundPassage]


class Task(Record):
    """The latest version of one task state."""

    session_id: str
    project: str | None
    agent_id: str | None
    version: int
    goal: str
    updated_at: datetime
