"""Where a text has the words of a query, as keyword search sees them."""

import re
from collections.abc import Iterable, Mapping, Set

from longthread.language.terms import content_words, term_spans
from longthread.language.word_lists import STOP_CHARACTERS

Span = tuple[int, int]
LEFT_OUT = "[…]"

_ESCAPES = re.compile(r"\\\\|(?:\\u(?!00[0-7])[0-9a-fA-F]{4})+")


class Wording:
    """A query's content words. Chinese has no spaces, so there a word is a run of characters that match in pairs."""

    def __init__(self, query: str) -> None:
        self._text = " ".join(dict.fromkeys(content_words(query)))
        spans = list(term_spans(self._text))
        # A pair that runs into a particle counts only where its other character has no better partner.
        clean = {at for a, b, _ in spans if b - a > 1 and self._is_clean(a, b) for at in range(a, b)}
        spans = [(a, b, found) for a, b, found in spans if self._is_clean(a, b) or clean.isdisjoint(range(a, b))]
        paired = {at for start, end, _ in spans if end - start > 1 for at in range(start, end)}
        self._terms = {(a, b): found[0] for a, b, found in spans if b - a > 1 or a not in paired}
        self.terms = frozenset(self._terms.values())

    def _is_clean(self, start: int, end: int) -> bool:
        return STOP_CHARACTERS.isdisjoint(self._text[start:end])

    def marks(self, text: str) -> list[Span]:
        return _joined((start, end) for start, end, found in term_spans(text) if not self.terms.isdisjoint(found))

    def terms_in(self, text: str) -> set[str]:
        return {term for _, _, found in term_spans(text) for term in found if term in self.terms}

    def lacking(self, present: Set[str]) -> list[str]:
        """The words that are not among these terms, as the query spells them."""
        covered = {at for span, term in self._terms.items() if term in present for at in range(*span)}
        rest = {at for span in self._terms for at in range(*span)} - covered
        return [self._text[start:end] for start, end in _joined((at, at + 1) for at in rest)]


def replaced(text: str, marks: Mapping[Span, str]) -> str:
    """Put each mark in the place of its span. Spans that overlap or touch get the first one's mark, once."""
    pieces: list[str] = []
    position = -1
    for (start, end), mark in sorted(marks.items()):
        if start > position:
            pieces += text[max(position, 0) : start], mark
        position = max(position, end)
    return "".join(pieces) + text[max(position, 0) :]


def _joined(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def unescaped(text: str) -> str:
    """JSON with the characters beyond ASCII written as themselves."""

    def spelt(match: re.Match[str]) -> str:
        if match[0] == "\\\\":
            return match[0]
        return bytes.fromhex(match[0].replace("\\u", "")).decode("utf-16-be", "replace")

    return _ESCAPES.sub(spelt, text)
