from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longthread.language.dates import periods

WEDNESDAY = datetime(2025, 6, 11, 15, tzinfo=UTC)


def read(text, anchor=WEDNESDAY, *, question=False):
    """Each period as "day" or "first..last", with the last day included."""
    found = [(p.start.date(), p.end.date() - timedelta(days=1)) for p in periods(text, anchor, question=question)]
    return " ".join(f"{first}" if first == last else f"{first}..{last}" for first, last in found)


def table(text):
    return [tuple(cell.strip() for cell in line.split("|")) for line in text.strip().splitlines()]


@pytest.mark.parametrize(
    ("text", "expected"),
    table("""
    Yesterday I sold the bike | 2025-06-10
    last night | 2025-06-10
    this morning, and again tonight | 2025-06-11
    the day before yesterday | 2025-06-09
    the day after tomorrow | 2025-06-13
    3 days ago | 2025-06-08
    twenty-one days ago | 2025-05-21
    a week ago | 2025-06-01..2025-06-07
    a couple of days ago | 2025-06-08..2025-06-09
    a few months ago | 2025-01-01..2025-04-30
    two or three years ago | 2022-01-01..2023-12-31
    in 3 days | 2025-06-14
    last week | 2025-06-02..2025-06-08
    the week before last | 2025-05-26..2025-06-01
    last weekend | 2025-06-07..2025-06-08
    this weekend | 2025-06-14..2025-06-15
    next month | 2025-07-01..2025-07-31
    early last year | 2024-01-01..2024-04-30
    last Wednesday | 2025-06-04
    last Fri | 2025-06-06
    next Monday | 2025-06-16
    Tuesday last week | 2025-06-03
    the past 10 days | 2025-06-01..2025-06-11
    last spring | 2025-03-01..2025-05-31
    last summer | 2024-06-01..2024-08-31
    this winter | 2024-12-01..2025-02-28
    summer 2022 | 2022-06-01..2022-08-31
    the fall of 2021 | 2021-09-01..2021-11-30
    on 3 May | 2025-05-03
    the 3rd of May | 2025-05-03
    May 3rd, 2023 | 2023-05-03
    3 May, 2023 | 2023-05-03
    Wednesday, 3 May 2023 | 2023-05-03
    jan 5 | 2025-01-05
    Sept. 9, 2021 | 2021-09-09
    on 29 February | 2024-02-29
    July 2022 | 2022-07-01..2022-07-31
    in may | 2025-05-01..2025-05-31
    March last year | 2024-03-01..2024-03-31
    last year in March | 2024-03-01..2024-03-31
    in 2022 | 2022-01-01..2022-12-31
    mid-April | 2025-04-11..2025-04-20
    the end of April 2023 | 2023-04-21..2023-04-30
    the first week of May 2023 | 2023-05-01..2023-05-07
    the last week of May | 2025-05-25..2025-05-31
    the last Friday of May | 2025-05-01..2025-05-31
    last quarter | 2025-01-01..2025-03-31
    上个季度 | 2025-01-01..2025-03-31
    last Christmas | 2024-12-25
    2023-05-03T10:00:00Z | 2023-05-03
    2023/5/3 | 2023-05-03
    03.05.2023 | 2023-05-03
    03/04/2025 | 2025-03-04 2025-04-03
    25/12/24 | 2024-12-25
    between 3 May and 10 June 2022 | 2022-05-03..2022-06-10
    from November to February 2023 | 2022-11-01..2023-02-28
    May 3-7, 2023 | 2023-05-03..2023-05-07
    3-7 May 2023 | 2023-05-03..2023-05-07
    Dec 16, 2023 - Jan 15 | 2023-12-16..2024-01-15
    from 2019 to 2021 | 2019-01-01..2021-12-31
    on 3 May and 9 May | 2025-05-03 2025-05-09
    the week before 3 May | 2025-04-26..2025-05-02
    the Friday before 3 May 2023 | 2023-04-28
    two days after 3 May | 2025-05-05
    as of 1 March 2024 | 2024-03-01
    我今天很忙 | 2025-06-11
    昨晚 | 2025-06-10
    前天 | 2025-06-09
    大前天 | 2025-06-08
    后天 | 2025-06-13
    上周三 | 2025-06-04
    上周五3点 | 2025-06-06
    上上周 | 2025-05-26..2025-06-01
    上个礼拜天 | 2025-06-08
    上周天气不错 | 2025-06-02..2025-06-08
    上周一起吃的饭 | 2025-06-02..2025-06-08
    这周末 | 2025-06-14..2025-06-15
    上个月 | 2025-05-01..2025-05-31
    上个月15号 | 2025-05-15
    上个月底 | 2025-05-21..2025-05-31
    前年 | 2023-01-01..2023-12-31
    去年年底 | 2024-09-01..2024-12-31
    今年上半年 | 2025-01-01..2025-06-30
    今年春天 | 2025-03-01..2025-05-31
    去年三月 | 2024-03-01..2024-03-31
    去年国庆 | 2024-10-01..2024-10-07
    三天前 | 2025-06-08
    两三天前 | 2025-06-08..2025-06-09
    两个月前 | 2025-04-01..2025-04-30
    半年前 | 2024-11-01..2025-01-31
    最近三天 | 2025-06-08..2025-06-11
    五月三号 | 2025-05-03
    ２０２３年５月３日 | 2023-05-03
    2023年5月 | 2023-05-01..2023-05-31
    二〇二三年 | 2023-01-01..2023-12-31
    三月中旬 | 2025-03-11..2025-03-20
    月初 | 2025-06-01..2025-06-10
    年初 | 2025-01-01..2025-04-30
    5月3日到10日 | 2025-05-03..2025-05-10
    去年11月到2月 | 2024-11-01..2025-02-28
    """),
)
@pytest.mark.parametrize("question", [False, True])
def test_reads(text, expected, question):
    assert read(text, question=question) == expected


@pytest.mark.parametrize(
    ("text", "as_message", "as_question"),
    table("""
    in July | 2025-07-01..2025-07-31 | 2024-07-01..2024-07-31
    7月3日 | 2025-07-03 | 2024-07-03
    I booked it for 20 June | 2025-06-20 | 2024-06-20
    where will I be on 20 June | 2025-06-20 | 2025-06-20
    we went there in October | 2024-10-01..2024-10-31 | 2024-10-01..2024-10-31
    I saw her on Friday | 2025-06-06 | 2025-06-06
    I'll see her on Monday | 2025-06-16 | 2025-06-16
    周五去了医院 | 2025-06-06 | 2025-06-06
    我打算周一出发 | 2025-06-16 | 2025-06-16
    since March 2024 | 2024-03-01..2024-03-31 | 2024-03-01..2025-06-11
    """),
)
def test_an_open_date_is_settled_by_tense_and_by_the_kind_of_text(text, as_message, as_question):
    assert (read(text), read(text, question=True)) == (as_message, as_question)


@pytest.mark.parametrize(
    "text",
    [
        *("I may go", "May I ask?", "this may help", "those 3 may be wrong", "we march on", "April said hi to June"),
        *("bootstrap 5.3.0", "version 2024.1.15", "10.0.12.2020", "localhost:2020", "port 2022", "$2019", "1/2 cup"),
        *("2048 tokens", "in 2000 steps", "CVE-2021-12", "every Monday", "I finished it in two days", "Spring Boot"),
        *("31 February", "2023-13-45", "99999999 years ago", "9999 years ago", "13月40日", "2月30日", ""),
        *("以前天天跑步", "如今天气变了", "一周三次", "每周三", "过去年轻的时候", "三个月", "周围很安静", "我喜欢夏天"),
    ],
)
def test_finds_nothing(text):
    assert read(text) == read(text.lower()) == ""


def test_last_tuesday_asked_on_a_wednesday_may_be_either():
    assert (read("last Tuesday"), read("last Tuesday", question=True)) == ("2025-06-10", "2025-06-10 2025-06-03")


@pytest.mark.parametrize("text", ["What did we say on the 16th?", "On the 16th what broke?", "16号我们聊了什么"])
def test_a_question_may_name_a_day_without_its_month(text):
    assert (read(text), read(text, question=True)) == ("", "2025-05-16")
    assert read("Who lives on the 16th floor? 16号楼呢？", question=True) == ""


def test_days_begin_at_the_anchors_midnight():
    beijing = timezone(timedelta(hours=8))
    [period] = periods("昨天", datetime(2025, 1, 1, 0, 30, tzinfo=beijing))
    assert (period.start, period.end) == (datetime(2024, 12, 31, tzinfo=beijing), datetime(2025, 1, 1, tzinfo=beijing))


def test_last_weekend_on_a_sunday_is_not_the_current_one():
    assert read("last weekend", datetime(2025, 6, 15, tzinfo=UTC)) == "2025-06-07..2025-06-08"


WORDS = """
last next this the of in on since between and to - before after first late week weekend month year days ago May feb
Friday winter Q4 christmas 0 3 29 31 9999 2024 half a few / . İ \ud800
上 下 个 周 月 年 日 号 前 后 到 十 两 〇 半 几 去年 底 末 天 第 季度 最近 春节
"""
PIECES = WORDS.split()
ANCHORS = st.datetimes(
    datetime.fromisoformat("1000-01-01"),
    datetime.fromisoformat("9000-12-31"),
    timezones=st.integers(-23, 23).map(lambda hours: timezone(timedelta(hours=hours))),
)


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=12), st.sampled_from(["", " "]), ANCHORS, st.booleans())
def test_any_text_gives_well_formed_periods(pieces, gap, anchor, question):
    assert all(period.start < period.end for period in periods(gap.join(pieces), anchor, question=question))


@settings(derandomize=True, deadline=None)
@given(st.dates(date(1900, 1, 1), date(2099, 12, 31)), st.integers(0, 200))
def test_a_full_date_is_read_anywhere_in_a_text(day, padding):
    for form in (
        f"{day}",
        f"{day:%B} {day.day}, {day.year}",
        f"{day:%d %b %Y}",
        f"{day.year}年{day.month}月{day.day}日",
    ):
        assert read(f"may {'x' * padding} {form} {'y' * padding} week") == f"{day}"
