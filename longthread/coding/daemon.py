"""The process that keeps the model and the stores open for the hooks. The first hook starts it, and it ends when idle.

It listens on a socket in a folder that only this account can enter, and on no port.
"""

import json
import os
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from threading import Thread

from filelock import FileLock, Timeout

from longthread.coding.folder import Folder, socket_name
from longthread.errors import LongthreadError
from longthread.facade.target import open_target

_IDLE_SECONDS, _RETRY_SECONDS, _HANDOVER_SECONDS = 3600, 30, 10


def serve(folder: Folder, address: Path) -> None:
    """Serve until the daemon is idle, its socket is deleted, or an upgrade has replaced its code.

    The hook names the address, since its module path, and so its name for it, can differ from this process's.
    """
    os.umask(0o077)
    os.chdir(folder.path)
    lock = FileLock(address.with_suffix(".lock"))
    # A daemon that has given up its socket is about to end, and is waited for. One that has a socket is left to serve.
    with lock.acquire(_HANDOVER_SECONDS, cancel_check=address.exists), socket.socket(socket.AF_UNIX) as listener:
        address.unlink(missing_ok=True)
        listener.bind(address.name)
        listener.listen(128)  # Hooks queue here during the imports.
        listener.settimeout(0.5)
        from longthread.coding.handler import EventHandler

        with open_target(folder, timeout=30, retries=0) as memory:  # The inbox is the way to try again.
            handler = EventHandler(memory, folder)
            Thread(target=handler.warm_up, daemon=True).start()
            name, asked, retried = socket_name(), time.monotonic(), time.monotonic()
            while address.exists() and socket_name() == name and time.monotonic() - asked < _IDLE_SECONDS:
                with suppress(TimeoutError):
                    Thread(target=handler.serve, args=[listener.accept()[0]], daemon=True).start()
                    asked = time.monotonic()
                if time.monotonic() - retried > _RETRY_SECONDS:
                    Thread(target=handler.catch_up, daemon=True).start()
                    retried = time.monotonic()
            address.unlink(missing_ok=True)


if __name__ == "__main__":
    address, data_dir, *rest = json.loads(sys.argv[1])
    try:
        with suppress(Timeout):
            serve(Folder(Path(data_dir), *rest), Path(address))
    except (LongthreadError, FileNotFoundError) as error:
        sys.exit(f"longthread: {error}")
