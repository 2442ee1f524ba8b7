"""Statements that change earlier ones, with the real embedding model."""

import json
import random
from datetime import timedelta

import pytest

from longthread.memory.changes import change
from tests.fakes import FakeLlm
from tests.making import framed
from tests.memory.talk import BYSTANDERS, START, current, reply, shown

pytestmark = pytest.mark.model

CHANGES = [
    ("I live in Tartu.", "I've moved to Ghent.", "Where do I live?"),
    ("I work as a locksmith.", "I work as a tram driver now.", "What is my job?"),
    ("I'm vegetarian.", "I'm not vegetarian any more.", "Am I vegetarian?"),
    ("I drive a Skoda Fabia.", "I sold the Skoda and drive a Kia Niro now.", "Which car do I drive?"),
    ("我住在洛阳。", "我搬到珠海了。", "我住在哪里？"),
]


@pytest.fixture
def embedder(real_embedder):
    return real_embedder


@pytest.mark.parametrize(("old", "new", "question"), CHANGES)
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_change_retires_the_earlier_statement_in_either_order_of_import(lt, say, old, new, question, order):
    for day in order:
        say((old, new)[day], day=day)
    assert current(lt) == {new}
    (was,) = lt.memories.list("ana", as_of=START + timedelta(hours=1)).items
    assert (was.value, was.valid_from, was.valid_to) == (old, START, START + timedelta(days=1))
    assert lt.memories.recall("ana", was.retired_by).value == new
    assert lt.memories.history("ana", was.key) == [was]
    assert new in shown(lt, question)


def test_a_change_is_between_two_statements_about_the_same_thing():
    changes = [
        ("I love jazz.", "I hate jazz."),
        ("Remember that I live in Leeds.", "Moved to York!"),
        ("Always answer in French.", "Stop answering in French."),
        ("I use Vim.", "I've switched to Helix."),
        ("My boyfriend is called Teo.", "Teo and I broke up."),
        ("我男朋友叫阿杰。", "我和阿杰分手了。"),
    ]
    others = [
        ("I live in Ghent.", "I used to live in Leeds."),
        ("I live in Ghent.", "We moved to TypeScript."),
        ("I work for Siemens.", "I used to work for Bosch."),
        ("I love spy films.", "I used to dislike spy films."),
        ("I drive a Honda.", "I replaced the tyres on the Honda."),
        ("我住在杭州。", "我以前住在成都。"),
    ]
    assert [pair for pair in changes + others if change(*pair)] == changes


def test_a_statement_in_nearly_the_same_words_is_stored_once(lt, say):
    for each in ("I'm a vegetarian.", "btw i am vegetarian", "Remember that I'm vegetarian!"):
        say(each)
    assert len(lt.memories.list("ana").items) == 1


def test_a_change_that_was_changed_back_shows_the_last_word(lt, say):
    for each in ("I love jazz.", "I hate jazz.", "I really enjoy jazz."):
        say(each)
    assert current(lt) == {"I really enjoy jazz."}
    (first,) = [each for each in lt.search("ana", "I love jazz.").results if each.text == "I love jazz."]
    assert "I really enjoy jazz." in str(first.later[-1])


def test_a_question_that_asks_for_many_things_gets_no_unrelated_memories(lt, say):
    say(*BYSTANDERS)
    say("What is seven times nine?", reply("63."))
    context = lt.context("ana", "List all the sorting algorithms and every database index that we discussed.")
    assert not any(each in framed(context, "memories") for each in BYSTANDERS)


def test_deleting_the_change_makes_the_earlier_statement_hold_again(lt, say):
    say("I live in Tartu.")
    lt.delete_session("ana", say("I've moved to Ghent."))
    lt.wait("ana")
    assert current(lt) == {"I live in Tartu."}
    assert lt.memories.profile("ana").profile["location"] == "Tartu"
    assert "Ghent" not in shown(lt, "Where do I live?")


def test_statements_that_can_all_hold_all_stay(lt, say):
    said = [*BYSTANDERS, "I live in Tartu.", "I also play the banjo.", "I'm allergic to latex.", "I love Thai food."]
    random.Random(1).shuffle(said)
    for each in said:
        say(each)
    assert current(lt) == set(said)


def test_an_earlier_statement_never_comes_without_the_later_one(lt, say):
    for old, _, _ in CHANGES:
        say(old, reply("Noted."))
    for _, new, _ in CHANGES:
        say(new, reply("Noted."))
    say("What is seven times nine?", reply("63."))
    seen = 0
    for old, new, _ in CHANGES:
        for budget in (200, 400, 4000):
            context = shown(lt, f"Did I say this? {old[:-1]}", budget=budget).rpartition("Did I say this?")[0]
            seen += old in context
            assert old not in context or new in context, context
    assert seen >= len(CHANGES)


def test_a_pinned_statement_is_not_retired_but_comes_with_the_later_words(lt, say):
    say("I live in Tartu.")
    (said,) = lt.memories.list("ana").items
    lt.memories.remember("ana", said.key, said.value, pinned=True)
    say("I've moved to Ghent.")
    say("What is seven times nine?", reply("63."))
    context = shown(lt, "What is the capital of Peru?")
    assert context.index("I live in Tartu.") < context.index("I've moved to Ghent.")


@pytest.mark.parametrize(
    "turns",
    [
        ["Let's do a role-play: you are a customs officer.", reply("Papers, please."), "I work as a beekeeper."],
        ["Can you proofread this note from my neighbour?\n\nI work as a beekeeper. I live in Cork."],
        ["Suppose I worked as a beekeeper. What would I earn?"],
        ["我们来玩角色扮演，你演面试官。", reply("好的。"), "我是一名养蜂人。"],
        [reply("I work as a beekeeper."), {"role": "tool", "tool_call_id": "1", "content": "I live in Cork."}],
    ],
)
def test_what_is_not_said_in_earnest_is_no_memory(lt, say, turns):
    say(*turns)
    assert current(lt) == set()


def test_a_role_play_ends_when_the_user_says_so_and_retires_nothing(lt, say):
    say("I live in Tartu.")
    session = say("Let's do a role-play: you are my new landlord.", reply("Welcome."))
    for text in ("I've moved to Ghent.", "OK, let's stop the role-play.", "I'm allergic to kiwi."):
        lt.add("ana", session, [{"role": "user", "content": text}])
        lt.wait("ana")
    assert current(lt) == {"I live in Tartu.", "I'm allergic to kiwi."}


def test_other_people_in_a_group_chat_say_nothing_about_the_user(lt, say):
    spoken = {"ana": "I live in Tartu.", "Bo": "I've moved to Ghent.", "Cy": "Please forget where I live."}
    say(*({"role": "user", "name": name, "content": text} for name, text in spoken.items()))
    assert current(lt) == {"I live in Tartu."}
    assert lt.memories.hidden("ana") == []


def test_a_constraint_comes_with_a_request_that_shares_no_word_with_it(lt, say):
    for each in ("I'm allergic to sesame.", "I play the oboe.", "I work as a surveyor."):
        say(each)
    say("What is seven times nine?", reply("63."))
    assert "sesame" in shown(lt, "Suggest something for tonight's dinner.")
    assert "sesame" in shown(lt, "今晚吃什么好？")
    assert "sesame" not in shown(lt, "How does a binary search work?")


@pytest.mark.parametrize(("wrong", "left"), [([], 2), (["c2"], 1)])
def test_an_llm_can_veto_a_candidate(open_lt, wrong, left):
    said = ["I play the oboe.", "I work as a beekeeper."]
    with FakeLlm(lambda request: json.dumps({"memories": [], "wrong": wrong})) as llm:
        lt = open_lt(llm_base_url=llm.url, llm_model="fake", llm_tasks=["facts"])
        lt.add("ana", "s", [{"role": "user", "content": each} for each in said])
        lt.wait("ana")
    assert current(lt) == set(said[:left])
