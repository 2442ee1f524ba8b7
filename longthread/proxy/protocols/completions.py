"""OpenAI's chat completions, whose messages are in the stored shape already."""

from typing import Any

from longthread.proxy.protocols import markers
from longthread.proxy.protocols.base import COMPLETIONS, Adapter, ChatRequest, StreamedAnswer
from longthread.records.anthropic_blocks import unmarked
from longthread.records.base import parse, to_json
from longthread.records.messages import text_of
from longthread.records.native import NATIVE_KEYS, Body, image_url, native_of, without
from longthread.retrieval.section import alternating

_SENT_WHOLE = ("role", "id", "type", "format")  # some servers repeat these in every chunk


class _Chunks(StreamedAnswer):
    """Keeps the first choice."""

    ends_with_done = True

    def __init__(self) -> None:
        self._fields: Body = {}
        self._calls: list[tuple[Any, Body]] = []

    def _read(self, data: Body) -> None:
        self.failed |= bool(data.get("error")) or data.get("object") == "error"
        for choice in data.get("choices") or ():
            if not choice.get("index"):
                delta = choice.get("delta") or {}
                for piece in delta.pop("tool_calls", None) or ():
                    _merge(self._call(piece.pop("index", None), piece), piece)
                _merge(self._fields, delta)
                self.failed |= choice.get("finish_reason") == "error"
                self.finished |= bool(choice.get("finish_reason"))

    def _call(self, index: Any, piece: Body) -> Body:
        """Find the call that a piece belongs to. Some servers give all calls the index 0, or none."""
        alike: list[Body] = [call for at, call in reversed(self._calls) if index in (None, at)]
        if piece.get("id"):
            alike = [call for call in alike if (call.get("id") or piece["id"]) == piece["id"]]
        if not alike:
            self._calls.append((index, {}))
            return self._calls[-1][1]
        return alike[0]

    def whole(self) -> Body:
        calls = [{"id": "", "type": "function", **call} for _, call in self._calls]
        message = {"content": None, **self._fields, **({"tool_calls": calls} if calls else {})}
        return {"choices": [{"message": message}]}

    def error_event(self, error: Body) -> bytes:
        return f"data: {to_json(error)}\n\n".encode()


class Completions(Adapter):
    path = COMPLETIONS
    streamed = _Chunks

    def to_chat(self) -> ChatRequest:
        return parse(ChatRequest, self.body | {"messages": unmarked(self.body["messages"])})

    def to_upstream(self, prompt: list[Body]) -> Body:
        if (own := [_own(message) for message in unmarked(prompt)]) != prompt:
            own = alternating(each for each in own if each["role"] != "assistant" or text_of(each))
        return self.body | {"messages": markers.marked(own, self.body["messages"])}

    def reply_in(self, answer: Body) -> Body | None:
        choice = answer["choices"][0]
        return None if choice.get("finish_reason") == "error" else dict(choice["message"])


def _own(message: Body) -> Body:
    """Leave out what another protocol left in a message."""
    own, content = without(message, *NATIVE_KEYS), message.get("content")
    if isinstance(content, list):
        own["content"] = [_own_part(part, message["role"]) for part in content]
    elif content is None and (message["role"] == "tool" or (own != message and not message.get("tool_calls"))):
        own["content"] = text_of(message)
    return own


def _own_part(part: Body, role: str) -> Body:
    if native_of(part) is None:
        return part
    if role == "user" and image_url(part):
        return without(part, *NATIVE_KEYS)
    return {"type": "text", "text": text_of({"content": [part]})}


def _merge(whole: Body, delta: Body) -> None:
    for key, value in delta.items():
        if isinstance(value, dict):
            _merge(whole.setdefault(key, {}), value)
        elif isinstance(value, list) and value:
            _extend(whole.setdefault(key, []), value)
        elif isinstance(value, str) and key not in _SENT_WHOLE:
            if key != "name" or whole.get(key) != value:
                whole[key] = whole.get(key, "") + value
        elif value or (key == "index" and value == 0):
            whole[key] = value


def _extend(whole: list[Any], entries: list[Any]) -> None:
    """Entries of one index and type are pieces of one, as in OpenRouter's `reasoning_details`."""
    for entry in entries:
        if not isinstance(entry, dict) or "index" not in entry:
            whole.append(entry)
            continue
        last = whole[-1] if whole and isinstance(whole[-1], dict) else {}
        if "data" in entry or any(last.get(key) != entry.get(key) for key in ("index", "type")):
            whole.append({})
        _merge(whole[-1], entry)
