"""Summaries, and the two points at which a library user can take over."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import Field

from longthread.records.base import Moment, Record


class Summary(Record):
    scope: Literal["stretch", "session", "user"]
    level: int = Field(ge=0, le=32)
    """For a stretch: 0 is made from messages, and each level above from four of the level below."""
    text: str
    started_at: Moment
    ended_at: Moment
    method: Literal["extractive", "llm", "custom"]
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
