"""`Client` and `AsyncClient`."""

import asyncio
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import httpx

from longthread.client.calls import Server
from longthread.client.drivers import Awaiting, Blocking
from longthread.client.methods import Methods
from longthread.errors import ConfigurationError
from longthread.records.imports import ImportReport

if TYPE_CHECKING:
    from longthread.importer.run import Input

DEFAULT_URL = "http://127.0.0.1:8765"


class Client(Methods[Blocking]):
    """A running server, with the methods and the errors of `Longthread`. It is safe to share between threads.

    `api_key` defaults to LONGTHREAD_API_KEY. `timeout` is in seconds, for each try.
    """

    def __init__(
        self, url: str = DEFAULT_URL, *, api_key: str | None = None, timeout: float = 120, retries: int = 3
    ) -> None:
        super().__init__(_server(url, api_key, timeout, retries), Blocking())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._driver.http.close()

    def ingest(self, user_id: str, paths: "Input | Iterable[Input]", **options: Any) -> ImportReport:
        """Import chats from files, folders or archives on this machine. docs/importing.md explains the options."""
        return _ingest(self._server, user_id, paths, options)


class AsyncClient(Methods[Awaiting]):
    """`Client` for asyncio: every method is awaited."""

    def __init__(
        self, url: str = DEFAULT_URL, *, api_key: str | None = None, timeout: float = 120, retries: int = 3
    ) -> None:
        super().__init__(_server(url, api_key, timeout, retries), Awaiting())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._driver.http.aclose()

    async def ingest(self, user_id: str, paths: "Input | Iterable[Input]", **options: Any) -> ImportReport:
        """Import chats from files, folders or archives on this machine. docs/importing.md explains the options."""
        return await asyncio.to_thread(_ingest, self._server, user_id, paths, options)


def _ingest(server: Server, user_id: str, paths: "Input | Iterable[Input]", options: dict[str, Any]) -> ImportReport:
    from longthread.importer.run import import_files

    driver = Blocking()
    with driver.http:
        return import_files(Methods(server, driver), user_id, paths, **options)


def _server(url: str, api_key: str | None, timeout: float, retries: int) -> Server:
    try:
        address = httpx.URL(url if "://" in url else f"http://{url}")
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host or (address.port or 0) > 65535:
        raise ConfigurationError(f"url: must be a server's address, such as {DEFAULT_URL}", field="url")
    key = (api_key or os.environ.get("LONGTHREAD_API_KEY", "")).strip()
    if not (key.isascii() and key.isprintable()):
        raise ConfigurationError("api_key: must be one line of ASCII. Check LONGTHREAD_API_KEY.", field="api_key")
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
    return Server(str(address).rstrip("/"), headers, httpx.Timeout(timeout, connect=min(timeout, 10)), retries)
