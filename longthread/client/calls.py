"""One call to the server, with its retries and its errors, blocking or with `await`."""

import os
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

import httpx
import tenacity

from longthread import errors
from longthread.records.base import to_json

DEFAULT_URL = "http://127.0.0.1:8765"

Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)

_BACKOFF = tenacity.wait_random_exponential(0.25, max=8, min=0.125)
_LONGEST_RETRY_AFTER = 60
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_PASSING = (None, 408, 502, 503, 504)
_ERRORS = {403: errors.ForbiddenError, 404: errors.NotFoundError}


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


class Connection(Generic[Http]):
    """What calls to one server share, whether they block or not."""

    def __init__(self, http: type[Http], url: str, api_key: str | None, timeout: float, retries: int) -> None:
        try:
            address = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host or (address.port or 0) > 65535:
            raise errors.ConfigurationError(f"url: must be a server's address, such as {DEFAULT_URL}", field="url")
        key = (api_key or os.environ.get("LONGTHREAD_API_KEY", "")).strip()
        if not (key.isascii() and key.isprintable()):
            cause = "api_key: must be one line of ASCII. Check LONGTHREAD_API_KEY."
            raise errors.ConfigurationError(cause, field="api_key")
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        limits = httpx.Timeout(timeout, connect=min(timeout, 10))
        self.http: Http = http(base_url=address, headers=headers, timeout=limits)
        self._shown, self._tries = str(address.copy_with(userinfo=b"")).rstrip("/"), 1 + retries

    def _request(self, call: Call) -> httpx.Request:
        params = {name: each.isoformat() if isinstance(each, datetime) else each for name, each in call.query.items()}
        try:
            content = None if call.body is None else to_json(call.body)
            return self.http.build_request(call.verb, call.path, params=params, content=content)
        except (TypeError, ValueError, RecursionError, httpx.InvalidURL) as error:
            raise errors.InvalidInputError(f"An argument cannot be sent: {error}") from None

    def _retries(self, call: Call) -> dict[str, Any]:
        def is_worth_repeating(error: BaseException) -> bool:
            may_pass = isinstance(error, httpx.HTTPError) and _status(error) in _PASSING
            safe = _untouched(error) or (call.idempotent and may_pass)
            return safe and _retry_after(error) <= _LONGEST_RETRY_AFTER

        retry, stop = tenacity.retry_if_exception(is_worth_repeating), tenacity.stop_after_attempt(self._tries)
        return {"retry": retry, "stop": stop, "wait": _pause, "reraise": True}

    @contextmanager
    def _explaining(self, call: Call) -> Iterator[None]:
        """Raise what goes wrong as the library would."""
        try:
            yield
        except httpx.HTTPError as failure:
            if call.idempotent or _status(failure) not in _PASSING or _untouched(failure):
                raise self._error(failure) from None
            doubt = "The write may have been applied: read it back before you repeat it."
            raise errors.UnavailableError(f"{self._error(failure)} {doubt}") from None
        except (ValueError, LookupError, TypeError):
            cause = f"The answer from {self._shown} is not one that this client knows. Check the URL, or upgrade."
            raise errors.UnavailableError(cause) from None

    def _error(self, failure: httpx.HTTPError) -> errors.LongthreadError:
        if not isinstance(failure, httpx.HTTPStatusError):
            return errors.UnavailableError(
                f"Cannot reach {self._shown}: {str(failure).rstrip('.') or type(failure).__name__}. "
                "Check the URL, or start the server with `longthread serve`."
            )
        status = failure.response.status_code
        try:
            problem = failure.response.json()["error"]
            message, name = str(problem["message"]), problem["field"]
        except (ValueError, LookupError, TypeError):
            cause = f"{self._shown} answered with status {status}, and not as Longthread does. Check the URL."
            return errors.UnavailableError(cause)
        if status == 401:
            return errors.ForbiddenError(f"{self._shown} needs a valid key. Set LONGTHREAD_API_KEY.", field=name)
        if status == 404 and name is None:
            return errors.UnavailableError(f"{self._shown} has no such route. Leave /v1 out of the URL, or upgrade.")
        if status == 409:
            return errors.ConflictError(message, field=name, ids=problem.get("ids", ()))
        if status in (400, 413, 422):  # A budget that is out of range never gets as far as the server.
            return (errors.BudgetTooSmallError if name == "budget" else errors.InvalidInputError)(message, field=name)
        return _ERRORS.get(status, errors.UnavailableError)(message, field=name)


class Blocking(Connection[httpx.Client]):
    def method(self, prepare: Callable[..., Call]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            request = self._request(call := prepare(*args, **kwargs))
            with self._explaining(call):
                response = tenacity.Retrying(**self._retries(call))(lambda: self.http.send(request).raise_for_status())
                return call.read(response.json())

        return run


class Awaiting(Connection[httpx.AsyncClient]):
    def method(self, prepare: Callable[..., Call]) -> Callable[..., Coroutine[Any, Any, Any]]:
        async def run(*args: Any, **kwargs: Any) -> Any:
            request = self._request(call := prepare(*args, **kwargs))
            with self._explaining(call):
                async for attempt in tenacity.AsyncRetrying(**self._retries(call)):
                    with attempt:
                        response = (await self.http.send(request)).raise_for_status()
                return call.read(response.json())

        return run


def _pause(state: tenacity.RetryCallState) -> float:
    return max(_retry_after(state.outcome.exception() if state.outcome else None), _BACKOFF(state))


def _status(error: BaseException) -> int | None:
    return error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None


def _untouched(error: BaseException) -> bool:
    return isinstance(error, _NEVER_SENT) or _status(error) == 429


def _retry_after(error: BaseException | None) -> float:
    header = error.response.headers.get("retry-after", "") if isinstance(error, httpx.HTTPStatusError) else ""
    return float(header) if header.replace(".", "", 1).isdecimal() else 0.0
