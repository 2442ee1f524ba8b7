"""The process that keeps the model and the stores open for the hooks. The first hook starts it, and it ends when idle.

It listens on a socket in a folder that only this account can enter, and on no port.
"""

import fcntl
import json
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from longthread.coding.folder import Folder, socket_name
from longthread.errors import LongthreadError

_IDLE_SECONDS, _RETRY_SECONDS, _HANDOVER_SECONDS = 3600, 30, 10


def serve(folder: Folder, address: Path) -> None:
    """The hook names the address, since its module path, and so its name for it, can differ from this process's."""
    os.umask(0o077)
    os.chdir(folder.path)
    with address.with_suffix(".lock").open("w") as lock, socket.socket(socket.AF_UNIX) as listener:
        if not _take(lock.fileno(), address):
            return
        listener.bind(address.name)
        listener.listen(128)  # Hooks queue here during the imports.
        try:
            from longthread.coding.handler import open_handler

            with open_handler(folder) as handler:
                _in_background(handler.warm_up)
                _accept(listener, address, handler.serve, handler.catch_up)
        finally:
            address.unlink(missing_ok=True)


def _take(lock: int, address: Path) -> bool:
    """Return False if another daemon is there. One that has given up its socket is about to end, and is waited for."""
    for _ in range(_HANDOVER_SECONDS * 10):
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            address.unlink(missing_ok=True)
            return True
        if address.exists():
            break
        time.sleep(0.1)
    return False


def _accept(
    listener: socket.socket, address: Path, answer: Callable[[socket.socket], None], catch_up: Callable[[], object]
) -> None:
    """Serve until the daemon is idle, its socket is deleted, or an upgrade has replaced its code."""
    listener.settimeout(0.5)
    asked = retried = time.monotonic()
    name = socket_name()
    while address.exists() and socket_name() == name and time.monotonic() - asked < _IDLE_SECONDS:
        with suppress(TimeoutError):
            _in_background(answer, listener.accept()[0])
            asked = time.monotonic()
        if time.monotonic() - retried > _RETRY_SECONDS:
            _in_background(catch_up)
            retried = time.monotonic()
    address.unlink(missing_ok=True)


def _in_background(work: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


if __name__ == "__main__":
    name, data_dir, *rest = json.loads(sys.argv[1])
    try:
        serve(Folder(Path(data_dir), *rest), Path(name))
    except (LongthreadError, FileNotFoundError) as error:
        sys.exit(f"longthread: {error}")
