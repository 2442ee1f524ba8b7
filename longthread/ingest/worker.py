"""Runs the durable jobs. Any number of workers, in any number of processes, may share a queue."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Mapping

from sqlalchemy import Connection

from longthread.errors import UnavailableError
from longthread.store import jobs
from longthread.store.database import Database
from longthread.store.jobs import Job, Kind, Work

Commit = Callable[[Connection], None]
Handler = Callable[[Work], Commit]
"""Does the slow part outside any transaction, and returns what to write in the one that ends the job."""

# One thread each, so that neither a long embedding nor a slow LLM delays keyword indexing.
_LANES: tuple[tuple[Kind, ...], ...] = (
    jobs.KEYWORD_KINDS,
    ("embed_memories", "embed_user", "embed_rest"),
    ("link", "distil", "summarise", "wrap_up", "summarise_user", "profile"),
)
_POLL_SECONDS = 0.5  # how soon another process's writes are noticed
_CATCH_UP_SECONDS = 30
_STOP_SECONDS = 5

log = logging.getLogger(__name__)


class StoppingError(Exception):
    """Raised by a long handler that sees the worker stopping. The job goes back on the queue."""


class Worker:
    def __init__(self, database: Database, handlers: Mapping[Kind, Handler], stopping: threading.Event) -> None:
        self._database = database
        self._handlers = handlers
        self._stopping = stopping
        self._wakers = [threading.Event() for _ in _LANES]
        self._held: dict[str, Job] = {}
        self._threads: list[threading.Thread] = []
        self._spawn(self._keep_leases)

    def start(self) -> None:
        with self._database.write() as connection:
            jobs.revive(connection)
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

    def run_one(self, kinds: Collection[Kind], live_for: int | None = None) -> bool:
        """Run the most urgent job of these kinds in the calling thread. False if none is due."""
        with self._database.read() as connection:
            if not jobs.any_due(connection, kinds, live_for):
                return False
        with self._database.write(durable=False) as connection:
            job = jobs.claim(connection, kinds, live_for)
        if job is None:
            return False
        self._held[job.lease] = job
        try:
            self._run(job)
        finally:
            del self._held[job.lease]
            self.wake()
        return True

    def catch_up(self, user_pk: int) -> bool:
        """Make a user's live writes keyword-searchable before a read. False if some messages still are not."""
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        newest = None
        while True:
            with self._database.read() as connection:
                coming, others = jobs.unindexed(connection, user_pk)
            newest = newest or max(coming, default=0)  # later writes are not this read's concern
            if all(pk > newest for pk in coming):
                return not others
            if time.monotonic() > deadline:
                return False
            if not self.run_one(jobs.KEYWORD_KINDS, live_for=user_pk):
                time.sleep(0.003)

    def _run(self, job: Job) -> None:
        try:
            if job.attempts > jobs.MAX_ATTEMPTS:
                raise RuntimeError("the process ended each time this job ran")
            commit = self._handlers[job.kind](job.work)
            with self._database.write(durable=False) as connection:
                if jobs.finish(connection, job):
                    commit(connection)
        except Exception as error:
            with self._database.write(durable=False) as connection:
                self._put_back(connection, job, error)

    def _put_back(self, connection: Connection, job: Job, error: Exception) -> None:
        if isinstance(error, StoppingError) or self._stopping.is_set():
            jobs.hand_back(connection, job)
        elif isinstance(error, UnavailableError):
            log.warning("A job (%s) waits: %s", job.kind, error)
            jobs.stall(connection, job, str(error))
        else:
            log.warning("A job (%s) failed on attempt %d: %s", job.kind, job.attempts, type(error).__name__)
            log.debug("The cause", exc_info=error)
            jobs.fail(connection, job, f"{job.kind}: {type(error).__name__}: {str(error)[:300]}")

    def _run_lane(self, kinds: Collection[Kind], waker: threading.Event) -> None:
        while not self._stopping.is_set():
            waker.clear()
            try:
                busy = self.run_one(kinds)
            except Exception as error:  # the job's lease runs out, and it is tried again
                log.warning("The worker cannot reach its queue: %s", error)
                self._stopping.wait(1)
                continue
            if not busy:
                waker.wait(_POLL_SECONDS)
            elif "link" in kinds and any(job.kind == "index" for job in list(self._held.values())):
                self._stopping.wait(0.25)  # both lanes need the GIL, and keywords come first

    def _keep_leases(self) -> None:
        while not self._stopping.wait(jobs.LEASE.total_seconds() / 4):
            if leases := list(self._held):
                try:
                    with self._database.write(durable=False) as connection:
                        jobs.renew(connection, leases)
                except UnavailableError as error:
                    log.warning("The worker cannot renew its leases: %s", error)

    def _spawn(self, target: Callable[..., None], *arguments: object) -> None:
        thread = threading.Thread(target=target, args=arguments, name="longthread-worker", daemon=True)
        self._threads.append(thread)
        thread.start()
