"""OpenAI's Responses API."""

from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from typing import Any

from pydantic import ConfigDict

from longthread.proxy.protocols import deferred, errors, markers
from longthread.proxy.protocols.base import KEPT_UPSTREAM, Adapter, ChatRequest, StreamedAnswer, image_url, parts_of
from longthread.records.anthropic_blocks import unmarked
from longthread.records.base import Record, check_id, parse
from longthread.records.messages import call_arguments, text_of
from longthread.records.native import RESPONSES, Body, fields_of, layout_of, refusal, without
from longthread.records.response_items import ITEM, PLAIN_CALLS, TEXT_FIELD, answer_of, from_items, is_call, kind_of


class ResponsesRequest(Record):
    """OpenAI's Responses request. Whatever else it holds goes to the upstream as it came."""

    model_config = ConfigDict(extra="allow")

    input: str | list[dict[str, Any]] | None = None
    instructions: str | None = None
    previous_response_id: str | None = None
    """A response that came through this server, for the same user."""
    user: str | None = None
    """Whose memory to use, unless the header X-User-Id says."""
    safety_identifier: str | None = None
    """Stands in for `user`."""


class _Events(StreamedAnswer):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[Body] = []
        self._response: Body = {}
        self._seen = 0

    def _read(self, data: Body) -> None:
        self._seen += 1
        match data:
            case {"type": "response.output_item.done", "item": dict(item)}:
                self._items.append(item)
            case {"type": "response.completed" | "response.incomplete", "response": dict(response)}:
                self._response, self.finished = response, True
            case {"type": "response.failed" | "error"} | {"error": dict()}:
                self.failed = True

    def whole(self) -> Body:
        # Some servers leave the output out of the last event.
        return self._response | {"output": self._response.get("output") or self._items}

    def error_event(self, error: Body) -> bytes:
        # The protocol has the fields at the top, but OpenAI's clients raise only for an `error` object.
        fields = {name: error["error"][name] for name in ("code", "message", "param")}
        return super().error_event({"type": "error", "sequence_number": self._seen, **fields, **error})


class Responses(Adapter):
    path = errors.RESPONSES
    streamed = _Events

    def __init__(self, body: Body) -> None:
        super().__init__(body)
        given = body.get("input")
        self.items: list[Body] = [{"role": "user", "content": given}] if isinstance(given, str) else given or []
        self.earlier: list[Body] = []
        """The messages that `previous_response_id` stands for, which the store has to supply."""

    def to_chat(self) -> ChatRequest:
        waits = self.body.get("background") and not self.body.get("stream")
        if name := "conversation" if self.body.get("conversation") else "background" if waits else None:
            raise refusal(name, KEPT_UPSTREAM)
        if not (messages := self.earlier + from_items(unmarked(self.items))):
            raise refusal("input", "must be text, or a list of at least one item")
        instructions = [{"role": "system", "content": text}] if (text := self.body.get("instructions")) else []
        shape = self.body["text"].get("format") if isinstance(self.body.get("text"), dict) else None
        counted = {"tools": deferred.shown(self.body.get("tools"), self.items), "response_format": shape}
        return parse(ChatRequest, {"messages": instructions + messages, **counted})

    def to_upstream(self, prompt: list[Body]) -> Body:
        if prompt[:1] == [{"role": "system", "content": self.body.get("instructions")}]:
            prompt = prompt[1:]
        items = markers.marked(to_items(prompt), self.items)
        tools = deferred.kept_loaded(self.body.get("tools"), self.items, items)
        return without(self.body, "previous_response_id") | tools | {"input": items}

    def reply_in(self, answer: Body) -> Body | None:
        if answer.get("status") not in (None, "completed", "incomplete"):
            return None
        reply = answer_of(answer["output"])
        native: Body = {"response_id": check_id(answer["id"], "id")} if answer.get("id") else {}
        # Unlike `instructions`, these hold for the responses that follow. They are no history, so no messages.
        prompts = [each for each in from_items(unmarked(self.items)) if each["role"] in ("system", "developer")]
        if prompts and self.body.get("store") is not False:
            native |= {"prompts": prompts}
        return reply | {RESPONSES: reply.get(RESPONSES, {}) | native}


def to_items(messages: Sequence[Body]) -> list[Body]:
    items: list[Body] = []
    calls: dict[str, Body] = {}
    for at, message in enumerate(messages):
        if message["role"] == "assistant":
            results = takewhile(
                lambda each: each["role"] == "tool", (messages[n] for n in range(at + 1, len(messages)))
            )
            made = _restored(message, list(results)) or _plain_answer(message)
            calls |= {item["call_id"]: item for item in made if is_call(item)}
            items += made
        elif message["role"] == "tool":
            items.append(_result(message, calls.get(message.get("tool_call_id") or "")))
        else:
            items += _spoken(message)
    return items


def _restored(message: Body, results: list[Body]) -> list[Body] | None:
    """The items as they came. None if any part was cut: reasoning is refused without all that followed it."""
    if (layout := layout_of(message, RESPONSES)) is None:
        return None
    texts = iter([part.get("text", "") for part in parts_of(message.get("content"))])
    calls = iter(message.get("tool_calls") or ())
    cut = {each.get("tool_call_id") for each in results if _as_sent(each) is None}
    items = []
    try:
        for item in layout:
            if (kind := kind_of(item)) == "message":
                items.append(item | {"content": _give_texts(item["content"], texts)})
            elif kind in PLAIN_CALLS:
                items.append(item | _plain_call(next(calls)))
            elif is_call(item) and next(calls)["id"] in cut:
                return None
            else:
                items.append(item)
    except (StopIteration, LookupError, TypeError):
        return None
    return items if next(texts, None) is None and next(calls, None) is None else None


def _give_texts(content: list[Body] | None, texts: Iterator[str]) -> str | list[Body]:
    if content is None:
        return next(texts)
    return [part | {TEXT_FIELD[part["type"]]: next(texts)} if part["type"] in TEXT_FIELD else part for part in content]


def _plain_answer(message: Body) -> list[Body]:
    calls = [_plain_call(call) for call in message.get("tool_calls") or ()]
    said = [part for part in parts_of(message.get("content")) if part["type"] != "thinking"]
    text = text_of({"content": said} if said or calls else message)
    spoken = {"type": "message", "role": "assistant", "content": text}  # llama.cpp refuses it without its type
    return [spoken, *calls] if text else calls


def _plain_call(call: Body) -> Body:
    kind = "function_call" if call.get("function") else "custom_tool_call"
    shape, field = PLAIN_CALLS[kind]
    return {"type": kind, "call_id": call["id"], "name": call[shape]["name"], field: call_arguments(call[shape])}


def _as_sent(result: Body) -> Body | None:
    match result.get("content"):
        case [part] if _is_item(part):
            return dict(part[RESPONSES])
    fields = fields_of(result, RESPONSES)
    return fields | {"output": _content(result.get("content"))} if fields else None


def _result(message: Body, call: Body | None) -> Body:
    """Of the kind that its call has in this prompt."""
    item = _as_sent(message)
    if item and (call is None or call["type"] not in PLAIN_CALLS or kind_of(item) == f"{call['type']}_output"):
        return item
    kind = f"{call['type']}_output" if call else "function_call_output"
    return {"type": kind, "call_id": message.get("tool_call_id"), "output": _content(message.get("content"))}


def _spoken(message: Body) -> Iterator[Body]:
    role, content = "user" if message["role"] == "function" else message["role"], message.get("content")
    fields = fields_of(message, RESPONSES)
    if not isinstance(content, list) or not content:
        yield {"role": role, "content": content or "", **fields}
        return
    for are_items, parts in groupby(content, _is_item):
        if are_items:
            yield from (part[RESPONSES] for part in parts)
        else:
            yield {"role": role, "content": _content(list(parts)), **fields}
            fields = without(fields, "id")


def _is_item(part: Body) -> bool:
    return part["type"] == ITEM and isinstance(part.get(RESPONSES), dict)


def _content(content: str | list[Body] | None) -> str | list[Body]:
    return [_written(part) for part in content] if isinstance(content, list) else content or ""


def _written(part: Body) -> Body:
    native = part[RESPONSES] if isinstance(part.get(RESPONSES), dict) else None
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"], **(native or {})}
    if url := image_url(part):
        rest = {"detail": part["image_url"].get("detail") or "auto"} if native is None else native
        return {"type": "input_image", "image_url": url, **rest}
    return native if native and not _is_item(part) else {"type": "input_text", "text": text_of({"content": [part]})}
