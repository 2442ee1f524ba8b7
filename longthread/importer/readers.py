"""What the importer and the reader of one format share: the file, its conversations, and the count of their fates."""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

from longthread.errors import InvalidInputError
from longthread.importer.entries import TOO_DEEP, Entry, Json, Scratch, id_text, object_in
from longthread.importer.limits import MAX_LISTED, UnreadableError
from longthread.importer.projects import digest
from longthread.importer.redaction import Redactor
from longthread.importer.times import TimeParser
from longthread.records.base import storable
from longthread.records.imports import ImportFailure, ImportOptions, ImportReport

Reader = Callable[[Iterator[Entry], "FileImport"], Iterator["Conversation"]]

UNIQUE_ID_CHARS = 16
"""An id this long is taken to be unique everywhere, as a UUID is and "1" or "msg_2" is not."""

fingerprint = partial(digest, size=8)


@dataclass(slots=True)
class ParsedMessage:
    """A message on its way to the store."""

    body: Json
    """It has OpenAI's shape."""
    line: int = 0
    id: str | None = None
    time: datetime | None = None
    time_inferred: bool = False
    machine_written: bool = False
    verbatim: bool = False
    """Its text is stored without being cleaned."""
    position: str = ""
    """Where it stands in its conversation. Bad records keep their positions, so that mending one moves no other."""
    earlier_states: Callable[[], Iterator[tuple["ParsedMessage", "ParsedMessage"]]] | None = None
    """For a message that grows with its file, this yields each earlier state with what has come since."""


Drafts = Iterable[ParsedMessage]


@dataclass
class Conversation:
    """What becomes one session. Its drafts are made as they are asked for, and can be gone through once."""

    drafts: Drafts
    name: str | None = None
    """The session id it should have, if the file gives one."""
    unique: bool = False
    """No other conversation anywhere has this name."""
    label: str = "chat"
    """This starts the session id when there is no name."""
    title: str | None = None
    time: datetime | None = None
    directories: Sequence[object] = ()
    """Where a coding agent worked. The first gives the session its project."""
    memo: Any = None
    """Working notes that become the session's task state."""
    redactor: Redactor | None = None
    """A coding agent's transcript has one, through which each message passes before it is stored."""


@dataclass(frozen=True)
class InputFile:
    name: str
    modified: datetime | None = None
    size: int = 0
    expected: bool = True
    """Its name and place suggest chats, so it is a failure if its shape is unknown."""
    path: Path | None = None
    """Where it lies on this machine. A stream has none, whatever its name says."""
    open: Callable[[], AbstractContextManager[IO[bytes]]] = io.BytesIO


@dataclass
class Tally:
    on_stored: Callable[[], None] = lambda: None
    sessions: int = 0
    added: int = 0
    duplicates: int = 0
    memories: int = 0
    failed: int = 0
    formats: Counter[str] = field(default_factory=Counter)
    skipped_by_reason: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)
    skipped_files: list[str] = field(default_factory=list)
    failures: list[ImportFailure] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    session_ids: list[str] = field(default_factory=list)

    @property
    def outcomes(self) -> int:
        """This count stands still over a file that gives neither a message nor a failure."""
        return self.added + self.duplicates + self.failed

    def stored(self, added: int, duplicates: int) -> None:
        self.added += added
        self.duplicates += duplicates
        self.on_stored()

    def skip_file(self, name: str, reason: str = "file that is not a chat") -> None:
        self.skipped_by_reason[reason] += 1
        if len(self.skipped_files) < MAX_LISTED:
            self.skipped_files.append(storable(name))

    def fail(self, file: str, line: int | None, reason: str) -> None:
        self.failed += 1
        if self.failed <= MAX_LISTED:
            self.failures.append(ImportFailure(file=storable(file), line=line, reason=storable(reason[:600])))

    def report(self, *, dry_run: bool) -> ImportReport:
        counted = {name: value for name, value in vars(self).items() if name in ImportReport.model_fields}
        for name in ("skipped_by_reason", "left_out"):
            counted[name] = {storable(reason): count for reason, count in (+counted[name]).most_common(MAX_LISTED)}
        return ImportReport(**counted, skipped=self.skipped_by_reason.total(), dry_run=dry_run)


@dataclass
class FileImport:
    """The import of one file: where it goes, with which options, and how to tell what became of its records."""

    source: InputFile
    target: Any
    """It is a Longthread or a Client, whose packages stand above this one."""
    user_id: str
    options: ImportOptions
    times: TimeParser
    tally: Tally
    scratch: Scratch
    mask_secrets: bool = True
    puzzled: bool = False
    """The reader met something that it does not know, and that may hold text."""
    abandoned: list[str] = field(default_factory=list)
    """The ids of the messages that the conversation being read has left by an edit. An earlier import may have them."""
    lacks_start: bool = False
    """The conversation goes back to a message that stands before all that was read."""

    @cached_property
    def humans(self) -> frozenset[str]:
        return frozenset(name.strip().casefold() for name in self.options.human)

    def conversation(self, app: str, own_id: object, started: object, drafts: Drafts, **about: Any) -> Conversation:
        """Return a conversation that is named after its app and the id that the app gave it."""
        name = (own := id_text(own_id)) and f"{app}-{own}"
        return Conversation(drafts, name, unique=bool(name), time=self.times.parse_if_valid(started), **about)

    def skip(self, reason: str, count: int = 1, *, holds_text: bool = False) -> None:
        """Count whole records that are passed over."""
        self.puzzled |= holds_text
        self.tally.skipped_by_reason[reason[:80]] += count

    def leave_out(self, reason: str, count: int = 1) -> None:
        """Count parts of a record that are not kept."""
        self.tally.left_out[reason[:80]] += count

    def count_session(self, session_id: str) -> None:
        if self.scratch.first_time("session", session_id):
            self.tally.sessions += 1
            if self.tally.sessions <= MAX_LISTED:
                self.tally.session_ids.append(session_id)

    def notice(self, text: str) -> None:
        if len(self.tally.notices) < MAX_LISTED and self.scratch.first_time("notice", self.source.name, text):
            self.tally.notices.append(storable(f"{self.source.name}: {text}"))

    def fail(self, line: int | None, reason: str) -> None:
        self.tally.fail(self.source.name, line, reason)

    @contextmanager
    def record(self, line: int | None, label: str = "") -> Iterator[None]:
        """Read one record. If it is bad, that is reported and the file goes on."""
        prefix = f"{label}: " if label else ""
        try:
            yield
        except UnreadableError:
            raise
        except InvalidInputError as error:
            self.fail(line, f"{prefix}{error}")
        except RecursionError:
            self.fail(line, f"{prefix}this record {TOO_DEEP}")
        except (TypeError, ValueError, LookupError, AttributeError) as error:
            # Vendors publish no contract, so any field may turn up with any type.
            self.fail(line, f"{prefix}a field is missing or has an unexpected type ({type(error).__name__}: {error})")


@dataclass(frozen=True)
class Format:
    """One format. The first entry of a file that some format claims decides who reads the whole file."""

    name: str
    matches: Callable[[Json], bool]
    read: Reader
    may_be_silent: bool = False
    """The app also writes files in which nobody says anything. Of any other format, such a file is a failure."""

    def claims(self, value: object) -> bool:
        return isinstance(value, dict) and self.matches(value)


def per_entry(convert: Callable[[Json, int, FileImport], Iterable[Conversation]]) -> Reader:
    """Return the reader for a format in which each entry is a conversation."""

    def read(entries: Iterator[Entry], file: FileImport) -> Iterator[Conversation]:
        for entry in entries:
            with file.record(entry.line):
                yield from convert(object_in(entry), entry.line, file)

    return read


def with_origin(
    drafts: list[ParsedMessage], line: int, own_id: object, time: datetime | None, position: object = ""
) -> list[ParsedMessage]:
    """Give the drafts made from one record its line, id, time and position. An id that the first has already wins."""
    own = id_text((drafts and drafts[0].id) or own_id)
    for number, draft in enumerate(drafts):
        suffix = f".{number}" if number else ""
        draft.line, draft.time, draft.position = line, draft.time or time, f"{position}{suffix}"
        draft.id = f"{own}{suffix}" if own else None
    return drafts
