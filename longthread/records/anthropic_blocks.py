"""Reads a message of Anthropic's Messages API into the chat shape, losing nothing but its cache markers."""

import hashlib
from collections.abc import Mapping
from typing import Any

from longthread.errors import refusal
from longthread.records.base import parse, to_json
from longthread.records.messages import Message
from longthread.records.native import ANTHROPIC, PART_OF, Body, answer, native_of, without

CACHE_MARKERS = ("cache_control", "prompt_cache_breakpoint")

_NEEDED = {"text": ("text",), "tool_use": ("id", "name"), "tool_result": ("tool_use_id",)}


def unmarked(value: Any) -> Any:
    """Blocks without the markers for a provider's cache, which a client moves on with every turn."""
    if isinstance(value, list):
        return [unmarked(each) for each in value]
    if not isinstance(value, dict):
        return value
    rest = without(value, *CACHE_MARKERS)
    return rest | {key: unmarked(rest[key]) for key in ("content", "source", "output") if key in rest}


def from_anthropic(message: Mapping[str, Any], where: str) -> list[Body]:
    """Return one message for each tool result, and one for the rest. `where` names the message in an error."""
    role, content = message.get("role"), unmarked(message.get("content"))
    if role not in ("user", "assistant", "system"):
        raise refusal(f"{where}.role", 'must be "user", "assistant" or "system"')
    native = {"fields": fields} if (fields := without(message, "role", "content")) else {}
    if isinstance(content, str):
        return [_with({"role": role, "content": content}, native)]
    blocks = _checked(content, f"{where}.content")
    if role == "assistant":
        return [_answer(blocks, native)]
    results = [
        _result(block, f"{where}.content[{at}]") for at, block in enumerate(blocks) if block["type"] == "tool_result"
    ]
    parts = [_part(block) for block in blocks if block["type"] != "tool_result"]
    return results if results and not parts else [*results, _with({"role": role, "content": parts}, native)]


def in_chat_shape(message: Message, message_id: str, where: str) -> list[Message]:
    """Return the pieces in which `add` stores a message, or none if it has no such blocks. The first has its id."""
    blocks = message.content if isinstance(message.content, list) else []
    if message.role not in ("user", "assistant") or message.tool_calls or not any(map(_is_anthropics, blocks)):
        return []
    others = without(message.model_dump(), "role", "content", "id")
    first, *rest = from_anthropic({"role": message.role, "content": blocks}, where)
    pieces = [first | {"id": message_id}]
    for number, piece in enumerate(rest):  # A retry arrives at the same ids.
        derived = hashlib.blake2b(f"{number} {message_id}".encode(), digest_size=16).hexdigest()
        pieces.append(piece | {"id": derived, PART_OF: message_id})
    return [
        parse(Message, (without(others, "name") if piece["role"] == "tool" else others) | piece, where)
        for piece in pieces
    ]


def _is_anthropics(block: Body) -> bool:
    kind = block["type"]
    tools = kind.endswith(("tool_use", "tool_result"))
    thinking = kind == "redacted_thinking" or (kind == "thinking" and isinstance(block.get("thinking"), str))
    media = kind in ("image", "document", "search_result") and "source" in block
    return (tools or thinking or media) and native_of(block) is None


def _checked(content: Any, where: str) -> list[Body]:
    if not isinstance(content, list):
        raise refusal(where, "must be text or a list of content blocks")
    for at, block in enumerate(content):
        if not isinstance(block, dict) or not isinstance(block.get("type"), str):
            raise refusal(f"{where}[{at}]", 'must be an object such as {"type": "text", "text": "..."}')
        for name in _NEEDED.get(block["type"], ()):
            if not isinstance(block.get(name), str):
                raise refusal(f"{where}[{at}].{name}", f"a {block['type']} block needs this, as text")
    return content


def _answer(blocks: list[Body], native: Body) -> Body:
    texts, calls, layout = [], [], []
    for block in blocks:
        if block["type"] == "text":
            texts.append(block["text"])
            layout.append(without(block, "text"))
        elif block["type"] == "tool_use":
            function = {"name": block["name"], "arguments": to_json(block.get("input", {}))}
            calls.append({"id": block["id"], "type": "function", "function": function})
            layout.append(without(block, "name", "input"))
        else:
            layout.append(block)
    return _with(answer(texts, calls), native | {"layout": layout})


def _result(block: Body, where: str) -> Body:
    content = block.get("content")
    if not (content is None or isinstance(content, str)):
        content = [_part(each) for each in _checked(content, f"{where}.content")]
    message = {"role": "tool", "tool_call_id": block["tool_use_id"], "content": content}
    fields = without(block, "type", "tool_use_id", "content")
    return _with(message, {"fields": fields} if fields else {})


def _part(block: Body) -> Body:
    if block["type"] == "text":
        return _with({"type": "text", "text": block["text"]}, without(block, "type", "text"))
    if block["type"] == "image" and (url := _url(block.get("source"))):
        return {"type": "image_url", "image_url": {"url": url}, ANTHROPIC: without(block, "type", "source")}
    return {"type": block["type"], ANTHROPIC: block}


def _url(source: Any) -> str | None:
    """Return None for a source that no URL would give back whole."""
    match source:
        case {"type": "base64", "media_type": str(media_type), "data": str(data)} if len(source) == 3:
            return f"data:{media_type};base64,{data}"
        case {"type": "url", "url": str(url)} if len(source) == 2 and not url.startswith("data:"):
            return url
    return None


def _with(holder: Body, native: Body) -> Body:
    return holder | {ANTHROPIC: native} if native else holder
