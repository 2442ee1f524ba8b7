"""Finds the dates and ranges that a text names, in English and Chinese.

Every stored message passes through here, so a rule's pattern runs only on a text that has one of its cue words.
"""

import re
import string
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, time, timezone
from itertools import product
from typing import NamedTuple

from longthread.language.dates import chinese, english
from longthread.language.dates.rules import NUMERIC_RULES, DatedText
from longthread.language.dates.spans import Span, joined
from longthread.language.matching import replaced
from longthread.records.context import Period

_RULES = {rule: frozenset(rule.cues.split()) for rule in (*NUMERIC_RULES, *english.RULES, *chinese.RULES)}
_PLAIN = str.maketrans("０１２３４５６７８９／－．～’İ\u00a0\u3000", "0123456789/-.~'I  ")
_WORDS_ONLY = bytes(
    c if chr(c) in string.ascii_lowercase else ord("0" if chr(c) in string.digits else " ") for c in range(256)
)
_THROUGH = re.compile(r" ?(?:[-–—~到至]|一直到) ?|,? (?:to|through|thru|until|till) (?:the )?")
_AND = re.compile(r",? and (?:the )?|[和与跟]")
_BETWEEN = re.compile(r"between (?:the )?$")
_OUT_OF_RANGE = (ValueError, OverflowError)


class _Mention(NamedTuple):
    start: int
    end: int
    readings: list[Span]


def periods(text: str, anchor: datetime, *, question: bool = False) -> list[Period]:
    """The distinct periods that a text names, in its order, as whole days at the anchor's UTC offset.

    `anchor` is when the text was said. A date with no year is the nearest one; in a `question` it is the latest past
    one, unless the sentence is about the future. An ambiguous date such as 03/04/2025 gives both readings, and an
    impossible one gives none.
    """
    found = dict.fromkeys(span[:2] for mention in _found(text, anchor, question) for span in mention.readings)
    midnight = time(tzinfo=timezone(offset) if (offset := anchor.utcoffset()) else UTC)
    return [
        Period(start=datetime.combine(start, midnight), end=datetime.combine(end, midnight))
        for start, end in found
        if start.year > 1 and start < end and end.year < 9999  # so that any time zone can express it
    ]


def without_dates(text: str, anchor: datetime) -> str:
    return replaced(text, {mention[:2]: " " for mention in _found(text, anchor, True)})


def _found(text: str, anchor: datetime, question: bool) -> list[_Mention]:
    dated = DatedText(text if text.isascii() else text.translate(_PLAIN), anchor.date(), question)
    lower = dated.text.lower()
    return _ranges([_modified(mention, lower, dated) for mention in _longest(_mentions(lower, dated))], lower)


def _mentions(text: str, dated: DatedText) -> Iterator[_Mention]:
    cues = set(text.encode("ascii", "replace").translate(_WORDS_ONLY).decode().split()).union(text)
    for rule, needed in _RULES.items():
        for match in () if cues.isdisjoint(needed) else rule.pattern.finditer(text):
            with suppress(*_OUT_OF_RANGE):
                if readings := rule.read(match, dated):
                    yield _Mention(*match.span(), readings)


def _longest(mentions: Iterator[_Mention]) -> list[_Mention]:
    """Where mentions overlap, the longer one stands."""
    kept: list[_Mention] = []
    for mention in sorted(mentions, key=lambda found: (found.start, -found.end)):
        if not kept or mention.start >= kept[-1].end:
            kept.append(mention)
        elif mention.end - mention.start > kept[-1].end - kept[-1].start:
            kept[-1] = mention
    return kept


def _modified(mention: _Mention, text: str, dated: DatedText) -> _Mention:
    for _ in range(3):  # "since the first week of late summer"
        try:
            changes = [english.modified(text, mention.start, span, dated) for span in mention.readings]
        except _OUT_OF_RANGE:
            break
        if not changes[0]:
            break
        mention = _Mention(changes[0][0], mention.end, [change[1] for change in changes if change])
    return mention


def _ranges(mentions: list[_Mention], text: str) -> list[_Mention]:
    """Join the ends of each range, and drop a mention that the next one's leading words took in."""
    kept: list[_Mention] = []
    for mention in mentions:
        while kept and kept[-1].end > mention.start:
            kept.pop()
        if kept and _is_range(kept[-1], mention, text):
            firsts, lasts = kept[-1].readings, mention.readings
            # Two ambiguous ends are written the same way round.
            pairs = zip(firsts, lasts, strict=True) if len(firsts) == len(lasts) else product(firsts, lasts)
            with suppress(*_OUT_OF_RANGE):
                if whole := [span for first, last in pairs if (span := joined(first, last))][:2]:
                    mention = _Mention(kept.pop().start, mention.end, whole)
        kept.append(mention)
    return kept


def _is_range(first: _Mention, last: _Mention, text: str) -> bool:
    if _AND.fullmatch(text, first.end, last.start):
        return text.startswith("之间", last.end) or bool(_BETWEEN.search(text, max(0, first.start - 12), first.start))
    return bool(_THROUGH.fullmatch(text, first.end, last.start))
