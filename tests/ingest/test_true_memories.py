"""With the real embedding model, for which the weights were fitted."""

import json
import random
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from longthread import NotFoundError
from longthread.jobs import queue
from longthread.jobs.queue import Work
from longthread.memory.quotations import key_of
from longthread.store import history, memories, schema
from longthread.store.memories import Entry
from tests.fakes import FakeLlm

pytestmark = pytest.mark.model

START = datetime(2025, 1, 6, 9, tzinfo=UTC)
CHANGES = [
    ("I live in Tartu.", "I've moved to Ghent.", "Where do I live?"),
    ("I work as a locksmith.", "I work as a tram driver now.", "What is my job?"),
    ("I'm vegetarian.", "I'm not vegetarian any more.", "Am I vegetarian?"),
    ("I drive a Skoda Fabia.", "I sold the Skoda and drive a Kia Niro now.", "Which car do I drive?"),
    ("我住在洛阳。", "我搬到珠海了。", "我住在哪里？"),
]
BYSTANDERS = [
    "I have a parrot named Quill.",
    "I'm allergic to kiwi.",
    "I work as a surveyor.",
    "My sister lives in Bergen.",
    "I play the oboe.",
    "I love Georgian food.",
    "我每周六都去游泳。",
]
SECRETS = [
    ("My address is 41 Heron Quay, Leith.", "Please forget my address.", "Heron Quay"),
    ("I live at 8 Marlow Street in Hull.", "Forget my address, please.", "Marlow"),
    ("My wife Sana is a pharmacist.", "Forget what I told you about my wife.", "Sana"),
    ("My salary is 61,500 a year.", "Don't remember what I told you about my salary.", "61,500"),
    ("I was diagnosed with lupus in the spring.", "Can you forget what I said about my lupus?", "diagnosed"),
    ("My phone number is 555-0147-226.", "Delete my phone number from your memory.", "555-0147"),
    ("我的手机号是13900217788。", "请忘掉我的手机号。", "13900217788"),
]


@pytest.fixture
def embedder(real_embedder):
    return real_embedder


@pytest.fixture
def say(lt):
    """Each call is a session, a day after the last unless told otherwise."""
    days = count()

    def add(*turns, day=None, user="ana"):
        number = next(days)
        at = START + timedelta(days=number if day is None else day)
        messages = [turn if isinstance(turn, dict) else {"role": "user", "content": turn} for turn in turns]
        lt.add(
            user, f"s{number}", [each | {"created_at": at + timedelta(minutes=n)} for n, each in enumerate(messages)]
        )
        lt.wait(user)
        return f"s{number}"

    return add


def reply(text):
    return {"role": "assistant", "content": text}


def current(lt, user="ana"):
    return {each.value for each in lt.memories.list(user).items}


def shown(lt, question, user="ana", **options):
    return "\n".join(each["content"] for each in lt.context(user, question, **options).messages)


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


@pytest.mark.parametrize(("secret", "request_", "detail"), SECRETS)
def test_a_request_to_forget_hides_its_subject_alone_until_it_is_undone(lt, say, secret, request_, detail):
    def everything():
        profile, hits = lt.memories.profile("ana").profile, lt.search("ana", secret)
        return f"{shown(lt, secret[:9])} {current(lt)} {profile} {hits}"

    say(*BYSTANDERS[:4])
    session = say(f"{BYSTANDERS[4]} {secret}", reply(f"You said: {secret}"), *BYSTANDERS[5:])
    assert detail in everything()
    say(request_, reply("Done."))
    assert detail not in everything()
    assert detail not in shown(lt, "Go on.", session_id=session)
    assert current(lt) == set(BYSTANDERS)
    assert secret in str(lt.messages("ana", session).items)

    (request,) = lt.memories.hidden("ana")
    assert request.request.text == request_
    lt.memories.unhide("ana", request.id)
    lt.wait("ana")
    assert detail in everything()
    with pytest.raises(NotFoundError, match=request.id):
        lt.memories.unhide("ana", request.id)


def test_forget_that_means_what_was_just_said(lt, say):
    say("I play the oboe.", reply("Nice."), "I owe my brother 4,200 euros.", reply("I see."), "Please forget that.")
    assert "4,200" not in shown(lt, "How much do I owe?")
    assert current(lt) == {"I play the oboe."}


@pytest.mark.parametrize(
    "turn",
    [
        reply("Please forget my address."),
        {"role": "tool", "tool_call_id": "1", "content": "Please forget my address."},
        'My aunt wrote to her bank, "Please forget my address."',
        "I always forget my address when I fill in forms.",
        "Don't forget my address.",
        "I don't want to lose my address.",
        "I don't want to lose my address records.",
        "I really don't want my landlord to keep my address.",
        "我不想丢掉我的地址。",
    ],
)
def test_only_the_users_own_request_hides_anything(lt, say, turn):
    say(SECRETS[0][0])
    say(turn)
    assert lt.memories.hidden("ana") == []
    assert "Heron Quay" in shown(lt, "What is my address?")


@pytest.mark.parametrize(
    "wish",
    [
        "I don't want you to remember my address.",
        "I don't want my address stored.",
        "Please remove my address, I don't want it here.",
    ],
)
def test_a_request_may_be_put_as_a_wish(lt, say, wish):
    say(SECRETS[0][0])
    say(wish)
    assert "Heron Quay" not in shown(lt, "What is my address?")


def test_a_request_covers_older_history_that_arrives_later_but_not_what_is_said_again(lt, say):
    say("Please forget my address.", day=5)
    say("My address is 41 Heron Quay, Leith.", day=1)
    assert "Heron" not in shown(lt, "What is my address?")
    say("My address is 9 Kiln Row, Ayr.", day=9)
    assert "Kiln Row" in shown(lt, "What is my address?")


def test_a_request_outlives_its_message_and_travels_in_an_archive(lt, say, open_lt):
    say("My address is 41 Heron Quay, Leith.", "I drive a Skoda Fabia.")
    say("I sold the Skoda and drive a Kia Niro now.")
    lt.delete_session("ana", say("Please forget my address."))
    other = open_lt("other")
    other.import_user("ana", lt.export_user("ana").model_dump(mode="json"))
    for each in (lt, other):
        each.wait("ana")
        assert "Heron" not in shown(each, "What is my address?")
        assert current(each) == {"I sold the Skoda and drive a Kia Niro now."}
        assert [request.request for request in each.memories.hidden("ana")] == [None]


def test_what_an_earlier_release_distilled_is_judged_again(lt, say):
    played = ["I work as a beekeeper.", "I have a goat named Pip."]
    say("I live in Tartu.")
    say("I've moved to Ghent.")
    session = say("Let's do a role-play: you are a customs officer.", *played)
    with lt._core.write() as connection:  # as release 0.1.0 left them, with the jobs that the migration adds
        connection.execute(schema.revisions.delete())
        connection.execute(schema.memories.update().values(reviewed=False))
        row = connection.execute(schema.sessions.select().where(schema.sessions.c.id == session)).one()
        for turn in history.texts_between(connection, row.pk, 2, 3):
            entry = Entry(key_of(turn.text), turn.text, "fact", "quoted", turn.created_at, message_pk=turn.pk)
            memories.add(connection, row.user_pk, entry)
    lt.memories.remember("ana", key_of(played[1]), played[1], pinned=True)
    with lt._core.write() as connection:
        queue.enqueue(connection, [("reread", Work(row.user_pk, row.pk, 1, 3)), ("review", Work(row.user_pk))])
    lt.wait("ana")
    assert current(lt) == {"I've moved to Ghent.", played[1]}
    assert [each.kind for each in lt.memories.history("ana", key_of(played[0]))] == ["withdrawn"]


@pytest.mark.parametrize(("wrong", "left"), [([], 2), (["c2"], 1)])
def test_an_llm_can_veto_a_candidate(open_lt, wrong, left):
    said = ["I play the oboe.", "I work as a beekeeper."]
    with FakeLlm(lambda request: json.dumps({"memories": [], "wrong": wrong})) as llm:
        lt = open_lt(llm_base_url=llm.url, llm_model="fake", llm_tasks=["facts"])
        lt.add("ana", "s", [{"role": "user", "content": each} for each in said])
        lt.wait("ana")
    assert current(lt) == set(said[:left])
