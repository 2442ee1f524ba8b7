"""Spans of a text, and the marks that take their place."""

import re
from collections.abc import Iterable, Mapping

Span = tuple[int, int]
LEFT_OUT = "[…]"

_ESCAPES = re.compile(r"(\\\\)|(?:\\u(?!00[0-7])[0-9a-fA-F]{4})+")


def replaced(text: str, marks: Mapping[Span, str]) -> str:
    """Put each mark in the place of its span. Spans that overlap or touch get the first one's mark, once."""
    pieces: list[str] = []
    position = -1
    for (start, end), mark in sorted(marks.items()):
        if start > position:
            pieces += text[max(position, 0) : start], mark
        position = max(position, end)
    return "".join(pieces) + text[max(position, 0) :]


def joined(spans: Iterable[Span]) -> list[Span]:
    """Put spans in order, and make one of those that overlap or touch."""
    whole: list[Span] = []
    for start, end in sorted(spans):
        if whole and start <= whole[-1][1]:
            whole[-1] = whole[-1][0], max(end, whole[-1][1])
        else:
            whole.append((start, end))
    return whole


def unescaped(text: str) -> str:
    """Return JSON with the characters beyond ASCII written as themselves."""

    def spelt(match: re.Match[str]) -> str:
        if match[0] == "\\\\":
            return match[0]
        return bytes.fromhex(match[0].replace("\\u", "")).decode("utf-16-be", "replace")

    return _ESCAPES.sub(spelt, text)
