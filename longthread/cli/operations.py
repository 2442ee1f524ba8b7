"""The commands that look after an installation."""

from typing import Any

from longthread.cli import reindex

COMMANDS: dict[str, tuple[Any, str]] = {
    "reindex": (reindex, "rebuild the index from the stored messages"),
}
