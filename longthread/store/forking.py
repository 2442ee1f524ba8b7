"""Lets a process fork while its stores are open.

A child inherits open files, but not SQLite's locks. It would keep the index locked against its own parent, and could
lose what it writes to the database even through a new connection. No check in the child can mend either, so both are
released for the moment of the fork, and the parent takes them up again on their next use.
"""

import functools
import os
import threading
import weakref
from contextlib import AbstractContextManager, ExitStack
from typing import Protocol


class Store(Protocol):
    def released(self) -> AbstractContextManager[None]: ...


_stores: weakref.WeakKeyDictionary[Store, None] = weakref.WeakKeyDictionary()
"""They are in the order of opening, which is also that of their locks: a database before its index."""
_registering = threading.Lock()
_during_fork = ExitStack()


def release_at_fork(store: Store) -> None:
    """A process that opens no store has no handler installed."""
    with _registering:
        _install()
        _stores[store] = None


@functools.cache
def _install() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_release, after_in_parent=_resume, after_in_child=_resume)
        os.register_at_fork(after_in_child=_stores.clear)


def _release() -> None:
    _registering.acquire()
    for store in list(_stores):
        _during_fork.enter_context(store.released())


def _resume() -> None:
    _during_fork.close()
    _registering.release()
