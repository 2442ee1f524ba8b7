"""The bodies of requests whose methods take their fields as arguments."""

from pydantic import Field

from longthread.records.base import Identifier, ProjectName, Record
from longthread.records.messages import MAX_BATCH_MESSAGES, Message
from longthread.records.metadata import Metadata


class NewMessages(Record):
    messages: list[Message] = Field(max_length=MAX_BATCH_MESSAGES)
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


class Restore(Record):
    to: int
    """The version whose content becomes the latest."""
    version: int | None = None
    """The version this change is based on. If the state has moved on, the change is refused."""
    agent_id: Identifier | None = None
