"""What an import needs of the place that it writes to: the library, or a server."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from longthread.records.archives import Restored
from longthread.records.messages import Added, Message


class SnapshotLoader(Protocol):
    def load(self, user_id: str, snapshot: Mapping[str, Any]) -> Added: ...


class StateWriter(Protocol):
    def update(self, user_id: str, session_id: str, **changes: Any) -> object: ...


class Target(Protocol):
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
        background: bool = ...,
        dry_run: bool = ...,
    ) -> Added: ...
