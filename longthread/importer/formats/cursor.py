"""Cursor's agent transcripts. They have no ids, and no times but one in each of the user's turns."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from longthread.importer.cleaning import without_tagged
from longthread.importer.entries import Entry, Json, Spool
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
_HIDDEN_REASONING = "[REDACTED]"


def _claims(line: Any) -> bool:
    if not isinstance(line, dict) or line.get("role") not in ("user", "assistant"):
        return False
    if not isinstance(message := line.get("message"), dict) or "content" not in message:
        return False
    bare = line.keys() == {"role", "message"} and message.keys() == {"content"}
    return bare or any("<user_query>" in (text_in(block) or "") for block in blocks_of(message["content"]))


def _read(entries: Iterator[Entry], file: FileImport) -> Iterator[Conversation]:
    path = PurePosixPath(str(file.source.path.absolute() if file.source.path else file.source.name).replace("\\", "/"))
    own = _UUID.match(path.name)
    slug = next((folder.parent.name for folder in path.parents if folder.name == "agent-transcripts"), "")
    lines: Spool[Entry] = Spool(file.scratch)
    directory = None
    for entry in entries:
        with file.record(entry.line):
            lines.append(entry)
            directory = directory or _directory_in(entry.value, slug)
    drafts = lists.drafts_of(lines.values(), file, _Converter(file, delegated=path.parent.name == "subagents"))
    yield Conversation(drafts, own and f"cursor-{own[0]}", bool(own), directory=directory or slug, redactor=Redactor())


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


class _Converter:
    def __init__(self, file: FileImport, *, delegated: bool) -> None:
        self._file = file
        self._delegated = delegated
        self._pairing = content.Calls()

    def __call__(self, line: Json) -> list[ParsedMessage]:
        file = self._file
        if "role" not in line and "type" in line:
            file.skip_unknown(f"line of type {kind_of(line)}", holds_text=holds_text(line))
            return []
        role, blocks = content.role_of(line.get("role")), blocks_of(line["message"]["content"])
        texts = [text_in(block) for block in blocks]
        own_words = self._typed if role == "user" else self._replied
        blocks = [block if text is None else own_words(text) for block, text in zip(blocks, texts, strict=True)]
        drafts = content.split_blocks(
            role, [each for each in blocks if kind_of(each) != "turn_ended"], file, self._pairing
        )
        file.skip("reasoning, or note written by the agent's program", not drafts)
        stamp = _TIME.search("".join(filter(None, texts)).partition("<user_query>")[0]) if role == "user" else None
        # As in "Wednesday, Sep 16, 2026, 3:37 PM (UTC-4)".
        time = stamp and file.times.parse_if_valid(stamp[1].replace("(", "").replace(")", ""))
        if stamp and not time:
            file.notice("its times are in a form that is not known, and were not used")
        for draft in drafts:
            draft.time = time
        if self._delegated:
            content.mark_delegated(drafts)
        return drafts

    def _typed(self, text: str) -> str:
        _, tagged, rest = text.partition("<user_query>")
        if tagged:
            return rest.rsplit("</user_query>", 1)[0].strip()
        return without_tagged(text, _TAGS) if _TAGS.match(text.lstrip()) else text

    def _replied(self, text: str) -> str:
        if not text.rstrip().endswith(_HIDDEN_REASONING):
            return text
        self._file.leave_out("reasoning")
        return text.rstrip().removesuffix(_HIDDEN_REASONING).rstrip()


FORMAT = Format("cursor", _claims, _read, may_be_silent=True)
