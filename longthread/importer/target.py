"""What an import needs of the place that it writes to: the library, or a server."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Protocol

from longthread.records.archives import Restored
from longthread.records.memories import Memory
from longthread.records.messages import Added, Message
from longthread.records.metadata import Flat


class SnapshotLoader(Protocol):
    def load(self, user_id: str, snapshot: Mapping[str, Any]) -> Added: ...


class StateWriter(Protocol):
    def update(self, user_id: str, session_id: str, **changes: Any) -> object: ...


class MemoryWriter(Protocol):
    def history(self, user_id: str, key: str) -> list[Memory]: ...

    def remember(
        self,
        user_id: str,
        key: str,
        value: Any,
        *,
        ttl_seconds: float | None = ...,
        valid_from: datetime | None = ...,
        metadata: Flat | None = ...,
    ) -> object: ...


class Target(Protocol):
    @property
    def memories(self) -> MemoryWriter: ...

    @property
    def sessions(self) -> SnapshotLoader: ...

    @property
    def state(self) -> StateWriter: ...

    def import_user(self, user_id: str, archive: Mapping[str, Any]) -> Restored: ...

    def add(
        self,
        user_id: str,
        session_id: str,
        messages: Sequence[Message],
        *,
        title: str | None = ...,
        project: str | None = ...,
        background: bool = ...,
        dry_run: bool = ...,
    ) -> Added: ...
