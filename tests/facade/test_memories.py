import itertools
from datetime import UTC, datetime, timedelta

import pytest

from longthread import InvalidInputError, NotFoundError
from tests.making import assistant, calls, chatter, day, framed, result, settle, text_in, user


def values(lt, name="ana", **view):
    return [each.value for each in lt.memories.list(name, **view).items]


def shown(lt, text, **options):
    return framed(lt.context("ana", text, **options), "memories")


@pytest.mark.parametrize("value", ["text", "", "中文", 0, 2.5, False, None, [1, "a"], {"a": {"b": []}}])
def test_remember_recall_list_and_forget(lt, value):
    assert lt.memories.remember("ana", "k", value).value == value
    assert lt.memories.recall("ana", "k").value == value and values(lt) == [value]
    lt.memories.forget("ana", "k")
    assert values(lt) == []
    for read in (lt.memories.recall, lt.memories.history, lt.memories.forget):
        with pytest.raises(NotFoundError):
            read("ana", "k")


def test_pinned_memories_always_come_and_others_by_relevance(lt):
    lt.memories.remember("ana", "allergy", "peanuts", pinned=True)
    lt.memories.remember("ana", "editor", "Neovim")
    settle(lt)
    for text in ("thanks!", "Explain volcanoes", "Sum up everything", ""):
        assert "peanuts" in shown(lt, text) and "Neovim" not in shown(lt, text)
    assert "Neovim" in shown(lt, "Which editor do I use?")
    lt.memories.forget("ana", "editor")
    assert "Neovim" not in text_in(lt.context("ana", "Which editor do I use?"))


def test_the_answer_says_which_memories_did_not_fit(lt):
    lt.memories.remember("ana", "short", "fits", pinned=True)
    lt.memories.remember("ana", "long", "word " * 500, pinned=True)
    lt.memories.remember("ana", "handbook", "page " * 500)
    context = lt.context("ana", "Open the handbook", budget=200)
    assert "fits" in text_in(context)
    assert context.notices[:2] == [
        "1 pinned memories did not fit in the budget: long.",
        "1 relevant memories did not fit in the budget: handbook.",
    ]
    assert "did not fit" not in str(lt.context("ana", "Open the handbook").notices)


def test_an_expired_memory_is_gone_and_does_not_bring_back_the_one_before(lt):
    lt.memories.remember("ana", "location", "Lisbon")
    lt.memories.remember("ana", "location", "Porto", ttl_seconds=1e-6, pinned=True)
    settle(lt)
    with pytest.raises(NotFoundError):
        lt.memories.recall("ana", "location")
    assert values(lt) == [] and text_in(lt.context("ana", "What is my location?")) == ""
    assert lt.memories.profile("ana").profile["location"] is None


def test_a_kind_has_a_default_lifetime(open_lt):
    lt = open_lt(memory_ttl_seconds={"scratch": 60, "preference": 86_400})
    lifetimes = [
        (each := lt.memories.remember("ana", key, 1, **options)).expires_at and each.expires_at - each.valid_from
        for key, options in {"a": {"kind": "scratch"}, "b": {"kind": "scratch", "ttl_seconds": 5}, "c": {}}.items()
    ]
    assert lifetimes == [timedelta(seconds=60), timedelta(seconds=5), None]
    lt.add("bo", "s", [user("I like tea.", created_at=day(1, 1, 2020)), user("I like chess.")])
    settle(lt, "bo")
    assert values(lt, "bo") == ["I like chess."]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_key_keeps_its_values_with_their_dates_in_any_order_of_arrival(lt, order):
    homes = [("Lisbon", day(1, 5)), ("Porto", day(2, 20)), ("Oslo", day(6, 1))]
    for at in order:
        lt.memories.remember("ana", "city", homes[at][0], valid_from=homes[at][1])
    assert [(each.value, each.valid_to) for each in lt.memories.history("ana", "city")] == [
        ("Lisbon", day(2, 20)), ("Porto", day(6, 1)), ("Oslo", None),
    ]  # fmt: skip
    assert values(lt) == ["Oslo"] and values(lt, as_of=day(3, 15)) == ["Porto"] and values(lt, as_of=day(1, 1)) == []
    assert lt.memories.recall("ana", "city", as_of=day(6, 1)).value == "Oslo"


def test_what_was_true_in_march_can_be_asked_in_words(lt):
    for city, since in (("Lisbon", day(1, 5)), ("Porto", day(2, 20)), ("Oslo", day(6, 1))):
        lt.memories.remember("ana", "city 城市", city, valid_from=since)
    for text in ("Which city was I in, in March?", "三月的时候我在哪个城市？"):
        then = shown(lt, text, now=day(9, 1))
        assert "2025-02-20 to 2025-06-01 city 城市: Porto" in then and "Lisbon" not in then
    now = shown(lt, "Which city am I in?", now=day(9, 1))
    assert "Oslo" in now and "Porto" not in now


def test_a_future_date_of_validity_is_refused(lt):
    with pytest.raises(InvalidInputError, match="valid_from"):
        lt.memories.remember("ana", "k", 1, valid_from=datetime.now(UTC) + timedelta(days=1))


def test_old_values_and_other_agents_values_do_not_crowd_out_the_current_one(lt):
    for at in range(50):
        lt.memories.remember("ana", "build", "status")
        lt.memories.remember("ana", "build", "status", agent_id=f"agent {at}")
    lt.memories.remember("ana", "build", "The status is green since the linker was replaced on the release runner")
    settle(lt)
    assert "green" in shown(lt, "build status?")


def test_a_private_memory_reaches_only_its_agent(lt):
    lt.memories.remember("ana", "project", "Atlas", pinned=True)
    lt.memories.remember("ana", "project", "Zorp", agent_id="coder", pinned=True)
    lt.memories.remember("ana", "name", "Zorp the second", agent_id="coder")
    lt.memories.remember("ana", "rule", "Say Zorp", agent_id="coder", kind="instruction")
    settle(lt)
    text = "What is my name and project?"
    own = shown(lt, text, agent_id="coder")
    assert all(each in own for each in ("project: Zorp", "name: Zorp", "Say Zorp")) and "Atlas" not in own
    assert lt.memories.recall("ana", "project", agent_id="coder").value == "Zorp"
    for other in (None, "critic"):
        assert "Zorp" not in str(lt.context("ana", text, agent_id=other, trace=True))
        assert values(lt, agent_id=other) == ["Atlas"]
        with pytest.raises(NotFoundError):
            lt.memories.forget("ana", "name", agent_id=other)
    assert "Zorp" not in str(lt.memories.profile("ana")) and lt.search("ana", "Zorp").results == []


def test_lasting_statements_become_dated_quotations_with_their_source(lt):
    said = ["I live in Lisbon.", "Always answer in bullet points.", "以后都用 PostgreSQL。"]
    lt.add("ana", "s", [user(text, id=text, created_at=day(3, 2)) for text in said])
    settle(lt)
    found = lt.memories.list("ana").items
    assert [(each.value, each.kind) for each in found] == list(zip(said, ["fact", *["instruction"] * 2], strict=True))
    assert all((m.origin, m.valid_from, m.source.message_id) == ("quoted", day(3, 2), m.value) for m in found)
    memories = shown(lt, "Explain volcanoes", session_id="new")
    assert all(f'2025-03-02 user said: "{text}"' in memories for text in said[1:])


def test_only_what_the_user_asserts_becomes_a_memory(lt):
    fact = "I live in Lisbon."
    history = [
        {"role": "system", "content": f"Always answer in French. {fact}"},
        assistant(fact), calls("a"), result("a", fact), user(fact, machine_written=True),
        user("Do I live in Lisbon?"), user("If I lived in Lisbon, I would surf."), user("Nice weather today!"),
        user(f"Proofread this letter:\n{fact}"), user(f"```\n{fact}\n```"), user("假如我住在北京就好了。"),
    ]  # fmt: skip
    lt.add("ana", "s", history)
    settle(lt)
    assert values(lt) == []


@pytest.mark.parametrize("flatten", [False, True])
@pytest.mark.slow
def test_writing_the_context_back_fifty_times_adds_no_memory(lt, flatten):
    system = "You are a helpful assistant. Always answer politely. I am your operator."
    lt.add("ana", "old", [user("I live in Lisbon."), user("Always answer in bullet points."), *chatter(2)])
    lt.add("ana", "s", [user("I like tea.")])
    lt.memories.remember("ana", "note", "I have a dog called Rex.", pinned=True)
    lt.state.update("ana", "s", goal="I am building a boat.")
    settle(lt)
    before = set(values(lt))
    assert len(before) == 4
    for _ in range(50):
        sent = lt.context("ana", "Where do I live?", session_id="s", system=system, budget=700, window_messages=2)
        lt.add("ana", "s", [user(text_in(sent)), user(system)] if flatten else sent.messages)
    settle(lt)
    assert set(values(lt)) == before and len(values(lt)) == 4


def test_unrelated_facts_both_stay_and_an_update_follows_what_it_updates(lt):
    chats = {
        "jan": [user("I like tea.", created_at=day(1, 1)), user("I live in Lisbon.", created_at=day(1, 1))],
        "feb": [user("Our database is on port 5432.", created_at=day(2, 1))],
        "jun": [user("I like chess.", created_at=day(6, 1)), user("I live in Oslo.", created_at=day(6, 1))],
        "jul": [user("Our database is on port 5433 now.", created_at=day(7, 1))],
    }
    for name, order in (("ana", list(chats)), ("bo", list(chats)[::-1])):
        for session in order:
            lt.add(name, session, chats[session], background=True)
        settle(lt, name)
        assert {"I like tea.", "I like chess.", "I live in Oslo."} <= set(values(lt, name))
        assert "I live in Lisbon." not in values(lt, name)
        assert lt.memories.profile(name).profile["location"] == "Oslo"
        recalled = framed(lt.context(name, "Which port is the database on?"), "recalled_history")
        assert recalled.index("5432") < recalled.index("5433")


def test_saying_a_thing_again_does_not_undo_the_callers_correction(lt):
    lt.add("ana", "s", [user("I like tea.")])
    settle(lt)
    lt.memories.remember("ana", lt.memories.list("ana").items[0].key, "Green tea only", pinned=True)
    lt.add("ana", "s", [user("I like tea.")])
    settle(lt)
    assert values(lt) == ["Green tea only"]


def test_the_profile_keeps_its_shape(lt):
    empty = {"name": None, "location": None, "occupation": None, "project": None, "preferences": [], "instructions": []}
    assert lt.memories.profile("ana").profile == empty
    lt.add("ana", "s", [user("My name is Ana. I work as a nurse. I like tea."), user("我住在成都。")])
    lt.memories.remember("ana", "name", {"not": "text"})
    lt.memories.remember("ana", "instructions", "Be brief")
    settle(lt)
    known = {"name": "Ana", "location": "成都", "occupation": "nurse", "preferences": ["I like tea."]}
    assert lt.memories.profile("ana").profile == empty | known | {"instructions": ["Be brief"]}
    assert '"name":"Ana"' in shown(lt, "Suggest a plan for my weekend")


def test_the_profile_follows_the_callers_schema(lt):
    lt.memories.remember("ana", "shoe_size", 38)
    schema = {"type": "object", "properties": {"shoe_size": {"type": "integer"}, "pets": {"type": "array"}}}
    assert lt.memories.set_profile_schema("ana", schema).profile == {"shoe_size": 38, "pets": []}
    for bad in ({"type": "nonsense"}, {"type": "object"}):
        with pytest.raises(InvalidInputError, match="json_schema"):
            lt.memories.set_profile_schema("ana", bad)
    assert "name" in lt.memories.set_profile_schema("ana", None).profile
