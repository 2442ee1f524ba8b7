"""Cursor's agent transcripts. They have no ids, and no times but one in each of the user's turns."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from longthread.importer.cleaning import without_tagged
from longthread.importer.entries import Entry, Json
from longthread.importer.formats import content, lists
from longthread.importer.formats.content import blocks_of, holds_text, is_call, kind_of, text_in
from longthread.importer.readers import Conversation, FileImport, Format, ParsedMessage
from longthread.importer.redaction import Redactor

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TIME = re.compile(r"<timestamp>([^<>]{1,90})</timestamp>")
_TAGS = re.compile(
    r"<(timestamp|user_info|rules|git_status|system_(?:reminder|notification)|cursor_commands|additional_data"
    r"|external_links|project_layout|[a-z_]{1,30}_(?:files|skills|transcripts|selection))>"
)
_WORKSPACE = re.compile(r"^Workspace Path: (.+)", re.M)


def _claims(line: Json) -> bool:
    message = line.get("message")
    if line.get("role") not in ("user", "assistant") or not isinstance(message, dict) or "content" not in message:
        return False
    bare = line.keys() == {"role", "message"} and message.keys() == {"content"}
    return bare or any("<user_query>" in (text_in(block) or "") for block in blocks_of(message["content"]))


def _read(entries: Iterator[Entry], file: FileImport) -> Iterator[Conversation]:
    path = PurePosixPath(str(file.source.path.absolute() if file.source.path else file.source.name).replace("\\", "/"))
    own = _UUID.match(path.name)
    slug = next((folder.parent.name for folder in path.parents if folder.name == "agent-transcripts"), "")
    lines = list(entries)
    directory = next(filter(None, (_directory_in(entry.value, slug) for entry in lines)), None)
    convert = partial(_drafts, file=file, pairing=content.Calls(), delegated=path.parent.name == "subagents")
    drafts = lists.drafts_of(lines, file, convert)
    about = {"directories": [directory or slug], "redactor": Redactor()}
    yield file.conversation("cursor", own and own[0], None, drafts, **about)


def _directory_in(line: Any, slug: str) -> str | None:
    """The transcript's folder spells the workspace with hyphens for all else. A path in a call spells it in full."""
    message = line.get("message") if isinstance(line, dict) else None
    for block in blocks_of(message.get("content")) if isinstance(message, dict) else ():
        if (note := text_in(block) or "").startswith("<user_info>") and (found := _WORKSPACE.search(note)):
            return found[1].strip()
        arguments = block.get("input") if slug and is_call(block) else None
        words = r"[\W_]+".join(map(re.escape, filter(None, slug.split("-"))))
        for value in arguments.values() if isinstance(arguments, dict) else ():
            if isinstance(value, str) and (found := re.match(rf"/?{words}(?=[/\\]|\Z)", value, re.I)):
                return found[0]
    return None


def _drafts(line: Json, file: FileImport, pairing: content.Calls, *, delegated: bool) -> list[ParsedMessage]:
    if "role" not in line and "type" in line:
        file.skip(f"line of type {kind_of(line)}", holds_text=holds_text(line))
        return []
    role, blocks = content.role_of(line.get("role")), blocks_of(line["message"]["content"])
    said = [_own_words(block, role) for block in blocks if kind_of(block) != "turn_ended"]
    drafts = content.split_blocks(role, said, file, pairing)
    notes = "".join(filter(None, map(text_in, blocks))).partition("<user_query>")[0]
    if role == "user" and (stamp := _TIME.search(notes)):
        for draft in drafts:
            # A time is written as "Wednesday, Sep 16, 2026, 3:37 PM (UTC-4)".
            draft.time = file.times.parse_if_valid(stamp[1].replace("(", "").replace(")", ""))
    return content.of_agent(drafts, file, delegated=delegated)


def _own_words(block: Any, role: str) -> Any:
    """Return a block without the program's notes around a query, and without its mark for hidden reasoning."""
    if (text := text_in(block)) is None:
        return block
    if role != "user":
        return text.rstrip().removesuffix("[REDACTED]").rstrip() if text.rstrip().endswith("[REDACTED]") else text
    if "<user_query>" in text:
        return text.partition("<user_query>")[2].rsplit("</user_query>", 1)[0].strip()
    return without_tagged(text, _TAGS) if _TAGS.match(text.lstrip()) else text


FORMAT = Format("cursor", _claims, _read, may_be_silent=True)
