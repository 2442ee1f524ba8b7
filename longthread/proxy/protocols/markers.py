"""Puts a client's cache markers, which are never stored, at the same places in the prompt that replaces its own."""

import sys
from collections.abc import Sequence
from typing import Any

from longthread.records.anthropic_blocks import CACHE_MARKERS, unmarked
from longthread.records.native import Body


def count(value: Any) -> int:
    if isinstance(value, list):
        return sum(map(count, value))
    if not isinstance(value, dict):
        return 0
    return len(_markers(value)) + sum(count(value.get(key)) for key in ("content", "source", "output"))


def marked(prompt: Sequence[Body], sent: Sequence[Body], left: int = sys.maxsize) -> list[Body]:
    """A marker goes where its block went, and leaves if that left. Of more than `left`, the latest stay."""
    messages = [{**each, "content": [*each["content"]]} if _has_blocks(each) else each for each in prompt]
    ours, theirs = _places(messages), [holder[at] for holder, at in _places(list(sent))]
    for back, block in enumerate(reversed(theirs)):
        if not 0 < count(block) <= left:
            continue
        plain = unmarked(block)
        found = next((n for n in reversed(range(len(ours))) if ours[n][0][ours[n][1]] == plain), None)
        if found is not None:
            holder, at = ours[found]
            holder[at] = block
            del ours[found:]  # the order holds, as markers with different lifetimes require
        elif back == 0 and ours:  # the end of the prompt is worth caching in whatever form it has there
            holder, at = ours.pop()
            holder[at] = _marked_like(holder[at], block)
        else:
            continue
        left -= count(block)
    if sent and messages and left > 0 and _has_blocks(sent[-1]):  # Some chat clients mark the whole message.
        messages[-1] = messages[-1] | _markers(sent[-1])
    return messages


def _has_blocks(message: Body) -> bool:
    return isinstance(message.get("content"), list)


def _places(messages: list[Body]) -> list[tuple[list[Body], int]]:
    """Each block, and each message that has none, as a list and an index in it."""
    places: list[tuple[list[Body], int]] = []
    for at, message in enumerate(messages):
        blocks = message["content"] if _has_blocks(message) else None
        places += [(messages, at)] if blocks is None else [(blocks, number) for number in range(len(blocks))]
    return places


def _marked_like(ours: Body, theirs: Body) -> Body:
    if "role" in ours and "text" in theirs and isinstance(ours.get("content"), str):
        return ours | {"content": [theirs | {"text": ours["content"]}]}
    return ours | _markers(theirs) if ("role" in ours) == ("role" in theirs) else ours


def _markers(block: Body) -> Body:
    return {key: block[key] for key in CACHE_MARKERS if block.get(key)}
