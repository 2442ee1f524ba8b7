"""Sessions with their digests and summaries, and the snapshot that carries one elsewhere."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AliasChoices, BeforeValidator, Field

from longthread.records.base import Identifier, Moment, ProjectName, Record, storable
from longthread.records.messages import MAX_BATCH_MESSAGES, Message
from longthread.records.metadata import Metadata
from longthread.records.proxied import ProxyFacts
from longthread.records.response_items import Item, with_items_read
from longthread.records.state import StateVersion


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


MAX_TITLE_CHARS = 1000
_STORABLE = BeforeValidator(lambda title: storable(title) if isinstance(title, str) else title)
_READS_ITEMS = BeforeValidator(with_items_read, json_schema_input_type=list[Message | Item])


class Session(Record):
    id: Identifier
    title: str | None
    created_at: datetime
    """When it was first stored."""
    last_message_at: datetime | None
    """When its last message was said."""
    closed_at: Moment | None
    messages: int
    project: Identifier | None = None
    metadata: Metadata = {}


class TimelineEntry(Session):
    """A session as far as it lies in the period that was asked for."""

    first_message_at: datetime
    summary: str
    """A few lines on what was asked, done and left open."""


class Project(Record):
    id: str
    sessions: int
    messages: int
    memories: int
    """The keys that have a value in it, or had one."""
    last_message_at: datetime | None


class Placement(Record):
    project: ProjectName | None
    """Null, or the empty text, for none."""


class NewSession(Record):
    id: Identifier | None = Field(None, validation_alias=AliasChoices("id", "session_id"))
    """Generated when absent."""
    title: Annotated[str, Field(max_length=MAX_TITLE_CHARS), _STORABLE] | None = None
    project: ProjectName | None = None
    """The project that it belongs to. A session that is in another is moved."""
    metadata: Metadata | None = None
    """Flat keys and values to filter its messages by. They replace those that it had."""


class Snapshot(Record):
    """All of one session. The index is not part of it: that is made again on loading."""

    format: Literal["longthread.session"] = "longthread.session"
    version: Literal[1] = 1
    session: Session
    messages: list[Message]
    summaries: list[Summary] = []
    states: list[StateVersion] = []
    """Every version, shared and private."""
    proxy: ProxyFacts | None = Field(None, exclude_if=lambda facts: facts is None)
    """Only for a session that the proxy wrote to."""


class Abandoned(Record):
    ids: list[str]
    """The ids of the messages. Those that the session does not have are passed over."""


class NewMessages(Record):
    messages: Annotated[list[Message], Field(max_length=MAX_BATCH_MESSAGES), _READS_ITEMS]
    title: str | None = None
    """Sets the session's title."""
    project: ProjectName | None = None
    """The project that the session belongs to. A session that is in another is moved."""
    metadata: Metadata | None = None
    """Flat keys and values to filter by, for each of these messages. A message's own `metadata` goes over them."""
    background: bool = False
    """Marks an import, which is indexed after live writes."""
    dry_run: bool = False
    """Count what would be added, and write nothing."""
