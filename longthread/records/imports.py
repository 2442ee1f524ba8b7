"""What an import of files can be told, and what it reports."""

from typing import Literal

from longthread.records.base import Identifier, Record

DateOrder = Literal["dmy", "mdy", "ymd"]


class ImportOptions(Record):
    """Answers to what a file leaves open. Most files need none."""

    dry_run: bool = False
    """Count, but write nothing."""
    session_id: Identifier | None = None
    """Put everything into this one session."""
    project: Identifier | None = None
    """The project of the sessions that are new, unless `session_id` is given."""
    human: tuple[str, ...] = ()
    """Names of the speakers who are the user, in files that name their speakers."""
    date_order: DateOrder | None = None
    """How to read 03/04/2025."""
    timezone: str | None = None
    """The zone of times that state none, as Asia/Shanghai or +08:00. Default: UTC."""
    encoding: str | None = None
    """The text encoding. Default: detected."""
    include_do_not_remember: bool = False
    """Also import the ChatGPT conversations that are marked "do not remember"."""


class ImportFailure(Record):
    """A record or a file that could not be imported."""

    file: str
    line: int | None = None
    reason: str


class ImportReport(Record):
    """The outcome of an import. Of each list, the first 1,000 entries are given; the counts are complete."""

    sessions: int
    """Sessions that the files' messages belong to, new or not."""
    added: int
    duplicates: int
    """Messages and memories that were already present."""
    memories: int = 0
    """How many of `added` are memories and not messages."""
    skipped: int
    """Records and files passed over on purpose."""
    failed: int
    skipped_by_reason: dict[str, int]
    skipped_files: list[str]
    left_out: dict[str, int]
    """Parts of records that were not kept, such as reasoning and image data."""
    failures: list[ImportFailure]
    notices: list[str]
    """Guesses that were made, each with the option that overrides it."""
    formats: dict[str, int]
    """Files read, by format."""
    session_ids: list[str]
    dry_run: bool
