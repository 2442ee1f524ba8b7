"""Lets any number of processes use one embedded index.

Edge admits one process. Whoever holds the folder's lock opens the shard and answers the others over a local socket,
whose address and secret it leaves in a file that only the same account can read. When it exits or is killed, the next
caller takes the lock over.
"""

import json
import os
import secrets
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener, answer_challenge, deliver_challenge
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

from longthread.errors import UnavailableError
from longthread.index.edge import EdgeIndex
from longthread.store.fairness import give_way
from longthread.store.forking import release_at_fork

_HANDOVER_SECONDS = 15
_GREETING_SECONDS = 3  # an owner that takes longer is taken to be suspended
_PATIENCE_SECONDS = 0.5
_REST_SECONDS = 5
_SOCKET_CHECK_SECONDS = 1
_SOCKET = "longthread.socket"
_BROKEN = (OSError, EOFError, ValueError, AuthenticationError)
_WHILE_HANDED_OVER = Retrying(
    retry=retry_if_exception(lambda error: isinstance(error, _BROKEN) and not isinstance(error, TimeoutError)),
    stop=stop_after_delay(_HANDOVER_SECONDS),
    wait=wait_fixed(0.05),
    reraise=True,
)


class _Owner:
    """The shard, and the threads that serve it to other processes."""

    def __init__(self, folder: Path, address_file: Path) -> None:
        self._index = EdgeIndex(folder)
        self._calling = threading.Lock()
        self._closed = threading.Event()
        self._secret = secrets.token_hex(32)
        self._address_file = address_file
        self._listen()
        if hasattr(socket, "AF_UNIX"):
            threading.Thread(target=self._keep_socket, name="longthread-index", daemon=True).start()

    def call(self, method: str, arguments: tuple[Any, ...]) -> Any:
        with self._calling:
            if self._closed.is_set():
                raise ConnectionError("the index was closed")
            return getattr(self._index, method)(*arguments)

    def close(self) -> None:
        with self._calling:
            self._closed.set()
            self._index.close()
        with suppress(OSError):  # wake the thread that waits in accept
            Client(self._address).close()
        with suppress(OSError):
            self._listener.close()
        _remove_socket(self._address_file)

    def _listen(self) -> None:
        _remove_socket(self._address_file)  # which a killed owner may have left behind
        # Not in the data folder, whose path may be too long for a socket, and which people copy.
        place = str(Path(tempfile.mkdtemp(prefix="longthread-"), _SOCKET)) if hasattr(socket, "AF_UNIX") else None
        self._listener = Listener(place, backlog=1024)
        self._address = self._listener.address
        with os.fdopen(os.open(self._address_file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            json.dump([self._address, self._secret], file)
        threading.Thread(target=self._accept, name="longthread-index", daemon=True).start()

    def _keep_socket(self) -> None:
        """Listen at a new address when the system has swept the old one out of its temporary folder."""
        while not self._closed.wait(_SOCKET_CHECK_SECONDS):
            with self._calling, suppress(OSError):
                if not self._closed.is_set() and not Path(self._address).exists():
                    with suppress(OSError):
                        self._listener.close()
                    self._listen()

    def _accept(self) -> None:
        while not self._closed.is_set():
            try:
                threading.Thread(target=self._answer, args=[self._listener.accept()], daemon=True).start()
            except _BROKEN:
                time.sleep(0.05)

    def _answer(self, guest: Connection) -> None:
        with guest, suppress(*_BROKEN):
            deliver_challenge(guest, self._secret.encode())  # in this thread, so a silent guest holds up no other
            answer_challenge(guest, self._secret.encode())
            while True:
                try:
                    guest.send(self.call(*guest.recv()))
                except (UnavailableError, OSError) as error:
                    guest.send(error)  # to hang up is not enough: a forked child may hold the line open


def _remove_socket(address_file: Path) -> None:
    with suppress(OSError, ValueError):
        if (path := Path(json.loads(address_file.read_text())[0])).name == _SOCKET:
            path.unlink(missing_ok=True)
            path.parent.rmdir()
    address_file.unlink(missing_ok=True)


class SharedIndex:
    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir / "index"
        self._address_file = data_dir / "index.owner"
        self._ownership = FileLock(data_dir / "index.lock", thread_local=False)
        self._lock = threading.Lock()
        self._owner: _Owner | None = None
        self._line: Connection | None = None
        self._silent_until = 0.0
        self._closed = False
        release_at_fork(self)

    def close(self) -> None:
        with self.released():
            self._closed = True

    @contextmanager
    def released(self) -> Iterator[None]:
        """Hold neither the index nor a line to it. The next call after this joins again."""
        with self._lock:
            self._hang_up()
            if self._owner is not None:
                try:
                    self._owner.close()
                finally:
                    self._owner = None
                    self._ownership.release()
            yield

    def _call(self, method: str, *arguments: Any) -> Any:
        """Every call is idempotent, so one that was cut off is simply made again."""
        give_way()
        with self._lock:
            if self._closed:
                raise UnavailableError("This Longthread has been closed.")
            with suppress(OSError):
                if self._owner is not None:  # The usual case is spared the cost of setting up retries.
                    return self._owner.call(method, arguments)
            if time.monotonic() >= self._silent_until:  # so that each of a request's searches does not wait anew
                with suppress(*_BROKEN):
                    return _WHILE_HANDED_OVER(self._try, method, arguments)
                self._silent_until = time.monotonic() + _REST_SECONDS
        raise UnavailableError(
            f"Another process holds the index in {self._folder} and does not answer. "
            "Stop or resume it, or go through its HTTP API with --url."
        )

    def __getattr__(self, method: str) -> Callable[..., Any]:
        """The other methods of `VectorIndex` only travel to the owner."""
        return partial(self._call, getattr(EdgeIndex, method).__name__)

    def _try(self, method: str, arguments: tuple[Any, ...]) -> Any:
        if self._owner is None and self._line is None:
            self._join()
        if self._line is None:
            assert self._owner is not None
            return self._owner.call(method, arguments)
        try:
            self._line.send((method, arguments))
            while not self._line.poll(_PATIENCE_SECONDS):
                self._knock().close()  # a busy owner still greets
            if isinstance(answer := self._line.recv(), Exception):
                raise answer
        except BaseException:  # after Ctrl-C too, the next call must not be given this one's answer
            self._hang_up()
            raise
        return answer

    def _join(self) -> None:
        try:
            self._ownership.acquire(blocking=False)
        except Timeout:
            self._line = self._knock()
            return
        try:
            self._owner = _Owner(self._folder, self._address_file)
        except OSError as error:
            self._ownership.release()
            raise UnavailableError(f"The index in {self._folder} cannot be opened: {error}.") from error

    def _knock(self) -> Connection:
        address, secret = json.loads(self._address_file.read_text())
        line = Client(address)
        try:
            if not line.poll(_GREETING_SECONDS):
                raise TimeoutError
            answer_challenge(line, secret.encode())
            deliver_challenge(line, secret.encode())
        except BaseException:
            line.close()
            raise
        return line

    def _hang_up(self) -> None:
        line, self._line = self._line, None
        if line is not None:
            line.close()
