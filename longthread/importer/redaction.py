"""Takes out of a coding agent's messages what must not be stored. Hooks and imports both use it, so they agree."""

import html
import json
import os
import re
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import platformdirs

from longthread.language.frames import without_frames
from longthread.language.matching import replaced
from longthread.language.secrets import MASK, masked

OWN_TOOLS = "longthread__"
"""Agents put this into the names of our MCP tools."""

_OWN_RESULT = "[read from memory]"
_REPORT = re.compile(r"<(task-notification|teammate-message|subagent_notification)\b([^<>]*)>(.*?)</\1>", re.DOTALL)
_REPORT_FIRST = re.compile(
    r"\s*(?:(?:\[SYSTEM NOTIF|Another Claude|<system-reminder>)[^<]{0,2000})?(?=<(?:task-n|teamm|subag))"
)
_AFTER_REPORT = re.compile(
    r"\s*(?:Full transcript available|Read the output file|This came from|IMPORTANT:|</system-r)"
)
_RESULT = re.compile(r"<result>(.*)</result>|\"completed\":\s*(\".*\")", re.DOTALL)
_PRIVATE = re.compile(r"<(\\?/)?private>", re.IGNORECASE)
_LONG_WORD = re.compile(r"[A-Za-z0-9]{16}|[0-9][\w-]{15}", re.ASCII)
# Kingfisher's rules see no boundary at a JSON escape or at a Chinese character.
_NO_BOUNDARY = re.compile(r"\\[nrt]|[^\t\n -~]+")


class Redactor:
    """Takes one conversation's messages in order, and drops their secrets, private text and what memory gave."""

    def __init__(self, *, quick: bool = False) -> None:
        """A `quick` one does without Kingfisher, which takes longer to load than a hook may take in all."""
        self._quick = quick
        self.own_calls: set[str] = set()
        self._script_is_own = False

    def note_calls(self, body: Mapping[str, Any]) -> None:
        """Codex calls its tools from a script in `exec`, and fetches a slow script's output with `wait`."""
        for call in body.get("tool_calls") or ():
            name = call["function"]["name"]
            if name == "exec":
                self._script_is_own = OWN_TOOLS in call["function"]["arguments"]
            if OWN_TOOLS in name or (name in ("exec", "wait") and self._script_is_own):
                self.own_calls.add(call["id"])

    def message(self, body: Mapping[str, Any], *, mask_secrets: bool) -> dict[str, Any] | None:
        """Return the message as it may be stored, or None if nothing is left of it."""
        self.note_calls(body)
        kept, text = dict(body), body.get("content") or ""
        redact = partial(redacted, mask_secrets=mask_secrets, quick=self._quick)
        if body.get("tool_call_id") in self.own_calls:
            kept["content"] = _OWN_RESULT
        elif body["role"] == "tool":
            kept["content"] = redact(text)
        elif (rest := redact(without_frames(text), typed=body["role"] == "user")) != text:
            kept["content"] = rest.strip() or None
        if calls := body.get("tool_calls"):
            kept["tool_calls"] = [
                call | {"function": call["function"] | {"arguments": redact(call["function"]["arguments"])}}
                for call in calls
            ]
        return kept if kept.get("content") or calls or body["role"] == "tool" else None


def reports_in(text: str) -> tuple[list[tuple[str, str]], str]:
    """Part a prompt into what other agents reported, each with its sender, and what the user typed."""
    if not (opening := _REPORT_FIRST.match(text)):
        return [], text
    reports, at = [], opening.end()
    while found := _REPORT.match(text, at):
        if found[1] == "teammate-message":
            name = re.search(r'teammate_id="([^"]{1,50})"', found[2])
            is_signal = found[3].lstrip().startswith('{"type"') and '"result"' not in found[3]  # It says "idle" or so.
            reports += [] if is_signal else [(f"teammate {name[1]}" if name else "teammate", found[3])]
        elif result := _RESULT.search(found[3]):
            reports.append(("subagent", html.unescape(result[1]) if result[2] is None else _unquoted(result[2])))
        at = len(text) - len(text[found.end() :].lstrip())
    return reports, text if at == opening.end() else "" if _AFTER_REPORT.match(text, at) else text[at:]


def _unquoted(text: str) -> str:
    try:
        return str(json.JSONDecoder().raw_decode(text)[0])
    except ValueError:
        return text


def redacted(text: str, *, mask_secrets: bool, typed: bool = False, quick: bool = False) -> str:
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
    if not mask_secrets:
        return rest
    return masked(rest if quick else _without_providers_keys(rest), credentials=True)


@cache
def scanner() -> Any:
    """Load Kingfisher, which knows hundreds of providers' formats. Its rules take some seconds to compile, once."""
    from kingfisher_sdk import Rules, Scanner

    folder = os.environ.get("LONGTHREAD_CACHE_DIR") or platformdirs.user_cache_path("longthread", appauthor=False)
    return Scanner(Rules(cache_dir=Path(folder).expanduser() / "rules"))


def _without_providers_keys(text: str) -> str:
    if not _LONG_WORD.search(text):
        return text
    plain, spans = _NO_BOUNDARY.sub(lambda found: " " * len(found[0]), text), []
    for finding in scanner().scan(f"{plain}\n"):
        # A finding that is not visible is one part of a credential, which can be a host's name as well as a key.
        if finding.visible or finding.entropy >= 4:
            start, end = finding.location["start_offset"], finding.location["end_offset"]
            within = plain.find(finding.secret, start, end)
            spans.append((within, within + len(finding.secret)) if within >= 0 else (start, end))
    return replaced(text, dict.fromkeys(spans, MASK))
