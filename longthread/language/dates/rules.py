"""What a language's date rules are made of, how an open year or week is settled, and the rules for figures alone."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date

from longthread.language.dates.spans import DAY, Span, Tense, add_months, days, in_years, weekday_from

# A date on the wrong side of the sentence's tense counts as this many times further away. Tense cannot simply
# decide: "I booked it for 3 May" has a past verb and a future date.
_AGAINST_TENSE = 3
_SENTENCE_CHARS = 120
_SENTENCE_END = re.compile(r"[.!?](?:\s|$)|[\n。！？;]")
_FUTURE = re.compile(
    r"\b(?:will|won't|shall|going to|gonna|plan(?:s|ning)?|upcoming|next|coming|due|let's|see you|can't wait"
    r"|(?:need|have|want|hope) to|remind me|(?:am|are|is) (?:i |we |you )?[a-z]{2,20}ing)\b"
    r"|'ll\b|'(?:m|re) [a-z]{2,20}ing\b"
    r"|打算|计划|准备|即将|将要|将会|将于|就要|[我你他她们]要|[我你他她们]会|要去|提醒我"
)
_PAST = re.compile(
    r"\b(?:was|were|did|had|(?:was|were|did)n't|went|got|saw|met|took|made|came|said|told|bought|sold|left|ran|won|lost"
    r"|gave|found|ate|flew|drove|began|spent|wrote|sent|broke|fell|paid|ago|since|back in"
    r"|(?!excited|scheduled|planned|booked|tired|interested|supposed|thrilled)[a-z]{2,20}[a-df-z]ed)\b"
    r"|了|[去说看吃见提聊来做]过|曾经|当时|那天|已经"
)


@dataclass(frozen=True, slots=True)
class DatedText:
    """The text being read, and when."""

    text: str
    """As written. The rules match a lower-case copy with the same offsets."""
    today: date
    question: bool

    def tense(self, match: re.Match[str]) -> Tense:
        text, at = match.string, match.start()
        before = _SENTENCE_END.split(text[max(0, at - _SENTENCE_CHARS) : at])[-1]
        sentence = before + _SENTENCE_END.split(text[at : match.end() + _SENTENCE_CHARS])[0]
        past, future = bool(_PAST.search(sentence)), bool(_FUTURE.search(sentence))
        if self.question and past:  # "What was I going to do on Friday?"
            return -1
        return 0 if past == future else 1 if future else -1

    def yearly(
        self, match: re.Match[str], year: int | None, month: int, day: int | None = None, count: int = 1
    ) -> list[Span]:
        """A day, or `count` months, in the year given or else the likeliest one."""
        if year is not None:
            return in_years(month, day, count, [year])
        reach = 8 if (month, day) == (2, 29) else 1
        options = in_years(month, day, count, range(self.today.year - max(reach, 2), self.today.year + reach + 1))
        return [self.likeliest(match, options)._replace(recurs="year")] if options else []

    def weekly(self, match: re.Match[str], weekday: int, count: int = 1, usual: Tense = 0) -> list[Span]:
        """`count` days from a weekday: the current ones, else the last or coming ones by tense, else as `usual`."""
        last = days(weekday_from(self.today + DAY, weekday, -1), count)
        coming = days(weekday_from(self.today, weekday, 1), count)
        tense = (self.tense(match) or usual or -self.question) if self._distance(last) else -1
        found = coming if tense > 0 else last if tense < 0 else min(last, coming, key=self._distance)
        return [found._replace(recurs="week")]

    def likeliest(self, match: re.Match[str], options: Sequence[Span]) -> Span:
        """Of the repeats of a date, the one that the sentence means."""
        near, *others = sorted(options, key=self._distance)
        gap = self._distance(near)
        if not gap or not others or (not self.question and gap * _AGAINST_TENSE < self._distance(others[0])):
            return near
        tense = self.tense(match) or -self.question
        penalty = 10_000 if self.question else _AGAINST_TENSE
        return min(
            options,
            key=lambda span: self._distance(span) * (penalty if tense * (span.start - self.today).days < 0 else 1),
        )

    def _distance(self, span: Span) -> int:
        return max((span.start - self.today).days, (self.today - span.end).days + 1, 0)


Reader = Callable[[re.Match[str], DatedText], list[Span]]
"""Gives a match's readings: none for a false alarm, two for an ambiguous date. May raise on an impossible one."""


@dataclass(frozen=True, eq=False)
class Rule:
    cues: str
    """Words or single characters, space-separated, with 0 for any digit. A text without one is not searched."""
    source: str
    read: Reader

    @functools.cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(self.source, re.ASCII)


YEAR = r"(?:19|20)\d\d"
# Not inside a version, a path, an address or an identifier.
_OPEN, _CLOSE = r"(?<![\w./$#=])(?<!\w-)", r"(?![a-su-z\d_%]|[./]\d)"
_VERSION = re.compile(r"(?:version|release|build|\bv|==|版本)\W{0,2}$")
_DAY_ALONE = r"\bon the (\d\d?)(?:st|nd|rd|th)(?= ?[,.?!]|$| (?:wh|did))|(?<![\d月])(\d\d?)[号號](?![楼线房门])"
_INTRODUCED = re.compile(r"\b(?:on|by|due|until|since|dated?:?) $")


def _year_first(match: re.Match[str], dated: DatedText) -> list[Span]:
    if _VERSION.search(match.string, max(0, match.start() - 12), match.start()):
        return []
    return in_years(int(match[3]), int(match[4]), 1, [int(match[1])])


def _year_month(match: re.Match[str], dated: DatedText) -> list[Span]:
    year, month = int(match[1]), int(match[2])
    return [] if month == (year + 1) % 100 else in_years(month, None, 1, [year])  # 2011-12 is a school year


def _year_last(match: re.Match[str], dated: DatedText) -> list[Span]:
    first, second, year = int(match[1]), int(match[3]), int(match[4])
    if year < 100:
        if match[2] != "/":
            return []
        year += 2000 if year + 2000 <= dated.today.year + 10 else 1900
    day_first = in_years(second, first, 1, [year])
    return day_first if match[2] == "." else in_years(first, second, 1, [year]) + day_first


def _no_year(match: re.Match[str], dated: DatedText) -> list[Span]:
    if not _INTRODUCED.search(match.string, max(0, match.start() - 8), match.start()):
        return []
    first, second = int(match[1]), int(match[2])
    return dated.yearly(match, None, first, second) + dated.yearly(match, None, second, first)


def _no_month(match: re.Match[str], dated: DatedText) -> list[Span]:
    """Only a question's "on the 16th" is read, since in a message the month may have been named long before."""
    day, months = int(match[1] or match[2]), (add_months(dated.today, step) for step in (-2, -1, 0, 1))
    options = [span for month in months for span in in_years(month.month, day, 1, [month.year])]
    return [dated.likeliest(match, options)] if dated.question and options else []


NUMERIC_RULES = (
    Rule("on 号 號", _DAY_ALONE, _no_month),
    Rule("0000", rf"{_OPEN}({YEAR})([-/.])(\d\d?)\2(\d\d?){_CLOSE}(?:t[\d:.]{{5,15}}z?)?", _year_first),
    Rule("0000", rf"{_OPEN}({YEAR})[-/](0[1-9]|1[0-2])(?!-\d){_CLOSE}", _year_month),
    Rule("0000 /", rf"{_OPEN}(\d\d?)([-/.])(\d\d?)\2({YEAR}|\d\d){_CLOSE}", _year_last),
    Rule("/", rf"{_OPEN}(\d\d?)/(\d\d?){_CLOSE}(?! (?:of|cups?|inch))", _no_year),
)
