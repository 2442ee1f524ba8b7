"""The evidence rule, the causes of misses, and the statistics."""

import random
from datetime import UTC, datetime

import pytest

from longthread.evals.cases import Case, EvidenceJudge, Line, Question, cause_of_miss, context_text, forbidden_shown
from longthread.evals.results import bootstrap, proportion
from longthread.records.context import Candidate

NOON = datetime(2024, 1, 1, 12, tzinfo=UTC)
BOILERPLATE = "thank you so much for asking me"


def recall(texts, context, evidence=("0",)):
    question = Question("?", evidence)
    lines = tuple(Line(str(number), "s", "user", text, NOON) for number, text in enumerate(texts))
    return EvidenceJudge(Case("c", lines, (question,))).recall(question, context)


@pytest.mark.parametrize(
    ("texts", "context", "expected"),
    [
        (["a b c d e f g h i"], "Ada: A, b; c\nd e f g h i!", 1),
        (["a b c d e f g h i"], "a b c d e f g", 0.5),
        (["a b c d e f g h i"], "a b c d e, then f g h i (message 0)", 0),
        ([f"{BOILERPLATE} x", f"{BOILERPLATE} y"], f"{BOILERPLATE} y", 0),
        ([BOILERPLATE, BOILERPLATE], BOILERPLATE, 1),
        (["in Porto"], "she lives in Porto now", 1),
        (["in Porto"], "in Portofino", 0),
        (["我上周搬到了成都市"], "用户：我上周搬到了成都市。", 1),
        (["我上周搬到了成都市"], "我上周搬到了成", 0.5),
        (["👍"], "👍", 0),
    ],
)
def test_only_the_wording_counts(texts, context, expected):
    assert recall(texts, context) == expected


def test_each_labelled_message_weighs_the_same():
    assert recall(["short one", "a b c d e f g h i j k l"], "short one", ("0", "1")) == 0.5


def test_tool_calls_and_content_parts_are_read():
    call = {"id": "1", "function": {"name": "find", "arguments": "kites"}}
    messages = [{"content": [{"type": "text", "text": "hello"}]}, {"content": None, "tool_calls": [call]}]
    assert context_text(messages) == "hello\nfind(kites)"


@pytest.mark.parametrize(
    ("forbidden", "shown"),
    [("old  STREET 7", True), ("门禁码是 4711", True), ("Old Street 8", False), ("my address", False)],
)
def test_forbidden_text_is_found_whatever_its_case_and_spacing_but_not_in_the_input(forbidden, shown):
    messages = [{"content": "I lived at Old\nStreet 7. 门禁码是４７１１。"}, {"content": "What is my address?"}]
    assert forbidden_shown(Question("?", (), forbidden=(forbidden,)), messages) == (forbidden,) * shown


@pytest.mark.parametrize(
    ("spans", "cause"),
    [
        ([], "never_a_candidate"),
        ([("other", 0, 10, "out_of_budget")], "never_a_candidate"),
        ([("s", 0, 7, "kept")], "never_a_candidate"),
        ([("s", 0, 10, "ranked_too_low")], "ranked_too_low"),
        ([("s", 0, 10, "duplicate")], "deduplicated"),
        ([("s", 0, 10, "out_of_budget"), ("s", 0, 10, "ranked_too_low")], "out_of_budget"),
        ([("s", 0, 5, "kept"), ("s", 5, 9, "ranked_too_low"), ("s", 9, 10, "duplicate")], "ranked_too_low"),
        ([("s", 0, 10, "in_window")], "cut_in_rendering"),
    ],
)
def test_a_miss_is_charged_to_the_stage_that_lost_most(spans, cause):
    candidates = [
        Candidate.model_construct(session_id=session, message_id="m", start=a, end=b, outcome=outcome)
        for session, a, b, outcome in spans
    ]
    assert cause_of_miss(Line("m", "s", "user", "0123456789", NOON), candidates) == cause


def test_a_proportion_has_wilsons_interval():
    eight_of_ten, unanimous = proportion([1.0] * 8 + [0.0] * 2), proportion([1.0] * 10)
    assert (eight_of_ten.low, eight_of_ten.high) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert (unanimous.low, unanimous.high) == pytest.approx((0.7225, 1), abs=1e-4)
    assert proportion([0.10, 0.15]).high > 0.5


def test_the_bootstrap_interval_covers_the_truth_about_95_times_in_100():
    source = random.Random(1)
    estimates = [bootstrap(source.choices([0, 0.5, 1], k=80)) for _ in range(200)]
    assert 180 <= sum(one.low <= 0.5 <= one.high for one in estimates) <= 198
