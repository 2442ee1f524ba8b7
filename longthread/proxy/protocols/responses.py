"""OpenAI's Responses API."""

from typing import Any

from longthread.errors import refusal
from longthread.proxy.protocols import base, deferred, markers
from longthread.proxy.protocols.base import KEPT_UPSTREAM, Adapter, ChatRequest, StreamedAnswer
from longthread.records.anthropic_blocks import unmarked
from longthread.records.base import Record, check_id, parse
from longthread.records.native import RESPONSES, Body, without
from longthread.records.response_items import answer_of, from_items, to_items


class ResponsesRequest(Record, extra="allow"):
    """OpenAI's Responses request. Whatever else it holds goes to the upstream as it came."""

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
    path = base.RESPONSES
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
