import json
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from longthread.errors import InvalidInputError
from longthread.evals.datasets import load_cases

LOCOMO = [
    {
        "sample_id": "pair",
        "conversation": {
            "speaker_a": "Ada",
            "session_10_date_time": "9:05 am on 2 June, 2023",
            "session_10": [{"speaker": "Ada", "dia_id": "D10:1", "text": "Look!", "blip_caption": "a red kite"}],
            "session_2_date_time": "1:56 pm on 8 May, 2023",
            "session_2": [
                {"speaker": "Bo", "dia_id": "D2:1", "text": "Hello"},
                {"speaker": "Ada", "dia_id": "D2:2", "text": "I fly kites"},
                {"speaker": "Bo", "dia_id": "D2:3", "text": " "},
            ],
        },
        "qa": [
            {"question": "Hobby?", "answer": 1, "evidence": ["D2:2; D10:1", "D2:2", "D9:9"], "category": 1},
            {"question": "Never said?", "evidence": ["D2:1"], "category": 5},
            {"question": "Blank evidence?", "evidence": ["D2:3"], "category": 4},
        ],
    }
]
MESSAGE = {"id": "a", "role": "user", "content": "hello"}


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(data, indent=1), encoding="utf-8")
    return path


def write_lines(path, *rows):
    texts = (row if isinstance(row, str) else json.dumps(row, ensure_ascii=False) for row in rows)
    path.write_text("\n".join(texts), encoding="utf-8")
    return path


def test_locomo(tmp_path):
    (case,) = load_cases(write(tmp_path / "any-name.txt", LOCOMO))
    assert [(line.id, line.role, line.name, line.text) for line in case.lines] == [
        ("D2:1", "assistant", "Bo", "Hello"),
        ("D2:2", "user", "Ada", "I fly kites"),
        ("D10:1", "user", "Ada", "Look! [photo: a red kite]"),
    ]
    assert case.lines[1].created_at == datetime(2023, 5, 8, 13, 56, 1, tzinfo=UTC)
    assert case.now == datetime(2023, 6, 3, 9, 5, tzinfo=UTC)
    assert [(one.evidence, one.category, one.answer) for one in case.questions] == [
        (("D2:2", "D10:1"), "multi-hop", "1")
    ]


def test_realtalk(tmp_path):
    chat = {
        "session_1_date_time": "29.12.2023, 22:42:04",
        "session_1": [
            {"speaker": "Bo", "dia_id": "D1:1", "clean_text": "hi", "date_time": "29.12.2023, 22:42:04"},
            {"speaker": "Ada", "dia_id": "D1:2", "clean_text": "hey", "date_time": "30.12.2023, 01:00:00"},
        ],
        "qa": [{"question": "Who?", "answer": "Bo", "evidence": ["D1:1"], "category": 3}],
    }
    (case,) = load_cases(write(tmp_path / "friends.json", chat))
    assert (case.name, case.questions[0].category) == ("friends", "commonsense")
    assert [(line.role, line.created_at.day) for line in case.lines] == [("user", 29), ("assistant", 30)]


def test_beam(tmp_path):
    first = {"id": 0, "role": "user", "content": "Budget is 5 ->-> 1,4", "time_anchor": "March-02-2024"}
    second = {"id": 1, "role": "user", "content": "a ->-> b means the budget is 6"}
    folder = tmp_path / "1M" / "7"
    write(folder / "chat.json", [{"batch_number": 1, "turns": [[first]]}, {"batch_number": 2, "turns": [[second]]}])
    with pytest.raises(InvalidInputError, match=r"needs probing_questions.probing_questions\.json beside it"):
        list(load_cases(tmp_path))
    update = {"question": "Budget?", "answer": "6", "source_chat_ids": {"original_info": [0], "updated_info": [1]}}
    probes = {"abstention": [{"question": "Unsaid?"}], "knowledge_update": [update]}
    write(folder / "probing_questions" / "probing_questions.json", probes)
    (case,) = load_cases(tmp_path)
    assert case.name == "beam-1M-7"
    assert [(line.session, line.text) for line in case.lines] == [
        ("batch-1", "Budget is 5"),
        ("batch-2", second["content"]),
    ]
    assert case.lines[1].created_at == datetime(2024, 3, 2, 0, 0, 1, tzinfo=UTC)
    assert [(one.evidence, one.outdated, one.corrections) for one in case.questions] == [(("0", "1"), ("0",), ("1",))]


def test_longmemeval(tmp_path):
    instance = {
        "question_id": "q1",
        "question_type": "knowledge-update",
        "question": "My best time?",
        "answer": "25:50",
        "question_date": "2023/06/25 (Sun) 13:22",
        "haystack_session_ids": ["answer_2", "answer_1"],
        "haystack_dates": ["2023/05/30 (Tue) 13:53", "2023/05/23 (Tue) 13:01"],
        "haystack_sessions": [
            [{"role": "user", "content": "Now 25:50", "has_answer": True}, {"role": "assistant", "content": "Good"}],
            [{"role": "user", "content": "I ran 27:12", "has_answer": True}],
        ],
        "answer_session_ids": ["answer_1", "answer_2"],
    }
    case, abstention = load_cases(write(tmp_path / "oracle.json", [instance, instance | {"question_id": "q2_abs"}]))
    assert [line.text for line in case.lines] == ["I ran 27:12", "Now 25:50", "Good"]
    assert not any("answer" in line.session for line in case.lines)
    (question,) = case.questions
    assert (question.outdated, question.corrections) == ((case.lines[0].id,), (case.lines[1].id,))
    assert question.now == datetime(2023, 6, 25, 13, 22, tzinfo=UTC)
    assert not abstention.questions


def test_json_lines(tmp_path):
    file = write_lines(
        tmp_path / "mine.jsonl",
        {"question": "住哪儿？", "evidence": [2], "outdated": [1], "now": "2025-01-01T00:00:00+08:00"},
        {"id": 1, "role": "user", "content": "我住杭州\u2028很久了", "created_at": "2024-05-01T09:00:00+08:00"},
        "",
        {"case": "other", **MESSAGE},
        {"id": 2, "session": "later", "role": "user", "content": [{"type": "text", "text": "搬到成都了"}]},
    )
    mine, other = load_cases(file)
    assert (mine.name, other.name, other.questions) == ("mine", "other", ())
    assert [(line.session, line.text) for line in mine.lines] == [
        ("default", "我住杭州\u2028很久了"),
        ("later", "搬到成都了"),
    ]
    assert mine.lines[1].message()["created_at"] == "2024-05-01T09:00:01+08:00"
    assert mine.lines[1].message()["time_inferred"]
    assert mine.questions[0].corrections == ("2",)


def test_an_input_is_asked_where_it_stands(tmp_path):
    first, second = (MESSAGE | {"id": day, "created_at": f"2024-05-0{day}T09:00:00Z"} for day in (1, 2))
    asked = {"input": "?", "evidence": [1], "session": "live"}
    rows = [first, asked, asked | {"now": "2025-01-01T00:00:00Z"}, {"question": "?", "evidence": [2]}, second]
    (case,) = load_cases(write_lines(tmp_path / "scene.jsonl", *rows))
    assert [(case.seen_by(one), one.now, one.session) for one in case.questions] == [
        (1, datetime(2024, 5, 1, 9, 1, tzinfo=UTC), "live"),
        (1, datetime(2025, 1, 1, tzinfo=UTC), "live"),
        (2, None, None),
    ]
    with pytest.raises(InvalidInputError, match="line 1: message '1' comes after this input"):
        list(load_cases(write_lines(tmp_path / "scene.jsonl", asked, first)))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('{"role": ', "not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ([1], 'expected an object with "role"'),
        (MESSAGE, "'a' is used twice"),
        ({"role": "wizard", "content": "x"}, "role: "),
        ({"role": "user", "content": "x", "created_at": "last week"}, "created_at: "),
        ({"question": "?"}, "evidence: Field required"),
        ({"question": "?", "evidence": ["b"]}, "no message with the id 'b'"),
        ({"question": "?", "evidence": ["a"], "outdated": ["a"]}, "namely the correction"),
        ({"question": "?", "evidence": ["a"], "catgory": "x"}, "catgory"),
        ({"question": "?", "input": "?", "evidence": []}, "not both"),
        ({"input": "", "evidence": []}, "input: "),
        ({"input": "?", "evidence": [], "outdated": ["a"]}, "namely the correction"),
        ({"input": "?", "evidence": [], "forbidden": "word"}, "forbidden: .*list"),
        ({"input": "?", "evidence": [], "forbidden": [" "]}, "forbidden: a blank text"),
        ({"input": "?", "evidence": [], "case": "other"}, "case 'other' has no messages"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_line_is_named(tmp_path, row, cause):
    with pytest.raises(InvalidInputError, match=rf"bad\.jsonl: line 2\b.*{cause}"):
        list(load_cases(write_lines(tmp_path / "bad.jsonl", MESSAGE, row)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not valid JSON"),
        (b'{"role": "user", "cont\n{"role": "user"}', "line 1, .*not valid JSON"),
        (b'[\n{"a": 1},\n]', "line [23], .*not valid JSON"),
        (b"[]\n\xff", "line 2: not UTF-8"),
        (b'{"messages": []}', "not LoCoMo.*--plant"),
        (json.dumps([*LOCOMO, {"conversation": {}, "qa": []}]).encode(), "entry 2: .*'sample_id' is missing"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_named(tmp_path, content, cause):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(InvalidInputError, match=rf"bad\.json: .*{cause}"):
        list(load_cases(tmp_path))


def slots(node):
    for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
        yield node, key
        yield from slots(node[key])


@settings(
    derandomize=True, deadline=None, max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(st.data(), st.sampled_from([None, 3, "", "x", [], [1], {}, {"a": None}]))
def test_any_damage_gives_cases_or_a_clear_error(tmp_path, data, junk):
    damaged = json.loads(json.dumps(LOCOMO))
    node, key = data.draw(st.sampled_from(list(slots(damaged))))
    node[key] = junk
    try:
        cases = list(load_cases(write(tmp_path / "damaged.json", damaged)))
    except InvalidInputError as error:
        assert "damaged.json" in str(error)
    else:
        assert all(isinstance(line.text, str) for case in cases for line in case.lines)
