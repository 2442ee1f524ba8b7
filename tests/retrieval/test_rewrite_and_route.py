from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from longthread.language.terms import term_id
from longthread.records.messages import StoredMessage
from longthread.retrieval.rewrite import rewrite, stands_alone
from longthread.retrieval.route import route

NOW = datetime(2025, 6, 13, 12, tzinfo=UTC)
DAY = timedelta(days=1)
LISBON = ["When did I go to Lisbon?", "In April."]
CHENGDU = ["我什么时候去的成都？", "四月。"]


def turns_of(said):
    roles = ["user", "assistant"] * len(said)
    return [StoredMessage(n, 1, n, str(n), {"role": roles[n], "content": each}, NOW) for n, each in enumerate(said)][
        ::-1
    ]


def query(text, said=(), speakers=(), called=lambda names: {}):
    return rewrite(text, turns_of(said), NOW, speakers, called)


@pytest.mark.parametrize(
    ("said", "text", "subject"),
    [
        (LISBON, "And where did I stay?", "Lisbon"),
        (LISBON, "Who came with me there?", "Lisbon"),
        (LISBON, "How much did it cost?", "Lisbon"),
        ([*LISBON, "And where did I stay?", "At a hostel.", "Thanks!", "Sure."], "For how long?", "Lisbon"),
        (["What is the weather in Oslo today?", "Rain."], "And tomorrow?", "Oslo"),
        (CHENGDU, "那住的是哪儿呢？", "成都"),
        (["今天杭州天气怎么样？", "下雨。"], "明天呢？", "杭州"),
    ],
)
def test_a_follow_up_takes_its_subject_from_the_recent_turns(said, text, subject):
    rewritten = query(text, said)
    assert subject in rewritten.texts[0]
    assert text in rewritten.texts[0]


@pytest.mark.parametrize(
    ("said", "text"),
    [
        (LISBON, "What is my dentist called?"),
        (LISBON, "By the way, is it raining?"),
        (LISBON, "Where is my passport and when does it expire?"),
        (LISBON, "Is there a pharmacy near the office?"),
        (LISBON, "So what is my dentist called?"),
        (CHENGDU, "我的牙医叫什么名字？"),
        (CHENGDU, "对了，我的护照呢？"),
    ],
)
def test_a_change_of_subject_does_not(said, text):
    assert query(text, said).subject is None


@pytest.mark.parametrize(("text", "day"), [("What did I do on 3 May?", (5, 3)), ("上周三我做了什么？", (6, 4))])
def test_dates_are_read_against_now(text, day):
    assert [(period.start.month, period.start.day) for period in query(text).periods] == [day]


@pytest.mark.parametrize(
    ("text", "named"),
    [("What does Ana's dog eat?", ("Ana Silva",)), ("晓雨住在哪里？", ("林晓雨",)), ("Who will win the banana?", ())],
)
def test_speakers_are_recognised(text, named):
    assert query(text, speakers=["Ana Silva", "林晓雨", "Will"]).speakers == named


@pytest.mark.parametrize("question", ["Which timeout did we choose for uploads?", "我们之前把上传超时设成了多少？"])
def test_a_pasted_log_does_not_drown_its_question(question):
    log = "\n".join(f"12:00:{n % 60:02} INFO worker heartbeat seq={n}" for n in range(5000))
    rewritten = query(f"{log}\nERROR UPLOAD_TIMEOUT_7\n{question}")
    assert rewritten.texts == (question,)
    assert 0 < rewritten.keywords[term_id("upload_timeout_7")] < 1


def test_a_full_request_stands_alone_despite_its_pronoun():
    asked = query("Which flat should I rent so that I am comfortable living there?", LISBON)
    assert asked.subject is not None
    assert stands_alone(replace(asked, kinds={"advice": 0.9, "follow_up": 0.1}))
    assert not stands_alone(replace(query("Is it worth it?", LISBON), kinds={"advice": 1.0}))


@pytest.mark.parametrize(
    ("text", "kind", "said", "plan"),
    [
        ("thanks!", "fact", LISBON, "acknowledge"),
        ("谢谢", "fact", [], "acknowledge"),
        ("Thanks, go ahead.", "fact", LISBON, "carry_on"),
        ("Now make the intro shorter.", "follow_up", LISBON, "carry_on"),
        ("Now make the intro shorter.", "follow_up", [], "reach_back"),
        ("What did we decide about the loop?", "fact", LISBON, "reach_back"),
        ("Sum up our work on billing", "overview", LISBON, "sum_up"),
        ("Where were we?", "resume", [], "pick_up"),
        ("Where were we?", "resume", ["Hi", "Hello! How can I help?"], "pick_up"),
        ("Where were we?", "resume", LISBON, "carry_on"),
        ("继续", "fact", [], "pick_up"),
    ],
)
def test_the_route_suits_the_input(text, kind, said, plan):
    assert route(replace(query(text, said), kinds={kind: 1.0}), turns_of(said), 30_000).plan == plan


def test_a_conversation_under_way_is_offered_a_longer_window_than_one_left_yesterday():
    asked = query("What is my dentist called?", LISBON)
    now, later = (route(replace(asked, now=NOW + pause), turns_of(LISBON), 32_000) for pause in (timedelta(), DAY))
    assert (now.shares["window"], later.shares["window"]) == (12_000, 1000)
