"""Turns the content blocks of OpenAI, Anthropic and the frameworks built on them into messages."""

import unicodedata
from typing import Any

from longthread.errors import InvalidInputError
from longthread.importer.entries import Json, first_of, id_text
from longthread.importer.readers import Draft, FileImport
from longthread.records.base import to_json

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

_TEXT = {"text", "input_text", "output_text", "voice_note", "text-plain"}
_REASONING = {"thinking", "redacted_thinking", "reasoning", "reasoning_content"}
_CALLS = {"tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "function_call"}
_MEDIA = ("image", "audio", "video", "file", "document")


def known_role(spelling: object) -> str | None:
    return _ROLES.get(unicodedata.normalize("NFKC", str(spelling)[:100]).casefold().strip(" \t\n.:\u200b\ufeff"))


def role_of(spelling: object) -> str:
    if role := known_role(spelling):
        return role
    if spelling is None:
        raise InvalidInputError('this message has no "role"')
    raise InvalidInputError(f"unknown role {str(spelling)[:40]!r}; use system, developer, user, assistant or tool")


def text_message(role: str, text: str, name: object = None, *, machine_written: bool = False) -> Draft:
    speaker = {"name": str(name)} if name else {}
    return Draft({"role": role, "content": text, **speaker}, machine_written=machine_written)


def tool_call(call_id: object, name: object, arguments: object) -> Json:
    function = {"name": str(name or "tool"), "arguments": as_text({} if arguments is None else arguments)}
    return {"id": id_text(call_id) or "call", "type": "function", "function": function}


def call_message(calls: list[Json], text: str = "") -> Draft:
    return Draft({"role": "assistant", "content": text or None, "tool_calls": calls})


def tool_result(call_id: object, text: str, name: object = None) -> Draft:
    draft = text_message("tool", text, name)
    if paired := id_text(call_id):
        draft.body["tool_call_id"] = paired
    return draft


def as_text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else to_json(value)


def blocks_of(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [] if content is None else [content]


def kind_of(block: object) -> str:
    return str(block.get("type", "")) if isinstance(block, dict) else ""


def flatten(content: Any, file: FileImport) -> str:
    """The text of a string, a block or a list of blocks. Media become placeholders."""
    return "\n".join(text for block in blocks_of(content) if (text := _block_text(block, file)))


def _block_text(block: Any, file: FileImport) -> str:
    if not isinstance(block, dict):
        return as_text(block)
    kind = kind_of(block)
    if kind in _REASONING:
        file.leave_out("reasoning")
        return ""
    if isinstance(text := block.get("text", block.get("refusal")), str):
        title = block.get("title") if kind not in _TEXT else None
        return f"{title}\n{text}" if title else text
    if kind == "document" and kind_of(block.get("source")) in ("text", "content"):
        return flatten(first_of(block["source"], "data", "content"), file)
    if kind.endswith(("_result", "_error")):
        keys = ("title", "url", "source", "content", "stdout", "stderr", "error_code")
        return "\n".join(text for key in keys if (text := flatten(block.get(key), file)))
    if media := next((media for media in _MEDIA if media in kind), None):
        file.leave_out("image, audio or file data")
        return f"[{media}]"
    if not kind:
        return as_text(block)
    file.leave_out(f"block of type {kind}")
    return ""


def split_blocks(role: str, content: Any, file: FileImport) -> list[Draft]:
    """One message for each tool result, and one for each stretch of text and calls between them."""
    drafts: list[Draft] = []
    texts: list[str] = []
    calls: list[Json] = []
    unanswered: list[str] = []

    def close() -> None:
        text = "\n".join(texts)
        if calls or text.strip():
            drafts.append(call_message(calls.copy(), text) if calls else text_message(role, text))
        texts.clear()
        calls.clear()

    for number, block in enumerate(blocks_of(content)):
        kind = kind_of(block)
        if kind in _CALLS:
            call_id = first_of(block, "call_id", "id") or f"call-{number}"
            calls.append(tool_call(call_id, block.get("name"), first_of(block, "input", "args", "arguments")))
            unanswered.append(calls[-1]["id"])
        elif kind.endswith("tool_result"):
            if role == "assistant":
                close()
            call_id = block.get("tool_use_id") or (unanswered.pop(0) if unanswered else None)
            drafts.append(tool_result(call_id, flatten(block.get("content"), file), block.get("name")))
        elif text := _block_text(block, file):
            texts.append(text)
    close()
    return drafts
