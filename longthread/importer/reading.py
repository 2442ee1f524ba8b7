"""The interface between the importer and the reader of one format."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from longthread.errors import InvalidInputError
from longthread.importer.json_stream import TOO_DEEP, Entry
from longthread.importer.limits import UnreadableError
from longthread.importer.scratch import Scratch
from longthread.importer.tally import Tally
from longthread.importer.times import Clock
from longthread.records.imports import ImportOptions

Json = dict[str, Any]


@dataclass(slots=True)
class Draft:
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
    place: str = ""
    """Where it stands in its conversation. Bad records keep their places, so that mending one moves no other."""
    splits: Callable[[], Iterator[tuple["Draft", "Draft"]]] | None = None
    """For a message that grows with its file: each earlier state of it, paired with what has come since."""


@dataclass
class Conversation:
    """What becomes one session. Its drafts are made as they are asked for, and can be gone through once."""

    drafts: Iterable[Draft]
    name: str | None = None
    """The session id it should have, if the file gives one."""
    unique: bool = False
    """No other conversation anywhere has this name."""
    label: str = "chat"
    """Starts the session id when there is no name."""
    title: str | None = None
    time: datetime | None = None
    memo: Any = None
    """Working notes that become the session's task state."""
    snapshot: Json | None = None
    """The whole of it, if it is a snapshot of ours."""
    archive: Json | None = None
    """The whole of it, if it stands for an archive of a user. Failing that, its `parts` are stored one by one."""
    parts: Iterable["Conversation"] = ()


@dataclass
class Reading:
    """What a reader may use while it reads one file."""

    file: str
    options: ImportOptions
    clock: Clock
    tally: Tally
    scratch: Scratch
    humans: frozenset[str] = field(init=False)

    def __post_init__(self) -> None:
        self.humans = frozenset(name.strip().casefold() for name in self.options.human)

    def skip(self, reason: str, count: int = 1) -> None:
        """Count whole records that are passed over on purpose."""
        self.tally.skip(reason, count)

    def leave_out(self, reason: str, count: int = 1) -> None:
        """Count parts of a record that are not kept."""
        self.tally.leave_out(reason, count)

    def count_session(self, session_id: str) -> None:
        if self.scratch.first_time("session", session_id):
            self.tally.session(session_id)

    def notice(self, text: str) -> None:
        self.tally.notice(f"{self.file}: {text}")

    def fail(self, line: int | None, reason: str) -> None:
        self.tally.fail(self.file, line, reason)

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
    read: Callable[[Iterator[Entry], Reading], Iterator[Conversation]]


def object_in(entry: Entry) -> Json:
    """The entry's value, if it was parsed and is an object."""
    if entry.fault:
        raise InvalidInputError(entry.fault)
    if not isinstance(entry.value, dict):
        raise InvalidInputError(f"expected an object, found {str(entry.value)[:40]!r}")
    return entry.value


def each(
    convert: Callable[[Json, int, Reading], Iterable[Conversation]],
) -> Callable[[Iterator[Entry], Reading], Iterator[Conversation]]:
    """The reader for a format in which each entry is a conversation."""

    def read(entries: Iterator[Entry], reading: Reading) -> Iterator[Conversation]:
        for entry in entries:
            conversations: list[Conversation] = []
            with reading.record(entry.line):
                conversations = list(convert(object_in(entry), entry.line, reading))
            yield from conversations

    return read


def stamp(drafts: list[Draft], line: int, own_id: object, time: datetime | None, place: object = "") -> list[Draft]:
    """Give the drafts made from one record its line, id, time and place. The first keeps the id as it is."""
    for number, draft in enumerate(drafts):
        suffix = f".{number}" if number else ""
        draft.line, draft.time, draft.place = line, draft.time or time, f"{place}{suffix}"
        draft.id = f"{own}{suffix}" if (own := id_text(own_id)) else None
    return drafts


def id_text(value: object) -> str | None:
    return str(value).strip() or None if isinstance(value, str | int) and not isinstance(value, bool) else None


def first_of(record: Json, *keys: str) -> Any:
    """The first of these fields that has a value."""
    return next((record[key] for key in keys if record.get(key) not in (None, "")), None)


def fingerprint(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()
