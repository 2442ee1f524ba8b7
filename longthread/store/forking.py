"""Lets a process fork while its stores are open.

A child inherits files and connections, but neither their threads nor SQLite's locks. It would keep the index locked,
and could lose what it writes to the database even through a new connection. So both are let go of for the moment of
the fork, and the parent takes them up again on their next use.
"""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

from sqlalchemy import Connection

from longthread.errors import ConfigurationError
from longthread.store.database import Database

_IDLE_SECONDS = 5


class Store(Protocol):
    def let_go(self) -> AbstractContextManager[None]: ...


_stores: weakref.WeakKeyDictionary[Store, None] = weakref.WeakKeyDictionary()
"""In the order of opening, which is also that of their locks: a database before its index."""
_registering = threading.Lock()
_during_fork = ExitStack()
_busy_at_fork: set[str | None] = set()
_unsafe: set[str | None] = set()


def let_go_at_forks(store: Store) -> None:
    with _registering:
        _stores[store] = None


class ProcessDatabase(Database):
    """A database that serves only the process that opened it."""

    def __init__(self, where: str | Path) -> None:
        self._pid = os.getpid()
        self._idle = threading.Condition()
        self._in_use = 0
        super().__init__(where)
        let_go_at_forks(self)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        self._check_process()
        with self._idle:
            self._in_use += 1
        try:
            with super().read() as connection:
                yield connection
        finally:
            with self._idle:
                self._in_use -= 1
                if not self._in_use:
                    self._idle.notify_all()

    @contextmanager
    def write(self, *, durable: bool = True) -> Iterator[Connection]:
        self._check_process()  # before the writers' lock, which a thread of the parent may have held
        with super().write(durable=durable) as connection:
            yield connection

    @contextmanager
    def let_go(self) -> Iterator[None]:
        with self._idle:
            if not self._idle.wait_for(lambda: not self._in_use, _IDLE_SECONDS) and self.engine.name == "sqlite":
                _busy_at_fork.add(self.name)
            self.engine.dispose()
            yield

    def _check_process(self) -> None:
        if self._pid != os.getpid():
            raise ConfigurationError(
                "This Longthread was opened before the process forked, and cannot be used in the child. Open one in "
                "each child: in gunicorn's post_fork, Celery's worker_process_init or a Pool's initializer."
            )
        if self.name in _unsafe:
            raise ConfigurationError(
                f"The parent process was in the middle of using {self.name} when it forked, so this child cannot use "
                "it safely. Fork while no call is under way, or use multiprocessing's 'spawn' start method."
            )


def _before_fork() -> None:
    _registering.acquire()
    _busy_at_fork.clear()
    for store in list(_stores):
        _during_fork.enter_context(store.let_go())


def _after_fork() -> None:
    _during_fork.close()
    _registering.release()


def _in_child() -> None:
    _unsafe.update(_busy_at_fork)
    _stores.clear()
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
