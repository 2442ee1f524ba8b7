"""What is stored of a proxied session's prompt, so that any replica can build it again byte for byte."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

Source = tuple[Literal["message", "memory"], int, int]
"""Records whose text a recollection may hold: those with a key from the first number to the second."""


@dataclass(frozen=True)
class Compaction:
    """What a compaction kept. It holds places and no text, so an erased message simply drops out of it."""

    room: int
    """The tokens that the prompt had to fit in."""
    carried: int
    """The most tokens for what only the request can supply, such as its later system messages."""
    tail: int = 0
    """The seq from which all messages are whole."""
    whole: list[int] = field(default_factory=list)
    """The seqs of the earlier user messages that are whole too."""
    quoted: list[int] = field(default_factory=list)
    """The seqs of the messages that `spans` are taken from."""
    spans: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    explained: bool = False
    """There was room to tell the model that the conversation is shortened."""


@dataclass(frozen=True)
class Recollection:
    """What one user turn recalled."""

    seq: int
    frames: list[str] = field(default_factory=list)
    entries: list[str] = field(default_factory=list)
    """The ids of the entries in `frames`."""
    expires_at: datetime | None = None
    """When the first memory among them expires."""
