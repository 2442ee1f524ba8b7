"""Runs a method's steps, blocking or with `await`. This is the only code that is written once for each client."""

import asyncio
import functools
import time
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

import httpx

from longthread.client.calls import Outcome, Server, Steps

P = ParamSpec("P")
T = TypeVar("T")


class Blocking:
    def __init__(self) -> None:
        self.http = httpx.Client()

    def bind(self, method: Callable[P, Steps[T]]) -> Callable[P, T]:
        @functools.wraps(method)
        def run(*args: P.args, **kwargs: P.kwargs) -> T:
            steps = method(*args, **kwargs)
            outcome: Outcome | None = None
            while not isinstance(step := _advance(steps, outcome), StopIteration):
                try:
                    outcome = self.http.send(step) if isinstance(step, httpx.Request) else time.sleep(step)  # type: ignore[func-returns-value]
                except httpx.HTTPError as error:
                    outcome = error
            result: T = step.value
            return result

        return run


class Awaiting:
    def __init__(self) -> None:
        self.http = httpx.AsyncClient()

    def bind(self, method: Callable[P, Steps[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
        @functools.wraps(method)
        async def run(*args: P.args, **kwargs: P.kwargs) -> T:
            steps = method(*args, **kwargs)
            outcome: Outcome | None = None
            while not isinstance(step := _advance(steps, outcome), StopIteration):
                try:
                    outcome = await (self.http.send(step) if isinstance(step, httpx.Request) else asyncio.sleep(step))
                except httpx.HTTPError as error:
                    outcome = error
            result: T = step.value
            return result

        return run


def _advance(steps: Steps[Any], outcome: Outcome | None) -> httpx.Request | float | StopIteration:
    try:
        return steps.send(outcome)
    except StopIteration as finished:
        return finished


Driver = TypeVar("Driver", bound=Blocking | Awaiting)


class Part(Generic[Driver]):
    """A client, or one of its namespaces."""

    def __init__(self, server: Server, driver: Driver) -> None:
        self._server = server
        self._call = server.call
        self._driver: Driver = driver


class operation(Generic[P, T]):
    """Makes a method that returns steps an ordinary one on `Client`, and a coroutine on `AsyncClient`."""

    def __init__(self, method: Callable[Concatenate[Any, P], Steps[T]]) -> None:
        self.__wrapped__ = method
        self.__doc__ = method.__doc__

    @overload
    def __get__(self, part: None, owner: object) -> Self: ...
    @overload
    def __get__(self, part: Part[Blocking], owner: object) -> Callable[P, T]: ...
    @overload
    def __get__(self, part: Part[Awaiting], owner: object) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, part: Any, owner: object) -> Any:
        return self if part is None else part._driver.bind(self.__wrapped__.__get__(part))
