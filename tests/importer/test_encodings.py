"""Files that are not UTF-8 are read rightly, or refused with the cause."""

import json

import pytest

from tests.importer.test_sources import zipped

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
    ("cp950", "我們今天下午在臺北開會～門票 €5"),
    ("cp1252", "café crème"),
    ("cp1252", "It’s £5"),
    ("cp1252", "Renée called"),
    ("cp1252", "“Fine”"),
    ("cp932", "東京"),
    ("big5", "沒問題"),
    ("big5", "掛載點尚未實作「umount」"),
    ("cp1250", "Moja córka ma sześć lat"),
    ("cp1253", "Μου αρέσει το πράσινο τσάι"),
]


def table(*texts):
    return "role,text\n" + "".join(f"user,{text}\n" for text in texts)


def one_line(text):
    return json.dumps([{"role": "user", "content": text, "padding": "word " * 2000}], ensure_ascii=False)


@pytest.mark.parametrize("save", [table, one_line])
@pytest.mark.parametrize(("encoding", "text"), TEXTS)
def test_a_guessed_encoding_gives_the_text_and_a_note(store, save, encoding, text):
    report = store.take(save(text).encode(encoding))
    assert store.said == [("user", text)]
    assert "--encoding" in report.notices[0]


def test_gbk_is_found_after_a_long_ascii_start(store):
    store.take(table(*["word " * 50_000] * 5, "你好").encode("gbk"))
    assert store.said[-1] == ("user", "你好")


def test_a_stray_byte_does_not_change_the_guess(store):
    texts = ["다음 주 일정을 알려 주세요."] * 20
    store.take(table(*texts).encode("euc_kr") + b"user,\xff\n")
    assert [text for _, text in store.said] == [*texts, "\ufffd"]


@pytest.mark.parametrize(("text", "stray"), [("我喜欢绿茶", b"\xff"), ("café", b"\x80"), ("你好", b"\xff")])
def test_a_damaged_byte_in_utf8_costs_only_itself(store, text, stray):
    report = store.take(table(text).encode() + b"user,a" + stray + b"b\n")
    assert store.said == [("user", text), ("user", "a\ufffdb")]
    assert "U+FFFD" in report.notices[0]


def test_a_damaged_byte_in_ascii_costs_only_itself(store):
    store.take(table("plain").encode() + b"user,more\x81 text\n")
    assert store.said == [("user", "plain"), ("user", "more\ufffd text")]


@pytest.mark.parametrize(("encoding", "text"), [("gbk", "嗯"), ("euc_jp", "コーヒーをください")])
def test_too_little_evidence_is_refused(store, encoding, text):
    (failure,) = store.take(table(text).encode(encoding)).failures
    assert ("--encoding" in failure.reason, store.said) == (True, [])


def test_an_ambiguous_file_is_refused_until_its_encoding_is_given(store):
    saved = table("да").encode("cp1251")
    (failure,) = store.take(saved).failures
    assert ("too little text to tell cp1251" in failure.reason, store.said) == (True, [])
    assert store.take(saved, encoding="cp1251").notices == []
    assert store.said == [("user", "да")]


def test_ambiguous_notes_that_are_no_chat_are_skipped(store):
    saved = zipped(
        {"notes.txt": table("да").encode("cp1251").replace(b"role", b"note"), "chat.csv": table("hi").encode()}
    )
    report = store.take(saved, "all.zip")
    assert (report.added, report.failed, report.skipped_files) == (1, 0, ["all.zip/notes.txt"])


def test_a_byte_order_mark_outranks_the_option(store):
    store.take(table("café").encode("utf-8-sig"), encoding="gbk")
    assert store.said == [("user", "café")]


def test_a_wrong_encoding_is_named(store):
    assert "--encoding" in store.take(table("hi"), encoding="utf-16").failures[0].reason
