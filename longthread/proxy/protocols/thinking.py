"""Anthropic binds a thinking block to all that came before it, and refuses the block if any of that has changed."""

import hashlib
from collections.abc import Collection
from typing import Any

from longthread.records.anthropic_blocks import unmarked
from longthread.records.base import to_json
from longthread.records.native import Body, is_thinking, parts_of

BILLING = "x-anthropic-billing-header:"
"""Opens a block of Claude Code's system text that is no part of the prompt, and may change with each request."""


def key_of(message: Body) -> str | None:
    """Return a hash of the message's first thinking block, if it has one."""
    block = next(filter(is_thinking, parts_of(message.get("content"))), None)
    return None if block is None else _digest("", block.get("signature") or block.get("data"))


def still_bound(request: Body, sent: Body, made_on: Collection[tuple[str, str]]) -> tuple[Body, str]:
    """Return the request without the thinking whose prefix has changed, and the prefix for its reply.

    `made_on` pairs the keys of earlier replies with their prefixes. Other thinking was made on what the client `sent`.
    """
    known, allowed, prefix = {key for key, _ in made_on}, set(made_on), _opening(sent)
    for message in sent["messages"]:
        if (key := key_of(message)) and key not in known:
            allowed.add((key, prefix))
        prefix = _extended(prefix, message)
    messages, prefix = [], _opening(request)
    for message in request["messages"]:
        kept = message
        if (key := key_of(message)) and (key, prefix) not in allowed:
            kept = message | {"content": [block for block in message["content"] if not is_thinking(block)]}
        if kept is message or kept["content"]:
            messages.append(kept)
            prefix = _extended(prefix, kept)
    return request | {"messages": messages}, prefix


def _opening(request: Body) -> str:
    system = [block for block in parts_of(request.get("system")) if not str(block.get("text")).startswith(BILLING)]
    tools = request["tools"] if isinstance(request.get("tools"), list) else []
    return _digest("", unmarked([system, [t for t in tools if not (isinstance(t, dict) and t.get("defer_loading"))]]))


def _extended(prefix: str, message: Body) -> str:
    return _digest(prefix, [message.get("role"), unmarked(parts_of(message.get("content")))])


def _digest(before: str, value: Any) -> str:
    return hashlib.blake2b((before + to_json(value, sort_keys=True)).encode(), digest_size=12).hexdigest()
