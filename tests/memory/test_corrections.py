"""Pinning and editing distilled memories."""

import asyncio

import pytest

from longthread.client import Client
from longthread.memory.reading import key_of
from tests.making import day, framed, settle, user
from tests.memory.talk import current
from tests.server.test_mcp import call, connect

RULE = "Whenever I ask for a recipe, use metric units."
LISBON = key_of("I live in Lisbon.")  # once retired, it is not listed


def said(lt, words, name="ana"):
    return next(each for each in lt.memories.list(name).items if words in each.value)


def shown(lt, text, name="ana"):
    return framed(lt.context(name, text), "memories")


@pytest.fixture(params=["library", "client", "route", "inspector", "mcp"])
def write(request, lt, client, serve):
    def write(memory, value, pinned):
        body, path = {"value": value, "pinned": pinned}, f"/v1/users/ana/memories/{memory.key}"

        async def by_mcp():
            async with connect(f"{serve(lt)}/mcp?user=ana") as tools:
                await call(tools, "remember", key=memory.key, **body)

        match request.param:
            case "library":
                lt.memories.remember("ana", memory.key, **body)
            case "client":
                with Client(serve(lt)) as remote:
                    remote.memories.remember("ana", memory.key, **body)
            case "route":
                client.put(path, json=body)
            case "inspector":
                client.put(path, json=body | {"kind": memory.kind, "agent_id": None, "ttl_seconds": None})
            case "mcp":
                asyncio.run(by_mcp())
        settle(lt)
        return lt.memories.recall("ana", memory.key)

    return write


def test_a_pin_and_an_edit_keep_source_date_and_kind_and_go_with_the_session(lt, write):
    lt.add("ana", "s", [user("I like tea.", created_at=day(3, 2))])
    settle(lt)
    before = said(lt, "tea")
    assert write(before, before.value, True) == before.model_copy(update={"pinned": True})
    edited = write(before, "I like green tea.", True)
    assert edited == before.model_copy(update={"pinned": True, "value": "I like green tea.", "origin": "written"})
    assert lt.memories.profile("ana").profile["preferences"] == ["I like green tea."]
    lt.delete_session("ana", "s")
    assert lt.export_user("ana").memories == [] and shown(lt, "Tea?") == ""


@pytest.mark.parametrize("value", [RULE, "Whenever I ask for a recipe, use metric weights.", "Metric, please"])
def test_an_instruction_keeps_its_condition_through_an_archive_too(lt, value):
    lt.add("ana", "s", [user(RULE)])
    settle(lt)
    key = said(lt, "recipe").key
    lt.memories.remember("ana", key, value, pinned=True)
    lt.memories.remember("ana", key, value)
    lt.import_user("bo", lt.export_user("ana"))
    for name in ("ana", "bo"):
        settle(lt, name)
        assert value in shown(lt, "A recipe for dal?", name) and value not in shown(lt, "Explain volcanoes", name)
    assert lt.memories.recall("bo", key) == lt.memories.recall("ana", key)
    lt.delete_session("bo", "s")
    assert lt.export_user("bo").memories == []


@pytest.mark.parametrize("dates", [(day(1, 1), day(6, 1)), (day(1, 1), day(1, 1))])
@pytest.mark.parametrize("value", ["I live in Lisbon.", "I live in Porto."])
def test_an_old_statement_does_not_become_current_again(lt, dates, value):
    lt.add("ana", "s", [user("I live in Lisbon.", created_at=dates[0]), user("I moved to Oslo.", created_at=dates[1])])
    settle(lt)
    lt.memories.remember("ana", LISBON, value, pinned=True)
    lt.import_user("bo", lt.export_user("ana"))
    assert [lt.memories.profile(name).profile["location"] for name in ("ana", "bo")] == ["Oslo", "Oslo"]


@pytest.mark.parametrize(
    ("statement", "value", "name"),
    [
        ("My name is Ana.", "My name is Ana.", "Ana"),
        ("My name is Ana.", "My name is Anna.", "Anna"),
        ("My name is Ana.", "Anabel", "Anabel"),
        ("My name is Ana.", "The user is called Ana, with one n.", "Ana"),
        ("我叫王芳。", "王方", "王方"),
        ("My name is Ana.", "Prefers Anabel", "Anabel"),
    ],
)
def test_the_name_survives(lt, statement, value, name):
    lt.add("ana", "s", [user(statement)])
    settle(lt)
    lt.memories.remember("ana", lt.memories.list("ana").items[0].key, value, pinned=True)
    assert lt.memories.profile("ana").profile["name"] == name


def test_a_pinned_statement_that_is_said_again_is_current_and_still_pinned(lt):
    lt.add(
        "ana", "s", [user("I live in Lisbon.", created_at=day(1, 1)), user("I moved to Oslo.", created_at=day(2, 1))]
    )
    settle(lt)
    archive = lt.export_user("ana")
    lt.memories.remember("ana", LISBON, "I live in Lisbon.", pinned=True)
    assert lt.import_user("ana", archive).memories == 0
    lt.add("ana", "t", [user("I live in Lisbon.", created_at=day(3, 1))])
    settle(lt)
    assert said(lt, "Lisbon").pinned and lt.memories.profile("ana").profile["location"] == "Lisbon"


def test_a_corrected_value_did_not_hold_at_the_time_either(lt):
    lt.add("ana", "s", [user("I live in Lisbon.", created_at=day(3, 2))])
    settle(lt)
    key = said(lt, "Lisbon").key
    lt.memories.remember("ana", key, "I live in Porto.")
    settle(lt)
    memories = shown(lt, "Where did I live in March 2025?")
    assert "Porto" in memories and "Lisbon" not in memories
    assert [each.value for each in lt.memories.history("ana", key)] == ["I live in Lisbon.", "I live in Porto."]


def test_an_agents_private_pin_goes_with_the_message(lt):
    lt.add("ana", "s", [user("I like tea.", id="m")])
    settle(lt)
    lt.memories.remember("ana", said(lt, "tea").key, "I like tea.", pinned=True, agent_id="cook")
    lt.delete_message("ana", "s", "m")
    assert lt.memories.list("ana", agent_id="cook").items == []


MARKS = {"correction": {"Lives in Porto"}, "pin": {"I live in Lisbon."}, "deletion": set()}


def mark(lt, how):
    memory = said(lt, "Lisbon")
    if how == "deletion":
        lt.memories.forget("ana", memory.key)
    else:
        lt.memories.remember("ana", memory.key, *MARKS[how], pinned=how == "pin")
    settle(lt)


def assert_marked(lt, how):
    settle(lt)
    listed = [(each.value, each.pinned) for each in lt.memories.list("ana").items]
    assert listed == [(value, how == "pin") for value in MARKS[how]]
    assert lt.memories.profile("ana").profile["location"] == {"correction": "Porto", "pin": "Lisbon"}.get(how)


@pytest.mark.parametrize("how", MARKS)
@pytest.mark.parametrize("event", ["typo", "typo within", "move", "unnamed", "first goes", "second goes", "said again"])
def test_what_a_person_corrected_stays_corrected(lt, how, event):
    text = "I live in in Lisbon." if event == "typo within" else "Helo. I live in Lisbon."
    lt.add("ana", "first", [user(text, id="m", name="Ana Silva")], project="north")
    if event.endswith("goes"):
        lt.add("ana", "second", [user("I live in Lisbon.")])
    settle(lt)
    if event == "typo within" and how == "pin":
        lt.memories.remember("ana", said(lt, "Lisbon").key, text, pinned=True)
    else:
        mark(lt, how)
    if event.startswith("typo"):
        lt.edit_message("ana", "first", "m", "Hello. I live in Lisbon.")
    elif event == "move":
        lt.sessions.move("ana", "first", "south")
    elif event == "unnamed":
        lt.add("ana", "first", [user("Thanks.")])
    elif event == "said again" and how != "deletion":
        lt.add("ana", "second", [user("Also, I live in Lisbon!")])
        settle(lt)
        lt.delete_session("ana", "first")
        settle(lt)
        assert [each.pinned or each.value for each in lt.memories.list("ana").items] == [
            how == "pin" or "Lives in Porto"
        ]
        return
    elif event.endswith("goes"):
        lt.delete_session("ana", event.split()[0])
    assert_marked(lt, how)


def test_a_deletion_travels_in_an_archive(lt):
    lt.add("bo", "s", [user("Helo. I live in Lisbon.", id="m")])
    settle(lt, "bo")
    lt.memories.forget("bo", LISBON)
    lt.import_user("ana", lt.export_user("bo"))
    lt.edit_message("ana", "s", "m", "Hello. I live in Lisbon.")
    assert_marked(lt, "deletion")


def test_a_correction_moves_with_its_statement(lt):
    lt.add("ana", "s", [user("We use pnpm in this repo, not npm.")], project="north")
    settle(lt)
    lt.memories.remember("ana", said(lt, "pnpm").key, "I like yarn.")
    lt.sessions.move("ana", "s", "south")
    assert [(each.value, each.project) for each in lt.memories.list("ana").items] == [("I like yarn.", "south")]


def test_an_edit_that_takes_the_statement_out_takes_its_pin_too(lt):
    lt.add("ana", "s", [user("My phone number is 555-0147-226.", id="m")])
    settle(lt)
    lt.memories.remember("ana", said(lt, "phone").key, "Phone: 555-0147-226", pinned=True)
    lt.edit_message("ana", "s", "m", "My phone number is 555-0147-XXX.")
    assert "226" not in str([each.value for each in lt.export_user("ana").memories])


def test_a_memory_that_is_brought_back_is_current_everywhere(lt):
    lt.add(
        "ana", "s", [user("I live in Lisbon.", created_at=day(1, 1)), user("I moved to Oslo.", created_at=day(2, 1))]
    )
    settle(lt)
    assert [each.status for each in lt.memories.history("ana", LISBON)] == ["retired"]
    lt.memories.remember("ana", LISBON, "I live in Lisbon.")
    lt.import_user("bo", lt.export_user("ana"))
    for name in ("ana", "bo"):
        settle(lt, name)
        assert "I live in Lisbon." in current(lt, name)
        assert lt.memories.profile(name).profile["location"] == "Lisbon"
    assert "Later" not in str(lt.context("ana", "Where do I live?").messages)


def test_the_profile_shows_only_what_is_in_sight(lt):
    lt.add("ana", "n", [user("I'm building an app called Kestrel.")], project="north")
    lt.add("ana", "a", [user("I live in Lisbon.")], metadata={"customer": "acme"})
    lt.memories.remember("ana", "name", "Agent Ana", agent_id="spy")
    settle(lt)

    def seen(**options):
        return str(lt.context("ana", "What should I do next?", **options).messages)

    assert "Kestrel" in lt.memories.profile("ana", project="north").profile["project"]
    assert lt.memories.profile("ana", agent_id="spy").profile["name"] == "Agent Ana"
    assert not any(word in seen(project="south") + str(lt.memories.profile("ana")) for word in ("Kestrel", "Agent"))
    assert "Lisbon" in seen(project="south") and "Lisbon" not in seen(filters={"metadata": {"customer": "zenith"}})
