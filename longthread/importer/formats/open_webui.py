"""Open WebUI's export: a list of chats, one chat, or only the `chat` inside it."""

import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from longthread.errors import InvalidInputError
from longthread.importer.entries import Json, entries_of, first_of, id_text, object_in
from longthread.importer.formats import content, lists, openai
from longthread.importer.formats.trees import Node, visible_drafts
from longthread.importer.readers import Conversation, FileImport, Format, ParsedMessage, per_entry

_TOOL = re.compile(r'<details type="(tool_calls|code_interpreter)"((?:\s++\w++="[^"]*+")*+)\s*+>')
_ATTRIBUTE = re.compile(r'(\w++)="([^"]*+)"')


def _claims(value: Json) -> bool:
    chat = value["chat"] if isinstance(value.get("chat"), dict) else value
    if (tree := _tree_in(chat)) is None:
        return chat is not value and lists.holds(chat.get("messages"), openai.is_message)
    return any(isinstance(message, dict) and {"role", "parentId"} <= message.keys() for message in tree.values())


def _tree_in(chat: Any) -> Json | None:
    history = chat.get("history")
    tree = history.get("messages") if isinstance(history, dict) else None
    return tree if tree and isinstance(tree, dict) else None


def _conversations(record: Json, line: int, file: FileImport) -> Iterator[Conversation]:
    chat = record.get("chat", record)
    if tree := _tree_in(chat):
        nodes = {key: Node(id_text(each.get("parentId")), each.get("timestamp"), each) for key, each in tree.items()}
        current = chat["history"].get("currentId")
    elif isinstance(chat.get("messages"), list) or "history" in chat:
        nodes, current = {}, None
        for position, message in enumerate(map(object_in, entries_of(chat.get("messages"), line)), 1):
            key = id_text(message.get("id")) or f"at-{position}"
            nodes[key], current = Node(current, message.get("timestamp"), message), key
    else:
        raise InvalidInputError('this chat has neither a "history" nor "messages"')
    if owner := record.get("user_id"):
        file.scratch.first_time("owner", file.source.name, value=str(owner))
        if file.scratch.get("owner", file.source.name) != str(owner):
            file.notice("it holds the chats of several accounts, which were all imported for this user")
    drafts, title = visible_drafts(nodes, current, _drafts, line, file), record.get("title") or chat.get("title")
    started = record.get("created_at") or chat.get("timestamp")
    yield file.conversation("openwebui", record.get("id"), started, drafts, title=title)


def _drafts(message: Json, file: FileImport) -> list[ParsedMessage]:
    role, said = content.role_of(message.get("role")), message.get("content")
    if role == "assistant" and isinstance(message.get("output"), list) and message["output"]:
        drafts = [draft for item in message["output"] for draft in _from_item(item, file)]
    else:
        blocks = _with_calls(said) if role == "assistant" and isinstance(said, str) else content.blocks_of(said)
        drafts = content.split_blocks(role, [*blocks, *content.file_names(message.get("files"), file)], file)
    return lists.unless_empty(drafts, file, message, "content", "output", "error", "sources", "statusHistory")


def _from_item(item: Json, file: FileImport) -> list[ParsedMessage]:
    """Newer versions keep a reply as the items of OpenAI's Responses API."""
    if content.kind_of(item) == "message":
        return content.split_blocks("assistant", item["content"], file)
    if content.kind_of(item) == "open_webui:code_interpreter":
        item = {**item, "type": "code_interpreter_call"}
    return content.drafts_of_item(item, file)


def _with_calls(reply: str) -> list[Any]:
    """Older versions write each call into the reply, as the markup that shows it."""
    blocks: list[Any] = []
    start = at = 0
    while (end := reply.find("</details>", at)) >= 0:
        mark, at = _TOOL.search(reply, at, end), end + len("</details>")
        if mark:
            fields = {key: html.unescape(value) for key, value in _ATTRIBUTE.findall(mark[2])}
            body = reply[mark.end() : end].rpartition("</summary>")[2].strip()
            result = first_of(fields, "result", "output")
            if mark[1] == "code_interpreter":
                call = content.call_with_result(None, mark[1], body, result)
            else:
                arguments, result = _unquoted(fields.get("arguments")), _unquoted(result or html.unescape(body) or None)
                call = content.call_with_result(fields.get("id"), fields.get("name"), arguments, result)
            blocks += [reply[start : mark.start()].strip(), *call]
            start = at
    return [*blocks, reply[start:].strip() if start else reply]


def _unquoted(text: str | None) -> str | None:
    """An attribute holds JSON, so a text in it is in quotes."""
    with suppress(ValueError):
        if text and text.startswith('"'):
            return str(json.loads(text))
    return text


FORMAT = Format("open webui", _claims, per_entry(_conversations))
