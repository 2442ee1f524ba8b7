"""Takes out of a coding agent's messages what must not be stored. Hooks and imports both use it, so they agree."""

import re
from collections.abc import Mapping
from typing import Any

from longthread.language.frames import without_frames
from longthread.language.secrets import masked

OWN_TOOLS = "longthread__"
"""Agents put this into the names of our MCP tools."""

_OWN_RESULT = "[read from memory]"
_PRIVATE = re.compile(r"<(\\?/)?private>", re.IGNORECASE)


class Redactor:
    """Takes one conversation's messages in order, and drops their secrets, private text and what memory gave."""

    def __init__(self) -> None:
        self.own_calls: set[str] = set()

    def note_calls(self, body: Mapping[str, Any]) -> None:
        calls = body.get("tool_calls") or ()
        self.own_calls.update(call["id"] for call in calls if OWN_TOOLS in call["function"]["name"])

    def message(self, body: Mapping[str, Any], *, mask_secrets: bool) -> dict[str, Any] | None:
        """Return the message as it may be stored, or None if nothing is left of it."""
        self.note_calls(body)
        kept, text = dict(body), body.get("content") or ""
        if body.get("tool_call_id") in self.own_calls:
            kept["content"] = _OWN_RESULT
        elif body["role"] == "tool":
            kept["content"] = redacted(text, mask_secrets=mask_secrets)
        elif (rest := redacted(without_frames(text), mask_secrets=mask_secrets, typed=body["role"] == "user")) != text:
            kept["content"] = rest.strip() or None
        if calls := body.get("tool_calls"):
            kept["tool_calls"] = [_redacted_call(call, mask_secrets) for call in calls]
        return kept if kept.get("content") or calls or body["role"] == "tool" else None


def redacted(text: str, *, mask_secrets: bool, typed: bool = False) -> str:
    """Return the text without its secrets, and without what stands in <private> tags.

    In what a person `typed`, a tag that is never closed hides all the rest. Programs print that word for other reasons.
    """
    pieces: list[str] = []
    opened: list[int] = []
    position = 0
    for tag in _PRIVATE.finditer(text):
        pieces += text[position : tag.start()], tag[0]
        position = tag.end()
        if not tag[1]:
            opened.append(len(pieces) - 1)
        elif opened:
            del pieces[opened.pop() :]
    rest = "".join(pieces[: opened[0]] if opened and typed else [*pieces, text[position:]])
    return masked(rest, credentials=True) if mask_secrets else rest


def _redacted_call(call: dict[str, Any], mask_secrets: bool) -> dict[str, Any]:
    arguments = redacted(call["function"]["arguments"], mask_secrets=mask_secrets)
    return call | {"function": call["function"] | {"arguments": arguments}}
