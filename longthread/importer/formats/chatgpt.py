"""ChatGPT's data export, in the older full shape and the newer slim one."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from longthread.errors import InvalidInputError
from longthread.importer.entries import Json, first_of, id_text
from longthread.importer.formats import content
from longthread.importer.formats.trees import claims_mapping, nodes_of_mapping, visible_drafts
from longthread.importer.readers import Conversation, FileImport, Format, ParsedMessage, fingerprint, per_entry

_SPAN = re.compile("( ?)\ue200([^\ue200\ue201]*)\ue201")
_CITATION = re.compile("【[^【】†]{0,100}†[^【】]{0,500}】|[\ue200-\ue206]")
_NOT_SPEECH = {"thoughts": "reasoning", "reasoning_recap": "reasoning", "model_editable_context": "hidden message"}
_FETCHED = {"tether_quote", "tether_browsing_display", "sonic_webpage"}
_RESULTS = _FETCHED | {"execution_output", "system_error", "computer_output"}


def _conversations(chat: Json, line: int, file: FileImport) -> Iterator[Conversation]:
    if chat.get("is_do_not_remember") and not file.options.include_do_not_remember:
        file.skip('conversation marked "do not remember"')
        return
    nodes, thread = nodes_of_mapping(chat, "create_time"), _Thread()
    for key, node in nodes.items():
        if isinstance(node.message, dict):
            node.message["id"] = id_text(node.message.get("id")) or key
    drafts = list(visible_drafts(nodes, chat.get("current_node"), thread.convert, line, file))
    started = file.times.parse_if_valid(first_of(chat, "create_time", "update_time"))
    own = id_text(first_of(chat, "conversation_id", "id"))
    name = f"chatgpt-{own or fingerprint(chat.get('create_time'), [draft.id for draft in drafts[:1]])}"
    yield Conversation(drafts, name, unique=bool(own), title=chat.get("title"), time=started)
    if thread.instructions:  # These come second, since the first conversation takes the abandoned messages.
        name = "chatgpt-custom-instructions"
        yield Conversation(thread.instructions, name, unique=True, title="Custom instructions", time=started)


class _Thread:
    def __init__(self) -> None:
        self._unanswered: str | None = None
        self.instructions: list[ParsedMessage] = []

    def convert(self, message: Json, file: FileImport) -> list[ParsedMessage]:
        if "content" not in message:
            raise InvalidInputError(f'this message has no "content" (its keys: {content.keys_of(message)})')
        body, metadata = message.get("content") or {}, message.get("metadata") or {}
        kind = body.get("content_type")
        if kind == "user_editable_context":
            text = content.flatten([body.get("user_profile"), body.get("user_instructions")], file)
            if text.strip() and file.scratch.first_time("instructions", fingerprint(text)):
                time = file.times.parse(message.get("create_time"))
                self.instructions.append(replace(content.text_message("user", text), id=fingerprint(text), time=time))
            else:
                file.skip("repeated custom instructions")
        elif kind in _NOT_SPEECH or metadata.get("is_visually_hidden_from_conversation"):
            file.skip(_NOT_SPEECH.get(str(kind), "hidden message"))
        elif not (text := _CITATION.sub("", _SPAN.sub(_shown, _text(body, file))) or _attached(metadata)).strip():
            known = kind in _RESULTS or kind in ("text", "multimodal_text", "code", None)
            file.skip("empty message" if known else f"content of type {kind}")
        else:
            return [replace(self._draft(message, kind, text), id=message["id"])]
        return []

    def _draft(self, message: Json, kind: object, text: str) -> ParsedMessage:
        author = message.get("author") or {}
        role = content.role_of(author.get("role"))
        recipient = message.get("recipient") or "all"
        if role == "assistant" and recipient != "all":
            self._unanswered = f"call-{fingerprint(message['id'])}"
            return content.call_message([content.tool_call(self._unanswered, recipient, text)])
        call_id, self._unanswered = self._unanswered, None
        if role == "tool" or kind in _RESULTS:
            return content.tool_result(call_id, text, author.get("name"))
        return content.text_message(role, text)


def _text(body: Json, file: FileImport) -> str:
    if body.get("parts") is not None:
        return content.flatten([_as_block(part) for part in content.blocks_of(body["parts"])], file)
    keys = ("title", "url", "text", "result", "summary") if body.get("content_type") in _FETCHED else ("text",)
    return content.flatten([body.get(key) for key in keys], file)


def _as_block(part: object) -> object:
    return {"type": part.get("content_type") or "unknown", "text": part.get("text")} if isinstance(part, dict) else part


def _attached(metadata: Json) -> str:
    return "\n".join(f"[file: {doc.get('name')}]" for doc in metadata.get("attachments") or ())


def _shown(span: re.Match[str]) -> str:
    """Most spans are citations or widgets. Entities and links stand for words of the sentence, which are kept."""
    kind, _, rest = span[2].partition("\ue202")
    words = rest.partition("\ue202")[0]
    if kind in ("entity", "product_entity") and words.startswith("["):
        with suppress(ValueError, LookupError, RecursionError):
            words = str(json.loads(words)[1])
    return span[1] + words if kind in ("entity", "product_entity", "url", "link_title", "video") else ""


FORMAT = Format("chatgpt", claims_mapping({"author", "content"}, "current_node"), per_entry(_conversations))
