"""Runs the durable jobs. Any number of workers, in any number of processes, may share a queue."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Literal

from sqlalchemy import Connection

from longthread.errors import UnavailableError
from longthread.jobs import queue
from longthread.jobs.queue import Job, Kind, Work
from longthread.store import users
from longthread.store.database import Database

Commit = Callable[[Connection], None]
Handler = Callable[[Work], Commit]
"""Does the slow part outside any transaction, and returns what to write in the one that ends the job."""
Chore = tuple[float, Callable[[], object]]
"""Work outside the queue, and the seconds between its runs. It runs again at once while it returns something true."""
Outcome = Literal["done", "superseded", "stalled", "retried", "failed", "handed_back"]
JobObserver = Callable[[Kind, Outcome, float], None]
"""Is told the kind, outcome and seconds of each run of a job."""

# One thread each, so that neither a long embedding nor a slow LLM delays keyword indexing.
_LANES: tuple[tuple[Kind, ...], ...] = (
    queue.BEFORE_READING,
    (*queue.EMBEDDING_KINDS, "review"),  # which needs the vectors
    ("link", "distil", "resummarise", "summarise", "wrap_up", "summarise_user", "profile", "reread"),
)
_POLL_SECONDS = 0.5  # how soon another process's writes are noticed
_CATCH_UP_SECONDS = 30
_STOP_SECONDS = 5

log = logging.getLogger(__name__)


class StoppingError(Exception):
    """A long handler raises this when the worker stops or it is another user's turn. The job goes back on the queue."""


class Worker:
    def __init__(
        self,
        database: Database,
        handlers: Mapping[Kind, Handler],
        stopping: threading.Event,
        may_embed: Callable[[Connection], bool],
        chores: Sequence[Chore],
    ) -> None:
        self.job_observers: list[JobObserver] = []
        self._database = database
        self._may_embed = may_embed
        self._chores = chores
        self._handlers = handlers
        self._stopping = stopping
        self._wakers = [threading.Event() for _ in _LANES]
        self._held: dict[str, Job] = {}
        self._threads: list[threading.Thread] = []
        self._last_served: dict[frozenset[Kind], int] = {}
        self._spawn(self._keep_leases)

    def start(self) -> None:
        try:
            with self._database.write() as connection:
                queue.revive(connection)
        except UnavailableError as error:  # a full disk must not keep what is stored from being read
            log.warning("The worker cannot reach its queue: %s", error)
        for seconds, chore in self._chores:
            self._spawn(self._repeat, seconds, chore)
        for kinds, waker in zip(_LANES, self._wakers, strict=True):
            self._spawn(self._run_lane, kinds, waker)

    def wake(self) -> None:
        for waker in self._wakers:
            waker.set()

    def stop(self) -> None:
        self._stopping.set()
        self.wake()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
        if unfinished := list(self._held.values()):  # so that they neither wait out their leases nor lose an attempt
            with suppress(UnavailableError), self._database.write(durable=False) as connection:
                for job in unfinished:
                    queue.hand_back(connection, job)

    def run_one(self, kinds: Collection[Kind], live_for: int | None = None) -> Outcome | None:
        """Run a job of these kinds in the calling thread. None if none is due.

        It is the most urgent one of the user whose turn it is, or with `live_for` of that user's live writes.
        """
        with self._database.read() as connection:
            if not self._may_embed(connection):
                kinds = set(kinds).difference(queue.EMBEDDING_KINDS)
            if (user_pk := self._whose_turn(connection, frozenset(kinds), live_for)) is None:
                return None
        with self._database.write(durable=False) as connection:
            job = queue.claim(connection, kinds, user_pk, live=live_for is not None)
            if job is None and live_for is None:  # another worker was first
                job = queue.claim(connection, kinds)
        if job is None:
            return None
        self._held[job.lease] = job
        started = time.perf_counter()
        try:
            outcome = self._run(job)
        finally:
            del self._held[job.lease]
            self.wake()
        for observe in self.job_observers:
            observe(job.kind, outcome, time.perf_counter() - started)
        return outcome

    def catch_up(self, user_pk: int) -> bool:
        """Make a user's live writes keyword-searchable before a read. False if some messages still are not."""
        started = time.monotonic()
        newest = None
        while True:
            with self._database.read() as connection:
                coming, others = queue.unindexed(connection, user_pk)
            newest = newest or max(coming, default=0)  # later writes are not this read's concern
            if all(pk > newest for pk in coming):
                return not others
            if time.monotonic() - started > _CATCH_UP_SECONDS:
                return False
            try:
                if not self.run_one(queue.BEFORE_READING, live_for=user_pk):
                    time.sleep(0.003)
            except UnavailableError:  # with the disk full, reading still works
                return False

    def _whose_turn(self, connection: Connection, kinds: frozenset[Kind], live_for: int | None) -> int | None:
        if live_for is not None:
            return live_for if queue.any_live(connection, kinds, live_for) else None
        if (user_pk := queue.next_user(connection, kinds, self._last_served.get(kinds, 0))) is not None:
            self._last_served[kinds] = user_pk
        return user_pk

    def _run(self, job: Job) -> Outcome:
        try:
            if job.attempts > queue.MAX_ATTEMPTS:
                raise RuntimeError("the process ended each time this job ran")
            commit = self._handlers[job.kind](job.work)
            with self._database.write(durable=False) as connection:
                if not (users.lock_user(connection, job.work.user_pk) and queue.finish(connection, job)):
                    return "superseded"
                commit(connection)
        except Exception as error:
            with self._database.write(durable=False) as connection:
                return self._put_back(connection, job, error)
        return "done"

    def _put_back(self, connection: Connection, job: Job, error: Exception) -> Outcome:
        if not (users.lock_user(connection, job.work.user_pk) and queue.is_held(connection, job)):
            return "superseded"  # most likely it tripped over a deletion
        if isinstance(error, StoppingError) or self._stopping.is_set():
            queue.hand_back(connection, job)
            return "handed_back"
        if isinstance(error, UnavailableError):
            log.warning("A job (%s) waits: %s", job.kind, error)
            queue.stall(connection, job, str(error))
            return "stalled"
        log.warning("A job (%s) failed on attempt %d: %s", job.kind, job.attempts, type(error).__name__)
        queue.fail(connection, job, f"{job.kind}: {type(error).__name__}: {str(error)[:300]}")
        return "retried" if job.attempts < queue.MAX_ATTEMPTS else "failed"

    def _repeat(self, seconds: float, chore: Callable[[], object]) -> None:
        while not self._stopping.is_set():
            try:
                if chore():
                    continue
            except Exception as error:
                log.warning("Cleaning up has to wait: %s", _safe(error))
            self._stopping.wait(seconds)

    def _run_lane(self, kinds: Collection[Kind], waker: threading.Event) -> None:
        while not self._stopping.is_set():
            waker.clear()
            try:
                outcome = self.run_one(kinds)
            except Exception as error:  # the job's lease runs out, and it is tried again
                log.warning("The worker cannot reach its queue: %s", _safe(error))
                self._stopping.wait(1)
                continue
            if outcome is None:
                waker.wait(_POLL_SECONDS)
            elif outcome == "stalled":  # the next job would find the same thing down
                self._stopping.wait(_POLL_SECONDS)
            elif "link" in kinds and any(job.kind == "index" for job in list(self._held.values())):
                self._stopping.wait(0.25)  # both lanes need the GIL, and keywords come first

    def _keep_leases(self) -> None:
        while not self._stopping.wait(queue.LEASE.total_seconds() / 4):
            if leases := list(self._held):
                try:
                    with self._database.write(durable=False) as connection:
                        queue.renew(connection, leases)
                except Exception as error:
                    log.warning("The worker cannot renew its leases: %s", _safe(error))

    def _spawn(self, target: Callable[..., None], *arguments: object) -> None:
        thread = threading.Thread(target=target, args=arguments, name="longthread-worker", daemon=True)
        self._threads.append(thread)
        thread.start()


def _safe(error: Exception) -> str:
    """Only our own errors are known to quote no message."""
    return str(error) if isinstance(error, UnavailableError) else type(error).__name__
