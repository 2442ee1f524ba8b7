import re
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longthread.errors import InvalidInputError
from longthread.evals.cases import Case, EvidenceJudge, Line
from longthread.evals.planting import plant

START = datetime(2024, 3, 1, 9, tzinfo=UTC)
KINDS = {"fact", "corrected", "said by assistant", "two-hop", "dated"}


def history(exchanges=30, hours=20, text="hello"):
    roles = ["user", "assistant", "tool", "assistant"] * exchanges
    lines = (
        Line(str(at), f"s{at // 20}", role, f"{text} {at}", START + timedelta(hours=hours * (at // 4), seconds=at))
        for at, role in enumerate(roles)
    )
    return Case("chat", tuple(lines))


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(), st.sampled_from(["en", "zh", "both"]), st.integers(6, 40))
def test_planting_keeps_its_promises(seed, language, exchanges):
    original = history(exchanges)
    case = plant(original, seed=seed, language=language)
    lines, judge = {line.id: line for line in case.lines}, EvidenceJudge(case)
    assert len(lines) == len(case.lines)
    assert tuple(line for line in case.lines if line.id.isdecimal()) == original.lines
    assert [line.created_at for line in case.lines] == sorted(line.created_at for line in case.lines)
    assert all(case.lines[at - 1].id.isdecimal() for at, line in enumerate(case.lines) if line.role == "tool")
    assert {question.category.split(" (")[0] for question in case.questions} == KINDS
    for question in case.questions:
        told = [lines[label] for label in question.evidence]
        rest = [line.text for line in case.lines if line not in told]
        assert question.answer in told[-1].text and question.answer not in question.text
        assert judge.recall(question, question.text) == 0
        assert judge.recall(question, "\n".join(line.text for line in told)) == 1
        assert judge.recall(question, " next ".join(rest)) == 0
        assert all(lines[old].created_at < told[0].created_at for old in question.outdated)
        assert bool(question.outdated) == question.category.startswith("corrected")
        assert (told[0].role == "assistant") == question.category.startswith("said by assistant")
        if question.category.startswith("two-hop"):
            assert told[0].created_at < told[1].created_at


def test_the_seed_decides():
    assert plant(history(), seed=1) == plant(history(), seed=1) != plant(history(), seed=2)


@pytest.mark.parametrize(("text", "chinese"), [("hello", False), ("你好", True)])
def test_the_language_follows_the_history(text, chinese):
    assert {bool(re.search("[一-鿿]", one.text)) for one in plant(history(text=text)).questions} == {chinese}


def test_a_dated_question_names_the_day_before_its_message():
    case = plant(history(), language="zh")
    said = {line.id: line.created_at for line in case.lines}
    dated = [question for question in case.questions if question.category == "dated"]
    assert dated
    for question in dated:
        day = said[question.evidence[0]] - timedelta(days=1)
        assert f"{day.year}年{day.month}月{day.day}日" in question.text


def test_a_history_of_one_day_gets_no_dated_questions():
    assert {question.category for question in plant(history(hours=0)).questions} == KINDS - {"dated"}


def test_a_tiny_history_is_refused():
    with pytest.raises(InvalidInputError, match="at least 6 user messages, not 2"):
        plant(history(2))
