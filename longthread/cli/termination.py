"""SIGTERM for commands that make files."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def tidy_termination() -> Iterator[None]:
    """It unwinds the command as Ctrl-C does, so that drafts are removed."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
