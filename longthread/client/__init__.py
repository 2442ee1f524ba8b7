"""Clients for a running server, with the methods of `Longthread`. Importing them loads no store and no model."""

import asyncio
import time
from collections.abc import Callable, Iterable
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

import httpx

from longthread.client.calls import DEFAULT_URL, Awaiting, Blocking
from longthread.client.methods import Methods
from longthread.errors import ConfigurationError, UnavailableError
from longthread.records.imports import ImportReport
from longthread.records.messages import Status

if TYPE_CHECKING:
    from longthread.importer.run import Input


class Store:
    """What a `Client` and a `Longthread` do alike, by way of their other methods."""

    _mask_secrets = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self: Any, *exception: object) -> None:
        self.close()

    def wait(self: Any, user_id: str, timeout: float | None = None) -> Status:
        """Wait until the user's background work is done, or `timeout` seconds have passed.

        Raises UnavailableError if the work cannot go on because a model or a store is down.
        """
        return wait_until_done(lambda: self.status(user_id), timeout)

    def ingest(self: Any, user_id: str, paths: "Input | Iterable[Input]", **options: Any) -> ImportReport:
        """Import chats from files, folders or archives on this machine. docs/importing.md explains the options."""
        if find_spec("longthread.importer") is None:
            raise ConfigurationError("`ingest` needs the whole package: install longthread, not longthread-client.")
        from longthread.importer.run import import_files

        return import_files(self, user_id, paths, **{"mask_secrets": self._mask_secrets} | options)


class Client(Methods[Blocking], Store):
    """A running server, with the methods and the errors of `Longthread`. It is safe to share between threads.

    `api_key` defaults to LONGTHREAD_API_KEY. `timeout` is in seconds, for each try.
    """

    def __init__(
        self, url: str = DEFAULT_URL, *, api_key: str | None = None, timeout: float = 120, retries: int = 3
    ) -> None:
        super().__init__(Blocking(httpx.Client, url, api_key, timeout, retries))

    def close(self) -> None:
        self._driver.http.close()


class AsyncClient(Methods[Awaiting]):
    """It has the methods of `Client`, and each is awaited."""

    def __init__(
        self, url: str = DEFAULT_URL, *, api_key: str | None = None, timeout: float = 120, retries: int = 3
    ) -> None:
        super().__init__(Awaiting(httpx.AsyncClient, url, api_key, timeout, retries))
        self._blocking = partial(Client, url, api_key=api_key, timeout=timeout, retries=retries)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._driver.http.aclose()

    async def wait(self, user_id: str, timeout: float | None = None) -> Status:
        started = time.monotonic()
        while pause := _next_pause(status := await self.status(user_id), started, timeout):
            await asyncio.sleep(pause)
        return status

    async def ingest(self, user_id: str, paths: "Input | Iterable[Input]", **options: Any) -> ImportReport:
        with self._blocking() as client:
            return await asyncio.to_thread(client.ingest, user_id, paths, **options)


def _next_pause(status: Status, started: float, timeout: float | None) -> float | None:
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
    while pause := _next_pause(status := ask(), started, timeout):
        watch(status)
        time.sleep(pause)
    return status
