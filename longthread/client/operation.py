"""What a declaration in the table of operations means, and how it becomes a method of either client."""

import functools
import inspect
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from string import Formatter
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Self, TypeVar, overload
from urllib.parse import quote

from pydantic import BaseModel, TypeAdapter

from longthread.client.calls import Awaiting, Blocking, Call
from longthread.records.base import Page, check_id, parse

USER = "/v1/users/{user_id}"
SESSION = USER + "/sessions/{session_id}"

P = ParamSpec("P")
T = TypeVar("T")
Driver = TypeVar("Driver", bound=Blocking | Awaiting)
Arguments = dict[str, Any]
Access = Literal["write", "read", "shared"]
"""A key that may only read is refused "write". A key that `--also-reads` the user is allowed "shared" alone, so such
an operation must show no more than a context that draws on that user."""


class Part(Generic[Driver]):
    """A client, or one of its namespaces."""

    def __init__(self, driver: Driver) -> None:
        self._driver: Driver = driver


@dataclass(frozen=True)
class route:
    """Declares an operation, by decorating a method that has only a signature and a docstring."""

    line: str
    """The verb and the path, whose placeholders are arguments of the method."""
    name: str
    """The operation's id in the OpenAPI description."""
    body: type[BaseModel] | None = None
    """The record that the other arguments are fields of. Without one they go into the query."""
    whole: str | None = None
    """The argument that is itself the body."""
    key: str | None = None
    """The field of the answer that holds the result, or a page's items."""
    access: Access | None = None
    """The default is "read" for a GET, and "write" for the rest."""
    idempotent: bool | Callable[[Any], bool] = True
    """False if a second try could apply a write twice. A function decides that from the body."""
    pick: Callable[[Any], Any] = lambda held: held
    """Makes the method's result of what the answer holds, where the two differ."""
    example: Arguments | None = None
    call: Callable[["Operation[..., Any]", Arguments], Call] | None = None
    """Takes the place of `Operation.call`, where a client has more to do."""

    def __call__(self, method: Callable[Concatenate[Any, P], T]) -> "Operation[P, T]":
        return Operation(self, method)


class Operation(Generic[P, T]):
    """It is an ordinary method on `Client`, a coroutine on `AsyncClient`, and a route on the server."""

    def __init__(self, declared: route, method: Callable[..., T]) -> None:
        self.route, self.__wrapped__, self.__doc__ = declared, method, method.__doc__
        self.verb, self.path = declared.line.split()
        self.access: Access = declared.access or ("read" if self.verb == "GET" else "write")
        self.in_path = [name for _, name, _, _ in Formatter().parse(self.path) if name]
        self.signature = inspect.signature(method.__get__(self))
        self.result = self.signature.return_annotation
        self.is_paged = isinstance(self.result, type) and issubclass(self.result, Page)

    @overload
    def __get__(self, part: None, owner: object) -> Self: ...
    @overload
    def __get__(self, part: Part[Blocking], owner: object) -> Callable[P, T]: ...
    @overload
    def __get__(self, part: Part[Awaiting], owner: object) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, part: Any, owner: object) -> Any:
        if part is None:
            return self
        return functools.wraps(self.__wrapped__.__get__(part))(part._driver.method(self._prepare))

    def call(self, arguments: Arguments) -> Call:
        """The body is checked here, so that a mistake raises the same error as in the library."""
        rest, declared, body = dict(arguments), self.route, None
        path = self.path.format_map({name: self._segment(name, rest.pop(name)) for name in self.in_path})
        if declared.body:
            checked = parse(declared.body, rest[declared.whole] if declared.whole else rest)
            body, rest = checked.model_dump(exclude_unset=not declared.whole), {}
        idempotent = declared.idempotent(body) if callable(declared.idempotent) else declared.idempotent
        return Call(self.verb, path, self._read, body, rest, idempotent)

    def implementation(self, handle: Callable[..., T]) -> Callable[Concatenate[Any, P], T]:
        """Give a method of the library this signature. It gets the path's ids, then a record of any other arguments."""
        record = self.route.body or [*inspect.signature(handle).parameters.values()][-1].annotation
        has_record = len(self.signature.parameters) > len(self.in_path)

        @functools.wraps(self.__wrapped__)
        def method(library: Any, /, *args: Any, **kwargs: Any) -> T:
            given = self._given(args, kwargs)
            ids = [check_id(given.pop(name), name) for name in self.in_path]
            return handle(library, *ids, parse(record, given)) if has_record else handle(library, *ids)

        return method

    def _prepare(self, /, *args: Any, **kwargs: Any) -> Call:
        return (self.route.call or Operation.call)(self, self._given(args, kwargs))

    def _given(self, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        """An argument that is None, as it is by default, counts as left out."""
        arguments: Arguments = {}
        for name, value in self.signature.bind(*args, **kwargs).arguments.items():
            if (parameter := self.signature.parameters[name]).kind is parameter.VAR_KEYWORD:
                arguments |= value
            elif value is not None or parameter.default is not None:
                arguments[name] = value
        return arguments

    def _segment(self, name: str, value: Any) -> str:
        """Dots are encoded too, or the id ".." would climb the path."""
        text = str(value) if self.signature.parameters[name].annotation is int else value
        return quote(check_id(text, name), safe="").replace(".", "%2E")

    def _read(self, answer: Any) -> T | None:
        """Fields that a newer server adds are kept, not refused."""
        found = self.route.pick(answer[self.route.key] if self.route.key else answer)
        if self.is_paged:
            found = {"items": found, "next_cursor": answer["next_cursor"]}
        return None if self.result is None else self._adapter.validate_python(found, extra="allow")

    @functools.cached_property
    def _adapter(self) -> TypeAdapter[T]:
        return TypeAdapter(self.result)
