"""UTF-8 is never misread. Another encoding is guessed with a note, unless it is given."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

TEXTS = [
    ("shift_jis", "来週の予定を教えてください。"),
    ("cp932", "髙橋さんの会議は①です"),
    ("euc_jp", "明日の午後三時に会議があります"),
    ("euc_kr", "저는 녹차를 좋아합니다"),
    ("cp1251", "Я люблю зелёный чай"),
    ("koi8_r", "Завтра в три часа совещание"),
    ("gbk", "你好"),
    ("gb18030", "周末我喜欢去西湖边散步🙂"),
    ("big5", "我們今天下午在臺北開會，請準時。"),
    ("cp1252", "It’s £5"),
    ("cp1252", "Renée called"),
    ("cp1252", "“Fine”"),
    ("big5", "沒問題"),
    ("big5", "掛載點尚未實作「umount」"),
    ("cp1250", "Moja córka ma sześć lat"),
    ("cp1253", "Μου αρέσει το πράσινο τσάι"),
]


def table(*texts):
    return "role,text\n" + "".join(f"user,{text}\n" for text in texts)


def one_line(text):
    return json.dumps([{"role": "user", "content": text}], ensure_ascii=False)


@pytest.mark.parametrize("save", [table, one_line])
@pytest.mark.parametrize(("encoding", "text"), TEXTS)
def test_a_guessed_encoding_gives_the_text_and_a_note(store, save, encoding, text):
    report = store.take(save(text).encode(encoding))
    assert store.said == [("user", text)]
    assert "--encoding" in report.notices[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_chinese_is_found_after_a_long_english_start(store, encoding):
    store.take(table(*["word " * 20_000] * 12, "我們今天下午開會").encode(encoding))
    assert store.said[-1] == ("user", "我們今天下午開會")


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.integers(0, 2100), st.text(st.characters(codec="utf-8", exclude_characters="\x1b"), max_size=30))
def test_valid_utf8_is_never_misread(new_store, lead, text):
    said = f"{'a ' * lead}({text * 40})"
    store = new_store()
    assert store.take(json.dumps([{"role": "user", "content": said}], ensure_ascii=False)).notices == []
    assert store.messages[0].content == said


def test_a_given_encoding_is_used_without_a_note(store):
    assert store.take(table("да").encode("cp1251"), encoding="cp1251").notices == []
    assert store.said == [("user", "да")]


def test_a_damaged_byte_costs_only_itself_when_utf8_is_given(store):
    store.take(table("你好").encode() + b"user,a\xffb\n", encoding="utf-8")
    assert store.said == [("user", "你好"), ("user", "a\ufffdb")]


def test_a_wrong_encoding_is_named(store):
    assert "--encoding" in store.take(table("hi"), encoding="utf-16").failures[0].reason
