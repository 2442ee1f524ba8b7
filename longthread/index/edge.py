"""The embedded index: one Edge shard for all users, written afresh when it is mostly deleted points, or outdated.

Edge keeps deleted points in memory and on disk. So the others are copied to a new shard, a page at a time, while both
take every write; then the copy takes over.
"""

import logging
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from longthread.errors import UnavailableError
from longthread.index.shard import Shard
from longthread.index.vectors import Dense, Hits, IndexedPoint, Point, Scope, Search

_FEWEST_DELETED = 5000
_PAGE = 128
_PAUSE_SECONDS = 0.02  # between pages: requests get their turn, and the copy still outruns an import

log = logging.getLogger(__name__)


class EdgeIndex:
    """Only one process may open a folder: see `SharedIndex`."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._copy_folder = folder, folder.with_name(f"{folder.name}-copy")
        self._successor = folder.with_name(f"{folder.name}-next")
        self._lock = threading.RLock()
        self._shard = Shard(folder)
        self._copy: Shard | None = None
        self._deleted = 0  # since this process opened or rewrote the shard
        self._shard.remove_leftovers()
        for leftover in folder.parent.glob(f"{self._copy_folder.name}*"):  # they may hold what has been deleted
            shutil.rmtree(leftover, ignore_errors=True)
        if self._successor.exists():
            self._take_over()
        if self._shard.is_outdated():
            self._start_rewriting()

    def add(self, points: Sequence[Point]) -> None:
        self._write(lambda shard: shard.add(points))

    def set_dense(self, vectors: dict[int, Dense]) -> None:
        self._write(lambda shard: shard.set_dense(vectors))

    def delete(self, scope: Scope) -> None:
        with self._lock:
            before = self._shard.count()
            self._write(lambda shard: shard.delete(scope))
            self._deleted += before - (left := self._shard.count())
            if self._copy is None and self._deleted >= max(left, _FEWEST_DELETED):
                self._start_rewriting()

    def get_dense(self, pks: Sequence[int]) -> dict[int, Dense]:
        with self._lock:
            return self._shard.get_dense(pks)

    def search(self, searches: Sequence[Search]) -> list[Hits]:
        with self._lock:
            return self._shard.search(searches)

    def scan(self, first: int, limit: int) -> list[IndexedPoint]:
        with self._lock:
            return self._shard.scan(first, limit)

    def is_empty(self) -> bool:
        with self._lock:
            return not self._shard.count()

    def label(self) -> str | None:
        with self._lock:
            return self._shard.label()

    def set_label(self, label: str) -> None:
        self._write(lambda shard: shard.set_label(label))

    def purge_deleted(self) -> None:
        with self._lock:
            self._fill(self._start_copy(), 0)

    def clear(self) -> None:
        with self._lock:
            self._drop_copy()
            self._shard.clear()

    def close(self) -> None:
        with self._lock:
            if self._copy is not None:
                self._drop_copy()
            self._shard.close()

    def _write(self, change: Callable[[Shard], None]) -> None:
        with self._lock:
            try:
                change(self._shard)
                if self._copy is not None:
                    change(self._copy)
            except BaseException:  # the two may differ now
                if self._copy is not None:
                    self._drop_copy()
                raise

    def _start_rewriting(self) -> None:
        copy = self._start_copy()
        threading.Thread(target=self._fill_slowly, args=[copy], name="longthread-purge", daemon=True).start()

    def _start_copy(self) -> Shard:
        self._drop_copy()
        self._copy, self._deleted = Shard(self._copy_folder), 0
        return self._copy

    def _drop_copy(self) -> None:
        copy, self._copy = self._copy or Shard(self._copy_folder), None
        copy.clear()

    def _fill_slowly(self, copy: Shard) -> None:
        try:
            self._fill(copy, _PAUSE_SECONDS)
        except (UnavailableError, OSError) as error:
            log.warning("The index cannot be written afresh for now: %s", error)

    def _fill(self, copy: Shard, pause: float) -> None:
        first: int | None = 0
        while first is not None:
            time.sleep(pause)
            with self._lock:
                if self._copy is not copy:
                    return
                try:
                    first = self._copy_page(copy, first)
                except BaseException:
                    with suppress(OSError):
                        self._drop_copy()
                    raise

    def _copy_page(self, copy: Shard, first: int) -> int | None:
        """Returns where the next page starts. After the last, the copy takes over."""
        if page := self._shard.scan(first, _PAGE):
            copy.add([point for point, _ in page])
            copy.set_dense({point.pk: dense for point, dense in page if dense is not None})
            return page[-1][0].pk + 1
        if label := self._shard.label():
            copy.set_label(label)
        copy.close()
        self._copy_folder.mkdir(exist_ok=True)  # if there was nothing to copy
        self._copy_folder.rename(self._successor)
        self._copy = None
        self._take_over()
        return None

    def _take_over(self) -> None:
        """Only a whole copy is given the successor's name, so after a kill here the next opening finishes this."""
        self._shard.clear()
        self._successor.rename(self._folder)
