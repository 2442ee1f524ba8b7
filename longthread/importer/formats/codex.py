"""Codex CLI's rollouts, with and without the envelope that they gained in 2025."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from longthread.errors import InvalidInputError
from longthread.importer.cleaning import without_tagged
from longthread.importer.entries import Entry, Json, Spool, object_in
from longthread.importer.formats import content
from longthread.importer.formats.content import blocks_of, holds_text, keys_of
from longthread.importer.readers import Conversation, FileImport, Format, ParsedMessage, with_origin
from longthread.importer.redaction import OWN_TOOLS, Redactor

_LINE_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted", "world_state")
_EVENT_ROLES = {"user_message": "user", "agent_message": "assistant"}
_TAGS = re.compile(
    r"<(environment_context|INSTRUCTIONS|user_instructions|skill|subagent_notification|recommended_plugins"
    r"|turn_aborted|user_shell_command|permissions instructions|codex_internal_context)(?: [^<>]{0,200})?>"
)
_IMAGE_TAG = re.compile(r"</?image[^<>]{0,1000}>")
_REQUEST = "## My request for Codex:"


def _claims(line: Json) -> bool:
    enveloped = isinstance(line.get("payload"), dict) and line.get("type") in _LINE_TYPES
    return enveloped or line == {"record_type": "state"} or _is_old_header(line)


def _is_old_header(line: Json) -> bool:
    return {"id", "timestamp"} <= line.keys() <= {"id", "timestamp", "instructions", "git", "cwd"}


def _read(entries: Iterator[Entry], file: FileImport) -> Iterator[Conversation]:
    # A fork also holds its parent's header, further down; only the first is this file's own.
    head = list(islice(entries, 4))
    first = next((entry.value for entry in head if isinstance(entry.value, dict)), {})
    header = first.get("payload") if first.get("type") == "session_meta" else first if _is_old_header(first) else None
    header = header if isinstance(header, dict) else {}
    drafts = _drafts(chain(head, entries), header, file, redactor := Redactor())
    about = {"directories": [header.get("cwd")], "redactor": redactor}
    yield file.conversation("codex", header.get("id"), header.get("timestamp"), drafts, **about)


def _drafts(entries: Iterator[Entry], header: Json, file: FileImport, redactor: Redactor) -> Iterator[ParsedMessage]:
    """Events repeat the items, so they are used only if the file turns out to have no items."""
    events: Spool[Entry] = Spool(file.scratch)
    position = 0
    delegated = isinstance(header.get("source"), dict) and "subagent" in header["source"]
    for entry in entries:
        with file.record(entry.line):
            line = object_in(entry)
            if line.get("type") == "event_msg" and line["payload"].get("type") in _EVENT_ROLES:
                events.append(entry)
                continue
            time, drafts = file.times.parse(line.get("timestamp"), entry.line), _from_line(line, file)
            if drafts and OWN_TOOLS in f"{line.get('payload', line).get('namespace')}__":
                redactor.own_calls.add(line.get("payload", line).get("call_id"))
            # Ids depend on the position. So a report takes none, and the summary that is left out below keeps its own.
            position += any(draft.body.get("name") != "subagent" for draft in drafts)
            if drafts and isinstance(notes := line.get("metadata"), dict) and notes.get("compaction_output"):
                file.skip("summary that a later line repeats")
                continue
            for draft in with_origin(drafts, entry.line, None, time, position):
                draft.machine_written |= delegated and draft.body["role"] == "user"
                yield draft
    for order, entry in enumerate(events.values(), 1):
        if position:
            file.skip("event that repeats a message")
            continue
        with file.record(entry.line):
            event = entry.value["payload"]
            drafts = _message({"role": _EVENT_ROLES[event["type"]], "content": event["message"]}, file)
            yield from with_origin(drafts, entry.line, None, file.times.parse(entry.value.get("timestamp")), order)


def _from_line(line: Json, file: FileImport) -> list[ParsedMessage]:
    kind = line.get("type")
    if kind == "compacted" and (recap := content.as_text(line["payload"].get("message"))).strip():
        return [content.recap_message(recap)]
    if kind is None and holds_text(line):
        raise InvalidInputError(f'this line has text but no "type" (its keys: {keys_of(line)})')
    if kind is None or (kind != "response_item" and "payload" in line):
        reason = f"line of type {kind or line.get('record_type') or 'session_meta'}"
        file.skip(reason, holds_text=kind not in _LINE_TYPES and holds_text(line))
        return []
    item = line.get("payload", line)
    return _message(item, file) if item.get("type") == "message" else content.drafts_of_item(item, file)


def _message(item: Json, file: FileImport) -> list[ParsedMessage]:
    role, blocks = content.role_of(item.get("role")), blocks_of(item["content"])
    reports, blocks = content.with_reports(blocks) if role == "user" else ([], blocks)
    if role != "assistant":
        blocks = [_typed(content.flatten([block], file)) for block in blocks] if role == "user" else []
    return content.of_agent([*content.split_blocks(role, blocks, file), *reports], file)


def _typed(text: str) -> str:
    start = text.lstrip()
    if start.startswith("# AGENTS.md") or _IMAGE_TAG.fullmatch(start):
        return ""
    if start.startswith("# Context from my IDE setup") and _REQUEST in text:
        return text.partition(_REQUEST)[2].strip()
    if _TAGS.match(start):
        rest = without_tagged(text, _TAGS)
        return "" if rest == text else rest
    return text


FORMAT = Format("codex", _claims, _read, may_be_silent=True)
