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
    from longthread.records.sessions import Excerpt, Snapshot, Stretch
    from longthread.records.state import State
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

# These are imported on first use, so that `longthread --help` does not wait for SQLAlchemy and NumPy.
_RECORDS = ("records.context", "records.memories", "records.messages", "records.sessions", "records.state")
_HOMES = (*_RECORDS, "settings", "models.embedding", "facade.longthread")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'longthread' has no attribute {name!r}")
        modules = (import_module(f"longthread.{home}") for home in _HOMES)
        return next(getattr(module, name) for module in modules if hasattr(module, name))
