"""Dates in Chinese."""

import re
from datetime import date

from longthread.language.dates import spans
from longthread.language.dates.rules import DatedText, Rule
from longthread.language.dates.spans import DAY, Part, Span, Unit

_DIGITS = str.maketrans("〇零一二两兩三四五六七八九", "0012223456789")
_DAYS = {"大前": -3, "前": -2, "昨": -1, "今": 0, "明": 1, "后": 2, "後": 2, "大后": 3}
_YEARS = _DAYS | {"去": -1, "上一": -1, "本": 0}
_UNITS: dict[str, Unit] = {
    "天": "day", "日": "day", "周": "week", "週": "week", "星期": "week", "礼拜": "week", "禮拜": "week", "月": "month",
    "季度": "quarter", "年": "year",
}  # fmt: skip
_PARTS: dict[str, Part] = {
    "初": "early", "上旬": "early", "中": "mid", "中旬": "mid", "底": "late", "末": "late", "下旬": "late",
    "上半年": "first half", "下半年": "second half",
}  # fmt: skip
_SEASONS = {"春": (3, 3), "夏": (6, 3), "秋": (9, 3), "冬": (12, 3), "暑": (7, 2), "寒": (1, 2)}
# Month, day and length. Feasts of the lunar calendar get every day on which they can fall.
_HOLIDAYS = {
    "元旦": (1, 1, 1), "情人节": (2, 14, 1), "清明": (4, 4, 3), "劳动节": (5, 1, 5), "五一": (5, 1, 5),
    "国庆": (10, 1, 7), "圣诞": (12, 25, 1),
    "春节": (1, 21, 37), "过年": (1, 21, 37), "端午": (5, 27, 30), "中秋": (9, 7, 32),
}  # fmt: skip

_NUMERAL = "〇零一二两兩三四五六七八九十"
_FRESH = rf"(?<![\d.{_NUMERAL}])"
_SMALL = r"(?:\d\d?|[二三]?十[一二三四五六七八九]?|[一二三四五六七八九])"
_WEEK = "(?:周|週|星期|礼拜|禮拜)"
_COUNT = rf"(?P<count>\d{{1,4}}|[{_NUMERAL}]{{1,3}}|十几|好?[几幾]|半) ?[个個]?(?P<half>半)?多?"
_UNIT = rf"(?P<unit>{'|'.join(_UNITS)})"
_TO = " ?[到至~–—-] ?"
# The look-behinds keep out words that only end like a date: 以前天天, 如今天气, 说明天气, 过去年轻.
_NOT_MID_WORD = (
    r"(?<![以之目提从眼空生]前)(?<![以之然最此]后)(?<![如至当]今)(?<![说证聪文表发透]明)(?<![过失]去)"
    r"(?<![日版成基根样文]本)"
)
_YEAR = (
    rf"(?:{_FRESH}(?P<year>(?:19|20)\d\d|[一二][〇零九][{_NUMERAL}]{{2}}|\d\d(?=年{_SMALL}月)) ?"
    rf"|(?P<which>{'|'.join(_YEARS)}){_NOT_MID_WORD})年(?![轻纪代级龄])"
)
_IN_YEAR = rf"(?:{_YEAR}[的 ]?)?"
_SIDE = r"(?P<side>上{1,3}|下{1,3}|这|這|本)(?<![晚早马路身加以线网][上下])(?<!一下)一?[个個]?"
_IN_MONTH = (
    rf"(?:份?的? ?(?:(?P<day>{_SMALL}) ?(?:[日号號]|(?={_TO}{_SMALL}[日号號]))(?:{_TO}(?P<last>{_SMALL})[日号號])?"
    r"|(?P<part>[上中下]旬|[初底末]|中(?![国文午心])))|份)?"
)


def _number(text: str) -> int:
    tens, ten, ones = text.translate(_DIGITS).partition("十")
    return int(tens or 1) * 10 + int(ones or 0) if ten else int(tens)


def _count(match: re.Match[str]) -> tuple[float, float]:
    """The least and the most that a count can mean."""
    text = match["count"]
    if text[-1] in "几幾":
        return (11, 19) if text[0] == "十" else (2, 5)
    if len(text) == 2 and not text.isascii() and "十" not in text:  # 两三天
        return _number(text[0]), _number(text[1])
    exact = 0.5 if text == "半" else _number(text) + (0.5 if match["half"] else 0)
    return exact, exact


def _year(match: re.Match[str], dated: DatedText) -> int | None:
    if match["year"]:
        year = _number(match["year"])
        return year if year > 99 else year + (2000 if year + 2000 <= dated.today.year + 10 else 1900)
    return dated.today.year + _YEARS[match["which"]] if match["which"] else None


def _side(match: re.Match[str]) -> int:
    return match["side"].count("下") - match["side"].count("上")


def _named_day(match: re.Match[str], dated: DatedText) -> list[Span]:
    return [spans.holding(dated.today, "day", _DAYS[match[1]])]


def _away(match: re.Match[str], dated: DatedText) -> list[Span]:
    unit = _UNITS[match["unit"]]
    if unit == "month" and not re.search("[个個半]", match[0]):  # 三月前 is "before March"
        return []
    if unit == "year" and len(match["count"]) == 4:
        return []
    sign = -1 if match["way"] == "前" else 1
    if sign > 0 and dated.tense(match) < 0:  # "three days later", in a story
        return []
    near, far = _count(match)
    return [spans.away(dated.today, unit, sign * near, sign * far)]


def _stretch(match: re.Match[str], dated: DatedText) -> list[Span]:
    unit, count = _UNITS[match["unit"]], _count(match)[1]
    if match["way"] == "前" and match["count"] in ("两", "几"):  # 前两天 is "the other day"
        return [spans.away(dated.today, unit, -1, -5 if unit == "day" else -max(count, 2))]
    return [spans.stretch(dated.today, unit, count if match["way"] in ("未来", "接下来", "今后") else -count)]


def _week(match: re.Match[str], dated: DatedText) -> list[Span]:
    name = match["day"]
    weekday, count = (5, 2) if name == "末" else (6, 1) if name in ("日", "天") else (_number(name) - 1, 1)
    if not match["side"]:
        return dated.weekly(match, weekday, count)
    return [spans.days(_beside(match, dated)[0].start + weekday * DAY, count)]


def _beside(match: re.Match[str], dated: DatedText) -> list[Span]:
    return [spans.holding(dated.today, "quarter" if "季" in match[0] else "week", _side(match))]


def _within(month: Span, match: re.Match[str]) -> Span:
    if match["day"]:
        first, last = (month.start.replace(day=_number(day)) for day in (match["day"], match["last"] or match["day"]))
        return Span(first, max(first, last) + DAY, month.recurs)
    return spans.part_of(month, _PARTS[match["part"]]) if match["part"] else month


def _month_beside(match: re.Match[str], dated: DatedText) -> list[Span]:
    return [_within(spans.holding(dated.today, "month", _side(match)), match)]


def _month(match: re.Match[str], dated: DatedText) -> list[Span]:
    year, month = _year(match, dated), _number(match["month"])
    if match["day"] and not match["last"]:
        return dated.yearly(match, year, month, _number(match["day"]))
    found = [_within(span, match) for span in dated.yearly(match, year, month)]
    if match["first"] and _number(match["first"]) < month:
        return [span._replace(start=date(span.start.year, _number(match["first"]), 1)) for span in found]
    return found


def _edge(match: re.Match[str], dated: DatedText) -> list[Span]:
    """月底, 年初 or 上半年 with no month or year named."""
    unit: Unit = "month" if match[0][0] == "月" else "year"
    part = _PARTS.get(match[0]) or _PARTS[match[0][1]]
    options = [spans.part_of(spans.holding(dated.today, unit, offset), part) for offset in (-1, 0, 1)]
    return [dated.likeliest(match, options)]


def _whole_year(match: re.Match[str], dated: DatedText) -> list[Span]:
    year = spans.months(_year(match, dated) or dated.today.year, 1, 12)
    return [spans.part_of(year, _PARTS[match["part"]]) if match["part"] else year]


def _season(match: re.Match[str], dated: DatedText) -> list[Span]:
    year = _year(match, dated)
    if year is None and not dated.question and dated.tense(match) == 0:  # 我喜欢夏天
        return []
    month, count = _SEASONS[match["name"][0]]
    if month == 12 and year == dated.today.year and dated.today.month <= 6:
        year = dated.today.year - 1
    return dated.yearly(match, year, month, count=count)


def _holiday(match: re.Match[str], dated: DatedText) -> list[Span]:
    month, day, length = _HOLIDAYS[match["name"]]
    found = dated.yearly(match, _year(match, dated), month, day)
    return [span._replace(end=span.start + length * DAY) for span in found]


RULES = (
    Rule(
        "前 昨 今 明 后 後",
        rf"({'|'.join(_DAYS)}){_NOT_MID_WORD}(?:天|(?<![后後])[晚]|(?<=[昨今明])[日早夜儿])",
        _named_day,
    ),
    Rule("前 后 後", rf"{_FRESH}(?<![第月]){_COUNT}{_UNIT}多?[以之]?(?P<way>[前后後])", _away),
    Rule(
        "过 近 这 前 来 今",
        rf"(?P<way>过去|最近|近|这|前|未来|接下来|今后)(?<![以之提]前)(?<![将接附]近)的?(?!一[天年]){_COUNT}{_UNIT}",
        _stretch,
    ),
    Rule("过 近", rf"(?P<way>过去|最近|近)(?<![将接附]近)的?(?=一年){_COUNT}{_UNIT}", _stretch),
    Rule(
        "周 週 星 礼 禮",
        rf"(?:{_SIDE}|(?<![每\d一两几三四个])){_WEEK}(?![围边年期到岁全刊报]|一[起样直些下])"
        rf"(?:的?{_WEEK}?(?P<day>[一二三四五六末]|天(?![天气])|日(?![本程常])|[1-7](?!\d))(?![次点个月]))",
        _week,
    ),
    Rule("周 週 星 礼 禮 季", rf"{_SIDE}(?:{_WEEK}|季度)(?![围边年期岁全刊])", _beside),
    Rule("月", rf"{_SIDE}月(?![亮饼球光])(?:月(?=[初底末中]))?{_IN_MONTH}", _month_beside),
    Rule(
        "月",
        rf"{_IN_YEAR}{_FRESH}(?:(?P<first>{_SMALL}){_TO})?(?P<month>{_SMALL}) ?月"
        rf"(?![亮饼球光薪租]|[一两几]次)(?:月(?=[初底末中]))?{_IN_MONTH}",
        _month,
    ),
    Rule("月 年", r"(?<![每个\d])(?:[月年][初底末]|[上下]半年)", _edge),
    Rule("年", rf"{_YEAR}(?:的?年?(?P<part>[初底末]|[上下]半年|(?<=年年)中))?", _whole_year),
    Rule("春 夏 秋 冬 暑 寒", rf"{_IN_YEAR}(?P<name>[春夏秋冬][天季]|[暑寒]假)", _season),
    Rule("旦 节 五 庆 诞 清 过 端 秋", rf"{_IN_YEAR}{_FRESH}(?P<name>{'|'.join(_HOLIDAYS)})节?(?![轻纪])", _holiday),
)
