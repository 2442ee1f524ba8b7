"""Today's date, the zone of dates, and questions about a period."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.making import assistant, settle, text_in, user

MONDAY = datetime(2025, 12, 22, 10, tzinfo=UTC)
DAYS_AGO = {"kiln": 40, "boiler": 6, "shed": 4, "fence": 1}


def say(lt, session, text, at):
    lt.add("ana", session, [user(text, created_at=at), assistant("Noted.", created_at=at)])


def test_a_question_about_a_period_brings_that_period_and_no_other(lt):
    for thing, days in DAYS_AGO.items():
        say(lt, f"s{days}", f"The {thing} needs mending.", MONDAY - timedelta(days=days))
    settle(lt)
    for questions, expected in {
        "What did we talk about last Tuesday?|Remind me what I asked you on December 16|recap tuesday please": [
            "boiler"
        ],
        "What were we working on 6 days ago?|上周二我们聊了什么？|12月16日我问过你哪些问题|帮我回顾一下上周二": [
            "boiler"
        ],
        "What did we discuss last week?|Summarize last week's conversations.|上周聊了啥": ["boiler", "shed", "fence"],
        "What happened yesterday?|昨天说了些什么|what did we go over last night": ["fence"],
        "What topics came up in November?|上个月我们讨论过哪些话题？": ["kiln"],
        "What did we talk about last Wednesday?|前天聊了什么": [],
    }.items():
        for question in questions.split("|"):
            shown = text_in(lt.context("ana", question, now=MONDAY))
            assert [thing for thing in DAYS_AGO if thing in shown] == expected, question
    assert "boiler" in text_in(lt.context("ana", "What was I grumbling about last Tuesday?", now=MONDAY))


def test_a_long_period_is_told_from_its_start_to_its_end(lt):
    for number in range(1, 31):
        say(
            lt,
            f"s{number}",
            f"Crate {number} arrived. " + f"Lot {number} fills a shelf. " * 30,
            MONDAY.replace(month=11, day=number),
        )
    context = lt.context("ana", "What did we talk about last month?", now=MONDAY, budget=1000)
    days = [each.created_at.day for each in context.passages]
    assert (min(days), max(days)) == (1, 30) and len(set(days)) > 10


@pytest.mark.parametrize(
    ("now", "today", "said"), [("09:00+08:00", "22 Mon", "17 Wed"), ("09:00-08:00", "22 Mon", "16 Tue")]
)
def test_dates_are_in_the_zone_of_now_and_today_is_told_once(lt, now, today, said):
    at = datetime(2025, 12, 16, 20, tzinfo=UTC)
    say(lt, "s", "The boiler is banging.", at)
    lt.memories.remember("ana", "plumber", "Call Ivo", pinned=True, valid_from=at)
    context = lt.context("ana", "Is the boiler banging?", now=datetime.fromisoformat(f"2025-12-22T{now}"))
    shown = text_in(context)
    assert re.findall(r"2025-12-(\d\d(?: [A-Z]\w\w)?)", shown) == [said[:2], today, said]
    assert f"[Today is 2025-12-{today}]" in shown


def test_without_now_the_zone_is_that_of_the_users_messages(lt):
    say(lt, "s", "The boiler is banging.", "2025-12-17T04:00:00+08:00")
    assert "[2025-12-17 Wed" in text_in(lt.context("ana", "Is the boiler banging?"))


def test_a_prompt_that_is_kept_is_told_each_new_day_and_an_undated_one_never(lt):
    assert len(lt.context("ana", "Is the boiler banging?", now=MONDAY).messages) == 1
    say(lt, "s", "The boiler is banging.", MONDAY - timedelta(days=6))
    held = {"entries": [each.id for each in lt.context("ana", "Is the boiler banging?", now=MONDAY, held={}).entries]}
    assert text_in(lt.context("ana", "Thanks!", now=MONDAY, held=held)) == ""
    assert "[Today is 2025-12-23 Tue]" in text_in(
        lt.context("ana", "Thanks!", now=MONDAY + timedelta(days=1), held=held)
    )
