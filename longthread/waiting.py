"""The one way to wait for background work."""

import time
from collections.abc import Callable

from longthread.errors import UnavailableError
from longthread.records.messages import Status


def next_pause(status: Status, started: float, timeout: float | None) -> float | None:
    """The seconds until the status is worth asking for again, or None once the wait is over."""
    waited = time.monotonic() - started
    if not status.pending or (timeout is not None and waited >= timeout):
        return None
    if status.stalled and timeout is None:
        raise UnavailableError(f"The messages are stored, but indexing waits. {' '.join(status.errors)}")
    return min(0.005 + waited / 10, 0.25)


def wait_until_done(
    ask: Callable[[], Status], timeout: float | None = None, *, watch: Callable[[Status], object] = lambda status: None
) -> Status:
    """`watch` is shown each status in which work is still pending."""
    started = time.monotonic()
    while pause := next_pause(status := ask(), started, timeout):
        watch(status)
        time.sleep(pause)
    return status
