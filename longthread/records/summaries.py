"""Digests, summaries, and the two points at which a library user can take over."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import Field

from longthread.records.base import Moment, Record


class Exchange(Record):
    """One of the user's requests or remarks, and the last reply before the next. Both are quoted in short."""

    message_id: str
    speaker: str
    asked: str
    """It is empty if the messages begin in the middle of the assistant's work."""
    replier: str
    outcome: str
    edits: int = 0
    """How many of the assistant's messages in it changed a file."""


class Digest(Record):
    """What was asked in a session, what came of it, which files changed and what was left open. No LLM is involved."""

    exchanges: list[Exchange] = []
    """The first and the last, and the weightiest few between them, in order. A stub has none."""
    files: list[str] = []
    """The files that the agent edited, with the latest last."""
    to_do: list[str] = []
    """The unfinished items of the agent's to-do list, with those in progress first."""
    done: list[str] = []
    question: str | None = None
    """The assistant's closing question, which the user has not answered."""
    interrupted: bool = False
    """True if the session ends before the assistant's reply does."""

    @property
    def left_open(self) -> list[str]:
        return [*["The last reply was not finished."] * self.interrupted, *self.to_do, *filter(None, [self.question])]


class Summary(Record):
    scope: Literal["stretch", "session", "user"]
    level: int = Field(ge=0, le=32)
    """For a stretch: 0 is made from messages, and each level above from four of the level below."""
    text: str
    started_at: Moment
    ended_at: Moment
    method: Literal["digest", "llm", "custom", "extractive"]
    """Only an archive of an earlier release has the last, and loading it makes a digest in its place."""
    sources: list[str] = Field(min_length=1)
    """The ids of the first and the last message covered; for a user's summary, the ids of the sessions."""


@dataclass(frozen=True)
class Stretch:
    """The run of messages that no summary covers yet."""

    messages: int
    tokens: int


@dataclass(frozen=True)
class Excerpt:
    """One thing to summarise: a message, or (with the role "summary") a finer summary."""

    role: str
    speaker: str
    created_at: datetime
    text: str


SummaryTrigger = Callable[[Stretch], bool]
"""Asked after each message whether the stretch should be summarised now."""
Summariser = Callable[[Sequence[Excerpt], int], str]
"""Given excerpts in order and a number of tokens, returns a summary. A longer one is cut."""
