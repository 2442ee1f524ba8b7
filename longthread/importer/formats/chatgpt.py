"""ChatGPT's data export, in the older full shape and the newer slim one."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from longthread.errors import InvalidInputError
from longthread.importer.entries import Json, first_of, id_text
from longthread.importer.formats import content
from longthread.importer.formats.content import blocks_of, keys_of
from longthread.importer.formats.trees import claims_mapping, visible_keys
from longthread.importer.readers import (
    Conversation,
    FileImport,
    Format,
    ParsedMessage,
    fingerprint,
    per_entry,
    with_origin,
)

_SPAN = re.compile("( ?)\ue200([^\ue200\ue201]*)\ue201")
_CITATION = re.compile("【[^【】†]{0,100}†[^【】]{0,500}】|[\ue200-\ue206]")
_NOT_SPEECH = {"thoughts": "reasoning", "reasoning_recap": "reasoning", "model_editable_context": "hidden message"}
_FETCHED = {"tether_quote", "tether_browsing_display", "sonic_webpage"}
_RESULTS = _FETCHED | {"execution_output", "system_error", "computer_output"}


def _claims(value: Any) -> bool:
    return claims_mapping(value, lambda message: {"author", "content"} <= message.keys(), "current_node")


def _conversations(chat: Json, line: int, file: FileImport) -> Iterator[Conversation]:
    if not isinstance(chat.get("mapping"), dict):
        raise InvalidInputError('this conversation has no "mapping" of messages')
    if chat.get("is_do_not_remember") and not file.options.include_do_not_remember:
        file.skip('conversation marked "do not remember"')
        return
    nodes = {key: node for key, node in chat["mapping"].items() if isinstance(node, dict)}
    messages = {key: node["message"] for key, node in nodes.items() if node.get("message") is not None}
    parents = {key: id_text(node.get("parent")) for key, node in nodes.items()}

    def age(key: str) -> float:
        times = (_created(messages.get(node or "")) for node in (key, parents[key]))
        return next((time for time in times if time), 0)

    path = visible_keys(parents, messages, age, chat.get("current_node"), file)
    started = file.times.parse_if_valid(first_of(chat, "create_time", "update_time"))
    thread = _Thread(file)
    for key in path:
        with file.record(line, f"message {key[:40]}"):
            thread.add(key, messages[key], line)
    if thread.instructions:
        name = "chatgpt-custom-instructions"
        yield Conversation(thread.instructions, name, unique=True, title="Custom instructions", time=started)
    own = id_text(first_of(chat, "conversation_id", "id"))
    name = f"chatgpt-{own or fingerprint(chat.get('create_time'), [draft.id for draft in thread.drafts[:1]])}"
    yield Conversation(thread.drafts, name, unique=bool(own), title=chat.get("title"), time=started)


def _created(message: object) -> float:
    time = message.get("create_time") if isinstance(message, dict) else None
    return time if isinstance(time, int | float) else 0


class _Thread:
    def __init__(self, file: FileImport) -> None:
        self._file = file
        self._unanswered: str | None = None
        self.drafts: list[ParsedMessage] = []
        self.instructions: list[ParsedMessage] = []

    def add(self, key: str, message: Json, line: int) -> None:
        file = self._file
        if "content" not in message:
            raise InvalidInputError(f'this message has no "content" (its keys: {keys_of(message)})')
        body, metadata = message.get("content") or {}, message.get("metadata") or {}
        kind, own_id = body.get("content_type"), id_text(message.get("id")) or key
        time = file.times.parse(message.get("create_time"), line)
        if kind == "user_editable_context":
            text = content.flatten([body.get("user_profile"), body.get("user_instructions")], file)
            if text.strip() and file.scratch.first_time("instructions", fingerprint(text)):
                self.instructions += with_origin([content.text_message("user", text)], line, fingerprint(text), time)
            else:
                file.skip("repeated custom instructions")
        elif kind in _NOT_SPEECH or metadata.get("is_visually_hidden_from_conversation"):
            file.skip(_NOT_SPEECH.get(str(kind), "hidden message"))
        elif not (text := without_citations(self._text(body)) or _attached(metadata)).strip():
            known = kind in _RESULTS or kind in ("text", "multimodal_text", "code", None)
            file.skip("empty message" if known else f"content of type {kind}")
        else:
            self.drafts += with_origin([self._draft(message, own_id, kind, text)], line, own_id, time)

    def _draft(self, message: Json, own_id: str, kind: object, text: str) -> ParsedMessage:
        author = message.get("author") or {}
        role = content.role_of(author.get("role"))
        recipient = message.get("recipient") or "all"
        if role == "assistant" and recipient != "all":
            self._unanswered = f"call-{fingerprint(own_id)}"
            return content.call_message([content.tool_call(self._unanswered, recipient, text)])
        call_id, self._unanswered = self._unanswered, None
        if role == "tool" or kind in _RESULTS:
            return content.tool_result(call_id, text, author.get("name"))
        return content.text_message(role, text)

    def _text(self, body: Json) -> str:
        if body.get("parts") is not None:
            parts = (_as_block(part) for part in blocks_of(body["parts"]))
            return content.flatten(list(parts), self._file)
        keys = ("title", "url", "text", "result", "summary") if body.get("content_type") in _FETCHED else ("text",)
        return content.flatten([body.get(key) for key in keys], self._file)


def _as_block(part: object) -> object:
    return {"type": part.get("content_type") or "unknown", "text": part.get("text")} if isinstance(part, dict) else part


def _attached(metadata: Json) -> str:
    return "\n".join(f"[file: {doc.get('name')}]" for doc in metadata.get("attachments") or ())


def without_citations(text: str) -> str:
    if not any(mark in text for mark in "†\ue200\ue201\ue202\ue203\ue204\ue205\ue206"):
        return text
    return _CITATION.sub("", _SPAN.sub(_shown, text))


def _shown(span: re.Match[str]) -> str:
    """Most spans are citations or widgets. Entities and links stand for words of the sentence, which are kept."""
    kind, _, rest = span[2].partition("\ue202")
    words = rest.partition("\ue202")[0]
    if kind in ("entity", "product_entity") and words.startswith("["):
        with suppress(ValueError, LookupError, RecursionError):
            words = str(json.loads(words)[1])
    return span[1] + words if kind in ("entity", "product_entity", "url", "link_title", "video") else ""


FORMAT = Format("chatgpt", _claims, per_entry(_conversations))
