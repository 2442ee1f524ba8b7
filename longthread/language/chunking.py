"""Cut a message into spans small enough to index and to quote."""

import re

from longthread.language.sentences import SENTENCE_END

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
        end = len(text) if start + reach >= len(text) else _cut(text, start + reach // 2, start + reach)
        spans.append((start, end))
        start = end
    return spans


def _cut(text: str, earliest: int, latest: int) -> int:
    for boundary in _BOUNDARIES:
        if ends := [match.end() for match in boundary.finditer(text, earliest, latest)]:
            return ends[-1]
    return latest
