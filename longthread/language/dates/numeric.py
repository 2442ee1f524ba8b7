"""Dates written in figures alone."""

import re

from longthread.language.dates.rules import DatedText, Rule
from longthread.language.dates.spans import Span, in_years

YEAR = r"(?:19|20)\d\d"
# Not inside a version, a path, an address or an identifier.
_OPEN, _CLOSE = r"(?<![\w./$#=])(?<!\w-)", r"(?![a-su-z\d_%]|[./]\d)"
_VERSION = re.compile(r"(?:version|release|build|\bv|==|版本)\W{0,2}$")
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


RULES = (
    Rule("0000", rf"{_OPEN}({YEAR})([-/.])(\d\d?)\2(\d\d?){_CLOSE}(?:t[\d:.]{{5,15}}z?)?", _year_first),
    Rule("0000", rf"{_OPEN}({YEAR})[-/](0[1-9]|1[0-2])(?!-\d){_CLOSE}", _year_month),
    Rule("0000 /", rf"{_OPEN}(\d\d?)([-/.])(\d\d?)\2({YEAR}|\d\d){_CLOSE}", _year_last),
    Rule("/", rf"{_OPEN}(\d\d?)/(\d\d?){_CLOSE}(?! (?:of|cups?|inch))", _no_year),
)
