"""Longthread: keep an agent's whole history, and build the context that matters for each new input."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from longthread.errors import (
    BudgetTooSmallError,
    ConfigurationError,
    ConflictError,
    ForbiddenError,
    InvalidInputError,
    LongthreadError,
    NotFoundError,
    UnavailableError,
)

if TYPE_CHECKING:
    from longthread.facade.longthread import Longthread
    from longthread.models.embedding import Embedder
    from longthread.records.context import Context, Passage
    from longthread.records.memories import Memory
    from longthread.records.messages import Message
    from longthread.records.sessions import Snapshot
    from longthread.records.state import State
    from longthread.records.summaries import Excerpt, Stretch
    from longthread.settings import Settings

__all__ = [
    "BudgetTooSmallError",
    "ConfigurationError",
    "ConflictError",
    "Context",
    "Embedder",
    "Excerpt",
    "ForbiddenError",
    "InvalidInputError",
    "Longthread",
    "LongthreadError",
    "Memory",
    "Message",
    "NotFoundError",
    "Passage",
    "Settings",
    "Snapshot",
    "State",
    "Stretch",
    "UnavailableError",
]

# Imported on first use, so that `longthread --help` does not wait for SQLAlchemy and NumPy.
_HOMES = {
    "Context": "records.context",
    "Embedder": "models.embedding",
    "Excerpt": "records.summaries",
    "Longthread": "facade.longthread",
    "Memory": "records.memories",
    "Message": "records.messages",
    "Passage": "records.context",
    "Settings": "settings",
    "Snapshot": "records.sessions",
    "State": "records.state",
    "Stretch": "records.summaries",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'longthread' has no attribute {name!r}")
        return getattr(import_module(f"longthread.{_HOMES[name]}"), name)
