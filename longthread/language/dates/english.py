"""Dates in English."""

import re
from collections.abc import Iterable

from longthread.language.dates import spans
from longthread.language.dates.rules import YEAR, DatedText, Rule
from longthread.language.dates.spans import DAY, Part, Span, Unit

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {form: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for form in (name, name[:3])} | {"sept": 9}
_WEEKDAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday"
_WEEKDAYS = {form: n for n, name in enumerate(_WEEKDAY_NAMES.split()) for form in (name, name[:3])}
_WEEKDAYS |= {"tues": 1, "thur": 3, "thurs": 3}
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_HOLIDAYS = {
    "christmas eve": (12, 24), "christmas": (12, 25), "halloween": (10, 31), "valentine's day": (2, 14),
    "new year's eve": (12, 31), "new year's day": (1, 1),
}  # fmt: skip
_UNITS: dict[str, Unit] = {
    "day": "day", "night": "day", "week": "week", "weekend": "weekend", "month": "month", "quarter": "quarter",
    "year": "year", "yr": "year",
}  # fmt: skip
_SMALL = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {word: n for n, word in enumerate(f"{_SMALL} eighteen nineteen".split(), 1)}
_NUMBERS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_VAGUE = {"couple": (2, 3), "few": (2, 5), "several": (3, 7), "some": (2, 7), "half": (0.5, 0.5)}
_ORDINALS = {"first": 0, "1st": 0, "second": 1, "2nd": 1, "third": 2, "3rd": 2, "fourth": 3, "4th": 3}
_ORDINALS |= {"last": -1, "final": -1}
_SIDES = {"last": -1, "previous": -1, "past": -1, "this past": -1, "this": 0, "next": 1, "coming": 1, "this coming": 1}
_NAMED_DAYS = {"day before yesterday": -2, "night before last": -2, "day after tomorrow": 2, "yesterday": -1}
_NAMED_DAYS |= {"last night": -1, "last evening": -1, "tomorrow": 1}
_PARTS: dict[str, Part] = {
    "early": "early", "beginning": "early", "start": "early", "mid": "mid", "middle": "mid", "late": "late",
    "end": "late", "first half": "first half", "second half": "second half", "latter half": "second half",
}  # fmt: skip


def _any(words: Iterable[str]) -> str:
    return "|".join(sorted(words, key=len, reverse=True))


_MONTH, _WEEKDAY, _SEASON, _SIDE = _any(_MONTHS), _any(_WEEKDAYS), _any(_SEASONS), _any(_SIDES)
_UNIT = rf"(?P<unit>{_any(_UNITS)})s?"
_COUNT = (
    rf"(?P<count>(?<![.,])\d{{1,4}}(?:\.5)?|(?:{_any(_NUMBERS)})(?:[- ](?:{_any(_NUMBERS)}))?"
    r"|(?:a )?(?:couple(?: of)?|few)|several|some|half an?|an?)"
)
_NOT_A_COUNT = (
    r"(?![\w%]|[.,:/]\d| ?(?:[ap]m|k|[kmg]b|ms|px)\b| (?:tokens|bytes|bits|words|lines|rows|items|steps|pieces|people"
    r"|users|times|points|dollars|euros|calories|miles|met(?:er|re)s|(?:milli)?seconds|minutes|hours|days|weeks"
    r"|months|years|characters|requests|records|pixels|dimensions|samples|iterations)\b)"
)
_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_TH = r"(?:st|nd|rd|th)"
_TO = r"(?: ?[-–—~] ?| (?:to|and|through|until|till) (?:the )?)"
_IN_YEAR = rf"(?:(?:,? |,| of | in |-)(?P<year>{YEAR}){_NOT_A_COUNT}|,? (?:of )?(?P<side>last|this|next) year\b)?"
_ON_WEEKDAY = rf"(?:(?:{_WEEKDAY}),? (?:the )?)?"

_LEADS_TO_DATE = re.compile(
    r"\b(?:in|on|of|since|during|until|till|by|from|between|through|throughout|around|before|after|early|late|mid"
    r"|over|for|to|and)[ -](?:the )?$"
)
_LEADS_TO_YEAR = re.compile(
    r"\b(?:in|since|during|until|throughout|before|after|early|late|mid|year|as of"
    r"|(?:end|start|beginning|half|middle) of"
    rf"|(?:between|from) {YEAR} (?:and|to|through))[ -]$"
)
_LEADS_TO_DOUBTFUL = re.compile(r"\b(?:in|since|during|until|early|late|mid|(?:end|start|week|as) of)[ -]$")
_HINTS_AT_MONTH = re.compile(
    rf"\b(?:(?:{_MONTH}){_TO}|(?:by|before|around|through|(?:middle|beginning|half|weekend|[a-z]*day) of) )$"
)
_LEADS_TO_SEASON = re.compile(r"\b(?:in|during|over|since|early|late|mid|(?:end|start) of)[ -](?:the )?$")
_RANGE_FOLLOWS = re.compile(rf"{_TO}(?:{_MONTH}|{YEAR})\b")
_MODIFIER = re.compile(
    rf"\b(?:(?P<part>{_any(_PARTS)})(?: of| in)?[ -](?:the )?"
    rf"|(?P<nth>{_any(_ORDINALS)}) (?P<of>day|weekend|week|month) (?:of|in) (?:the )?"
    rf"|(?:{_COUNT} )?(?:{_UNIT}|(?P<weekday>{_WEEKDAY})) (?P<way>before|prior to|after|following|from) (?:the )?"
    r"|(?P<week>week) of (?:the )?|(?P<since>since) (?:the )?)$",
    re.ASCII,
)


def _preceded(pattern: re.Pattern[str], match: re.Match[str]) -> bool:
    return bool(pattern.search(match.string, max(0, match.start() - 24), match.start()))


def _count(words: str) -> tuple[float, float]:
    """The least and the most that a count can mean."""
    if words[0].isdigit():
        return float(words), float(words)
    parts = words.replace("-", " ").split()
    exact = sum(_NUMBERS.get(part, 0) for part in parts) or 1
    return next((_VAGUE[part] for part in parts if part in _VAGUE), (exact, exact))


def _year(match: re.Match[str], dated: DatedText) -> int | None:
    return int(match["year"]) if match["year"] else dated.today.year + _SIDES[match["side"]] if match["side"] else None


def _named_day(match: re.Match[str], dated: DatedText) -> list[Span]:
    if match[0] == "the other day":
        return [spans.away(dated.today, "day", -1, -7)]
    return [spans.holding(dated.today, "day", _NAMED_DAYS.get(match[0], 0))]


def _ago(match: re.Match[str], dated: DatedText) -> list[Span]:
    near, far = _count(match["count"])
    if match["upto"]:
        far = _count(match["upto"])[1]
    half = 0.5 if match["half"] else 0
    sign = 1 if match["way"].startswith("from") else -1
    return [spans.away(dated.today, _UNITS[match["unit"]], sign * (near + half), sign * (far + half))]


def _ahead(match: re.Match[str], dated: DatedText) -> list[Span]:
    if dated.tense(match) < 0:  # "I read it in two days" is a duration
        return []
    return [spans.away(dated.today, _UNITS[match["unit"]], *_count(match["count"]))]


def _stretch(match: re.Match[str], dated: DatedText) -> list[Span]:
    count = _count(match["count"])[1] * _SIDES[match["side"]]
    return [spans.stretch(dated.today, _UNITS[match["unit"]], count)]


def _beside_today(match: re.Match[str], dated: DatedText) -> list[Span]:
    """Last, this or next: a unit, weekday, month or season."""
    today, side, name = dated.today, _SIDES[match["side"]], match["name"]
    if match["owner"] not in (None, "the") or (match["of"] and match["owner"]):  # "my last week", "the last week of"
        return []
    if (name in ("sat", "sun") or (name in ("may", "march") and not side)) and not _capital(match, dated, "name"):
        return []
    if name in _WEEKDAYS or name == "weekend":
        weekday, count = _WEEKDAYS.get(name, 5), 2 if name == "weekend" else 1
        if not side:
            return dated.weekly(match, weekday, count, usual=1)
        found = spans.days(spans.weekday_from(today - (count - 1) * (side < 0) * DAY, weekday, side), count)
        # Asked on a Thursday, "last Tuesday" may be the one of this week or of the week before.
        is_unclear = dated.question and match["side"] == "last" and weekday < min(today.weekday(), 5)
        return [found, spans.days(found.start - spans.WEEK)] if is_unclear else [found]
    if name in _UNITS:
        rolling = match["side"].endswith("past") or (match["owner"] and side)
        return [spans.stretch(today, _UNITS[name], side) if rolling else spans.holding(today, _UNITS[name], side)]
    month, count = (_SEASONS[name], 3) if name in _SEASONS else (_MONTHS[name], 1)
    if side:
        return _repeat_beside(dated, side, month, None, count)
    return spans.in_years(month, None, count, [today.year - (name == "winter" and today.month <= 6)])


def _repeat_beside(dated: DatedText, side: int, month: int, day: int | None, count: int) -> list[Span]:
    """The last time that a yearly date was over, or the next time that it begins."""
    options = spans.in_years(month, day, count, range(dated.today.year - 2, dated.today.year + 2))
    if side < 0:
        return [span for span in options if span.end <= dated.today][-1:]
    return [span for span in options if span.start > dated.today][:1]


def _before_last(match: re.Match[str], dated: DatedText) -> list[Span]:
    return [spans.holding(dated.today, _UNITS[match[1]], -2 if match[2] == "before last" else 2)]


def _weekday(match: re.Match[str], dated: DatedText) -> list[Span]:
    weekday, side = _WEEKDAYS[match["name"]], match["side"] or match["early"]
    if side:
        return [spans.days(spans.holding(dated.today, "week", _SIDES[side]).start + weekday * DAY)]
    return [] if match["habit"] else dated.weekly(match, weekday)


def _weekend(match: re.Match[str], dated: DatedText) -> list[Span]:
    return dated.weekly(match, 5, 2)


def _capital(match: re.Match[str], dated: DatedText, group: str) -> bool:
    return dated.text[match.start(group)].isupper()


def _day_of_month(match: re.Match[str], dated: DatedText) -> list[Span]:
    name, year = match["month"], _year(match, dated)
    plain = year or match["th"] or _preceded(_LEADS_TO_DATE, match)
    if name in ("may", "march", "mar", "dec", "sep") and not plain and not _capital(match, dated, "month"):
        return []
    found = dated.yearly(match, year, _MONTHS[name], int(match["day"]))
    if match["last"] and int(match["last"]) > int(match["day"]):
        return [span._replace(end=span.start.replace(day=int(match["last"])) + DAY) for span in found]
    return found


def _month(match: re.Match[str], dated: DatedText) -> list[Span]:
    name = match["month"]
    year = dated.today.year + _SIDES[match["early"]] if match["early"] else _year(match, dated)
    # These are also verbs or people, and an abbreviation may be anything.
    doubtful = len(name) <= 3 or name in ("march", "april", "june", "august")
    if year is None and doubtful and not _preceded(_LEADS_TO_DOUBTFUL, match):
        hinted = _RANGE_FOLLOWS.match(match.string, match.end()) or _preceded(_HINTS_AT_MONTH, match)
        if not (_capital(match, dated, "month") and (hinted or (name == "march" and _preceded(_LEADS_TO_DATE, match)))):
            return []
    return dated.yearly(match, year, _MONTHS[name])


def _season(match: re.Match[str], dated: DatedText) -> list[Span]:
    year, month = _year(match, dated), _SEASONS[match["name"]]
    if year is None and not _preceded(_LEADS_TO_SEASON, match):
        return []
    if year and month == 12:  # the winter that ends in that year, or the one that begins in it
        return spans.in_years(12, None, 3, [year - 1, year])
    return dated.yearly(match, year, month, count=3)


def _holiday(match: re.Match[str], dated: DatedText) -> list[Span]:
    month, day = _HOLIDAYS[match["name"]]
    if match["which"]:
        return _repeat_beside(dated, _SIDES[match["which"]], month, day, 1)
    return dated.yearly(match, _year(match, dated), month, day)


def _whole_year(match: re.Match[str], dated: DatedText) -> list[Span]:
    year = int(match[0])
    opens_range = _RANGE_FOLLOWS.match(match.string, match.end()) and _preceded(_LEADS_TO_DATE, match)
    if year > dated.today.year + 15 or not (opens_range or _preceded(_LEADS_TO_YEAR, match)):
        return []
    return [spans.months(year, 1, 12)]


def modified(text: str, at: int, span: Span, dated: DatedText) -> tuple[int, Span] | None:
    """Apply the words that lead up to a date, such as "late" or "the Friday before", and say where they start."""
    match = _MODIFIER.search(text, max(0, at - 36), at)
    if not match:
        return None
    if match["part"]:
        span = spans.part_of(span, _PARTS[match["part"]])
    elif match["nth"]:
        span = spans.nth_of(span, _UNITS[match["of"]], _ORDINALS[match["nth"]])
    elif match["week"]:
        span = spans.holding(span.start, "week") if span.end - span.start == DAY else span
    elif match["since"]:
        # A question asks about all the time since; a statement tells when something began.
        span = Span(span.start, max(span.end, dated.today + DAY)) if dated.question else span
    elif match["way"] == "from" and not (match["count"] and span.end - span.start == DAY):
        return None
    else:
        span = _offset(match, span)
    return match.start(), span


def _offset(match: re.Match[str], span: Span) -> Span:
    sign = -1 if match["way"] in ("before", "prior to") else 1
    edge = span.start if sign < 0 else span.end - DAY
    if match["weekday"]:
        return spans.days(spans.weekday_from(edge, _WEEKDAYS[match["weekday"]], sign))
    unit = _UNITS[match["unit"]]
    if match["count"]:
        near, far = _count(match["count"])
        return spans.away(edge, unit, sign * near, sign * far)
    if unit == "weekend":
        return spans.days(spans.weekday_from(edge - DAY if sign < 0 else edge, 5, sign), 2)
    return spans.stretch(edge + sign * DAY, "day", sign * ((spans.moved(edge, unit, 1) - edge).days - 1))


_MONTH_CUES = " ".join(_MONTHS)
_FULL_WEEKDAY = _WEEKDAY_NAMES.replace(" ", "|")
RULES = (
    Rule(
        "yesterday today tonight tomorrow night morning afternoon evening",
        r"\b(?:day before yesterday|day after tomorrow|night before last|yesterday|today|tonight|tomorrow"
        r"|last (?:night|evening)|this (?:morning|afternoon|evening))\b",
        _named_day,
    ),
    Rule("day", r"\bthe other day\b", _named_day),
    Rule(
        "ago back now",
        rf"\b{_COUNT}(?:(?: or | to |-)(?P<upto>\d\d?|{_any(_NUMBERS)}))? ?{_UNIT}(?P<half> and a half)?(?: or so)?"
        r" (?P<way>ago|back|from now)\b",
        _ago,
    ),
    Rule(
        "day days week weeks month months year years",
        rf"\bin (?:about |just )?{_COUNT} (?!night){_UNIT}\b(?! (?:of|or|ago)\b|-)(?<!in a day)",
        _ahead,
    ),
    Rule("last past previous next coming", rf"\b(?P<side>last|past|previous|next|coming) {_COUNT} {_UNIT}\b", _stretch),
    Rule(
        " ".join(["week weekend month quarter year", *_WEEKDAYS, *_MONTHS, *_SEASONS]),
        rf"\b(?:(?P<owner>the|my|our|his|her|their|its) )?(?P<side>{_SIDE}) "
        rf"(?P<name>weekend|week|month|quarter|year|{_WEEKDAY}|{_SEASON}|(?:{_MONTH})(?! \d))\b"
        r"(?=(?P<of> (?:of|in)\b))?",
        _beside_today,
    ),
    Rule("last next", r"\b(weekend|week|month|year) (before last|after next)\b(?! \w+day)", _before_last),
    Rule(
        _WEEKDAY_NAMES,
        rf"\b(?:(?P<habit>every|each|a|black|cyber) |(?P<early>last|this|next) week,? (?:on )?)?"
        rf"(?P<name>{_FULL_WEEKDAY})\b"
        r"(?! (?:before|after|prior to|following) (?:the )?(?:\d|" + _MONTH + r")| (?:of|in) (?:" + _MONTH + r"))"
        r"(?:,? (?:of )?(?P<side>last|this|next) week\b)?",
        _weekday,
    ),
    Rule("weekend", r"\b(?:over|during|at|on|for) the weekend\b(?! (?:before|after|of)\b)", _weekend),
    Rule(
        _MONTH_CUES,
        rf"\b{_ON_WEEKDAY}(?P<month>{_MONTH})\.?[ -](?:the )?(?P<day>{_DAY})(?P<th>{_TH})?{_NOT_A_COUNT}"
        rf"(?:{_TO}(?P<last>{_DAY}){_TH}?{_NOT_A_COUNT}(?! (?:{_MONTH})\b))?{_IN_YEAR}",
        _day_of_month,
    ),
    Rule(
        _MONTH_CUES,
        rf"\b{_ON_WEEKDAY}(?<![.:$])(?P<day>{_DAY})(?P<th>{_TH})?(?:{_TO}(?P<last>{_DAY}){_TH}?)?(?: of |[ -])?"
        rf"(?P<month>{_MONTH})\b(?!(?<=may) (?:be|have|not)\b){_IN_YEAR}",
        _day_of_month,
    ),
    Rule(
        _MONTH_CUES,
        rf"\b(?:(?P<early>last|this|next) year,? in )?(?<!\d )(?P<month>{_MONTH})\b(?!'s|\.? \d\d?{_TH}?\b)"
        rf"(?:\.(?= \d))?{_IN_YEAR}",
        _month,
    ),
    Rule(" ".join(_SEASONS), rf"\b(?P<name>{_SEASON})\b(?! boot| of [a-z]{{5}}){_IN_YEAR}", _season),
    Rule(
        "christmas halloween valentine year",
        rf"\b(?:(?P<which>last|next) |(?<=on )|(?<=at )|(?<=for )|(?<=before )|(?<=after )|(?<=over )|(?<=since ))"
        rf"(?P<name>{_any(_HOLIDAYS)})\b{_IN_YEAR}",
        _holiday,
    ),
    Rule("0000", rf"(?<![\w.:$]){YEAR}{_NOT_A_COUNT}", _whole_year),
)
