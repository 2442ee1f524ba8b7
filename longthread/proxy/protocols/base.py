"""What a turn asks of a protocol, and each protocol's shape for an error of our own."""

import json
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any, ClassVar

from pydantic import Field

from longthread.errors import refusal
from longthread.records.base import Record, require_json, to_json
from longthread.records.native import Body

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""What reading an upstream's answer can raise. Such an answer is passed on, and not stored."""

KEPT_UPSTREAM = "the upstream would keep messages that the memory never sees. Leave it out, or send X-Memory: off."

COMPLETIONS, MESSAGES, RESPONSES = "chat/completions", "messages", "responses"

_ANTHROPIC_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
}


class ChatRequest(Record, extra="allow"):
    """OpenAI's request. Whatever else it holds goes to the upstream as it came."""

    messages: list[dict[str, Any]] = Field(min_length=1)
    user: str | None = None
    """Whose memory to use. A key that is narrowed to one user needs none."""

    def definitions(self) -> list[Any]:
        """Return what counts against the budget besides the messages."""
        return [each for name in ("tools", "functions", "response_format") if (each := getattr(self, name, None))]


class StreamedAnswer(ABC):
    """Makes of a stream's events the answer that would have come unstreamed."""

    ends_with_done = False
    finished = False
    failed = False
    """The upstream has reported an error in the stream."""

    def read(self, event: bytes) -> None:
        data = b"\n".join(line[5:].strip() for line in event.splitlines() if line.startswith(b"data:"))
        with suppress(*MALFORMED):
            if data == b"[DONE]":
                self.finished |= self.ends_with_done
            else:
                self._read(json.loads(data))
        self.finished &= not self.failed

    @abstractmethod
    def _read(self, data: Body) -> None: ...

    @abstractmethod
    def whole(self) -> Body: ...

    def error_event(self, error: Body) -> bytes:
        """Return an event that makes the protocol's clients raise."""
        return f"event: error\ndata: {to_json(error)}\n\n".encode()


class Adapter(ABC):
    """One request, in one protocol."""

    path: ClassVar[str]
    """It lies below `/v1`, here and at the upstream."""
    streamed: ClassVar[type[StreamedAnswer]]

    def __init__(self, body: Body) -> None:
        try:
            self.body = require_json(body)
        except ValueError as error:
            raise refusal("body", f"{error}") from None

    @abstractmethod
    def to_chat(self) -> ChatRequest:
        """Return the messages in the chat shape, with all else that counts against the budget."""

    @abstractmethod
    def to_upstream(self, prompt: list[Body]) -> Body:
        """Return the request with `prompt` in place of its messages, which may have been written in any protocol."""

    @abstractmethod
    def reply_in(self, answer: Body) -> Body | None:
        """Return the assistant's message, unless the answer reports a failure."""


def protocol_of(path: str, *, anthropic: bool) -> str | None:
    """The protocol that a request's path belongs to. `anthropic` says that it came with that protocol's header."""
    if path == "/v1/models":
        return MESSAGES if anthropic else COMPLETIONS
    return next((each for each in (COMPLETIONS, MESSAGES, RESPONSES) if f"{path}/".startswith(f"/v1/{each}/")), None)


def error_body(protocol: str, status: int, message: str, code: str | None = None, field: str | None = None) -> Body:
    kind = "invalid_request_error" if status < 500 else "api_error"
    if protocol == MESSAGES:
        error = {"type": _ANTHROPIC_TYPES.get(status, kind), "message": message, "code": code, "field": field}
        return {"type": "error", "error": error}
    code = code or {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
    return {"error": {"message": message, "type": kind, "code": code, "param": field, "field": field, "ids": []}}
