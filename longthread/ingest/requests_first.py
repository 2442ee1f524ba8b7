"""Background jobs give way to requests, and long requests to short ones.

Python runs one thread at a time, and a request hands the interpreter over for every row it reads. Beside one busy
thread, each of those hand-overs is a wait.
"""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TypeVar

_SHORT_CPU_SECONDS = 0.1
_HEAVY_CPU_SECONDS, _FADING_SECONDS = 0.5, 2.0  # a steady quarter of the interpreter
_HEAVY_REQUESTS = 16
_CPU_SECONDS_PER_MESSAGE = 0.002  # for its keywords, names and summaries
_TURN_SECONDS = 0.02
_LONGEST_WAIT_SECONDS = 0.15  # so whatever gives way keeps about an eighth of the time under constant requests
_COMPANY_SECONDS, _SHORTEST_REST_SECONDS = 1.0, 0.005

T = TypeVar("T")


class Rank(IntEnum):
    """Work gives way to the requests of a higher rank."""

    BACKGROUND = 0
    LONG = 1
    SHORT = 2


@dataclass
class Usage:
    """The processor time that one user's requests have taken lately. Many short ones count as a long one."""

    present: int = 0
    """Their requests that are being served or wait to be."""
    served: int = 0
    _seconds: float = 0.0
    _at: float = 0.0
    _heavy: bool = False

    def add(self, seconds: float) -> None:
        now = time.monotonic()
        self._seconds, self._at = self._seconds * math.exp((self._at - now) / _FADING_SECONDS) + seconds, now

    def is_heavy(self) -> bool:
        """Whoever gives way takes little time. That is no sign of rest while their requests still overlap."""
        self.add(0)
        self._heavy = self._seconds > _HEAVY_CPU_SECONDS or self.present > (1 if self._heavy else _HEAVY_REQUESTS)
        return self._heavy

    def rest_due(self) -> float:
        """The seconds until what they have taken has faded to a steady quarter."""
        return _FADING_SECONDS * math.log(max(self._seconds / _HEAVY_CPU_SECONDS, 1))


@dataclass
class _Task:
    rank: Rank
    is_request: bool
    usage: Usage
    is_users: bool
    """Whether `usage` is that of a user, and so outlasts this work."""
    turn_ends: float = 0.0
    cpu: float = 0.0
    clocks: dict[int, float] = field(default_factory=dict)
    """When `cpu` was last counted, by thread, since a request passes through several."""


# The interpreter is shared by the whole process, so these are too.
_changed = threading.Condition()
_requests = [0 for _ in Rank]
_light_users: deque[tuple[Usage, float]] = deque(maxlen=2)
"""The last two users who had a request that was short to its end, and when it ended."""
_task: ContextVar[_Task | None] = ContextVar("task", default=None)


@contextmanager
def working(rank: Rank, *, is_request: bool = False, usage: Usage | None = None) -> Iterator[None]:
    """Work that is begun inside other work keeps that one's rank."""
    if _task.get() is not None:
        yield
        return
    token = _task.set(task := _Task(rank, is_request, usage or Usage(), usage is not None))
    _count(task, 1)
    try:
        yield
    finally:
        with _changed:
            _count(task, -1)
            if usage and task.rank is Rank.SHORT:
                if _light_users and _light_users[-1][0] is usage:
                    _light_users.pop()
                _light_users.append((usage, time.monotonic()))
            task.is_request = False  # a thread may outlive a request that was cancelled
        _task.reset(token)


@contextmanager
def serving_request(usage: Usage | None = None) -> Iterator[None]:
    with working(Rank.LONG if usage and usage.is_heavy() else Rank.SHORT, is_request=True, usage=usage):
        yield


def stand_back() -> None:
    """The work at hand has turned out to be long."""
    if (task := _task.get()) and task.rank is Rank.SHORT:
        with _changed:
            _count(task, -1)
            task.rank = Rank.LONG
            _count(task, 1)


def charge_for(messages: int) -> None:
    """Count the background work that new messages cause as their user's, or a writer could outrun it without limit."""
    if task := _task.get():
        task.usage.add(messages * _CPU_SECONDS_PER_MESSAGE)


def pause_for_requests() -> None:
    """Wait until no request of a higher rank is being answered, unless this work has waited in vain just now."""
    if (task := _task.get()) is None:
        return
    thread, clock = threading.get_ident(), time.thread_time()
    spent, task.clocks[thread] = clock - task.clocks.get(thread, clock), clock
    task.cpu += spent
    task.usage.add(spent)
    if task.rank is Rank.SHORT:
        if task.cpu > _SHORT_CPU_SECONDS or task.usage.is_heavy():
            stand_back()
        return
    # Giving way is too late for a request that arrives within a transaction, or within a call that keeps the
    # interpreter. So those are made rarer.
    if task.is_users and (rest := task.usage.rest_due()) > _SHORTEST_REST_SECONDS and _has_company(task.usage):
        time.sleep(rest)
    if _outranked(task) and time.monotonic() > task.turn_ends:
        with _changed:
            longest = _LONGEST_WAIT_SECONDS * max(task.usage.served, 1)  # a user's requests share that eighth
            if not _changed.wait_for(lambda: not _outranked(task), longest):
                task.turn_ends = time.monotonic() + _TURN_SECONDS


def pausing_for_requests(items: Iterable[T]) -> Iterator[T]:
    for item in items:
        pause_for_requests()
        yield item


def _has_company(usage: Usage) -> bool:
    since = time.monotonic() - _COMPANY_SECONDS
    with _changed:
        return any(other is not usage and at > since for other, at in _light_users)


def _outranked(task: _Task) -> bool:
    return any(_requests[task.rank + 1 :])


def _count(task: _Task, change: int) -> None:
    with _changed:
        if task.is_request:
            task.usage.served += change
            _requests[task.rank] += change
            if not _requests[task.rank]:
                _changed.notify_all()


def _start_afresh() -> None:
    """The threads that were counted, or held the lock, are the parent's."""
    global _changed, _requests
    _changed, _requests = threading.Condition(), [0 for _ in Rank]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
