"""What a message keeps of a protocol other than chat completions, in whose shape all messages are stored.

A message or a content part holds it under that protocol's key, so no other protocol sends it on by mistake.
On a message that is `fields`, which the chat shape has no place for, and on an assistant's the `layout`: its blocks
in their order, less the text and the calls, which are in `content` and `tool_calls`.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from longthread.records.base import to_json

Body = dict[str, Any]

ANTHROPIC, RESPONSES = "x_anthropic", "x_responses"
PART_OF = "x_part_of"
"""The id of the message that this one was cut from, when a single message held several tool results."""
NATIVE_KEYS = (ANTHROPIC, RESPONSES, PART_OF)
REASONING = ("thinking", "redacted_thinking", "reasoning")

_MEDIA = ("image", "audio", "video", "screenshot")
_FILES = ("file", "input_file", "base64", "url")
_NOT_PROSE = ("type", "id", "role", "status", "format", "media_type", "fingerprint", "prompts", PART_OF)


def native_of(holder: Mapping[str, Any]) -> Body | None:
    """Return what a message or a part keeps of its protocol, whichever that is."""
    return next((holder[key] for key in (ANTHROPIC, RESPONSES) if isinstance(holder.get(key), dict)), None)


def is_thinking(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in ("thinking", "redacted_thinking")


def kept(holder: Mapping[str, Any], protocol: str, name: str) -> Any:
    """Return one entry of what is kept. A caller of `add` can have put anything there."""
    return native.get(name) if isinstance(native := holder.get(protocol), dict) else None


def layout_of(message: Mapping[str, Any], protocol: str) -> list[Body] | None:
    layout = kept(message, protocol, "layout")
    return layout if isinstance(layout, list) and all(isinstance(block, dict) for block in layout) else None


def fields_of(holder: Mapping[str, Any], protocol: str) -> Body:
    return fields if isinstance(fields := kept(holder, protocol, "fields"), dict) else {}


def without(fields: Mapping[str, Any], *names: str) -> Body:
    return {name: value for name, value in fields.items() if name not in names}


def parts_of(content: Any) -> list[Body]:
    return content if isinstance(content, list) else [] if content is None else [{"type": "text", "text": content}]


def image_url(part: Body) -> str | None:
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)}}:
            return url
    return None


def answer(texts: list[str], calls: list[Body]) -> Body:
    content = [{"type": "text", "text": text} for text in texts] if texts[1:] else next(iter(texts), None)
    return {"role": "assistant", "content": content, **({"tool_calls": calls} if calls else {})}


def prose(value: Any) -> Iterator[str | None]:
    """Yield the strings in a block that a model reads as text, with None for each image or file.

    Signatures, encrypted state and base64 are no text: they would swamp a token count and an index.
    """
    if isinstance(value, str):
        yield None if value.startswith("data:") and ";base64," in value[:100] else value
    elif isinstance(value, list):
        for each in value:
            yield from prose(each)
    elif isinstance(value, dict):
        kind = str(value.get("type"))
        if kind in _FILES or any(media in kind for media in _MEDIA):
            yield None
            return
        for key, each in value.items():
            sealed = "signature" in key.lower() or key.startswith("encrypted") or (key == "data" and kind != "text")
            if key == "tools":  # a model reads their schemas whole
                yield to_json(each)
            elif not (sealed or key in _NOT_PROSE or key.endswith("_id")):
                yield from prose(each)
