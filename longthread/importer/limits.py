"""How much an import accepts. docs/importing.md states these figures."""

from longthread.errors import InvalidInputError

MAX_EXPANDED_BYTES = 32 << 30
"""What one archive or stream may expand to, nested archives included. Media are not read, so they do not count."""
MAX_EXPANSION = 500
"""Expanded size over compressed size. Chat text reaches about 10, and padding about 1,000."""
EXPANSION_ALLOWANCE = 256 << 20
"""Below this expanded size, any ratio is accepted."""
MAX_ARCHIVE_MEMBERS = 200_000
MAX_ARCHIVE_DEPTH = 3
MAX_RECORD_CHARS = 64_000_000
"""One conversation, one line or one table row."""
MAX_RELAXED_CHARS = 4_000_000
"""A YAML or JSON5 file, which is parsed in one piece."""
MAX_LISTED = 1_000
"""Entries in each list of the report."""


class UnreadableError(InvalidInputError):
    """The rest of this file cannot be read. `line` says where it stops, if that is known."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class UnknownShapeError(UnreadableError):
    """The file is in no format that has a reader."""


def record_too_large() -> str:
    return f"this record is longer than the limit of {MAX_RECORD_CHARS:,} characters; shorten or remove it"
