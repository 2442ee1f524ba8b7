"""Events that wait in the inbox, and the messages that they stand for. Every hook imports this, so it is light."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from longthread.importer.projects import digest
from longthread.importer.redaction import Redactor

_ENDING_CHARS = 200
_COMMAND = re.compile(r"\A/[\w:-]+\s+(?=\S)")

Body = dict[str, Any]
Ending = tuple[str, str]
"""A kind of message, and the end of its text or its call's id."""


class Mark(NamedTuple):
    """Recognises an event's message in the transcript, without its text. There, more text may stand before it."""

    kind: str
    length: int
    hash: str

    def fits(self, ending: Ending) -> bool:
        return ending[0] == self.kind and digest(ending[1][-self.length :]) == self.hash


def endings_of(body: Mapping[str, Any]) -> list[Ending]:
    if body["role"] == "tool":
        return [("result", f"={body.get('tool_call_id')}")]
    text = "".join(str(body.get("content") or "")[-20 * _ENDING_CHARS :].split())[-_ENDING_CHARS:]
    calls = [("call", f"={call['id']}") for call in body.get("tool_calls") or ()]
    return [(body["role"], text), *calls] if text else calls


class Event(NamedTuple):
    file: Path
    name: str
    session: str
    project: str
    transcript: str | None
    agent: str
    messages: list[tuple[Body, Mark]]


def write_event(inbox: Path, event: Body, stem: str) -> None:
    """Keep what is needed of an event, without its secrets and private text. The inbox is read in name order."""
    said_at, redactor = datetime.fromtimestamp(event["time"], UTC).isoformat(), Redactor(quick=True)
    origin = event.get("tool_use_id") or event.get("turn_id") or event.get("prompt_id") or stem
    messages = []
    for body in _messages(event, stem):
        if endings_of(body) and (kept := redactor.message(body, mask_secrets=masks_secrets())):
            if body["role"] == "user":  # The transcript keeps only the arguments of a command.
                body["content"] = _COMMAND.sub("", body["content"])
            for kind, text in endings_of(body):
                own = {"id": f"event-{digest(origin, kind, text)}", "created_at": said_at}
                messages.append((kept | own, Mark(kind, len(text), digest(text))))
    fields = {
        "name": event["hook_event_name"],
        "session": event["session_id"],
        "project": event["project"],
        "transcript": event["transcript_path"],
        "agent": "codex" if "turn_id" in event or not event["transcript_path"] else "claude-code",
        "messages": messages,
    }
    (draft := inbox / f".{stem}.draft").write_text(json.dumps(fields), encoding="ascii")
    draft.replace(inbox / f"{stem}.json")


def read_events(inbox: Path) -> list[list[Event]]:
    """Return each session's events in order. A file that a power failure cut short is dropped."""
    for file in inbox.glob("*.new"):  # Release 0.2.0 left events here as they came.
        with suppress(ValueError, RecursionError):
            write_event(inbox, json.loads(file.read_bytes()), file.stem)
        file.unlink()
    sessions: dict[str, list[Event]] = {}
    for file in sorted(inbox.glob("*.json")):
        try:
            fields = json.loads(file.read_bytes())
        except ValueError:
            file.unlink()
            continue
        messages = [(body, Mark(*mark)) for body, mark in fields.pop("messages")]
        sessions.setdefault(fields["session"], []).append(Event(file, messages=messages, **fields))
    return list(sessions.values())


def masks_secrets() -> bool:
    """Return `Settings.mask_secrets`, which takes longer to import than a hook may take in all."""
    return os.environ.get("LONGTHREAD_MASK_SECRETS", "").lower() not in ("0", "false", "f", "no", "n", "off")


def _messages(event: Body, stem: str) -> Iterator[Body]:
    name = event["hook_event_name"]
    if name == "UserPromptSubmit":
        yield {"role": "user", "content": _text(event.get("prompt"))}
    elif name == "Stop":
        yield {"role": "assistant", "content": _text(event.get("last_assistant_message"))}
    elif name == "PostCompact" and not event["transcript_path"]:  # A transcript has the summary in other words.
        yield {"role": "assistant", "name": "summary", "content": _text(event.get("compact_summary"))}
    elif name == "PostToolUse":
        function = {"name": _text(event.get("tool_name")) or "tool", "arguments": _text(event.get("tool_input"))}
        call = {"id": _text(event.get("tool_use_id")) or stem, "type": "function", "function": function}
        yield {"role": "assistant", "content": None, "tool_calls": [call]}
        yield {"role": "tool", "tool_call_id": call["id"], "content": _text(event.get("tool_response"))}


def _text(value: Any) -> str:
    if isinstance(value, dict) and "stdout" in value:
        return "\n".join(filter(None, (_text(value.get(stream)) for stream in ("stdout", "stderr"))))
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
