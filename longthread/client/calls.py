"""One call to the server, with its retries and its errors. It does no I/O, so that both clients can run it."""

import random
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeAlias, TypeVar

import httpx

from longthread.errors import (
    BudgetTooSmallError,
    ConflictError,
    ForbiddenError,
    InvalidInputError,
    LongthreadError,
    NotFoundError,
    UnavailableError,
)
from longthread.records.base import to_json

T = TypeVar("T")

Outcome: TypeAlias = httpx.Response | httpx.HTTPError
Steps: TypeAlias = Generator[httpx.Request | float, Any, T]
"""Yields a request, and is sent its outcome; or yields the seconds to sleep. Returns the result."""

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
class Server:
    url: str
    headers: Mapping[str, str] = field(repr=False)
    timeout: httpx.Timeout
    retries: int

    def call(
        self,
        method: str,
        path: str,
        read: Callable[[Any], T],
        *,
        body: object = None,
        query: Mapping[str, Any] | None = None,
        idempotent: bool = True,
    ) -> Steps[T]:
        """What is not `idempotent` is sent again only if the server certainly did not act on it."""
        request = self._request(method, path, body, query or {})
        outcome: Outcome = yield request
        for attempt in range(self.retries):
            if not (_untouched(outcome) or (idempotent and _passing(outcome))):
                break
            if (asked := _retry_after(outcome)) > _LONGEST_RETRY_AFTER:
                break
            yield max(asked, min(_FIRST_PAUSE * 2 ** min(attempt, 16), _LONGEST_PAUSE) * random.uniform(0.5, 1))
            outcome = yield request
        if isinstance(outcome, httpx.Response) and outcome.is_success:
            try:
                return read(outcome.json())
            except (ValueError, LookupError, TypeError):
                raise UnavailableError(
                    f"The answer from {self._shown} is not one that this client knows. Check the URL, or upgrade."
                ) from None
        error = self._error(outcome)
        if not idempotent and _passing(outcome) and not _untouched(outcome):
            raise UnavailableError(f"{error} The write may have been applied: read it back before you repeat it.")
        raise error

    @property
    def _shown(self) -> str:
        return str(httpx.URL(self.url).copy_with(userinfo=b""))

    def _request(self, method: str, path: str, body: object, query: Mapping[str, Any]) -> httpx.Request:
        params = {k: v.isoformat() if isinstance(v, datetime) else v for k, v in query.items() if v is not None}
        try:
            content = None if body is None else to_json(body)
            url = httpx.URL(self.url + path, params=params)
        except (TypeError, ValueError, RecursionError, httpx.InvalidURL) as error:
            raise InvalidInputError(f"An argument cannot be sent: {error}") from None
        timeout = {"timeout": self.timeout.as_dict()}
        return httpx.Request(method, url, content=content, headers=self.headers, extensions=timeout)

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
