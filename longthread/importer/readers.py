"""What the importer and the reader of one format share: the file, its conversations, and the count of their fates."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from longthread.errors import InvalidInputError
from longthread.importer.entries import TOO_DEEP, Entry, Json, Scratch, id_text, object_in
from longthread.importer.limits import MAX_LISTED, UnreadableError
from longthread.importer.redaction import Redactor
from longthread.importer.times import TimeParser
from longthread.records.archives import Archive, Restored
from longthread.records.base import storable
from longthread.records.imports import ImportFailure, ImportOptions, ImportReport
from longthread.records.memories import Memory
from longthread.records.messages import Added, Message
from longthread.records.metadata import Flat

Reader = Callable[[Iterator[Entry], "FileImport"], Iterator["Conversation"]]

_MAX_REASONS = 100
UNIQUE_ID_CHARS = 16
"""An id this long is taken to be unique everywhere, as a UUID is and "1" or "msg_2" is not."""


@dataclass(slots=True)
class ParsedMessage:
    """A message on its way to the store."""

    body: Json
    """In OpenAI's shape."""
    line: int = 0
    id: str | None = None
    time: datetime | None = None
    time_inferred: bool = False
    machine_written: bool = False
    verbatim: bool = False
    """Store it without cleaning its text."""
    position: str = ""
    """Where it stands in its conversation. Bad records keep their positions, so that mending one moves no other."""
    earlier_states: Callable[[], Iterator[tuple["ParsedMessage", "ParsedMessage"]]] | None = None
    """For a message that grows with its file: each earlier state of it, paired with what has come since."""


@dataclass
class Conversation:
    """What becomes one session. Its drafts are made as they are asked for, and can be gone through once."""

    drafts: Iterable[ParsedMessage]
    name: str | None = None
    """The session id it should have, if the file gives one."""
    unique: bool = False
    """No other conversation anywhere has this name."""
    label: str = "chat"
    """Starts the session id when there is no name."""
    title: str | None = None
    time: datetime | None = None
    directory: object = None
    """Where a coding agent worked, which gives the session its project."""
    memo: Any = None
    """Working notes that become the session's task state."""
    redactor: Redactor | None = None
    """A coding agent's transcript has one, through which each message passes before it is stored."""


@dataclass(frozen=True)
class InputFile:
    name: str
    modified: datetime | None = None
    size: int = 0
    named: bool = True
    """The user pointed at this very file, so it is a failure if it yields no message."""
    expected: bool = True
    """Its name and place suggest chats, so it is a failure if its shape is unknown."""
    path: Path | None = None
    """Where it lies on this machine. A stream has none, whatever its name says."""


class Reasons(Counter[str]):
    def add(self, reason: str, count: int = 1) -> None:
        # Reasons quote type names from the file, so there can be any number of them.
        reason = storable(reason[:80])
        if count > 0:
            self[reason if reason in self or len(self) < _MAX_REASONS else "other"] += count


@dataclass
class Tally:
    on_stored: Callable[[], None] = lambda: None
    sessions: int = 0
    added: int = 0
    duplicates: int = 0
    memories: int = 0
    failed: int = 0
    formats: Counter[str] = field(default_factory=Counter)
    skipped_by_reason: Reasons = field(default_factory=Reasons)
    left_out: Reasons = field(default_factory=Reasons)
    skipped_files: list[str] = field(default_factory=list)
    failures: list[ImportFailure] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    session_ids: list[str] = field(default_factory=list)

    @property
    def outcomes(self) -> int:
        """It stands still over a file that gives neither a message nor a failure."""
        return self.added + self.duplicates + self.failed

    @property
    def passed_over(self) -> Counter[str]:
        return self.skipped_by_reason + self.left_out

    def stored(self, added: int, duplicates: int) -> None:
        self.added += added
        self.duplicates += duplicates
        self.on_stored()

    def skip_file(self, name: str, reason: str = "file that is not a chat") -> None:
        self.skipped_by_reason.add(reason)
        if len(self.skipped_files) < MAX_LISTED:
            self.skipped_files.append(storable(name))

    def fail(self, file: str, line: int | None, reason: str) -> None:
        self.failed += 1
        if self.failed <= MAX_LISTED:
            self.failures.append(ImportFailure(file=storable(file), line=line, reason=storable(reason[:600])))

    def report(self, *, dry_run: bool) -> ImportReport:
        counted = {name: value for name, value in vars(self).items() if name in ImportReport.model_fields}
        ranked = {name: dict(value.most_common()) for name, value in counted.items() if isinstance(value, Reasons)}
        return ImportReport(**counted | ranked, skipped=self.skipped_by_reason.total(), dry_run=dry_run)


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


@dataclass
class FileImport:
    """The import of one file: where it goes, with which options, and how to tell what became of its records."""

    source: InputFile
    target: Target
    user_id: str
    options: ImportOptions
    times: TimeParser
    tally: Tally
    scratch: Scratch
    mask_secrets: bool = True
    puzzled: bool = False
    """The reader met something that it does not know, and that may hold text."""
    speakers: dict[str, None] = field(default_factory=dict)
    """Those whose role was decided by their name."""

    @cached_property
    def humans(self) -> frozenset[str]:
        return frozenset(name.strip().casefold() for name in self.options.human)

    def skip(self, reason: str, count: int = 1) -> None:
        """Count whole records that are passed over on purpose."""
        self.tally.skipped_by_reason.add(reason, count)

    def skip_unknown(self, reason: str, *, holds_text: bool) -> None:
        self.skip(reason)
        self.puzzled |= holds_text

    def leave_out(self, reason: str, count: int = 1) -> None:
        """Count parts of a record that are not kept."""
        self.tally.left_out.add(reason, count)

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
    claims: Callable[[Any], bool]
    read: Reader
    may_be_silent: bool = False
    """The app also writes files in which nobody says anything. Of any other format, such a file is a failure."""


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
    """Give the drafts made from one record its line, id, time and position. The first keeps the id as it is."""
    for number, draft in enumerate(drafts):
        suffix = f".{number}" if number else ""
        draft.line, draft.time, draft.position = line, draft.time or time, f"{position}{suffix}"
        draft.id = f"{own}{suffix}" if (own := id_text(own_id)) else None
    return drafts


def fingerprint(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()
