"""Runs the durable jobs. Any number of workers, in any number of processes, may share a queue."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal

from sqlalchemy import Connection

from longthread.errors import UnavailableError
from longthread.jobs import queue
from longthread.jobs.queue import Job, Kind, Work
from longthread.models.llm import Llm
from longthread.settings import LlmTask
from longthread.store import users
from longthread.store.database import Database, get_meta, set_meta
from longthread.store.fairness import working_for

Commit = Callable[[Connection], None]
Handler = Callable[[Work], Commit]
"""Does the slow part outside any transaction, and returns what to write in the one that ends the job."""
Chore = tuple[float, Callable[[], object]]
"""Work outside the queue, and the seconds between its runs. It runs again at once while it returns something true."""
Outcome = Literal["done", "superseded", "stalled", "retried", "failed", "handed_back"]
JobObserver = Callable[[Kind, Outcome, float], None]
"""Is told the kind, outcome and seconds of each run of a job."""

FALLBACK_PREFIX = "llm_fallback:"
# One thread each, so that neither a long embedding nor a slow LLM delays keyword indexing.
_LANES: tuple[tuple[Kind, ...], ...] = (
    queue.BEFORE_READING,
    (*queue.EMBEDDING_KINDS, "review"),  # which needs the vectors
    ("link", "distil", "summarise", "wrap_up", "summarise_user", "profile", "reread"),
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
        self._repeat(queue.LEASE.total_seconds() / 4, self._renew_leases)

    def start(self) -> None:
        with suppress(UnavailableError), self._database.write() as connection:  # A full disk must not stop reads.
            queue.revive(connection)
        for seconds, chore in self._chores:
            self._repeat(seconds, chore)
        for kinds, waker in zip(_LANES, self._wakers, strict=True):
            self._repeat(1, partial(self._serve, kinds, waker))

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
            if not (set(kinds).isdisjoint(queue.EMBEDDING_KINDS) or self._may_embed(connection)):
                kinds = set(kinds).difference(queue.EMBEDDING_KINDS)
            lane = frozenset(kinds)
            if (user_pk := queue.next_user(connection, kinds, self._last_served.get(lane, 0), live_for)) is None:
                return None
        self._last_served[lane] = user_pk
        with self._database.write(durable=False) as connection:
            job = queue.claim(connection, kinds, user_pk, live=live_for is not None)
            if job is None and live_for is None:  # another worker was first
                job = queue.claim(connection, kinds, None)
            if job is None:
                return None
            owner = users.tenant_and_id(connection, job.work.user_pk)
        self._held[job.lease] = job
        started = time.perf_counter()
        try:
            with working_for(*owner):
                outcome = self._run(job)
        finally:
            del self._held[job.lease]
            self.wake()
        for observe in self.job_observers:
            observe(job.kind, outcome, time.perf_counter() - started)
        return outcome

    def catch_up(self, user_pk: int) -> bool:
        """Make a user's live writes keyword-searchable before a read. False if some messages still are not."""
        deadline, newest = time.monotonic() + _CATCH_UP_SECONDS, 0
        while time.monotonic() < deadline:
            with self._database.read() as connection:
                coming, others = queue.unindexed(connection, user_pk)
            newest = newest or max(coming, default=0)  # later writes are not this read's concern
            if all(pk > newest for pk in coming):
                return not others
            try:
                if not self.run_one(queue.BEFORE_READING, live_for=user_pk):
                    time.sleep(0.003)
            except UnavailableError:  # With the disk full, reading still works.
                break
        return False

    def _run(self, job: Job) -> Outcome:
        try:
            if job.attempts > queue.MAX_ATTEMPTS:
                raise RuntimeError("the process ended each time this job ran")
            commit = self._handlers[job.kind](job.work)
            with self._database.write(durable=False) as connection:
                # Hiding commits alone, or it and a job that distils the same words would each miss the other.
                is_there = users.lock_user(connection, job.work.user_pk, exclusive=job.kind == "hide")
                if not (is_there and queue.finish(connection, job)):
                    return "superseded"
                commit(connection)
        except Exception as error:
            return self._put_back(job, error)
        return "done"

    def _put_back(self, job: Job, error: Exception) -> Outcome:
        with self._database.write(durable=False) as connection:
            if not (users.lock_user(connection, job.work.user_pk) and queue.is_held(connection, job)):
                return "superseded"  # Most likely it tripped over a deletion.
            if isinstance(error, StoppingError) or self._stopping.is_set():
                queue.hand_back(connection, job)
                return "handed_back"
            if isinstance(error, UnavailableError):
                log.warning("A job (%s) waits: %s", job.kind, error)
                queue.hand_back(connection, job, str(error))
                return "stalled"
            log.warning("A job (%s) failed on attempt %d: %s", job.kind, job.attempts, type(error).__name__)
            queue.fail(connection, job, f"{job.kind}: {type(error).__name__}: {str(error)[:300]}")
            return "retried" if job.attempts < queue.MAX_ATTEMPTS else "failed"

    def _serve(self, kinds: Collection[Kind], waker: threading.Event) -> bool:
        """Run a lane's next job, or wait for one."""
        waker.clear()
        if (outcome := self.run_one(kinds)) is None:
            waker.wait(_POLL_SECONDS)
        elif outcome == "stalled":  # the next job would find the same thing down
            self._stopping.wait(_POLL_SECONDS)
        elif "link" in kinds and any(job.kind == "index" for job in list(self._held.values())):
            self._stopping.wait(0.25)  # both lanes need the GIL, and keywords come first
        return True

    def _renew_leases(self) -> None:
        if leases := list(self._held):
            with self._database.write(durable=False) as connection:
                queue.renew(connection, leases)

    def _repeat(self, seconds: float, chore: Callable[[], object]) -> None:
        """Run a chore in a thread of its own until the worker stops."""

        def loop() -> None:
            while not self._stopping.is_set():
                try:
                    if chore():
                        continue
                except Exception as error:  # Only our own errors are known to quote no message.
                    cause = error if isinstance(error, UnavailableError) else type(error).__name__
                    log.warning("Background work has to wait: %s", cause)
                self._stopping.wait(seconds)

        self._threads.append(thread := threading.Thread(target=loop, name="longthread-worker", daemon=True))
        thread.start()


def note_fallback(connection: Connection, llm: Llm | None, task: LlmTask) -> None:
    """Note whether a task last fell back from the LLM. It is kept in SQL, because the worker may be another process."""
    notice = llm.notice(task) if llm else None
    if get_meta(connection, FALLBACK_PREFIX + task) != notice:
        set_meta(connection, FALLBACK_PREFIX + task, notice)
