"""The `alternating` format, for chat templates that refuse two messages of one role in a row."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from longthread.records.native import Body, native_of, without

OPENER = {"role": "user", "content": "[The conversation so far:]"}
"""Stands first where the assistant would otherwise speak before the user."""


def alternating(messages: Iterable[Body]) -> list[Body]:
    """Neighbours of one role become one message. Tool results stay after their calls, within the assistant's turn."""
    turns: list[Body] = []
    for message in messages:
        last = turns[-1] if turns else {"role": "system"}
        if message["role"] == "assistant" and all(turn["role"] in ("system", "developer") for turn in turns):
            turns += [dict(OPENER), message]
        elif message["role"] == last["role"] in ("user", "assistant") and _can_join(last, message):
            first, second = (last, message) if last.get("name") == message.get("name") else map(_named, (last, message))
            turns[-1] = first | second | {"content": _concatenated(first.get("content"), "\n\n", second.get("content"))}
        else:
            turns.append(message)
    return turns


def _can_join(first: Body, second: Body) -> bool:
    """An answer in another protocol's blocks would lose its reasoning and its server-side tools to the other's."""
    in_blocks = first["role"] == "assistant" and (native_of(first) or native_of(second))
    return not (first.get("tool_calls") or in_blocks)


def _named(message: Body) -> Body:
    """A message has room for one name, so words that share it with another's are labelled."""
    rest = without(message, "name")
    if not message.get("name") or not message.get("content"):
        return rest
    return rest | {"content": _concatenated(f"{message['name']}:", " ", message["content"])}


def _concatenated(first: Any, gap: str, second: Any) -> Any:
    if not first or not second:
        return first or second
    if isinstance(first, str) and isinstance(second, str):
        return first + gap + second
    parts = ([{"type": "text", "text": each}] if isinstance(each, str) else each for each in (first, second))
    return list(chain(*parts))
