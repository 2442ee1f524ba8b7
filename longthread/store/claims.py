"""Keeps the processes that share a database to one index. Each renews a claim that names the index that it uses."""

import json
import threading
import time
import uuid
from contextlib import suppress

from longthread.errors import ConfigurationError, UnavailableError
from longthread.store.database import Database, meta_starting, set_meta

PREFIX = "index_claim:"
_LEASE_SECONDS, _RENEW_SECONDS = 15, 4


class Claim:
    """Is refused with a ConfigurationError while a process with another index holds one."""

    def __init__(self, database: Database, index_place: str) -> None:
        self._database = database
        self._place = index_place
        self._key = PREFIX + uuid.uuid4().hex
        self.refusal: str | None = None
        """Why the last renewal failed, as when another index took over while this process was suspended."""
        self.renew()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="longthread-claim", daemon=True)
        self._thread.start()

    def renew(self) -> None:
        with suppress(UnavailableError), self._database.write(durable=False) as connection:
            set_meta(connection, PREFIX, "")  # its row lock puts processes that start together in order
            for key, value in meta_starting(connection, PREFIX).items():
                if key in (PREFIX, self._key):
                    continue
                place, until = json.loads(value)
                if until < time.time():
                    set_meta(connection, key, None)
                elif place != self._place:
                    self.refusal = (
                        "Another process uses this database with a different index, so each would miss what the other "
                        "stores. Give all of them the same LONGTHREAD_QDRANT_URL, or on one host the same data folder. "
                        f"If the other was killed just now, try again in {_LEASE_SECONDS} seconds."
                    )
                    raise ConfigurationError(self.refusal)
            set_meta(connection, self._key, json.dumps([self._place, time.time() + _LEASE_SECONDS]))
            self.refusal = None

    def _keep(self) -> None:
        while not self._closing.wait(_RENEW_SECONDS):
            with suppress(ConfigurationError):
                self.renew()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        with suppress(UnavailableError), self._database.write(durable=False) as connection:
            set_meta(connection, self._key, None)
