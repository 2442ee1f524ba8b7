"""Keeps terminal escape codes, encoded files, reasoning and a program's tagged notes out of imported text."""

import re
from typing import Any

from longthread.importer.entries import Json
from longthread.importer.readers import FileImport
from longthread.language.reasoning import without_reasoning

_ESCAPES = re.compile(
    r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|[()][0-9A-B]|[78=>])?"
)
_DATA_URL = re.compile(r"data:[\w.+/-]{1,80};base64,[A-Za-z0-9+/]{64,}={0,2}")
_BARE = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{1024,}={0,2}")
_PLACEHOLDER = "[base64 data]"


def clean_body(body: Json, file: FileImport) -> Json:
    return body | {key: _clean(body[key], file) for key in ("content", "tool_calls", "function_call") if key in body}


def answer_of(body: Json) -> Json:
    """Return a reply without the reasoning that is marked up in its text."""
    said = body.get("content")
    if body["role"] != "assistant" or not said:
        return body
    if isinstance(said, str):
        answer: Any = without_reasoning(said)
    else:
        parts = ({**part, "text": without_reasoning(part["text"])} if "text" in part else part for part in said)
        answer = [new for new, old in zip(parts, said, strict=True) if new == old or new["text"]]
    return body if answer == said else {**body, "content": answer or None}


def _clean(value: Any, file: FileImport) -> Any:
    if isinstance(value, list):
        return [_clean(item, file) for item in value]
    if isinstance(value, dict):
        return {key: _clean(item, file) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    plain = _ESCAPES.sub("", value)
    file.leave_out("terminal escape codes", plain != value)
    cleaned = _BARE.sub(_unless_text, _DATA_URL.sub(_PLACEHOLDER, plain))
    file.leave_out("base64 data", cleaned != plain)
    return cleaned


def _unless_text(match: re.Match[str]) -> str:
    # A gene sequence or the digits of pi use few of the 64 characters.
    return _PLACEHOLDER if len(set(match[0])) > 40 else match[0]


def without_tagged(text: str, opening: re.Pattern[str]) -> str:
    """Return the text without each <tag>...</tag> that `opening` finds. Its first group is the tag's name."""
    kept, at = [], 0
    unclosed: set[str] = set()
    for match in opening.finditer(text):
        if match.start() < at or match[1] in unclosed or len(unclosed) > 20:
            continue
        end = text.find(f"</{match[1]}>", match.end())
        if end < 0:
            unclosed.add(match[1])
        else:
            kept.append(text[at : match.start()])
            at = end + len(match[1]) + 3
    return "".join([*kept, text[at:]]).strip() if at else text
