"""Tells the requests that well-known clients make for themselves, such as for a title, from a user's turns. No I/O."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from longthread.proxy.protocols.base import MALFORMED
from longthread.proxy.protocols.thinking import BILLING
from longthread.records.native import Body, parts_of

# How the last user message begins, or one of its parts.
_ASKS = re.compile(
    # Claude Code: compaction, a suggestion, /btw, a recap and its own memory.
    r"CRITICAL: Respond with TEXT ONLY\. Do NOT call|Your task is to create a detailed summary of (?:the|this) conv"
    r"|\[SUGGESTION MODE:|(?:<system-reminder>)?This is a side question from the user\."
    r"|The user stepped away and is coming back\.|You are now acting as the memory extraction subagent"
    # Codex: compaction, a title and a recap.
    r"|You are performing a CONTEXT CHECKPOINT COMPACTION|Generate a concise, single-line task title"
    r"|Write a brief catch-up for a user returning"
    # Open WebUI: its tasks quote the chat. Its template for questions about documents does not.
    r"|### Task:\n.*(?:<chat_history>|### Messages Being Compacted:)|Your task is to reflect the speaker's likely"
    r"|You have been provided with a set of responses from various models",
    re.DOTALL,
)
_SYSTEM_TEXTS = re.compile(
    r"You are a security monitor for autonomous|You are naming a coding session|You are Open WebUI's private memory"
    r"|Available Tools: .*Your task is to choose and return the correct tool",
    re.DOTALL,
)
_CODEX_SOURCES = ("thread_title", "guardian", "guardian_review", "compact", "memory_consolidation")
_CODEX_METADATA = "x-codex-turn-metadata"


def is_side_request(body: Body, headers: Mapping[str, str]) -> bool:
    given = body.get("messages") or body.get("input") or []
    messages = [{"role": "user", "content": given}] if not isinstance(given, list) else given
    messages = [each for each in messages if isinstance(each, dict)]
    opening = [each.get("content") for each in messages[:1] if each.get("role") == "system"]
    system = _texts([*opening, body.get("system"), body.get("instructions")])
    asked = filter(None, (_texts([each.get("content")]) for each in reversed(messages) if each.get("role") == "user"))
    return (
        any(map(_ASKS.match, next(asked, ())))
        or any(map(_SYSTEM_TEXTS.match, system))
        or _is_claude_codes(body, headers, system, len(messages))
        or _is_codexs(body, headers)
        or headers.get("x-openwebui-chat-id", "").startswith(("temporary:", "local:"))  # Its user wants no record.
    )


def _is_claude_codes(body: Body, headers: Mapping[str, str], system: list[str], messages: int) -> bool:
    """It names a request's class only if told to. Otherwise, a single message without its tools is its own business."""
    if named := headers.get("x-claude-code-request-class"):
        return named in ("compaction", "auxiliary")
    is_its = headers.get("user-agent", "").startswith("claude-cli/") or any(text.startswith(BILLING) for text in system)
    has_tools = isinstance(tools := body.get("tools"), list) and any("input_schema" in str(each) for each in tools)
    return is_its and messages == 1 and not (has_tools or body.get("context_management"))


def _is_codexs(body: Body, headers: Mapping[str, str]) -> bool:
    with suppress(*MALFORMED):
        turn = json.loads(headers.get(_CODEX_METADATA) or body["client_metadata"][_CODEX_METADATA])
        if turn.get("request_kind", "turn") != "turn" or turn.get("thread_source") in _CODEX_SOURCES:
            return True
    return headers.get("x-openai-subagent") in _CODEX_SOURCES or "x-openai-memgen-request" in headers


def _texts(contents: list[Any]) -> list[str]:
    parts = (part for content in contents for part in parts_of(content))
    return [part["text"].lstrip() for part in parts if isinstance(part, dict) and isinstance(part.get("text"), str)]
