"""Background jobs give way to requests.

Python runs one thread at a time, and a request hands the interpreter over for every row it reads. Beside one busy
job, each of those hand-overs takes milliseconds.
"""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

_TURN_SECONDS = 0.02
_LONGEST_WAIT_SECONDS = 0.15  # so jobs keep about an eighth of the time under constant requests

T = TypeVar("T")

# The interpreter is shared by the whole process, so this is too.
_quiet = threading.Condition()
_requests = 0
_job = threading.local()


@contextmanager
def serving_request() -> Iterator[None]:
    global _requests
    with _quiet:
        _requests += 1
    try:
        yield
    finally:
        with _quiet:
            _requests -= 1
            if not _requests:
                _quiet.notify_all()


def allow_pauses(allowed: bool) -> None:
    """Say whether this thread's job can afford to. One that a request may be waiting for cannot."""
    _job.may_wait = allowed


def pause_for_requests() -> None:
    """Wait until no request is being answered, unless this thread has waited in vain just now."""
    if _requests and getattr(_job, "may_wait", False) and time.monotonic() > getattr(_job, "turn_ends", 0.0):
        with _quiet:
            if not _quiet.wait_for(lambda: not _requests, _LONGEST_WAIT_SECONDS):
                _job.turn_ends = time.monotonic() + _TURN_SECONDS


def pausing_for_requests(items: Iterable[T]) -> Iterator[T]:
    for item in items:
        pause_for_requests()
        yield item
