"""Claude.ai's data export."""

import re
from collections.abc import Iterator

from longthread.importer.entries import Json, entries_of, id_text, sample_of
from longthread.importer.formats import content, lists
from longthread.importer.formats.trees import Node, visible_keys
from longthread.importer.readers import Conversation, FileImport, Format, ParsedMessage, per_entry

_ROOT = "00000000-0000-4000-8000-000000000000"
_NOTICE = re.compile(r"\n?```\nThis block is not supported[^\n`]{0,80}\n```\n?")


def _claims(chat: Json) -> bool:
    if chat.get("chat_messages") == []:
        return "uuid" in chat
    return any("sender" in each and each.keys() & {"text", "content"} for each in sample_of(chat.get("chat_messages")))


def _conversations(chat: Json, line: int, file: FileImport) -> Iterator[Conversation]:
    file.skip("empty conversation", not chat["chat_messages"])
    visible = _visible(chat["chat_messages"], chat.get("current_leaf_message_uuid"), file)
    drafts = lists.drafts_of(entries_of(visible, line), file, lambda message: _drafts(message, file))
    yield file.conversation("claude", chat.get("uuid"), chat.get("created_at"), drafts, title=chat.get("name"))


def _visible(messages: list[Json], current: object, file: FileImport) -> list[Json]:
    by_id = {own: each for each in messages if isinstance(each, dict) and (own := id_text(each.get("uuid")))}
    nodes, before, linked = {}, None, False
    for own, message in by_id.items():
        # A chat begun before links were recorded has none on its first messages.
        link, message["id"] = id_text(message.get("parent_message_uuid")), own
        nodes[own] = Node(None if link == _ROOT else link or before, message.get("created_at"), message)
        before, linked = own, linked or link in by_id
    return [by_id[own] for own in visible_keys(nodes, current, file)] if linked else messages


def _drafts(message: Json, file: FileImport) -> list[ParsedMessage]:
    role = content.role_of(message.get("sender"))
    blocks = content.blocks_of(message.get("content"))
    kinds = {content.kind_of(block) for block in blocks}
    has_text = any(content.kind_of(block) in ("text", "voice_note") and block.get("text") for block in blocks)
    if not has_text and (flat := content.as_text(message.get("text"))):
        for block in blocks if "thinking" in kinds else ():
            flat = flat.replace(block.get("thinking") or "", "")
        blocks = [*blocks, {"type": "text", "text": flat}]
    blocks = [
        {**block, "text": _NOTICE.sub("\n", block.get("text") or "")} if content.kind_of(block) == "text" else block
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
    return lists.unless_empty(drafts, file, message, "text", "content")


FORMAT = Format("claude.ai", _claims, per_entry(_conversations))
