"""Long-term memories and the profile."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from longthread.records.base import Identifier, Moment, ProjectName, Record, require_json, storable, to_json
from longthread.records.metadata import Metadata

MAX_VALUE_CHARS = 100_000
MAX_TTL_SECONDS = 100 * 366 * 86_400

Origin = Literal["written", "quoted", "llm"]
Status = Literal["current", "replaced", "retired", "expired", "hidden", "unsure", "withdrawn"]
StoredStatus = Literal["current", "unsure", "withdrawn"]
"""The other statuses follow from the clock and from other records, so they are worked out on reading."""
Ttl = Annotated[float, Field(gt=0, le=MAX_TTL_SECONDS)]


def bounded_json(value: Any) -> Any:
    if len(to_json(require_json(value))) > MAX_VALUE_CHARS:
        raise ValueError(
            f"is over {MAX_VALUE_CHARS:,} characters. Store long text as a message, where it is searchable"
        )
    return value


def value_text(value: Any) -> str:
    return storable(value) if isinstance(value, str) else to_json(value)


class MemoryWrite(Record):
    value: Annotated[Any, AfterValidator(bounded_json)]
    """Text or any JSON."""
    pinned: bool = False
    """A pinned memory is in every context, whatever the input."""
    ttl_seconds: Ttl | None = None
    """It defaults to the setting for this kind, or else to for ever."""
    kind: Identifier | None = None
    """Any label. An "instruction" is a standing instruction. By default a distilled memory keeps its kind, and any
    other is a "note"."""
    agent_id: Identifier | None = None
    """Makes it private to this agent."""
    valid_from: Moment | None = None
    """Since when it has been true, if that is earlier than now."""
    project: ProjectName | None = None
    """The project in which it holds. Each project has its own value of a key."""
    metadata: Metadata | None = None
    """Flat keys and values to filter by."""


class MemoryView(Record):
    agent_id: Identifier | None = None
    project: ProjectName | None = None
    as_of: Moment | None = None
    limit: int = 100
    cursor: str | None = None


class Source(Record):
    session_id: str
    message_id: str


class Memory(Record):
    key: str
    value: Any
    kind: str
    origin: Origin
    """Written by the caller, quoted from the user's words, or put by the LLM."""
    status: Status = "current"
    """An "unsure" remark is kept only because it may retire a memory. A "withdrawn" one was distilled by mistake."""
    pinned: bool
    agent_id: str | None
    valid_from: datetime
    valid_to: datetime | None
    """When a later value replaced it, or a later statement retired it."""
    expires_at: datetime | None
    source: Source | None
    """The message it was distilled from."""
    project: str | None = None
    metadata: Metadata = {}
    retired_by: str | None = None
    """The key of the memory that holds the later statement."""


class Profile(Record):
    profile: dict[str, Any]
    """Always has every property of the schema: null, or an empty list, where nothing is known."""
    method: Literal["built-in", "llm"]
    json_schema: dict[str, Any]
