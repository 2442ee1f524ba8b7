"""The archive that carries one user's whole memory elsewhere."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from longthread.records.base import Identifier, Moment, Record, require_json, storable
from longthread.records.hidden import ArchivedRequest
from longthread.records.memories import Origin, Source, bounded_json
from longthread.records.metadata import Metadata
from longthread.records.sessions import Snapshot
from longthread.records.summaries import Summary


class ArchivedMemory(Record):
    """One value of a key: current, replaced or expired."""

    key: Identifier
    value: Annotated[Any, AfterValidator(bounded_json)]
    kind: Identifier
    origin: Origin
    valid_from: Moment
    expires_at: Moment | None = None
    pinned: bool = False
    agent_id: Identifier | None = None
    source: Source | None = None
    applies_when: Annotated[str, AfterValidator(storable)] | None = None
    project: Identifier | None = None
    metadata: Metadata = {}


class Archive(Record):
    """Everything stored for a user, but for the index, which is made again."""

    format: Literal["longthread.user"] = "longthread.user"
    version: Literal[1] = 1
    sessions: list[Snapshot]
    memories: list[ArchivedMemory] = []
    summary: Summary | None = None
    """The one across sessions."""
    profile_schema: dict[str, Any] | None = None
    profile: Annotated[dict[str, Any], AfterValidator(require_json)] | None = None
    """Only if an LLM wrote it. The built-in one follows from the memories."""
    undistilled: list[Source] = []
    """Messages that had yet to be read for memories. No others are read again, so a forgotten memory stays so."""
    hidden: list[ArchivedRequest] | None = None
    """The user's requests to forget. An archive from a release that had none has its memories judged again."""


class Restored(Record):
    """What an import of an archive added."""

    sessions: int
    messages: int
    memories: int
