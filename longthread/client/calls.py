"""One call to the server, with its retries and its errors, blocking or with `await`."""

import os
import random
import time
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeAlias

import httpx
from tenacity import AsyncRetrying, RetryCallState, Retrying, retry_if_result, stop_after_attempt

from longthread.errors import (
    BudgetTooSmallError,
    ConfigurationError,
    ConflictError,
    ForbiddenError,
    InvalidInputError,
    LongthreadError,
    NotFoundError,
    UnavailableError,
)
from longthread.records.base import to_json

DEFAULT_URL = "http://127.0.0.1:8765"

Outcome: TypeAlias = httpx.Response | httpx.HTTPError

_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_RETRY_AFTER = 0.25, 8.0, 60.0
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_PASSING = (408, 502, 503, 504)
_ERRORS: dict[int, type[LongthreadError]] = {
    400: InvalidInputError,
    403: ForbiddenError,
    404: NotFoundError,
    413: InvalidInputError,
    422: InvalidInputError,
}


@dataclass(frozen=True)
class Call:
    verb: str
    path: str
    read: Callable[[Any], Any]
    """Makes the result of the answer's JSON."""
    body: Any
    query: Mapping[str, Any]
    idempotent: bool
    """If it is not, it is sent again only when the server certainly did not act on it."""


class Server:
    def __init__(self, url: str, api_key: str | None, timeout: float, retries: int) -> None:
        try:
            address = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host or (address.port or 0) > 65535:
            raise ConfigurationError(f"url: must be a server's address, such as {DEFAULT_URL}", field="url")
        key = (api_key or os.environ.get("LONGTHREAD_API_KEY", "")).strip()
        if not (key.isascii() and key.isprintable()):
            raise ConfigurationError("api_key: must be one line of ASCII. Check LONGTHREAD_API_KEY.", field="api_key")
        self._url, self._shown = (str(each).rstrip("/") for each in (address, address.copy_with(userinfo=b"")))
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        self._timeout, self._retries = httpx.Timeout(timeout, connect=min(timeout, 10)).as_dict(), retries

    def request(self, call: Call) -> httpx.Request:
        params = {name: each.isoformat() if isinstance(each, datetime) else each for name, each in call.query.items()}
        try:
            content = None if call.body is None else to_json(call.body)
            url = httpx.URL(self._url + call.path, params=params)
        except (TypeError, ValueError, RecursionError, httpx.InvalidURL) as error:
            raise InvalidInputError(f"An argument cannot be sent: {error}") from None
        timeout = {"timeout": self._timeout}
        return httpx.Request(call.verb, url, content=content, headers=self._headers, extensions=timeout)

    def retry_policy(self, call: Call) -> dict[str, Any]:
        def is_worth_repeating(outcome: Outcome) -> bool:
            safe = _untouched(outcome) or (call.idempotent and _passing(outcome))
            return safe and _retry_after(outcome) <= _LONGEST_RETRY_AFTER

        return {
            "retry": retry_if_result(is_worth_repeating),
            "stop": stop_after_attempt(1 + self._retries),
            "wait": _pause,
            "retry_error_callback": _last,
        }

    def result(self, call: Call, outcome: Outcome) -> Any:
        if isinstance(outcome, httpx.Response) and outcome.is_success:
            try:
                return call.read(outcome.json())
            except (ValueError, LookupError, TypeError):
                raise UnavailableError(
                    f"The answer from {self._shown} is not one that this client knows. Check the URL, or upgrade."
                ) from None
        error = self._error(outcome)
        if not call.idempotent and _passing(outcome) and not _untouched(outcome):
            raise UnavailableError(f"{error} The write may have been applied: read it back before you repeat it.")
        raise error

    def _error(self, outcome: Outcome) -> LongthreadError:
        if isinstance(outcome, httpx.HTTPError):
            return UnavailableError(
                f"Cannot reach {self._shown}: {str(outcome).rstrip('.') or type(outcome).__name__}. "
                "Check the URL, or start the server with `longthread serve`."
            )
        status = outcome.status_code
        try:
            problem = outcome.json()["error"]
            message, name = str(problem["message"]), problem["field"]
        except (ValueError, LookupError, TypeError):
            return UnavailableError(
                f"{self._shown} answered with status {status}, and not as Longthread does. Check the URL."
            )
        if status == 401:
            return ForbiddenError(f"{self._shown} needs a valid key. Set LONGTHREAD_API_KEY.", field=name)
        if status == 404 and name is None:
            return UnavailableError(f"{self._shown} has no such route. Give its address without /v1, or upgrade it.")
        if status == 409:
            return ConflictError(message, field=name, ids=problem.get("ids", ()))
        if status == 422 and name == "budget":  # a budget out of range never gets as far as the server
            return BudgetTooSmallError(message, field=name)
        return _ERRORS.get(status, UnavailableError)(message, field=name)


class Blocking:
    def __init__(self, server: Server) -> None:
        self.server, self.http = server, httpx.Client()

    def method(self, prepare: Callable[..., Call]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            call, server = prepare(*args, **kwargs), self.server
            return server.result(call, Retrying(**server.retry_policy(call))(self._send, server.request(call)))

        return run

    def _send(self, request: httpx.Request) -> Outcome:
        try:
            return self.http.send(request)
        except httpx.HTTPError as error:
            return error


class Awaiting:
    def __init__(self, server: Server) -> None:
        self.server, self.http = server, httpx.AsyncClient()

    def method(self, prepare: Callable[..., Call]) -> Callable[..., Coroutine[Any, Any, Any]]:
        async def run(*args: Any, **kwargs: Any) -> Any:
            call, server = prepare(*args, **kwargs), self.server
            retrying = AsyncRetrying(**server.retry_policy(call))
            return server.result(call, await retrying(self._send, server.request(call)))

        return run

    async def _send(self, request: httpx.Request) -> Outcome:
        try:
            return await self.http.send(request)
        except httpx.HTTPError as error:
            return error


def _last(state: RetryCallState) -> Any:
    return state.outcome and state.outcome.result()


def _pause(state: RetryCallState) -> float:
    backoff = min(_FIRST_PAUSE * 2.0 ** min(state.attempt_number - 1, 16), _LONGEST_PAUSE)
    return max(_retry_after(_last(state)), backoff * random.uniform(0.5, 1))


def _untouched(outcome: Outcome) -> bool:
    return isinstance(outcome, _NEVER_SENT) or (isinstance(outcome, httpx.Response) and outcome.status_code == 429)


def _passing(outcome: Outcome) -> bool:
    return isinstance(outcome, httpx.HTTPError) or outcome.status_code in _PASSING


def _retry_after(outcome: Outcome) -> float:
    header = outcome.headers.get("retry-after", "") if isinstance(outcome, httpx.Response) else ""
    if header.replace(".", "", 1).isdecimal():
        return float(header)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    return 0.0
