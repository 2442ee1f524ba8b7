"""Reading the answer out of a chat completion, whole or streamed. No I/O."""

import json
import re
from contextlib import suppress
from typing import Any

_END_OF_EVENT = re.compile(rb"\r?\n\r?\n")
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_SENT_WHOLE = ("role", "id", "type")  # some servers repeat these in every chunk


def reply_in(completion: bytes) -> dict[str, Any] | None:
    """The first choice's message, unless the body is no completion or reports a failure."""
    with suppress(*_MALFORMED):
        choice = json.loads(completion)["choices"][0]
        if choice.get("finish_reason") != "error":
            return dict(choice["message"])
    return None


class StreamedReply:
    """Cuts a stream into server-sent events, and puts the first choice's message together from them."""

    def __init__(self) -> None:
        self.finished = False
        self.failed = False
        """The upstream has reported an error in the stream."""
        self._pending = bytearray()
        self._fields: dict[str, Any] = {}
        self._calls: dict[Any, dict[str, Any]] = {}

    def events(self, piece: bytes) -> list[bytes]:
        """The events that this piece completes, byte for byte."""
        search_from, start, found = max(len(self._pending) - 3, 0), 0, []
        self._pending += piece
        for end in [match.end() for match in _END_OF_EVENT.finditer(self._pending, search_from)]:
            found.append(bytes(self._pending[start:end]))
            start = end
        del self._pending[:start]
        return found

    def last_event(self) -> list[bytes]:
        """At the end of the stream: an event that lacks only its blank line."""
        data = _data(bytes(self._pending))
        with suppress(*_MALFORMED):
            if data == b"[DONE]" or json.loads(data):
                return self.events(b"\n\n")
        return []

    def read(self, event: bytes) -> None:
        if (data := _data(event)) == b"[DONE]":
            self.finished = not self.failed
            return
        with suppress(*_MALFORMED):
            chunk = json.loads(data)
            self.failed |= bool(chunk.get("error")) or chunk.get("object") == "error"
            for choice in chunk.get("choices") or ():
                if not choice.get("index"):
                    self._add(choice.get("delta") or {})
                    self.failed |= choice.get("finish_reason") == "error"
                    self.finished |= bool(choice.get("finish_reason")) and not self.failed

    def message(self) -> dict[str, Any]:
        calls = {"tool_calls": [{"type": "function", **_joined(call)} for call in self._calls.values()]}
        return {"content": None, **_joined(self._fields), **(calls if self._calls else {})}

    def _add(self, delta: dict[str, Any]) -> None:
        for call in delta.pop("tool_calls", None) or ():
            # Without an index, an id starts a call and anything else continues the last.
            key = call.pop("index", None)
            key = (call.get("id") or next(reversed(self._calls), 0)) if key is None else key
            _merge(self._calls.setdefault(key, {}), call)
        _merge(self._fields, delta)


class _Pieces(list[str]):
    """Text that is still arriving."""


def _merge(whole: dict[str, Any], delta: dict[str, Any]) -> None:
    for key, value in delta.items():
        if isinstance(value, dict):
            _merge(whole.setdefault(key, {}), value)
        elif isinstance(value, str) and key not in _SENT_WHOLE:
            whole.setdefault(key, _Pieces()).append(value)
        elif value:
            whole[key] = value


def _joined(value: Any) -> Any:
    if isinstance(value, _Pieces):  # a character may arrive as two surrogates, in two chunks
        return "".join(value).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    return {key: _joined(each) for key, each in value.items()} if isinstance(value, dict) else value


def _data(event: bytes) -> bytes:
    return b"\n".join(line[5:].strip() for line in event.splitlines() if line.startswith(b"data:"))
