"""Lets the requests of light users go first. Threads share the interpreter equally, whoever they work for.

A user is heavy while they take most of a core, or after one long piece of work. Before it touches a store, and between
the items of a batch, their work waits for lighter users' requests. While there are none, it runs at full speed.
"""

import functools
import math
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")

_FADING_SECONDS, _HEAVY_SECONDS, _MOST_SECONDS = 2, 1.5, 10
_SHORT_SECONDS, _WEIGHT_OF_LONG = 0.1, 30
_PAUSE_SECONDS, _MOST_SLOWDOWN = 0.005, 8  # So a heavy user goes on, however many light ones there are.


@dataclass(eq=False)
class _Work:
    user: tuple[str, ...]
    is_request: bool
    seconds: float = 0
    paused: float = 0
    clocks: dict[int, float] = field(default_factory=dict)

    def load(self, more: float = 0) -> float:
        """Return the user's recent processor time, after adding to it."""
        (seconds, noted), now = (kept := _load_of(self.user)), time.monotonic()
        kept[:] = min(seconds * math.exp((noted - now) / _FADING_SECONDS) + more, _MOST_SECONDS), now
        return kept[0]


_load_of = functools.lru_cache(maxsize=10_000)(lambda user: [0.0, 0.0])
_under_way: set[_Work] = set()
_work: ContextVar[_Work | None] = ContextVar("work", default=None)


@contextmanager
def working_for(*user: str, is_request: bool = False) -> Iterator[None]:
    """Work for no user never waits, which is right while it holds a lock that a request may need."""
    before = _work.set(work := _Work(user, is_request))
    _under_way.add(work)
    try:
        yield
    finally:
        _under_way.remove(work)
        _work.reset(before)


def give_way() -> None:
    """Charge the user for this thread's time since its last call. If they are heavy, wait for the others."""
    if (work := _work.get()) and work.user:
        spent = (now := time.thread_time()) - work.clocks.get(thread := threading.get_ident(), now)
        work.clocks[thread], work.seconds = now, work.seconds + spent
        load = work.load(spent * (_WEIGHT_OF_LONG if work.seconds > _SHORT_SECONDS else 1))
        while load > _HEAVY_SECONDS and work.paused < _MOST_SLOWDOWN * max(work.seconds, _SHORT_SECONDS / 2):
            if not any(each.is_request and 2 * each.load() < work.load() for each in list(_under_way)):
                break
            time.sleep(_PAUSE_SECONDS)
            work.paused += _PAUSE_SECONDS


def paced(items: Iterable[T]) -> Iterator[T]:
    for item in items:
        give_way()
        yield item
