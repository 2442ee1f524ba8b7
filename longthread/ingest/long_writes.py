"""A write that is too long for one transaction, during which everyone else's writes would wait."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from sqlalchemy import Connection

from longthread.errors import ConflictError
from longthread.store import users
from longthread.store.database import Database

TRANSACTION_SECONDS = 0.004
_PORTION_ITEMS, _PORTION_CHARS = 50, 500_000

T = TypeVar("T")
Step = Callable[[], Connection]
"""Gives the connection for the next step. What was written before may be committed by then."""


@contextmanager
def long_write(database: Database, tenant: str, user_id: str, *, exclusive: bool = False) -> Iterator[tuple[Step, int]]:
    """Yields the step and the user's key. Each transaction locks the user."""
    with ExitStack() as transaction:

        def begin() -> tuple[Connection, float]:
            return transaction.enter_context(database.write()), time.monotonic() + TRANSACTION_SECONDS

        connection, ends = begin()
        user_pk = users.ensure_user(connection, tenant, user_id, exclusive=exclusive)

        def step() -> Connection:
            nonlocal connection, ends
            if time.monotonic() >= ends:
                transaction.close()
                time.sleep(TRANSACTION_SECONDS / 2)  # Another process only polls for the lock, and needs a gap.
                connection, ends = begin()
                if users.find_user(connection, tenant, user_id, exclusive=exclusive) != user_pk:
                    raise ConflictError("user_id: this user was deleted meanwhile. Send this again.", field="user_id")
            return connection

        yield step, user_pk


def portions(items: Iterable[T], chars: Callable[[T], int], most_chars: int = _PORTION_CHARS) -> list[list[T]]:
    """Divide items into runs that one step can take. There is always at least one run."""
    runs: list[list[T]] = [[]]
    total = 0
    for item in items:
        if len(runs[-1]) >= _PORTION_ITEMS or total >= most_chars:
            runs.append([])
            total = 0
        runs[-1].append(item)
        total += chars(item)
    return runs
