"""The values that are read from a file, and ways to look into them without trusting their shape."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from longthread.errors import InvalidInputError
from longthread.importer import limits
from longthread.importer.scratch import Scratch, Spool
from longthread.records.base import MAX_NESTING

Json = dict[str, Any]

TOO_DEEP = f"is nested more than {MAX_NESTING} levels deep"


@dataclass(frozen=True)
class Entry:
    """A value of the file, or with `fault` the reason why the one on this line could not be parsed."""

    value: Any
    line: int
    array: int = 0
    """The number of the top-level array that it is an item of, or 0."""
    fault: str | None = None


class LongList:
    """An array whose items know their lines. Beyond a size they wait on disk."""

    def __init__(self, scratch: Scratch) -> None:
        self.head: list[Entry] = []
        self.rest: Spool[Entry] = Spool(scratch)
        self.chars = 0

    def append(self, entry: Entry, chars_so_far: int) -> None:
        self.chars = chars_so_far
        try:
            (self.rest if self.chars > limits.IN_MEMORY_CHARS and self.head else self.head).append(entry)
        except RecursionError:
            raise limits.UnreadableError(f"this record {TOO_DEEP}", entry.line) from None

    def __bool__(self) -> bool:
        return bool(self.head)


def is_list(value: object) -> bool:
    return isinstance(value, list | LongList)


def entries_of(value: object, line: int) -> Iterator[Entry]:
    """The items of either kind of array; nothing for anything else."""
    if isinstance(value, LongList):
        return chain(value.head, value.rest.values())
    return (Entry(item, line) for item in (value if isinstance(value, list) else ()))


def values_of(value: object) -> list[Any]:
    return [entry.value for entry in entries_of(value, 0)]


def sample_of(value: object) -> list[Any]:
    """The first few items of an array, to recognise a format by."""
    return [entry.value for entry in islice(value.head if isinstance(value, LongList) else entries_of(value, 0), 20)]


def object_in(entry: Entry) -> Json:
    """The entry's value, if it was parsed and is an object."""
    if entry.fault:
        raise InvalidInputError(entry.fault)
    if not isinstance(entry.value, dict):
        raise InvalidInputError(f"expected an object, found {str(entry.value)[:40]!r}")
    return entry.value


def id_text(value: object) -> str | None:
    return str(value).strip() or None if isinstance(value, str | int) and not isinstance(value, bool) else None


def first_of(record: Json, *keys: str) -> Any:
    """The first of these fields that has a value."""
    return next((record[key] for key in keys if record.get(key) not in (None, "")), None)
