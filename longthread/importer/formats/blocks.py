"""Tells what kind a content block is, however its maker spells it."""

import re
from typing import Any

from longthread.importer.entries import Json, first_of, is_list, sample_of

MEDIA = ("image", "audio", "video", "file", "document")

_CALLS = {"tooluse", "servertooluse", "mcptooluse", "toolcall", "functioncall"}
_REASONING = re.compile("think|thought|reason|^analysis$|^summarytext$")
_PROSE_KEYS = {"text", "content", "parts", "message", "msg", "body", "value", "markdown"}
_PROSE_KEYS |= {"prompt", "question", "response", "reply", "answer", "completion", "output"}


def blocks_of(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [] if content is None else [content]


def kind_of(block: object) -> str:
    return str(block.get("type") or "") if isinstance(block, dict) else ""


def text_in(block: Any) -> str | None:
    """The text of a block that is plain text, and None for any other."""
    text = block.get("text") if isinstance(block, dict) and kind_of(block) in ("text", "") else block
    return text if isinstance(text, str) else None


def is_call(block: object) -> bool:
    return _plain(kind_of(block)) in _CALLS


def is_result(block: object) -> bool:
    return _plain(kind_of(block)).endswith(("toolresult", "toolcallresponse"))


def is_reasoning(record: Json) -> bool:
    """Of a block, or of a whole message."""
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
    if key in ("inlinedata", "filedata") or (key in MEDIA and isinstance(inner.get("source"), dict)):
        mime = str(first_of(inner, "mimeType", "mime_type") or key)
        return {"type": next((media for media in MEDIA if mime.startswith(media)), "file")}
    if key in _CALLS:
        return {**inner, "type": "tool_use", "id": call_id}
    if key == "executablecode":
        return {"type": "tool_use", "name": "code_execution", "input": inner.get("code")}
    if key in ("functionresponse", "toolresult", "toolcallresult", "codeexecutionresult"):
        result = first_of(inner, "response", "content", "output", "result")
        return {"type": "tool_result", "tool_use_id": call_id, "name": inner.get("name"), "output": result}
    return {"type": "reasoning"} if key in ("reasoning", "reasoningcontent") else None


def holds_text(value: object, key: str = "") -> bool:
    """Whether something that no reader knows seems to hold what somebody said, other than reasoning."""
    pending = [(key, value)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, str) and key.lower() in _PROSE_KEYS and value.strip():
            return True
        if is_list(value):
            pending += [(key, item) for item in sample_of(value)]
        elif isinstance(value, dict) and not is_reasoning(value):
            pending += [(name, item) for name, item in value.items() if not names_reasoning(name)]
    return False


def keys_of(record: Json) -> str:
    """For a report, which must not quote the values."""
    return ", ".join(key[:30] for key in list(record)[:8])
