"""Cuts English and Chinese text into sentences, and into chunks that are small enough to index and to quote."""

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


# UTF-8 bytes track tokens in English and Chinese alike, and are far cheaper to count: this is about 200 tokens.
CHUNK_BYTES = 1000

_BOUNDARIES = (
    re.compile(r"\n\s*\n|\n(?=```)"),
    SENTENCE_END,
    re.compile(r"[,;:]\s|[，、：]"),
    re.compile(r"\s"),
)


def chunk_spans(text: str) -> list[tuple[int, int]]:
    """Spans that tile the text exactly, each cut at the strongest boundary in its second half."""
    spans = []
    start = 0
    while start < len(text):
        reach = len(text[start : start + CHUNK_BYTES].encode()[:CHUNK_BYTES].decode(errors="ignore"))
        cuts = ([cut.end() for cut in each.finditer(text, start + reach // 2, start + reach)] for each in _BOUNDARIES)
        end = len(text) if start + reach >= len(text) else next(filter(None, cuts), [start + reach])[-1]
        spans.append((start, end))
        start = end
    return spans
