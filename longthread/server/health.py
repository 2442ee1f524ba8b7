"""Asks the stores whether the server is ready, without waiting long for one that hangs."""

import logging
import math
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Generic, Literal, TypeVar

from longthread.core import Core
from longthread.errors import UnavailableError
from longthread.index.repairing import repair_notices
from longthread.jobs.queue import Backlog, backlog
from longthread.records.base import Record
from longthread.store import erasure

FRESH_SECONDS = 1.0
ANSWER_SECONDS = 2.0
_BEHIND_SECONDS = 300
_LOW_DISK_BYTES = 64 * 2**20

T = TypeVar("T")
IndexState = Literal["ok", "repairing", "down"]
BacklogState = Literal["ok", "behind", "stalled", "failed", "unknown"]


class Readiness(Record):
    """This holds only words, since anyone may ask. The numbers are in the metrics."""

    status: Literal["ready", "degraded", "unavailable"]
    """Degraded, the server still stores writes and builds contexts, which say what they lack."""
    database: Literal["ok", "down", "disk_full"]
    index: IndexState
    backlog: BacklogState


class Health:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._queue = _StoreCheck("database", self._read_queue)
        self._index = _StoreCheck("index", self._ask_index)

    def check(self) -> tuple[Readiness, Backlog | None]:
        """A store that hangs is given `ANSWER_SECONDS`."""
        queue, settings = self._queue.answer(), self._core.settings
        index: IndexState = self._index.answer() or "down"
        work, full = _backlog_state(queue), False
        with suppress(OSError):
            full = settings.database_url is None and shutil.disk_usage(settings.data_dir).free < _LOW_DISK_BYTES
        well = index == "ok" and work == "ok" and not full
        readiness = Readiness(
            status="unavailable" if queue is None else "ready" if well else "degraded",
            database="down" if queue is None else "disk_full" if full else "ok",
            index=index,
            backlog=work,
        )
        return readiness, queue

    def _ask_index(self) -> IndexState:
        self._core.index.scan(0, 1)
        with suppress(UnavailableError), self._core.database.read() as connection:
            return "repairing" if repair_notices(connection) else "ok"
        return "ok"

    def _read_queue(self) -> Backlog:
        with self._core.database.read() as connection:
            unswept = sum(note.erased for note in erasure.notes(connection).values())
            return replace(backlog(connection, None), unswept=unswept)


def _backlog_state(found: Backlog | None) -> BacklogState:
    if found is None:
        return "unknown"
    if found.count("stalled"):
        return "stalled"
    if found.live_wait_seconds > _BEHIND_SECONDS:
        return "behind"
    return "failed" if found.count("failed") else "ok"


class _StoreCheck(Generic[T]):
    """Asks a store from a thread, one question at a time, so that neither callers nor a hang pile questions up."""

    def __init__(self, name: str, ask: Callable[[], T]) -> None:
        self._name = name
        self._ask = ask
        self._lock = threading.Lock()
        self._thread = threading.Thread()
        self._asked_at = -math.inf
        self._answer: T | None = None

    def answer(self) -> T | None:
        """None if the store failed, or took too long."""
        with self._lock:
            if not self._thread.is_alive() and time.monotonic() - self._asked_at >= FRESH_SECONDS:
                self._asked_at, self._thread = time.monotonic(), threading.Thread(target=self._run, daemon=True)
                self._thread.start()
            self._thread.join(max(self._asked_at + ANSWER_SECONDS - time.monotonic(), 0))
            return None if self._thread.is_alive() else self._answer

    def _run(self) -> None:
        try:
            self._answer = self._ask()
        except Exception as error:
            self._answer = None
            logging.getLogger(__name__).warning("The %s failed its health check: %s", self._name, error)
