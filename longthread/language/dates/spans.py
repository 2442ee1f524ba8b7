"""Calendar arithmetic on whole days, shared by the languages. Weeks start on Monday and seasons are northern."""

import calendar
import contextlib
from collections.abc import Iterable
from datetime import date, timedelta
from typing import Literal, NamedTuple

Unit = Literal["day", "week", "weekend", "month", "quarter", "year"]
Part = Literal["early", "mid", "late", "first half", "second half"]
Tense = Literal[-1, 0, 1]
"""Past, unknown or future."""

DAY = timedelta(days=1)
WEEK = timedelta(days=7)
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
_SIXTHS = {"early": (0, 2), "mid": (2, 4), "late": (4, 6), "first half": (0, 3), "second half": (3, 6)}


class Span(NamedTuple):
    """The days from `start` up to, not including, `end`."""

    start: date
    end: date
    recurs: Literal["week", "year"] | None = None
    """The text left open which week or year it means."""


def days(start: date, count: int = 1) -> Span:
    return Span(start, start + count * DAY)


def add_months(day: date, count: int) -> date:
    year, month = divmod(day.year * 12 + day.month - 1 + count, 12)
    return date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))


def months(year: int, month: int, count: int = 1) -> Span:
    start = date(year, month, 1)
    return Span(start, add_months(start, count))


def moved(day: date, unit: Unit, count: float) -> date:
    if unit in _MONTHS_IN:
        whole, fraction = divmod(count * _MONTHS_IN[unit], 1)
        return add_months(day, int(whole)) + round(fraction * 30) * DAY
    return day + round(count * (1 if unit == "day" else 7)) * DAY


def holding(day: date, unit: Unit, offset: int = 0) -> Span:
    """The calendar unit that holds the day, or the one `offset` units from it."""
    day = moved(day, unit, offset)
    if unit in _MONTHS_IN:
        length = _MONTHS_IN[unit]
        return months(day.year, day.month - (day.month - 1) % length, length)
    monday = day - day.weekday() * DAY
    return days(day) if unit == "day" else days(monday, 7) if unit == "week" else days(monday + 5 * DAY, 2)


def away(day: date, unit: Unit, near: float, far: float) -> Span:
    """From `near` to `far` units away, as in "a few weeks ago". Negative is past."""
    first, last = sorted((moved(day, unit, near), moved(day, unit, far)))
    if unit == "week" or (unit == "month" and near % 1):
        return Span(first - 3 * DAY, last + 4 * DAY)
    if near % 1 and unit != "day":
        return Span(holding(first, "month", -1).start, holding(last, "month", 1).end)
    return Span(holding(first, unit).start, holding(last, unit).end)


def stretch(day: date, unit: Unit, count: float) -> Span:
    """Everything between the day and `count` units from it, as in "the past two weeks"."""
    first, last = sorted((day, moved(day, unit, count)))
    return Span(first, last + DAY)


def weekday_from(day: date, weekday: int, direction: int) -> date:
    """The first such weekday strictly after the day, or before it when `direction` is negative."""
    return day + direction * ((direction * (weekday - day.weekday()) - 1) % 7 + 1) * DAY


def part_of(span: Span, part: Part) -> Span:
    first, last = _SIXTHS[part]
    length = (span.end - span.start).days
    count = round(length / 30.4)
    if count >= 3 and count * first % 6 == 0 and count * last % 6 == 0:
        start, end = add_months(span.start, count * first // 6), add_months(span.start, count * last // 6)
    else:
        start, end = span.start + length * first // 6 * DAY, span.start + length * last // 6 * DAY
    return Span(start, max(end, start + DAY), span.recurs)


def nth_of(span: Span, unit: Unit, number: int) -> Span:
    """The first (0), second (1) ... or last (-1) day, week or month of a span. A weekend gives its week."""
    start = moved(span.end if number < 0 else span.start, unit, number)
    return Span(start, min(moved(start, unit, 1), span.end), span.recurs)


def in_years(month: int, day: int | None, count: int, years: Iterable[int]) -> list[Span]:
    """That day, or `count` months from that month, in each of the years that has it."""
    found = []
    for year in years:
        with contextlib.suppress(ValueError):
            found.append(months(year, month, count) if day is None else days(date(year, month, day)))
    return found


def joined(first: Span, last: Span) -> Span | None:
    """The range from one span through another. An end that names no year or week takes it from the other."""
    if last.recurs:
        last = next((span for span in _repeats(last, first.start) if span.end > first.start), last)
    elif first.recurs:
        first = next((span for span in _repeats(first, last.start)[::-1] if span.start < last.end), first)
    return Span(first.start, last.end) if first.start < last.end else None


def _repeats(span: Span, near: date) -> list[Span]:
    unit = span.recurs or "year"
    middle = near.year - span.start.year if unit == "year" else (near - span.start).days // 7
    return [Span(moved(span.start, unit, n), moved(span.end, unit, n)) for n in range(middle - 1, middle + 2)]
