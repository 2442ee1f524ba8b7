"""What an import needs of the place that it writes to: the library, or a server."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Protocol

from longthread.records.archives import Archive, Restored
from longthread.records.memories import Memory
from longthread.records.messages import Added, Message
from longthread.records.metadata import Flat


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
    def state(self) -> StateWriter: ...

    def import_user(self, user_id: str, archive: Archive) -> Restored: ...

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
