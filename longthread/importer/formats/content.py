"""Turns the content blocks and Responses API items of any app into messages of plain text and calls.

An import knows a message again by its content, so what this makes of a given block must never change.
"""

import json
import re
import unicodedata
from contextlib import suppress
from typing import Any

from longthread.errors import InvalidInputError
from longthread.importer.entries import Json, first_of, id_text
from longthread.importer.readers import FileImport, ParsedMessage
from longthread.importer.redaction import reports_in
from longthread.records.base import to_json
from longthread.records.metadata import Flat, of_body

_MEDIA = ("image", "audio", "video", "file", "document")
_CALLS = {"tooluse", "servertooluse", "mcptooluse", "toolcall", "functioncall"}
_REASONING = re.compile("think|thought|reason|^analysis$|^summarytext$")
_PROSE_KEYS = {"text", "content", "parts", "message", "msg", "body", "value", "markdown"}
_PROSE_KEYS |= {"prompt", "question", "response", "reply", "answer", "completion", "output"}
_SPELLINGS = {
    "user": "user human me you customer prompter 用户 用戶 我 人类 客户 提问者 使用者",
    "assistant": "assistant ai bot chatbot model agent gpt chatgpt claude gemini bard bing copilot "
    "助手 助理 ai助手 智能助手 机器人 模型 客服",
    "system": "system 系统",
    "developer": "developer",
    "tool": "tool observation ipython 工具",
    "function": "function",
}
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings.split()}

_TEXT = {"text", "input_text", "output_text", "voice_note", "text-plain", "refusal", "audio_transcription"}


def blocks_of(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [] if content is None else [content]


def kind_of(block: object) -> str:
    return str(block.get("type") or "") if isinstance(block, dict) else ""


def text_in(block: Any) -> str | None:
    """Return the text of a block that is plain text, and None for any other."""
    text = block.get("text") if isinstance(block, dict) and kind_of(block) in ("text", "") else block
    return text if isinstance(text, str) else None


def is_call(block: object) -> bool:
    return _plain(kind_of(block)) in _CALLS


def is_result(block: object) -> bool:
    return _plain(kind_of(block)).endswith(("toolresult", "toolcallresponse"))


def is_reasoning(record: Json) -> bool:
    """Tell whether a block, or a whole message, holds a model's reasoning."""
    flagged = record.get("thought") is True or record.get("isThought") is True
    return flagged or names_reasoning(kind_of(record))


def names_reasoning(name: str) -> bool:
    return bool(_REASONING.search(_plain(name)))


def _plain(name: str) -> str:
    return name[:80].replace("_", "").replace("-", "").lower()


def typed(part: Any) -> Any:
    """Gemini, Bedrock and Haystack name a block by the key that holds it. This gives it Anthropic's shape."""
    if not isinstance(part, dict) or kind_of(part) or is_reasoning(part):
        return part
    if isinstance(first_of(part, "blob", "data"), str) and first_of(part, "mimeType", "mime_type"):
        return _keyed("inlinedata", part)
    for key, inner in part.items():
        if isinstance(inner, dict) and (block := _keyed(_plain(key), inner)):
            return block
    return part


def _keyed(key: str, inner: Json) -> Json | None:
    call_id = first_of(inner, "id", "toolUseId")
    if key in ("inlinedata", "filedata") or (key in _MEDIA and isinstance(inner.get("source"), dict)):
        mime = str(first_of(inner, "mimeType", "mime_type") or key)
        return {"type": next((media for media in _MEDIA if mime.startswith(media)), "file")}
    if key in _CALLS:
        return {**inner, "type": "tool_use", "id": call_id}
    if key == "executablecode":
        return {"type": "tool_use", "name": "code_execution", "input": inner.get("code")}
    if key in ("functionresponse", "toolresult", "toolcallresult", "codeexecutionresult"):
        result = first_of(inner, "response", "content", "output", "result")
        return {"type": "tool_result", "tool_use_id": call_id, "name": inner.get("name"), "output": result}
    return {"type": "reasoning"} if key in ("reasoning", "reasoningcontent") else None


def holds_text(value: object, key: str = "") -> bool:
    """Tell whether something that no reader knows seems to hold what somebody said, other than reasoning."""
    pending = [(key, value)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, str) and key.lower() in _PROSE_KEYS and value.strip():
            return True
        if isinstance(value, list):
            pending += [(key, item) for item in value[:20]]
        elif isinstance(value, dict) and not is_reasoning(value):
            pending += [(name, item) for name, item in value.items() if not names_reasoning(name)]
    return False


def keys_of(record: Json) -> str:
    """List the keys for a report, which must not quote the values."""
    return ", ".join(key[:30] for key in list(record)[:8])


def known_role(spelling: object) -> str | None:
    return _ROLES.get(unicodedata.normalize("NFKC", str(spelling)[:100]).casefold().strip(" \t\n.:\u200b\ufeff"))


def role_of(spelling: object) -> str:
    if role := known_role(spelling):
        return role
    if spelling is None:
        raise InvalidInputError('this message has no "role"')
    raise InvalidInputError(f"unknown role {str(spelling)[:40]!r}; use system, developer, user, assistant or tool")


def text_message(role: str, text: str, name: object = None, *, machine_written: bool = False) -> ParsedMessage:
    speaker = {"name": str(name)} if name else {}
    return ParsedMessage({"role": role, "content": text, **speaker}, machine_written=machine_written)


def tool_call(call_id: object, name: object, arguments: object) -> Json:
    function = {"name": str(name or "tool"), "arguments": as_text({} if arguments is None else arguments)}
    return {"id": id_text(call_id) or "call", "type": "function", "function": function}


def call_message(calls: list[Json], text: str = "") -> ParsedMessage:
    return ParsedMessage({"role": "assistant", "content": text or None, "tool_calls": calls})


def tool_result(call_id: object, text: str, name: object = None) -> ParsedMessage:
    draft = text_message("tool", text, name)
    if paired := id_text(call_id):
        draft.body["tool_call_id"] = paired
    return draft


def recap_message(text: str) -> ParsedMessage:
    return text_message("assistant", text, "summary", machine_written=True)


def with_reports(blocks: list[Any]) -> tuple[list[ParsedMessage], list[Any]]:
    """Take out of a prompt's blocks what subagents and teammates said, which is never the user's."""
    parted = [([], block) if (text := text_in(block)) is None else reports_in(text) for block in blocks]
    reports = ((name, said.strip()) for found, _ in parted for name, said in found if said.strip())
    drafts = [text_message("assistant", said, name, machine_written=True) for name, said in reports]
    return drafts, [rest for _, rest in parted]


def of_agent(drafts: list[ParsedMessage], file: FileImport, *, delegated: object = False) -> list[ParsedMessage]:
    """Finish the messages of one line of a coding agent. In a subagent's session, the user is the parent agent."""
    for draft in drafts:
        if delegated and draft.body["role"] == "user":
            draft.body["name"], draft.machine_written = "parent_agent", True
    file.skip("reasoning, or note written by the agent's program", not drafts)
    return drafts


def file_names(attachments: Any, file: FileImport) -> list[str]:
    """Return what stands in a message for the files that came with it."""
    names = []
    for each in blocks_of(attachments):
        name = first_of(each, "filename", "file_name", "name")
        is_image = str(first_of(each, "mime", "content_type", "type")).startswith("image")
        names.append("[image]" if is_image else f"[file: {name}]" if isinstance(name, str) else "[file]")
    file.leave_out("image, audio or file data", len(names))
    return names


def metadata_in(given: Json, file: FileImport) -> Flat:
    """Return the entries that can be filtered by."""
    present = {key: value for key, value in given.items() if value is not None}
    kept, _ = of_body({"metadata": present})
    file.leave_out("metadata beyond the limits", len(present) - len(kept))
    return kept


def as_text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else to_json(value)


def flatten(content: Any, file: FileImport) -> str:
    """Return what a string, a block or a list of blocks says. Media become placeholders."""
    return "\n".join(text for block in blocks_of(content) if (text := _block_text(block, file)))


def output(content: Any, file: FileImport) -> str:
    """Return what a tool gave back. Unlike speech, that may be plain data, which is kept as JSON."""
    texts = (as_text(block) if _is_data(block) else _block_text(block, file) for block in blocks_of(content))
    return "\n".join(filter(None, texts))


def _is_data(block: Any) -> bool:
    if not isinstance(block, dict):
        return True
    return not kind_of(block) and kind_of(typed(block)) not in _MEDIA and not isinstance(block.get("text"), str)


def _block_text(block: Any, file: FileImport) -> str:
    if not isinstance(block := typed(block), dict):
        return flatten(block, file) if isinstance(block, list) else as_text(block)
    kind = kind_of(block)
    if is_reasoning(block):
        file.leave_out("reasoning")
        return ""
    text = block.get("text", block.get("refusal"))
    if kind in _TEXT and not isinstance(text, str):
        text = text.get("value") if isinstance(text, dict) else first_of(block, "content", "value")
    if isinstance(text, str):
        file.leave_out(f"all but the text of a block of type {kind}", bool(kind) and kind not in _TEXT)
        title = block.get("title") if kind not in _TEXT else None
        return f"{title}\n{text}" if isinstance(title, str) and title else text
    if kind == "document" and kind_of(block.get("source")) in ("text", "content"):
        return flatten(first_of(block["source"], "data", "content"), file)
    keys = ("title", "url", "source", "content", "stdout", "stderr", "error_code")
    if kind.endswith(("_result", "_error")) and not block.keys().isdisjoint(keys):
        return "\n".join(text for key in keys if (text := flatten(block.get(key), file)))
    if media := next((media for media in _MEDIA if media in kind), None):
        file.leave_out("image, audio or file data")
        return f"[{media}]"
    if kind not in _TEXT or text is not None:
        file.leave_out(f"block of type {kind}" if kind else f"block with the keys {keys_of(block)}")
        file.puzzled = True
    return ""


class Calls:
    """Pairs calls and results in a file that gives them no ids: by the tool's name, and else by their order."""

    def __init__(self) -> None:
        self.blocks_seen = 0
        self._unanswered: list[Json] = []

    def made(self, calls: list[Json]) -> None:
        self._unanswered = calls.copy()

    def answered(self, call_id: object, name: object) -> object:
        waiting = [call for call in self._unanswered if call["id"] == (call_id or call["id"])]
        if call := next((call for call in waiting if call["function"]["name"] == name), waiting and waiting[0]):
            self._unanswered.remove(call)
            return call["id"]
        return call_id


def split_blocks(role: str, content: Any, file: FileImport, pairing: Calls | None = None) -> list[ParsedMessage]:
    """Return one message for each tool result, and one for each stretch of text and calls between them."""
    drafts: list[ParsedMessage] = []
    texts: list[str] = []
    calls: list[Json] = []
    pairing = pairing or Calls()

    def close() -> None:
        text = "\n".join(texts)
        if calls:
            drafts.append(call_message(calls.copy(), text))
            pairing.made(calls)
        elif text.strip():
            drafts.append(text_message(role, text))
        texts.clear()
        calls.clear()

    for block in map(typed, blocks_of(content)):
        if is_call(block):
            call_id = first_of(block, "call_id", "toolCallId", "id") or f"call-{pairing.blocks_seen}"
            arguments = first_of(block, "input", "args", "arguments")
            calls.append(tool_call(call_id, first_of(block, "name", "toolName", "tool_name"), arguments))
        elif is_result(block):
            if role == "assistant":
                close()
            name = first_of(block, "name", "toolName")
            call_id = pairing.answered(first_of(block, "tool_use_id", "toolCallId"), name)
            drafts.append(tool_result(call_id, _result_text(block, file), name))
        elif text := _block_text(block, file):
            texts.append(text)
        pairing.blocks_seen += 1
    close()
    return drafts


def _result_text(block: Json, file: FileImport) -> str:
    if "content" in block:
        return output(block["content"], file)
    result = first_of(block, "output", "result", "response")
    if not isinstance(result, dict):
        return output(result, file)
    # Most tools' answers are wrapped in an object with one field.
    fields = result.keys() - {"type"}
    if len(fields) == 1 and (key := fields.pop()) in ("output", "result", "content", "value"):
        result = result[key]
    return output(result, file) if isinstance(result, list) else as_text(result)


def call_with_result(call_id: object, name: object, arguments: object, result: object) -> list[Json]:
    """Return the blocks for an app that keeps a call and its result, if it has one yet, in one record."""
    call = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
    answer = {"type": "tool_result", "tool_use_id": call_id, "name": name, "output": result}
    return [call] if result is None else [call, answer]


def drafts_of_item(item: Json, file: FileImport) -> list[ParsedMessage]:
    kind, call_id = kind_of(item), first_of(item, "call_id", "id")
    if kind.endswith("_call_output"):
        return [tool_result(call_id, _item_output(item.get("output"), file))]
    if kind.endswith("_call"):
        name = item.get("name") or kind.removesuffix("_call")
        arguments = first_of(item, "arguments", "input", "action", "operation", "code", "queries")
        drafts = [call_message([tool_call(call_id, name, arguments)])]
        # A tool that OpenAI runs itself has its result in the call.
        if result := first_of(item, "output", "outputs", "results", "error"):
            drafts.append(tool_result(call_id, _item_output(result, file)))
        return drafts
    if is_reasoning(item):
        file.skip("reasoning")
    else:
        file.skip(f"item of type {kind}", holds_text=holds_text(item))
    return []


def _item_output(given: Any, file: FileImport) -> str:
    """Shell output comes as an object, or as the JSON text of one, in which line breaks and escape codes hide."""
    if isinstance(given, str) and given.startswith('{"output":'):
        with suppress(ValueError):
            given = json.loads(given)
    if isinstance(given, dict) and "type" not in given:
        given = next((given[key] for key in ("output", "content", "body") if key in given), given)
    return output([part.get("logs") if kind_of(part) == "logs" else part for part in blocks_of(given)], file)
