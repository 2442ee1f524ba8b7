"""What every adapter does for one conversation, in a way that lets the agent go on while the server is down."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

from longthread.client.tools import definitions
from longthread.errors import LongthreadError, UnavailableError
from longthread.records.context import DEFAULT_BUDGET
from longthread.records.native import Body
from longthread.records.proxied import Prompt

if TYPE_CHECKING:
    from longthread import Longthread
    from longthread.client import Client

T = TypeVar("T")
Memory: TypeAlias = "Client | Longthread"

log = logging.getLogger("longthread.adapters")

_MOST_WAITING = 1000
_Write = tuple[str, list[Body]]
"""The name of the method that stores these messages, and the messages."""
_unsent: "WeakKeyDictionary[object, dict[Conversation, list[_Write]]]" = WeakKeyDictionary()
_prompts: deque[int] = deque(maxlen=10_000)


@dataclass(frozen=True)
class Conversation:
    """One session of one user. Without a `session_id`, the session is recognised from the history."""

    memory: Memory
    user_id: str
    session_id: str | None = None
    project: str | None = None
    tools: tuple[str, ...] = ()
    """The names of the memory's tools that the model is offered."""

    def prompt(self, messages: list[Body], tools: Sequence[Body], budget: int = DEFAULT_BUDGET) -> Prompt | None:
        """Store what is new in the history, and return what the model should see. It is None if the server is down."""
        options: dict[str, Any] = self._options() | {"tools": tools, "budget": budget}
        return self.attempt(lambda: self.memory.prompt(self.user_id, messages, **options))

    def sync(self, messages: list[Body]) -> None:
        """Store what is new in the history, now or else after the next call that reaches the server."""
        waiting = self._unsent.setdefault(self, [])
        if waiting and waiting[-1] == ("sync", messages[: len(waiting[-1][1])]):
            waiting.pop()
        self.write("sync", messages)

    def write(self, method: Literal["sync", "add"], messages: list[Body]) -> None:
        self._unsent.setdefault(self, []).append((method, messages))
        self.attempt(lambda: None)
        if len(self._unsent) > _MOST_WAITING:
            self._unsent.pop(next(iter(self._unsent)), [])
            log.error("More than %d conversations wait for the server, so the oldest was dropped.", _MOST_WAITING)

    def call_tool(self, name: str, arguments: Body | str) -> str:
        scope: Body = {"project": self.project, "offered": self.tools}
        result = self.attempt(lambda: self.memory.call_tool(self.user_id, name, arguments, **scope))
        return result.content if result else "The memory cannot be reached now. Go on without it."

    def attempt(self, call: Callable[[], T]) -> T | None:
        """Make a call after this conversation's unsent writes. If the server is down, log that and return None."""
        result = None
        try:
            self._send_unsent()
            result = call()
            for other in list(self._unsent):
                other._send_unsent()
        except UnavailableError as error:
            log.warning("The agent goes on without its memory, and its turns will be stored later. %s", error)
        return result

    @property
    def _unsent(self) -> dict["Conversation", list[_Write]]:
        return _unsent.setdefault(self.memory, {})

    def _options(self) -> dict[str, Any]:
        return {"session_id": self.session_id, "project": self.project, "memory_tools": self.tools}

    def _send_unsent(self) -> None:
        writes = self._unsent.pop(self, [])
        for at, (method, messages) in enumerate(writes):
            try:
                if method == "sync":
                    self.memory.sync(self.user_id, messages, **self._options())
                else:
                    self.memory.add(self.user_id, self.session_id or "", messages, project=self.project)
            except UnavailableError:
                self._unsent.setdefault(self, [])[:0] = writes[at:]
                raise
            except LongthreadError as error:  # Sending it again would not help, and the reply is paid for.
                log.error("A turn was not stored. %s", error)


def still_bound(prompt: Sequence[T], without: Callable[[T], list[T]], content: Callable[[T], object]) -> Iterator[T]:
    """Anthropic refuses thinking once anything before it has changed, so such a turn goes `without` its thinking."""
    prefix = 0
    for turn in prompt:
        for kept in [turn] if (bare := without(turn)) == [turn] or prefix in _prompts else bare:
            prefix = hash((prefix, repr(content(kept))))
            yield kept
    _prompts.append(prefix)


def tool_functions(names: Sequence[str] | None) -> dict[str, Body]:
    """Return the name, description and parameters of the named tools, or of the usual ones, by name."""
    tools = definitions(names) if names or names is None else []
    return {tool["function"]["name"]: tool["function"] for tool in tools}
