"""Anthropic's Messages API."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import dropwhile, takewhile
from typing import Any

from pydantic import Field

from longthread.errors import refusal
from longthread.proxy.protocols import deferred, markers
from longthread.proxy.protocols.base import (
    KEPT_UPSTREAM,
    MALFORMED,
    MESSAGES,
    Adapter,
    ChatRequest,
    StreamedAnswer,
)
from longthread.records.anthropic_blocks import from_anthropic, unmarked
from longthread.records.base import Record, parse
from longthread.records.messages import call_arguments, text_of
from longthread.records.native import ANTHROPIC, Body, fields_of, image_url, layout_of, parts_of, without

_MOST_MARKERS = 4
_OLDER_CLAUDE_CODE = re.compile("user_([0-9a-f]+)_account_[0-9a-f-]*_session_[0-9a-f-]+")
_INLINE = re.compile("data:([^;,]*);base64,(.*)", re.DOTALL)
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_NOT_IN_IDS = re.compile("[^a-zA-Z0-9_-]")


class Metadata(Record, extra="allow"):
    user_id: str | None = None
    """Whose memory to use, unless the header X-User-Id says."""


class MessagesRequest(Record, extra="allow"):
    """Anthropic's request. Whatever else it holds goes to the upstream as it came."""

    messages: list[dict[str, Any]] = Field(min_length=1)
    system: str | list[dict[str, Any]] | None = None
    metadata: Metadata | None = None


def claude_code_user(user_id: str) -> str | None:
    """Claude Code names its installation, its account and its session at once. Only the first is always the same."""
    if older := _OLDER_CLAUDE_CODE.fullmatch(user_id):
        return f"claude-code-{older[1]}"
    with suppress(*MALFORMED):
        match json.loads(user_id):
            case {"device_id": str(device), "session_id": _}:
                return f"claude-code-{device}"
    return None


class _Events(StreamedAnswer):
    def __init__(self) -> None:
        self._blocks: dict[int, Body] = {}

    def _read(self, data: Body) -> None:
        match data:
            case {"type": "message_start", "message": {"content": list(blocks)}}:
                self._blocks = dict(enumerate(blocks))
            case {"type": "content_block_start", "index": int(index), "content_block": dict(block)}:
                self._blocks[index] = block
            case {"type": "content_block_delta", "index": int(index), "delta": dict(delta)}:
                block = self._blocks[index]
                for key, value in without(delta, "type").items():
                    if key == "citation":
                        block["citations"] = [*(block.get("citations") or ()), value]
                    elif isinstance(value, str):
                        block[key] = (block.get(key) or "") + value
            case {"type": "message_stop"}:
                self.finished = True
            case {"type": "error"} | {"error": dict()}:
                self.failed = True

    def whole(self) -> Body:
        for block in self._blocks.values():
            with suppress(ValueError):  # It has no input, or one that `max_tokens` cut short.
                block["input"] = json.loads(block.pop("partial_json", ""))
        return {"content": [self._blocks[index] for index in sorted(self._blocks)]}


class Messages(Adapter):
    path = MESSAGES
    streamed = _Events

    def to_chat(self) -> ChatRequest:
        if self.body.get("thread"):
            raise refusal("thread", KEPT_UPSTREAM)
        system = self.body.get("system")
        messages = from_anthropic({"role": "system", "content": system}, "system") if system else []
        for at, message in enumerate(self.body["messages"]):
            messages += from_anthropic(message, f"messages[{at}]")
        config = self.body.get("output_config")
        shape = config.get("format") if isinstance(config, dict) else self.body.get("output_format")
        tools = unmarked(deferred.shown(self.body.get("tools"), self.body["messages"]))
        return parse(ChatRequest, {"messages": messages, "tools": tools, "response_format": shape})

    def to_upstream(self, prompt: list[Body]) -> Body:
        messages = _after_the_first_turn(to_anthropic(prompt[bool(self.body.get("system")) :]))
        sent, request = self.body["messages"], self.body
        request = request | deferred.kept_loaded(request.get("tools"), sent, messages)
        elsewhere = markers.count([request.get("tools"), request.get("system"), request])
        if not (elsewhere or markers.count(sent)):  # Anthropic caches nothing unless it is asked to.
            request["cache_control"] = {"type": "ephemeral"}
        return request | {"messages": markers.marked(messages, sent, _MOST_MARKERS - elsewhere)}

    def reply_in(self, answer: Body) -> Body | None:
        return from_anthropic({"role": "assistant", "content": answer["content"]}, "reply")[0]


def _is_system(message: Body) -> bool:
    return message.get("role") == "system"


def _after_the_first_turn(written: list[Body]) -> list[Body]:
    """Move the system messages that open a prompt, since one may only stand between a user and an answer."""
    moved, messages = list(takewhile(_is_system, written)), list(dropwhile(_is_system, written))
    at = next((at for at, message in enumerate(messages) if message["role"] != "user"), len(messages))
    there = list(takewhile(_is_system, messages[at:])) if moved else []
    if len(together := moved + there) > 1:
        fields = {name: value for message in together for name, value in message.items()}
        together = [fields | {"content": [block for message in together for block in parts_of(message["content"])]}]
    return messages[:at] + together + messages[at + len(there) :]


def to_anthropic(messages: Sequence[Body]) -> list[Body]:
    written: list[Body] = []
    ids: dict[str, list[str]] = {}
    results: Body | None = None  # the user turn that the last tool results opened
    for at, message in enumerate(messages):
        role, fields = message["role"], fields_of(message, ANTHROPIC)
        if role == "tool":
            if results is None:
                written.append(results := {"role": "user", "content": []})
            results["content"].append(_result(message, ids))
            continue
        content = _answer(message, ids) if role == "assistant" else _content(message.get("content"))
        if role == "user" and results is not None:
            results |= fields | {"content": results["content"] + parts_of(content or None)}
        elif content or fields or at == len(messages) - 1:
            role = {"developer": "system", "function": "user"}.get(role, role)
            written.append({"role": role, "content": "" if content is None else content, **fields})
        results = None
    return written


def _new_id(given: str, ids: dict[str, list[str]]) -> str:
    """Other protocols allow any character in a call's id, and the same id in several turns."""
    same = ids.setdefault(fit := _NOT_IN_IDS.sub("_", given) or "call", [])
    same.append(f"{fit}_{len(same)}" if same else fit)
    return same[-1]


def _answer(message: Body, ids: dict[str, list[str]]) -> str | list[Body] | None:
    layout, calls = layout_of(message, ANTHROPIC), message.get("tool_calls") or []
    if layout is None and not calls:
        return _content(message.get("content") or text_of(message))
    said = [part for part in parts_of(message.get("content")) if part["type"] != "thinking"]
    texts = [part["text"] if part["type"] == "text" else text_of({"content": [part]}) for part in said]
    uses = {call["id"]: _use(call, _new_id(call["id"], ids)) for call in calls}
    blocks = []
    for block in layout or ():
        if block.get("type") == "text":
            blocks += [block | {"text": texts.pop(0)}] if texts else []
        elif block.get("type") == "tool_use":
            blocks += [block | uses.pop(block["id"])] if block.get("id") in uses else []
        else:
            blocks.append(block)
    return blocks + [{"type": "text", "text": text} for text in texts if text.strip()] + list(uses.values())


def _use(call: Body, call_id: str) -> Body:
    target = call.get("function") or call["custom"]
    arguments = call_arguments(target) or "{}"
    given: Any = {"input": arguments}  # it must be an object
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(arguments, parse_constant=str), dict):
            given = parsed
    return {"type": "tool_use", "id": call_id, "name": target["name"], "input": given}


def _result(message: Body, ids: dict[str, list[str]]) -> Body:
    given = message.get("tool_call_id") or ""
    block = {"type": "tool_result", "tool_use_id": ids.get(_NOT_IN_IDS.sub("_", given) or "call", [given])[-1]}
    content = _content(message.get("content"))
    return block | ({} if content is None else {"content": content}) | fields_of(message, ANTHROPIC)


def _content(content: str | list[Body] | None) -> str | list[Body] | None:
    if not isinstance(content, list):
        return content
    blocks = [_block(part) for part in content if part["type"] != "thinking"]
    return [block for block in blocks if block.get("text") != ""]


def _block(part: Body) -> Body:
    native: Body | None = part[ANTHROPIC] if isinstance(part.get(ANTHROPIC), dict) else None
    if part["type"] == "text":
        return {"type": "text", "text": part["text"], **(native or {})}
    if url := image_url(part):
        inline = _INLINE.fullmatch(url)
        if inline and (native is not None or inline[1] in _IMAGE_TYPES):
            source = {"type": "base64", "media_type": inline[1], "data": inline[2]}
            return {"type": "image", "source": source, **(native or {})}
        if not url.startswith("data:"):
            return {"type": "image", "source": {"type": "url", "url": url}, **(native or {})}
    elif native:
        return native
    return {"type": "text", "text": text_of({"content": [part]})}
