"""The archive that carries one user's whole memory elsewhere."""

import uuid
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, model_validator

from longthread.records.base import Identifier, Moment, Record, require_json, storable
from longthread.records.hidden import ArchivedRequest, Span
from longthread.records.memories import Origin, Source, StoredStatus, bounded_json
from longthread.records.metadata import Metadata
from longthread.records.sessions import Snapshot, Summary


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
    status: StoredStatus = "current"

    @model_validator(mode="before")
    @classmethod
    def _read_version_1(cls, given: Any) -> Any:
        """Version 1 kept two statuses as kinds."""
        is_inferred = isinstance(given, dict) and given.get("origin") != "written"
        if is_inferred and given.get("kind") in ("unsure", "withdrawn"):
            return given | {"status": given["kind"], "kind": "fact", "expires_at": None}
        return given


class Archive(Record):
    """Everything stored for a user, but for the index, which is made again."""

    format: Literal["longthread.user"] = "longthread.user"
    version: Literal[1, 2] = 2
    """What was inferred in an archive of version 1 is judged again."""
    sessions: list[Snapshot]
    memories: list[ArchivedMemory] = []
    summary: Summary | None = None
    """The summary across sessions."""
    profile_schema: dict[str, Any] | None = None
    profile: Annotated[dict[str, Any], AfterValidator(require_json)] | None = None
    """It is present only if an LLM wrote it. The built-in one follows from the memories."""
    undistilled: list[Source] = []
    """Messages that had yet to be read for memories. No others are read again, so a forgotten memory stays so."""
    hidden: list[ArchivedRequest] = []
    """The user's requests to forget."""
    deleted: list[Span] = []
    """The words whose memories were deleted."""

    @classmethod
    def of_session(cls, snapshot: Snapshot) -> Self:
        """A snapshot has no memories, so all its messages are still to be read for them."""
        messages = [each if each.id else each.model_copy(update={"id": uuid.uuid4().hex}) for each in snapshot.messages]
        unread = [Source(session_id=snapshot.session.id, message_id=str(each.id)) for each in messages]
        return cls(sessions=[snapshot.model_copy(update={"messages": messages})], undistilled=unread)


class Restored(Record):
    """What an import of an archive added."""

    sessions: int
    messages: int
    memories: int
