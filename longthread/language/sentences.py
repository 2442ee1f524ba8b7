"""Sentence boundaries in English and Chinese."""

import re
from collections.abc import Iterator

_ABBREVIATIONS = ("Mr", "Mrs", "Ms", "Dr", "Prof", "St", "vs", "e.g", "i.e", "No", "approx")
_NOT_AFTER_ABBREVIATION = "".join(rf"(?<!\b{re.escape(short)}\.)" for short in _ABBREVIATIONS)

SENTENCE_END = re.compile(
    rf"""[.!?]{_NOT_AFTER_ABBREVIATION}(?<!\b[A-Z]\.)["'”’)\]]{{0,3}}\s+ | [。！？；]+["”’）」]{{0,3}}\s* | \n\s*""",
    re.VERBOSE,
)
_CODE_FENCE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)


def sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """The (start, end) of each sentence or line, without the white space around it."""
    start = 0
    for end in [*(match.end() for match in SENTENCE_END.finditer(text)), len(text)]:
        piece = text[start:end]
        if stripped := piece.strip():
            first = start + len(piece) - len(piece.lstrip())
            yield first, first + len(stripped)
        start = end


def sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in sentence_spans(text)]


def without_code(text: str) -> str:
    """The text with each fenced code block replaced by a line break."""
    return _CODE_FENCE.sub("\n", text)
