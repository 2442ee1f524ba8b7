"""What search must find, on the real model and real Qdrant, among the demo history's 700 other messages."""

from datetime import UTC, datetime, timedelta
from typing import get_args

import pytest

from longthread import Longthread
from longthread.cli.demo import LAST_SESSION, NOW, QUESTION, history
from longthread.evals.indexes import CachedEmbedder
from longthread.records.context import Stage
from longthread.retrieval.builder import NOTHING_RECALLED
from longthread.settings import Settings

pytestmark = pytest.mark.model

BUDGET = 700
ESSAY = "Bread needs flour, water, salt and patience, and every baker weighs them differently. " * 40
SAID = {
    "bike": ("2025-05-04", "Yesterday I sold the bike."),
    "piano": ("2025-08-20", "Yesterday I sold the piano."),
    "sofa-zh": ("2025-12-04", "昨天我把旧沙发送人了。"),
    "desk-zh": ("2025-07-11", "昨天我把旧书桌送人了。"),
    "port": ("2025-02-03", "The staging database listens on port 5432."),
    "port-later": ("2025-09-15", "We switched staging over to 5433 now."),
    "rent-zh": ("2025-02-10", "我现在的房租是每月四千二。"),
    "rent-zh-later": ("2025-10-10", "房东把租金改成四千八了。"),
    "locker": ("2025-02-20", "The code for my locker at the gym is 4471, on the brass padlock."),
    "locker-later": ("2025-10-02", "Had the brass padlock changed, 9038 from now on."),
    "pass-zh": ("2025-02-21", "出国用的护照我放在玄关的铁盒里。"),
    "pass-zh-later": ("2025-10-03", "玄关的铁盒扔了，里面的东西都换到保险柜了。"),
    "godson": ("2025-01-22", "My godson Tadeusz just turned nineteen."),
    "godson-later": ("2025-08-02", "Tadeusz has settled in Tallinn."),
    "mentor-zh": ("2025-02-14", "我的导师是欧阳明远。"),
    "mentor-zh-later": ("2025-09-21", "欧阳明远搬到厦门去了。"),
    "hostel": ("2025-04-12", "In Ljubljana I slept at the Celica, a former prison."),
    "inn-zh": ("2025-04-25", "在敦煌我们住在一家叫驼铃的客栈。"),
    "timeout": ("2025-03-09", "We settled on ninety seconds as the timeout for uploads."),
    "violin": ("2025-03-18", "I played the violin in a youth orchestra for six years."),
    "turtle-zh": ("2025-03-27", "我小时候养过一只乌龟。"),
    "heights": ("2025-03-29", "Rooftop bars and restaurants are out for me, heights make me dizzy."),
    "spice-zh": ("2025-03-30", "我特别爱吃川菜，越辣越好。"),
    **{f"code-{n}": (f"2025-06-{n:02}", f"The sync job failed with E_SYNC_40{n}.") for n in range(10, 28)},
    **{f"kiln-{n}": (f"2025-{n:02}-05", f"Pottery class: today I learnt {skill}.") for n, skill in
       [(1, "wedging"), (4, "trimming"), (7, "glazing"), (11, "raku firing")]},
    **{f"pots-{n}": ("2025-09-09", f"Pottery class, pottery class, I learn so much in pottery class! Day {n}.")
       for n in range(25)},
}  # fmt: skip


@pytest.fixture(scope="module")
def memory(tmp_path_factory, real_embedder):
    embedder = CachedEmbedder(real_embedder, Settings().cache_dir)
    with Longthread(tmp_path_factory.mktemp("recall"), embedder=embedder) as memory:
        for session, messages in history().items():
            memory.add("u", session, messages)
        for name, (day, text) in SAID.items():
            memory.add("u", f"s-{name}", [{"id": name, "role": "user", "content": text, "created_at": f"{day}T10:00Z"}])
        answer = {"id": "essay", "role": "assistant", "content": f"{ESSAY}For rye I suggest 78% hydration. {ESSAY}"}
        memory.add("u", "baking", [{"role": "user", "content": "Tell me about baking."}, answer])
        memory.wait("u")
        yield memory


def recalled(memory, text, **options):
    context = memory.context("u", text, **{"budget": BUDGET, "now": NOW, **options})
    return [passage.message_id for passage in context.passages]


def first(memory, text, **options):
    return memory.search("u", text, **{"now": NOW, **options}).results[0].message_id


@pytest.mark.parametrize(
    ("question", "answer_id"), list(zip([QUESTION, "我外祖母从事过什么职业？"], ["dentist-3", "旧照片-3"], strict=True))
)
def test_the_demos_old_facts_lead_its_contexts(memory, question, answer_id):
    context = memory.context("u", question, session_id=LAST_SESSION, now=NOW)
    assert max(context.passages, key=lambda passage: passage.score).message_id == answer_id


def test_the_demos_narrow_question_gets_its_answer_and_little_else(memory):
    found = recalled(memory, QUESTION, session_id=LAST_SESSION, budget=32_000)
    assert "dentist-3" in found and len(found) <= 9


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("What did I sell on 3 May?", "bike"),
        ("What did I sell last summer?", "piano"),
        ("上周三我把什么送人了？", "sofa-zh"),
    ],
)
def test_an_event_is_found_under_the_day_it_happened(memory, text, expected):
    assert first(memory, text, now=datetime(2025, 12, 12, tzinfo=UTC)) == expected


def test_time_boosts_and_never_filters(memory):
    assert "violin" in recalled(memory, "What did I say in October about playing the violin?")


@pytest.mark.parametrize(
    ("text", "name"), [("Which port does the staging database listen on?", "port"), ("我的房租是多少？", "rent-zh")]
)
def test_the_latest_statement_follows_the_earlier_one(memory, text, name):
    assert [each for each in recalled(memory, text) if each.startswith(name)] == [name, f"{name}-later"]


@pytest.mark.parametrize(("text", "name"), [("What is my gym locker code?", "locker"), ("我的护照在哪儿？", "pass-zh")])
def test_a_correction_comes_along_though_it_shares_no_word_with_the_question(memory, text, name):
    assert {name, f"{name}-later"} <= set(recalled(memory, text, budget=300))
    trace = memory.context("u", text, now=NOW, trace=True).trace
    assert "updates" in next(each for each in trace.candidates if each.message_id == f"{name}-later").found_by
    assert f"{name}-later" not in recalled(memory, text, filters={"until": "2025-09-01T00:00Z"})


@pytest.mark.parametrize(
    ("text", "name"), [("Where does my godson live?", "godson"), ("我的导师住在哪个城市？", "mentor-zh")]
)
def test_two_hops_are_found_through_the_graph(memory, text, name):
    assert {name, f"{name}-later"} <= set(recalled(memory, text, budget=400))
    trace = memory.context("u", text, now=NOW, trace=True).trace
    assert "graph" in next(each for each in trace.candidates if each.message_id == f"{name}-later").found_by


@pytest.mark.parametrize(
    "text", ["List all I learnt in pottery class, in order.", "按顺序列出我在陶艺课上学过的所有东西。"]
)
def test_an_input_that_asks_for_many_things_gets_many(memory, text):
    assert {"kiln-1", "kiln-4", "kiln-7", "kiln-11", "pots-0", "pots-24"} <= set(recalled(memory, text, budget=32_000))


@pytest.mark.parametrize(
    ("before", "text", "expected"),
    [
        ("When did I visit Ljubljana?", "And where did I stay?", "hostel"),
        ("我是什么时候去敦煌的？", "那住的是哪儿呢？", "inn-zh"),
    ],
)
def test_a_follow_up_finds_its_subject(memory, before, text, expected):
    memory.add("u", expected, [{"role": "user", "content": before}, {"role": "assistant", "content": "April."}])
    assert expected in recalled(memory, text, session_id=expected)


@pytest.mark.parametrize(
    "question", ["Which timeout did we choose for uploads?", "我们之前把上传的超时时间定成了多少？"]
)
def test_a_question_after_a_long_log_is_still_answered(memory, question):
    log = "\n".join(f"12:00:{n % 60:02} INFO sync job heartbeat {n}" for n in range(200))
    assert "timeout" in recalled(memory, f"{log}\n{question}", budget=3000 + BUDGET)


@pytest.mark.parametrize(
    ("text", "expected"), [("我学过什么乐器？", "violin"), ("Did I have a turtle as a child?", "turtle-zh")]
)
def test_one_language_finds_the_other(memory, text, expected):
    assert expected in recalled(memory, text)


@pytest.mark.parametrize("text", ["E_SYNC_4017", "When did we see e_sync_4017?", "E_SYNC_4017是什么时候出现的？"])
def test_an_identifier_is_found_as_typed(memory, text):
    assert first(memory, text) == "code-17"


def test_one_paragraph_of_a_long_answer_is_recalled(memory):
    context = memory.context("u", "What hydration did you suggest for rye?", budget=1000)
    assert any("78% hydration" in passage.text for passage in context.passages)


@pytest.mark.parametrize("text", ["key", "spare key"])
def test_a_search_puts_the_words_before_the_reply_to_them(memory, text):
    for session, said in enumerate(["My spare key is under the blue pot.", "Where is my spare key?"]):
        memory.add(text, str(session), [{"role": "user", "content": said}, {"role": "assistant", "content": "Noted."}])
    memory.wait(text)
    assert all("key" in each.text for each in memory.search(text, text, limit=2).results)


def test_filters_exclude(memory):
    since = datetime(2025, 6, 20, tzinfo=UTC)
    dated = memory.search("u", "sync job", since=since, until=since + timedelta(days=2), role="user", limit=50).results
    assert {"code-20", "code-21"} <= {each.message_id for each in dated}
    assert all(since <= each.created_at < since + timedelta(days=2) and each.role == "user" for each in dated)
    assert [each.message_id for each in memory.search("u", "Tadeusz", session_id="s-godson").results] == ["godson"]
    assert memory.search("u", "Tadeusz", session_id="absent").results == []


def test_the_trace_accounts_for_every_candidate(memory):
    context = memory.context("u", "Where does my godson live?", budget=BUDGET, now=NOW, trace=True)
    kept = {each.message_id for each in context.trace.candidates if each.outcome == "kept"}
    assert kept == {passage.message_id for passage in context.passages}
    assert "ranked_too_low" in {each.outcome for each in context.trace.candidates}


@pytest.mark.parametrize(
    "text", ["What is the atomic number of tungsten?", "Solve 3x + 7 = 22.", "勾股定理怎么证明？", "Define entropy."]
)
def test_general_knowledge_recalls_nothing_and_says_so(memory, text):
    context = memory.context("u", text, now=NOW, trace=True)
    assert context.messages == [{"role": "user", "content": text}]
    assert context.notices == [NOTHING_RECALLED]
    assert {each.outcome for each in context.trace.candidates} == {"ranked_too_low"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Recommend somewhere to go for drinks on Friday.", "heights"),
        ("周末想带朋友吃顿好的，点什么菜合适？", "spice-zh"),
    ],
)
def test_a_preference_comes_although_nobody_asked_for_it(memory, text, expected):
    context = memory.context("u", text, now=NOW)
    assert expected in [each.message_id for each in context.passages]


@pytest.mark.parametrize("text", ["Which instrument did I play?", "What is the atomic number of tungsten?"])
def test_thorough_effort_fills_the_budget_and_fast_does_not(memory, text):
    fast, thorough = (memory.context("u", text, budget=16_000, now=NOW, effort=each) for each in ("fast", "thorough"))
    assert fast.tokens < 8000 and 15_500 < thorough.tokens <= 16_000 and thorough.notices == []


@pytest.mark.parametrize("stage", get_args(Stage))
def test_every_stage_can_be_switched_off(memory, stage):
    assert "violin" in recalled(memory, "When did I play the violin?", without=[stage])
