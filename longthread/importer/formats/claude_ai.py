"""Claude.ai's data export."""

import re
from collections.abc import Iterator
from typing import Any

from longthread.errors import InvalidInputError
from longthread.importer.entries import Json, entries_of, id_text, is_list, object_in, sample_of
from longthread.importer.formats import content
from longthread.importer.formats.content import blocks_of, kind_of
from longthread.importer.formats.lists import unless_empty
from longthread.importer.formats.trees import visible_keys
from longthread.importer.readers import Conversation, FileImport, Format, ParsedMessage, per_entry, with_origin

_ROOT = "00000000-0000-4000-8000-000000000000"
_NOTICE = re.compile(r"\n?```\nThis block is not supported[^\n`]{0,80}\n```\n?")


def _claims(value: Any) -> bool:
    if not isinstance(value, dict) or not is_list(messages := value.get("chat_messages")):
        return False
    return any(map(_is_message, sample_of(messages))) if messages else "uuid" in value


def _is_message(item: object) -> bool:
    return isinstance(item, dict) and "sender" in item and ("text" in item or "content" in item)


def _conversations(chat: Json, line: int, file: FileImport) -> Iterator[Conversation]:
    if not is_list(chat.get("chat_messages")):
        raise InvalidInputError('this conversation has no list of "chat_messages"')
    file.skip("empty conversation", not chat["chat_messages"])
    messages: list[Json] = []
    for entry in entries_of(chat["chat_messages"], line):
        with file.record(entry.line):
            messages.append(object_in(entry))
    drafts: list[ParsedMessage] = []
    for position, message in enumerate(_visible(messages, chat.get("current_leaf_message_uuid"), file), 1):
        with file.record(line, f"message {position}"):
            time = file.times.parse(message.get("created_at"), line)
            made = unless_empty(_drafts(message, file), file, message, ("text", "content"))
            drafts += with_origin(made, line, message.get("uuid"), time, position)
    own = id_text(chat.get("uuid"))
    started = file.times.parse_if_valid(chat.get("created_at"))
    yield Conversation(drafts, own and f"claude-{own}", unique=bool(own), title=chat.get("name"), time=started)


def _visible(messages: list[Json], current: object, file: FileImport) -> list[Json]:
    by_id = {own: message for message in messages if (own := id_text(message.get("uuid")))}
    links = [id_text(message.get("parent_message_uuid")) for message in by_id.values()]
    if len(by_id) < len(messages) or by_id.keys().isdisjoint(links):
        return messages
    # A chat begun before links were recorded has none on its first messages.
    before = [None, *by_id]
    parents = {
        own: None if link == _ROOT else link or prior for own, link, prior in zip(by_id, links, before, strict=False)
    }

    def age(own: str) -> float:
        time = file.times.parse_if_valid(by_id[own].get("created_at"))
        return time.timestamp() if time else 0

    return [by_id[own] for own in visible_keys(parents, by_id, age, current, file)]


def _drafts(message: Json, file: FileImport) -> list[ParsedMessage]:
    role = content.role_of(message.get("sender"))
    blocks = blocks_of(message.get("content"))
    kinds = {kind_of(block) for block in blocks}
    has_text = any(kind_of(block) in ("text", "voice_note") and block.get("text") for block in blocks)
    if not has_text and (flat := content.as_text(message.get("text"))):
        for block in blocks if "thinking" in kinds else ():
            flat = flat.replace(block.get("thinking") or "", "")
        blocks = [*blocks, {"type": "text", "text": flat}]
    blocks = [
        {**block, "text": _NOTICE.sub("\n", block.get("text") or "")} if kind_of(block) == "text" else block
        for block in blocks
    ]
    attached = [doc for doc in message.get("attachments") or () if doc.get("extracted_content")]
    drafts = content.split_blocks(role, blocks, file)
    if not drafts and not attached and (files := message.get("files") or message.get("attachments")):
        drafts = [content.text_message(role, "\n".join(f"[file: {doc.get('file_name')}]" for doc in files))]
    # A document is something the user showed, not something they said about themselves.
    for doc in attached:
        text = f"[file: {doc.get('file_name') or 'pasted text'}]\n{doc['extracted_content']}"
        drafts.append(content.text_message(role, text, machine_written=role == "user"))
    return drafts


FORMAT = Format("claude.ai", _claims, per_entry(_conversations))
