"""Whether the stores answer and the background work keeps up."""

import logging
import math
import shutil
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from longthread.facade.core import Core
from longthread.records.base import Record
from longthread.store.queue_depth import QueueDepth, queue_depth

FRESH_SECONDS = 1.0
ANSWER_SECONDS = 2.0
_BEHIND_SECONDS = 300
_LOW_DISK_BYTES = 64 * 2**20

T = TypeVar("T")
Backlog = Literal["ok", "behind", "stalled", "failed", "unknown"]

log = logging.getLogger(__name__)


class Readiness(Record):
    """Words only, since anyone may ask. The numbers are in the metrics."""

    status: Literal["ready", "degraded", "unavailable"]
    """Degraded, the server still stores writes and builds contexts, which say what they lack."""
    database: Literal["ok", "down", "disk_full"]
    index: Literal["ok", "down"]
    backlog: Backlog


@dataclass(frozen=True)
class Report:
    readiness: Readiness
    queue: QueueDepth | None


class Health:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._queue = _Probe("database", self._read_queue)
        self._index = _Probe("index", core.index.is_empty)

    def check(self) -> Report:
        """Answers within `ANSWER_SECONDS`, even if a store hangs."""
        self._queue.refresh()
        self._index.refresh()
        queue, index_up = self._queue.result(), self._index.result() is not None
        backlog, full = _backlog(queue), self._disk_is_full()
        readiness = Readiness(
            status="unavailable"
            if queue is None
            else "ready"
            if index_up and backlog == "ok" and not full
            else "degraded",
            database="down" if queue is None else "disk_full" if full else "ok",
            index="ok" if index_up else "down",
            backlog=backlog,
        )
        return Report(readiness, queue)

    def _read_queue(self) -> QueueDepth:
        with self._core.database.read() as connection:
            return queue_depth(connection)

    def _disk_is_full(self) -> bool:
        settings = self._core.settings
        try:
            return settings.database_url is None and shutil.disk_usage(settings.data_dir).free < _LOW_DISK_BYTES
        except OSError:
            return False


def _backlog(queue: QueueDepth | None) -> Backlog:
    if queue is None:
        return "unknown"
    if queue.count("stalled"):
        return "stalled"
    if queue.live_wait_seconds > _BEHIND_SECONDS:
        return "behind"
    return "failed" if queue.count("failed") else "ok"


class _Probe(Generic[T]):
    """Asks a store from a thread, one question at a time, so that neither callers nor a hang pile questions up."""

    def __init__(self, name: str, ask: Callable[[], T]) -> None:
        self._name = name
        self._ask = ask
        self._lock = threading.Lock()
        self._idle = threading.Event()
        self._idle.set()
        self._asked_at = -math.inf
        self._answer: T | None = None

    def refresh(self) -> None:
        with self._lock:
            if self._idle.is_set() and time.monotonic() - self._asked_at >= FRESH_SECONDS:
                self._idle.clear()
                self._asked_at = time.monotonic()
                threading.Thread(target=self._run, name="longthread-health", daemon=True).start()

    def result(self) -> T | None:
        """None if the store failed, or took too long."""
        answered = self._idle.wait(max(self._asked_at + ANSWER_SECONDS - time.monotonic(), 0))
        return self._answer if answered else None

    def _run(self) -> None:
        try:
            self._answer = self._ask()
        except Exception as error:
            self._answer = None
            log.warning("The %s failed its health check: %s", self._name, error)
        finally:
            self._idle.set()
