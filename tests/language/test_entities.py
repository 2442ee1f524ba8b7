import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longthread.language.entities import entities


@pytest.mark.parametrize(
    ("first", "second", "key"),
    [
        ("My cousin Priya just got a puppy", "Priya moved to Lisbon", "priya"),
        ("I met Tomasz Wrona at work", "Tomasz's flat is tiny", "tomasz"),
        ("Our dog Biscuit is ill", "Biscuit ate a sock", "biscuit"),
        ("Lunch with Mark Ellis", "Mark is leaving", "mark"),
        ("I saw Dr. Okafor", "Okafor’s clinic is shut", "okafor"),
        ("ask Zoë about it", "ZOË IS HERE", "zoë"),
        ("ping @dana_k", "dana_k is away", "dana_k"),
        ("it fails in src/billing/invoice.py:88", "I rewrote invoice.py.", "invoice.py"),
        (r"open C:\work\notes.txt", "notes.txt is gone", "notes.txt"),
        ("we got ERR_42 again", "报错ＥＲＲ＿４２了", "err_42"),
        ("see PAY-123", "PAY-123 is closed", "pay-123"),
        ("call fetchUser()", "api.fetchUser is slow", "fetchuser"),
        ("She joined Bank of America", "Thanks! I like Bank of America", "bank of america"),
        ("我表姐林晓雨养了只猫", "林晓雨搬到成都了", "林晓雨"),
        ("我表姐林晓雨养了只猫", "晓雨搬到成都了", "晓雨"),
        ("我和冉思远住了三年", "冉思远刚被录用了", "冉思远"),
        ("我和表姐习嘉树睡上下铺", "习嘉树总算搬走了", "习嘉树"),
        ("柯映雪嫁给我哥了", "听了柯映雪演奏", "柯映雪"),
        ("陈思远去了杭州", "我和思远吃了饭", "思远"),
        ("同事张伟明天请假", "张伟换工作了", "张伟"),
        ("我室友赵子涵喜欢爬山", "昨天和子涵聊了很久", "子涵"),
        ("小王是我同事", "我跟小王说了", "小王"),
        ("老张退休了", "这是老张家的狗", "老张"),
        ("阿杰开了家店", "我去找阿杰玩", "阿杰"),
        ("我的导师是王老师", "王老师调走了", "王老师"),
        ("她住在成都市", "成都很好玩", "成都"),
        ("小明在腾讯上班", "腾讯又招人了", "腾讯"),
        ("I saw Tom", "Tom's out", "tom"),
        ("我和Kevin去开会", "Kevin quit", "kevin"),
        ("我在读《百年孤独》", "《百年孤独》太长了", "百年孤独"),
    ],
)
def test_two_mentions_share_a_key(first, second, key):
    assert key in entities(first)
    assert key in entities(second)


@pytest.mark.parametrize(
    "text",
    [
        "Wow! Thanks. Moving is hard. However, I'm fine. Don't worry. Yes, OK.",
        "See you on Monday, or in March.",
        "## Getting Started With Budgets\n\n- **Track Your Spending**: every day\n1. Review it",
        "Hahaha. Sooo good. Gardening helps, e.g. at 10:30 and/or 3.5 hours later",
        "my sister loves tea, and my dog barks",
        "THIS IS SO GOOD",
        "周末我去攀岩，然后吃海鲜，太棒了，真高兴。",
        "小时候老师说要小心，我明白了。",
        "",
    ],
)
def test_ordinary_words_are_no_entities(text):
    assert entities(text) == []


def test_a_ticket_does_not_link_to_every_other_in_its_project():
    assert entities("see JIRA-123") == ["jira-123"]


PIECES = [
    *("Priya", "Of", "of", "my cousin", "aka", "calls him", "named", "(", ")", "'s", "**", "# ", "\n", "/", "\\", "."),
    *(
        "@",
        "_",
        "://",
        "-",
        "42",
        "ß",
        "İ",
        "x" * 90,
        "\ud800",
        "王",
        "林晓雨",
        "欧阳",
        "小",
        "和",
        "叫",
        "外号",
        "《",
        "》",
    ),
]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12), st.sampled_from(["", " "]))
def test_any_text_gives_distinct_bounded_keys(pieces, gap):
    keys = entities(gap.join(pieces))
    assert len(keys) == len(set(keys))
    assert all(1 < len(key) <= 80 and key == key.strip() for key in keys)


def test_english_does_not_load_the_chinese_dictionary():
    code = "import sys, longthread.language.entities as e; print(e.entities('Hi Zoë'), 'rjieba' in sys.modules)"
    shown = subprocess.run([sys.executable, "-X", "utf8", "-c", code], capture_output=True, check=True)
    assert shown.stdout.decode().strip() == "['zoë'] False"
