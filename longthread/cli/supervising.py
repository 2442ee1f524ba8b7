"""Keeps child processes running, and deals a listener's connections to them in turn.

Each child has a line to its parent. Down it, the child says that it is ready, or why it cannot start. It stops when the
line ends, so none outlives a parent that was killed. Children that accepted for themselves would share the load by
chance: the first to wake takes all of a client's pool of connections, and keeps them.
"""

import logging
import multiprocessing
import signal
import socket
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from longthread.errors import LongthreadError, UnavailableError

_READY = b"\0"
_BACKLOG = 2048
_TICK_SECONDS = 0.1
_STOP_SECONDS = 17
_LONGEST_PAUSE_SECONDS = 30

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Role:
    name: str
    run: Callable[[socket.socket], None]
    """Is pickled, and called in a new interpreter with the line."""
    takes_connections: bool


class _Child:
    """The successive processes of one role."""

    def __init__(self, role: Role) -> None:
        self.role = role
        self.process: BaseProcess | None = None
        self.line: socket.socket | None = None
        self.ready = False
        self.due = 0.0
        self._said = b""
        self._pause = 0.0

    def start(self) -> int:
        ours, theirs = socket.socketpair()
        process = multiprocessing.get_context("spawn").Process(target=_run_child, args=[self.role, theirs])
        before = signal.signal(signal.SIGINT, signal.SIG_IGN)  # inherited: Ctrl-C is for the parent to act on
        try:
            process.start()
        finally:
            signal.signal(signal.SIGINT, before)
            theirs.close()
        ours.setblocking(False)
        self.process, self.line, self._said = process, ours, b""
        return int(process.pid or 0)

    def hear(self) -> None:
        with suppress(OSError):
            while self.line and (said := self.line.recv(4096)):
                self._said += said
        self.ready = self._said.startswith(_READY)

    def give(self, connection: socket.socket) -> bool:
        """False if it has just died, or has hundreds yet to take."""
        with suppress(OSError):
            return bool(self.line and socket.send_fds(self.line, [b"c"], [connection.fileno()]))
        return False

    def bury(self) -> str:
        """Why it ended. The next is due at once, or ever later while none gets as far as being ready."""
        assert self.process is not None and self.line is not None
        self.hear()
        self.line.close()
        status = self.process.exitcode or 0
        self.put_off(0 if self.ready else None)
        self.process, self.line, self.ready = None, None, False
        cause = self._said.removeprefix(_READY).decode(errors="replace")
        return cause or f"It ended with {f'signal {-status}' if status < 0 else f'status {status}'}."

    def put_off(self, seconds: float | None = None) -> None:
        self._pause = min(2 * self._pause + 1, _LONGEST_PAUSE_SECONDS) if seconds is None else seconds
        self.due = time.monotonic() + self._pause


def say_ready(line: socket.socket) -> None:
    with suppress(OSError):  # the parent has gone, which reading the line shows too
        line.sendall(_READY)


def _run_child(role: Role, line: socket.socket) -> None:
    def unwind(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        sys.exit(0)

    signal.signal(signal.SIGTERM, unwind)
    try:
        role.run(line)
    except LongthreadError as error:
        with suppress(OSError):
            line.sendall(str(error).encode(errors="replace"))
        sys.exit(1)


class Supervisor:
    def __init__(
        self, roles: Sequence[Role], listener: socket.socket, on_change: Callable[[str, int | None], None]
    ) -> None:
        """`on_change` is told a role's name with its new process's id, or with None once that has ended."""
        self._children = [_Child(role) for role in roles]
        self._takers = [child for child in self._children if child.role.takes_connections]
        self._listener = listener
        self._on_change = on_change
        self._undealt: socket.socket | None = None
        self._serving = self._stopping = False

    def run(self, on_ready: Callable[[], None]) -> None:
        """Until SIGTERM or Ctrl-C. Raises UnavailableError if a child ends before all have been ready."""
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_stopping", True))
        self._listener.listen(_BACKLOG)
        self._listener.setblocking(False)
        try:
            while not self._stopping:
                for child in self._children:
                    self._tend(child)
                if not self._serving and all(child.ready for child in self._children):
                    self._serving = True
                    on_ready()
                accepting = self._undealt is None and any(child.ready for child in self._takers)
                wait([self._listener] if accepting else [], _TICK_SECONDS)
                self._deal()
        finally:
            self._stop()

    def _tend(self, child: _Child) -> None:
        if child.process is None:
            if time.monotonic() >= child.due and not self._stopping:
                try:
                    self._on_change(child.role.name, child.start())
                except OSError as error:
                    child.put_off()
                    self._lost(child, f"{error.strerror}.")
        elif not child.process.is_alive():
            cause = child.bury()
            self._on_change(child.role.name, None)
            self._lost(child, cause)
        elif not child.ready:
            child.hear()

    def _lost(self, child: _Child, cause: str) -> None:
        if self._stopping:  # the signal was sent to the whole group
            return
        if not self._serving:
            raise UnavailableError(f"The process {child.role.name} did not start. {cause}")
        log.warning("The process %s is being replaced. %s", child.role.name, cause)

    def _deal(self) -> None:
        """One connection. While no child can take it, the others wait in the listener's queue."""
        if self._undealt is None and any(child.ready for child in self._takers):
            try:
                self._undealt = self._listener.accept()[0]
            except (BlockingIOError, ConnectionError):
                return
            except OSError as error:
                log.warning("A connection has to wait: %s", error.strerror)
                time.sleep(1)
        for child in self._takers:
            if self._undealt is not None and child.ready and child.give(self._undealt):
                self._undealt.close()
                self._undealt = None
                self._takers = [*(other for other in self._takers if other is not child), child]

    def _stop(self) -> None:
        self._listener.close()
        if self._undealt is not None:
            self._undealt.close()
        running = [(child, child.process) for child in self._children if child.process is not None]
        for child, process in running:
            with suppress(OSError):
                if child.ready and child.line:
                    child.line.shutdown(socket.SHUT_WR)
                else:
                    process.terminate()
        deadline = time.monotonic() + _STOP_SECONDS
        try:
            for child, process in running:
                process.join(max(deadline - time.monotonic(), 0))
                if process.is_alive():
                    log.warning("The process %s did not stop, and is killed.", child.role.name)
        finally:  # also after a second Ctrl-C
            for child, process in running:
                process.kill()
                process.join()
                child.bury()
