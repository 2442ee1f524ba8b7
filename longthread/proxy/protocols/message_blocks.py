"""Writes messages as Anthropic's. What came from that protocol is restored, and the rest is made valid for it."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from longthread.proxy.protocols.base import image_url, parts_of
from longthread.records.messages import call_arguments, text_of
from longthread.records.native import ANTHROPIC, Body, fields_of, layout_of

_INLINE = re.compile("data:([^;,]*);base64,(.*)", re.DOTALL)
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_NOT_IN_IDS = re.compile("[^a-zA-Z0-9_-]")


def to_anthropic(messages: Sequence[Body]) -> list[Body]:
    written: list[Body] = []
    ids = _CallIds()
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


class _CallIds:
    """Other protocols allow any character in an id, and the same id in several turns."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._latest: dict[str, str] = {}

    def new(self, given: str, *, native: bool) -> str:
        fit = given if native else _NOT_IN_IDS.sub("_", given) or "call"
        while not native and fit in self._taken:
            fit += f"_{len(self._taken)}"
        self._taken.add(fit)
        self._latest[given] = fit
        return fit

    def answered(self, given: str) -> str:
        return self._latest.get(given, given)


def _answer(message: Body, ids: _CallIds) -> str | list[Body] | None:
    layout, calls = layout_of(message, ANTHROPIC), message.get("tool_calls") or []
    if layout is None and not calls:
        return _content(message.get("content") or text_of(message))
    texts = [text_of({"content": [part]}) if part["type"] != "text" else part["text"] for part in _said(message)]
    uses = [_use(call, ids.new(call["id"], native=layout is not None)) for call in calls]
    blocks = []
    for block in layout or ():
        if block.get("type") == "text":
            blocks += [block | {"text": texts.pop(0)}] if texts else []
        elif block.get("type") == "tool_use":
            use = next((each for each in uses if each["id"] == block.get("id")), None)
            blocks += [block | uses.pop(uses.index(use))] if use else []
        else:
            blocks.append(block)
    return blocks + [{"type": "text", "text": text} for text in texts if text.strip()] + uses


def _said(message: Body) -> list[Body]:
    return [part for part in parts_of(message.get("content")) if part["type"] != "thinking"]


def _use(call: Body, call_id: str) -> Body:
    target = call.get("function") or call["custom"]
    arguments = call_arguments(target) or "{}"
    given: Any = {"input": arguments}  # it must be an object
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(arguments, parse_constant=str), dict):
            given = parsed
    return {"type": "tool_use", "id": call_id, "name": target["name"], "input": given}


def _result(message: Body, ids: _CallIds) -> Body:
    block = {"type": "tool_result", "tool_use_id": ids.answered(message.get("tool_call_id") or "")}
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
