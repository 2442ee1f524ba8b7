"""Events that wait to be stored, and the messages that they stand for."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from longthread.coding.folder import digest, write_whole
from longthread.language.secrets import masked_message
from longthread.records.base import storable, to_json

_ENDING_CHARS = 200
_COMMAND = re.compile(r"\A/[\w:-]+\s+(?=\S)")
_CLOSING = ("Stop", "PostCompact", "SessionEnd")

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


@dataclass(frozen=True)
class Event:
    file: Path
    name: str
    session: str
    project: str
    transcript: str | None
    agent: str
    messages: list[tuple[Body, Mark]]
    """With secrets masked."""

    @property
    def closes(self) -> bool:
        return self.name in _CLOSING


class Inbox:
    """A hook leaves its event as it came. The first reading replaces that by what is needed of it, masked."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def mask_new(self) -> None:
        for file in self._folder.glob("*.new"):
            with suppress(ValueError, RecursionError):  # cut short by a power failure, or nested past all use
                write_whole(file.with_suffix(".json"), _essence(json.loads(file.read_bytes()), file.stem))
            file.unlink()

    def by_session(self) -> list[list[Event]]:
        self.mask_new()
        sessions: dict[str, list[Event]] = {}
        for file in sorted(self._folder.glob("*.json")):
            try:
                fields = json.loads(file.read_bytes())
            except ValueError:
                file.unlink()
                continue
            messages = [(body, Mark(*mark)) for body, mark in fields.pop("messages")]
            sessions.setdefault(fields["session"], []).append(Event(file, messages=messages, **fields))
        return list(sessions.values())

    def remove(self, events: list[Event]) -> None:
        for event in events:
            event.file.unlink()


def _essence(event: Body, stem: str) -> Body:
    said_at = datetime.fromtimestamp(event["time"], UTC).isoformat()
    origin = event.get("tool_use_id") or event.get("turn_id") or event.get("prompt_id") or stem
    messages = []
    for body in _messages(event, stem):
        for kind, text in endings_of(body):
            if kind == "user":  # of a command, the transcript keeps the arguments
                text = endings_of(body | {"content": _COMMAND.sub("", body["content"])})[0][1]
            message_id = f"event-{digest(origin, kind, text)}"
            whole = masked_message(body, credentials=True) | {"id": message_id, "created_at": said_at}
            messages.append((whole, Mark(kind, len(text), digest(text))))
    return {
        "name": event["hook_event_name"],
        "session": event["session_id"],
        "project": event["project"],
        "transcript": event["transcript_path"],
        "agent": "codex" if "turn_id" in event or not event["transcript_path"] else "claude-code",
        "messages": messages,
    }


def _messages(event: Body, stem: str) -> Iterator[Body]:
    name = event["hook_event_name"]
    if name == "UserPromptSubmit":
        yield {"role": "user", "content": _text(event.get("prompt"))}
    elif name == "Stop":
        yield {"role": "assistant", "content": _text(event.get("last_assistant_message"))}
    elif name == "PostCompact" and not event["transcript_path"]:  # a transcript has it in other words
        yield {"role": "assistant", "name": "summary", "content": _text(event.get("compact_summary"))}
    elif name == "PostToolUse":
        function = {"name": _text(event.get("tool_name")) or "tool", "arguments": _text(event.get("tool_input"))}
        call = {"id": _text(event.get("tool_use_id")) or stem, "type": "function", "function": function}
        yield {"role": "assistant", "content": None, "tool_calls": [call]}
        yield {"role": "tool", "tool_call_id": call["id"], "content": _output(event.get("tool_response"))}


def _output(response: Any) -> str:
    if isinstance(response, dict) and "stdout" in response:
        return "\n".join(filter(None, (_text(response.get(stream)) for stream in ("stdout", "stderr"))))
    return _text(response)


def _text(value: Any) -> str:
    return storable(value if isinstance(value, str) else "" if value is None else to_json(value))
