"""Reads times as files spell them.

dateutil does the parsing. The rest is what neither it nor dateparser will do: refuse a date or a zone that can be
read in two ways, and read spreadsheet day numbers and the Chinese parts of the day.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from dateutil import parser

from longthread.errors import InvalidInputError, refusal
from longthread.importer.limits import UnreadableError
from longthread.records.imports import DateOrder

_NUMBER = re.compile(r"\d{1,20}([.,]\d{1,12})?")
_NUMERIC_DATE = re.compile(r"(?<![\d:./-])(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})(?![\d:])")
CLOCK_ONLY = re.compile(r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?( ?[AaPp][Mm])?")
_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])(\d{1,2})(?::?(\d\d))?")
_CHINESE_DATE = re.compile(r"(\d{4}) ?年 ?(\d{1,2}) ?月 ?(\d{1,2}) ?[日号]?")
_CHINESE_CLOCK = re.compile(r"(\d{1,2})[点时](?:(\d{1,2})分?)?(?:(\d{1,2})秒)?")
_CHINESE_HALF = re.compile(r"(凌晨|早上|上午|中午|下午|晚上) ?(\d{1,2})")
_ABSENT = {"", "null", "none", "nan", "nat", "n/a", "na", "-", "0"}
# CST, IST and BST are left out: each names several zones.
_ZONES = {"UTC": 0, "GMT": 0, "Z": 0, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONES |= {"CET": 1, "CEST": 2, "HKT": 8, "SGT": 8, "JST": 9}
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001


def zone_named(name: str) -> tzinfo:
    with suppress(ValueError, KeyError, OSError):
        if match := _OFFSET.fullmatch(name):
            offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
            return timezone(-offset if match[1] == "-" else offset)
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    raise refusal("timezone", f"{name!r} is unknown; write it as Asia/Shanghai or +08:00")


class TimeParser:
    """Reads the times of one file, whose dates are taken to be all in one order."""

    def __init__(self, order: DateOrder | None = None, zone: tzinfo | None = None) -> None:
        self._order = order
        self._zone = zone
        self._proven: set[DateOrder] = set()
        self._ambiguous: tuple[str, int | None] | None = None

    def observe(self, value: object, line: int | None = None) -> None:
        """Learn the order of day and month from a date such as 25/03/2025."""
        if isinstance(value, str) and (match := _NUMERIC_DATE.search(value[:100])):
            first, second = int(match[1]), int(match[3])
            if len(match[4]) == 4 and min(first, second) <= 12 < max(first, second) <= 31:
                self._proven.add("dmy" if first > 12 else "mdy")
            elif (first != second or len(match[4]) == 2) and not self._ambiguous:
                self._ambiguous = value[:100], line

    def require_order(self) -> None:
        """Refuse the file if a date seen so far can be read in two ways."""
        if self._ambiguous and not self._order and len(self._proven) != 1:
            raise UnreadableError(
                f"the date {self._ambiguous[0]!r} is ambiguous: pass --date-order dmy if the day comes first, "
                "mdy if the month does, or ymd if the year does",
                self._ambiguous[1],
            )

    def parse(self, value: object, line: int | None = None) -> datetime | None:
        """Return the time that `value` states, or None if it states none. Raises InvalidInputError if it is no time."""
        if value is None or value == 0 or (isinstance(value, str) and value.strip().lower() in _ABSENT):
            return None
        if isinstance(value, str | int | float) and not isinstance(value, bool) and len(text := str(value)) < 100:
            self.observe(value, line)
            self.require_order()
            with suppress(ValueError, ArithmeticError, OSError):
                moment = self._from_text(text.strip())
                moment = moment.replace(tzinfo=self._zone or UTC) if moment.tzinfo is None else moment
                moment = moment.replace(tzinfo=timezone(moment.utcoffset() or timedelta()))
                if 1000 <= moment.year <= 9000:
                    return moment
        raise InvalidInputError(
            f"cannot read the time {str(value)[:60]!r}; write it in full, as in 2025-03-04 15:30 or "
            "2025-03-04T15:30+08:00 (a zone such as CST needs --timezone)"
        )

    def parse_if_valid(self, value: object) -> datetime | None:
        """Read a time that a conversation can do without."""
        with suppress(InvalidInputError):
            return self.parse(value)
        return None

    def _from_text(self, text: str) -> datetime:
        if _NUMBER.fullmatch(text):
            return _from_number(text.replace(",", "."))
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        text = _NUMERIC_DATE.sub(self._iso_date, _in_western_form(text), count=1)
        if not re.search(r"\d{4}|[A-Za-z]{3}", text) or re.fullmatch(r"[\d.,]+([Ee]\+?\d+)?", text):
            # Of what has only digits and points, 2025.03.04 is a date; 1.7E+12 is a time that a spreadsheet rounded.
            return datetime.strptime(text.rstrip("."), "%Y.%m.%d")  # noqa: DTZ007
        # dateutil reads GMT+8 as POSIX does, with the sign reversed, and fills in a missing day from its default.
        text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)", "", re.sub(r"\([^()]*\)$", "", text))
        one, other = (parser.parse(text, default=default, tzinfos=self._zone_of) for default in _DEFAULTS)
        if one != other:
            raise ValueError("incomplete date")
        return one

    def _iso_date(self, match: re.Match[str]) -> str:
        first, second, last = int(match[1]), int(match[3]), int(match[4])
        order = self._order or ("dmy" if first > 12 or (second <= 12 and "dmy" in self._proven) else "mdy")
        if order == "ymd":
            year, month, day = first, second, last
        else:
            year, month, day = (last, second, first) if order == "dmy" else (last, first, second)
        if year < 100:
            year += 2000 if year < 70 else 1900
        return datetime(year, month, day, tzinfo=UTC).date().isoformat()

    def _zone_of(self, name: str | None, offset: int | None) -> tzinfo | None:
        if offset is not None:
            return timezone(timedelta(seconds=offset))
        if name in _ZONES:
            return timezone(timedelta(hours=_ZONES[name]))
        if name and not self._zone:
            raise ValueError("ambiguous zone")
        return None


def _from_number(text: str) -> datetime:
    if len(text) in (8, 12, 14) and text.isdigit() and text.startswith(("19", "20")):
        return datetime.strptime(text.ljust(14, "0"), "%Y%m%d%H%M%S")  # noqa: DTZ007
    number = float(text)
    if 20_000 < number < 80_000:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    for per_second in (1, 1e3, 1e6, 1e9):
        if 1e8 <= number / per_second < 1e10:
            return datetime.fromtimestamp(number / per_second, UTC)
    raise ValueError("no time since the epoch")


def _in_western_form(text: str) -> str:
    text = re.sub(r"(星期|周)[一二三四五六日天]", " ", text.replace("：", ":"))
    text = _CHINESE_DATE.sub(r"\1-\2-\3 ", text)
    text = _CHINESE_CLOCK.sub(lambda match: f"{match[1]}:{match[2] or 0:0>2}:{match[3] or 0:0>2}", text)
    return _CHINESE_HALF.sub(_hour_of_day, text).strip()


def _hour_of_day(match: re.Match[str]) -> str:
    hour = int(match[2])
    if match[1] in ("凌晨", "早上", "上午"):
        return f" {hour % 12}"
    if match[1] == "晚上" and hour == 12:
        return " 0"
    return f" {hour + 12 if hour < (11 if match[1] == '中午' else 12) else hour}"
