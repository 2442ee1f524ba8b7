"""Sessions, and the snapshot that carries one elsewhere."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AliasChoices, BeforeValidator, Field

from longthread.records.base import Identifier, Moment, ProjectName, Record, storable
from longthread.records.messages import MAX_BATCH_MESSAGES, Message
from longthread.records.metadata import Metadata
from longthread.records.proxied import ProxyFacts
from longthread.records.response_items import Item, with_items_read
from longthread.records.state import StateVersion
from longthread.records.summaries import Summary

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
