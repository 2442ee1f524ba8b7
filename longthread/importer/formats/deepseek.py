"""DeepSeek's data export: a tree like ChatGPT's, whose messages are lists of fragments."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from longthread.importer.entries import Json
from longthread.importer.formats import content
from longthread.importer.formats.lists import unless_empty
from longthread.importer.formats.trees import claims_mapping, nodes_of_mapping, visible_drafts
from longthread.importer.readers import Conversation, FileImport, Format, ParsedMessage, per_entry

_CITATION = re.compile(r"\[(?:citation|reference):\d{1,4}\]")


def _conversations(chat: Json, line: int, file: FileImport) -> Iterator[Conversation]:
    drafts = visible_drafts(nodes_of_mapping(chat, "inserted_at"), chat.get("current_node"), _drafts, line, file)
    yield file.conversation("deepseek", chat.get("id"), chat.get("inserted_at"), drafts, title=chat.get("title"))


def _drafts(message: Json, file: FileImport) -> list[ParsedMessage]:
    fragments = message["fragments"]
    if message.get("files"):
        fragments = [{"type": "FILE", "files": message["files"]}, *fragments]
    drafts: list[ParsedMessage] = []
    for asked, run in groupby(fragments, lambda fragment: content.kind_of(fragment) in ("REQUEST", "FILE")):
        blocks = [block for fragment in run for block in _blocks(fragment, file)]
        drafts += content.split_blocks("user" if asked else "assistant", blocks, file)
    return unless_empty(drafts, file, message, "fragments")


def _blocks(fragment: Json, file: FileImport) -> list[Any]:
    kind = content.kind_of(fragment)
    if kind == "REQUEST":
        return [fragment["content"]]
    if kind == "RESPONSE":
        return [_CITATION.sub("", fragment["content"])]
    if kind == "FILE":
        return content.file_names(fragment.get("files"), file)
    if kind in ("SEARCH", "TOOL_SEARCH"):
        found = [page.get(key) for page in fragment.get("results") or () for key in ("title", "url", "snippet")]
        return content.call_with_result(None, "search", fragment.get("queries"), found or None)
    if kind == "TEMPLATE_RESPONSE":
        file.leave_out("notice written by the app")
        return []
    return [fragment]


FORMAT = Format("deepseek", claims_mapping({"fragments"}, "inserted_at"), per_entry(_conversations))
