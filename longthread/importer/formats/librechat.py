"""LibreChat's JSON export of a conversation: a list of messages, or with the recursive option a nest of them."""

import re
from collections.abc import Iterator
from typing import Any

from longthread.importer.entries import Json, entries_of, first_of, id_text, object_in
from longthread.importer.formats import content, lists
from longthread.importer.formats.trees import Node, visible_drafts
from longthread.importer.readers import Conversation, FileImport, Format, ParsedMessage, per_entry

_NO_PARENT = "00000000-0000-0000-0000-000000000000"
# Models write the marks either as characters or as their escapes.
_CITATION = re.compile(r"(?:\\ue20[0-6]|[\ue200-\ue206])(?:turn\d{1,4}[a-z]{1,12}\d{1,4})?")


def _claims(chat: Json) -> bool:
    return lists.holds(_roots(chat), lambda item: {"messageId", "isCreatedByUser"} <= item.keys())


def _roots(chat: Json) -> Any:
    return chat["messagesTree"] if isinstance(chat.get("messagesTree"), list) else chat.get("messages")


def _conversations(chat: Json, line: int, file: FileImport) -> Iterator[Conversation]:
    nodes: dict[str, Node] = {}
    previous: str | None = None
    for entry in entries_of(_roots(chat) or chat["messages"], line):
        with file.record(entry.line):
            pending: list[tuple[str | None, Json]] = [(previous, object_in(entry))]
            while pending:
                above, message = pending.pop()
                previous, parent = str(message["messageId"]), id_text(message.get("parentMessageId", above))
                nodes[previous] = Node(None if parent == _NO_PARENT else parent, message.get("createdAt"), message)
                pending += [(previous, child) for child in reversed(message.get("children") or ())]
    drafts = visible_drafts(nodes, None, _drafts, line, file)
    yield file.conversation("librechat", chat.get("conversationId"), None, drafts, title=chat.get("title"))


def _drafts(message: Json, file: FileImport) -> list[ParsedMessage]:
    if message.get("error"):
        file.skip("notice written by the app")
        return []
    role = "user" if message["isCreatedByUser"] else "assistant"
    # Where there are parts, the flat text repeats them.
    parts = [part for part in content.blocks_of(message.get("content")) if part]
    if not any(content.kind_of(part) == "text" for part in parts):
        parts.append(message.get("text"))
    blocks = [block for part in parts for block in _blocks(part, file)]
    drafts = content.split_blocks(role, [*blocks, *content.file_names(message.get("files"), file)], file)
    for draft in drafts:
        if draft.body["role"] == "assistant" and draft.body["content"]:
            draft.body["content"] = _CITATION.sub("", draft.body["content"])
    return lists.unless_empty(drafts, file, message, "text", "content", "children")


def _blocks(part: Any, file: FileImport) -> list[Any]:
    if content.kind_of(part) == "error":
        file.leave_out("notice written by the app")
        return []
    if content.kind_of(part) != "tool_call":
        return [part]
    call = part["tool_call"]
    # Assistants keep a call's fields under the name of its type.
    fields = inner if isinstance(inner := call.get(content.kind_of(call)), dict) else call
    arguments, result = first_of(fields, "args", "arguments", "input"), first_of(fields, "output", "outputs")
    return content.call_with_result(call.get("id"), fields.get("name") or content.kind_of(call), arguments, result)


FORMAT = Format("librechat", _claims, per_entry(_conversations))
