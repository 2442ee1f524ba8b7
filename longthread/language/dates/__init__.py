"""Finds the dates and ranges that a text names, in English and Chinese.

Every stored message passes through here, so a rule's pattern runs only in the neighbourhood of one of its cue words.
"""

import re
import string
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, time, timezone
from typing import NamedTuple

from longthread.language.dates import chinese, english
from longthread.language.dates.rules import NUMERIC_RULES, DatedText, Rule
from longthread.language.dates.spans import Span, joined
from longthread.records.context import Period

__all__ = ["periods"]

_REACH = 40  # how far a date may extend on either side of its cue, in characters
_PLAIN = str.maketrans("０１２３４５６７８９／－．～’İ\u00a0\u3000", "0123456789/-.~'I  ")
_NOT_PLAIN = re.compile(f"[{re.escape(''.join(map(chr, _PLAIN)))}]")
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


def _index() -> tuple[dict[bytes, list[Rule]], dict[str, list[Rule]]]:
    by_word: dict[bytes, list[Rule]] = defaultdict(list)
    by_character: dict[str, list[Rule]] = defaultdict(list)
    for rule in (*NUMERIC_RULES, *english.RULES, *chinese.RULES):
        for cue in dict.fromkeys(rule.cues.split()):
            (by_character[cue] if len(cue) == 1 else by_word[cue.encode()]).append(rule)
    return dict(by_word), dict(by_character)


_BY_WORD, _BY_CHARACTER = _index()
_CUE_WORDS = frozenset(_BY_WORD)
_CUE_CHARACTER = re.compile(f"[{''.join(_BY_CHARACTER)}]")


def periods(text: str, anchor: datetime, *, question: bool = False) -> list[Period]:
    """The distinct periods that a text names, in its order, as whole days at the anchor's UTC offset.

    `anchor` is when the text was said. A date with no year is the nearest one; in a `question` it is the latest past
    one, unless the sentence is about the future. An ambiguous date such as 03/04/2025 gives both readings, and an
    impossible one gives none.
    """
    if not text.isascii() and _NOT_PLAIN.search(text):
        text = text.translate(_PLAIN)
    lower = text.lower()
    cues = _cues(lower)
    if not cues:
        return []
    dated = DatedText(text, anchor.date(), question)
    mentions = [_modified(mention, lower, dated) for mention in _longest(_mentions(lower, cues, dated))]
    found = dict.fromkeys(span[:2] for mention in _ranges(mentions, lower) for span in mention.readings)
    midnight = time(tzinfo=timezone(offset) if (offset := anchor.utcoffset()) else UTC)
    return [
        Period(start=datetime.combine(start, midnight), end=datetime.combine(end, midnight))
        for start, end in found
        if start.year > 1 and start < end and end.year < 9999  # so that any time zone can express it
    ]


def _cues(text: str) -> dict[Rule, list[int]]:
    """The rules worth trying, each with the offsets of its cues."""
    found: dict[Rule, list[int]] = {}
    words = b" " + text.encode("ascii", "replace").translate(_WORDS_ONLY) + b" "
    for word in sorted(_CUE_WORDS.intersection(words.split())):
        places = [words.find(needle := b" " + word + b" ")]
        while (at := words.find(needle, places[-1] + 1)) >= 0:
            places.append(at)
        for rule in _BY_WORD[word]:
            found.setdefault(rule, []).extend(places)
    if "/" in text or not text.isascii():
        for match in _CUE_CHARACTER.finditer(text):
            for rule in _BY_CHARACTER[match[0]]:
                found.setdefault(rule, []).append(match.start())
    return found


def _mentions(text: str, cues: dict[Rule, list[int]], dated: DatedText) -> Iterator[_Mention]:
    for rule, places in cues.items():
        for first, last in _clusters(places):
            for match in rule.pattern.finditer(text, max(0, first - _REACH), last + 2 * _REACH):
                if match.start() > last + 1:  # it may be cut short, and has a cue of its own
                    break
                try:
                    readings = rule.read(match, dated)
                except _OUT_OF_RANGE:
                    continue
                if readings:
                    yield _Mention(*match.span(), readings)


def _clusters(places: list[int]) -> Iterator[tuple[int, int]]:
    places.sort()
    first = last = places[0]
    for at in places:
        if at > last + 2 * _REACH:
            yield first, last
            first = at
        last = at
    yield first, last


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
        if kept and _is_range(kept[-1], mention, text) and (whole := _join(kept[-1].readings, mention.readings)):
            mention = _Mention(kept.pop().start, mention.end, whole)
        kept.append(mention)
    return kept


def _is_range(first: _Mention, last: _Mention, text: str) -> bool:
    if _AND.fullmatch(text, first.end, last.start):
        return text.startswith("之间", last.end) or bool(_BETWEEN.search(text, max(0, first.start - 12), first.start))
    return bool(_THROUGH.fullmatch(text, first.end, last.start))


def _join(firsts: list[Span], lasts: list[Span]) -> list[Span]:
    # Two ambiguous ends are written the same way round.
    pairs = zip(firsts, lasts, strict=True) if len(firsts) == len(lasts) else ((a, b) for a in firsts for b in lasts)
    try:
        return [span for first, last in pairs if (span := joined(first, last))][:2]
    except _OUT_OF_RANGE:
        return []
