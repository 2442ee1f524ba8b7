"""Tells a caller how far an import has come, in bytes of the files on disk."""

from collections.abc import Callable, Iterable, Iterator
from typing import IO

from longthread.importer.reading import Draft
from longthread.importer.scratch import Scratch
from longthread.importer.tally import Tally
from longthread.records.base import storable
from longthread.records.imports import ImportProgress

_MESSAGES_PER_REPORT = 50


class Meter:
    def __init__(self, listener: Callable[[ImportProgress], None] | None, tally: Tally, scratch: Scratch) -> None:
        self.total = 0
        self._listener = listener
        self._tally = tally
        self._scratch = scratch
        self._file = ""
        self._size = self._finished = self._done = self._seen = 0
        self._position: Callable[[], int] = int

    def begin(self, file: str, stream: IO[bytes], size: int, *, planned: int) -> None:
        self.total += size - planned
        self._file, self._position, self._size = storable(file), stream.tell, size
        self._report(0)

    def finish(self) -> None:
        self._report(self._size)
        self._finished += self._size

    def watching(self, drafts: Iterable[Draft]) -> Iterator[Draft]:
        for draft in drafts:
            self._seen += 1
            if not self._seen % _MESSAGES_PER_REPORT:
                # What waits on disk has been read, but most of the work on it is still to come.
                shelved = self._scratch.shelved_bytes
                share = min(1, self._scratch.taken_bytes / shelved) if shelved else 1
                self._report(int(min(self._position(), self._size) * share))
            yield draft

    def _report(self, position: int) -> None:
        self._done = max(self._done, self._finished + position)
        if self._listener:
            messages = self._tally.messages
            self._listener(
                ImportProgress(file=self._file, done_bytes=self._done, total_bytes=self.total, messages=messages)
            )
