"""Tables and times: files as people save them."""

import pytest

from longthread.errors import InvalidInputError
from longthread.importer.times import TimeParser

TABLE = 'time,role,text\n2025-03-04 10:00,user,"我喜欢绿茶, a lot\nreally"\n2025-03-04 10:01,assistant,Noted\n'
SAID = [("user", "我喜欢绿茶, a lot\nreally"), ("assistant", "Noted")]


@pytest.mark.parametrize(
    "saved",
    [
        *(TABLE.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gbk")),
        TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        "[Exported chats]\n\n" + TABLE + ",,\n\n",
        *(TABLE.replace(",", mark).replace(f"{mark} a", ", a") for mark in ";\t|"),
        TABLE.replace("time,role,text", "时间,角色,内容").replace("user", "用户").replace("assistant", "AI"),
        TABLE.replace("time,role,text", "Created At (UTC), Speaker , Message").replace("user", "HUMAN"),
        TABLE.replace("time,", "date,time,").replace("04 10", "04,10"),
    ],
)
def test_a_saved_table_equals_the_clean_one(store, saved):
    store.take(TABLE)
    report = store.take(saved)
    assert (store.said, report.duplicates, report.failed) == (SAID, 2, 0)


def test_interleaved_sessions_and_named_speakers(store):
    store.take("session,speaker,text\na,Maya,one\nb,Maya,two\na,Coach,three\n", human=["Maya"])
    assert [(m.role, m.name, m.content) for m in store.sessions["a"].values()] == [
        ("user", "Maya", "one"),
        ("assistant", "Coach", "three"),
    ]


def test_bad_rows_fail_by_line_and_the_rest_is_kept(store):
    report = store.take('role,text\nuser,"open\nuser,one\nuser,a,b\n,nobody\nuser\nuser,two\n')
    assert store.said == [("user", "one"), ("user", "two")]
    assert [failure.line for failure in report.failures] == [2, 4, 5, 6]


def test_quotation_marks_in_unquoted_tsv_are_text(store):
    store.take('role\ttext\nuser\t"Go", he said\nuser\tyes\n')
    assert store.said == [("user", '"Go", he said'), ("user", "yes")]


def test_an_ambiguous_date_is_refused_before_anything_is_written(store):
    table = "role,text,date\nuser,a,\nuser,b,03/04/2025\n"
    (failure,) = store.take(table).failures
    assert (failure.line, store.said) == (3, [])
    assert "03/04/2025" in failure.reason
    assert "--date-order" in failure.reason
    store.take(table, date_order="dmy", timezone="Asia/Shanghai")
    assert store.times == ["2025-04-03T00:00:00+08:00"] * 2
    assert [message.time_inferred for message in store.messages] == [True, False]


def test_a_later_date_settles_the_order(store):
    store.take("role,text,date\nuser,a,03/04/2025\nuser,b,25/04/2025\n")
    assert store.times[0] == "2025-04-03T00:00:00+00:00"


@pytest.mark.parametrize(
    "spelling",
    [
        1742916600,
        1742916600000,
        "1742916600000000",
        "1742916600.0",
        45741.645833333,
        "20250325153000",
        "2025-03-25T23:30:00+08:00",
        "2025/3/25 15:30",
        "2025.03.25 15:30",
        "25.03.2025 15:30",
        "3/25/2025 3:30 PM",
        "March 25, 2025 at 3:30 pm",
        "Tue, 25 Mar 2025 15:30:00 GMT",
        "Tue Mar 25 2025 23:30:00 GMT+0800 (China Standard Time)",
        "2025-03-25 08:30 PDT",
        "2025年3月25日 星期二 下午3:30",
        "2025年3月25日15点30分",
    ],
)
def test_spellings_of_one_time(spelling):
    assert TimeParser().parse(spelling).timestamp() == 1742916600


@pytest.mark.parametrize(
    "value", ["yesterday", "March 2025", "25 March", "2025-02-30", "1.74E+12", 12, True, [1], "2025-03-25 10:00 CST"]
)
def test_what_is_no_full_time_is_refused(value):
    with pytest.raises(InvalidInputError, match="cannot read the time"):
        TimeParser().parse(value)
