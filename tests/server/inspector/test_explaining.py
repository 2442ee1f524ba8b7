"""A context's reasons must be true, and a search must say what it did not find."""

import json

import pytest
from starlette.testclient import TestClient

from longthread.server.app import create_app
from tests.server.inspector.test_routes import U, said

KEY = "The spare key is under the blue pot."
ASKED = "Where is the spare key?"
LONG = "Bring two torches. " * 40 + "The ferry leaves Mallaig at six. " + "Book a table. " * 12


@pytest.fixture(scope="module")
def post(memory):
    call = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": json.dumps({"in": "北京"})}}
    memory.add("ana", "house", said(KEY, LONG, "我对花生严重过敏。"), metadata={"desk": "north"})
    memory.add("ana", "again", [*said(KEY), {"role": "assistant", "tool_calls": [call]}])
    memory.add("ana", "web", said("The deploy target is ocelot."), project="web")
    memory.memories.remember("ana", "locker", "Number 41")
    memory.memories.remember("ana", "locker", "Number 52")
    memory.memories.remember("ana", "badge", "Violet lanyard", pinned=True)
    memory.memories.remember("ana", "scratch", "Heron notes", agent_id="coder")
    memory.wait("ana")
    client = TestClient(create_app(memory), base_url="http://127.0.0.1")
    return lambda route, **body: client.post(f"{U}/{route}", json=body).raise_for_status().json()


def test_the_context_is_the_apis_and_a_passage_is_opened_at_the_answer(post, memory):
    asked = "When did I say the ferry leaves?"
    answer = post("explanation", input=asked)
    assert answer["context"]["messages"] == memory.context("ana", asked).messages
    entries = zip(answer["context"]["entries"], answer["excerpts"], strict=True)
    (best,) = (excerpt for entry, excerpt in entries if entry["message_id"] == "m2")
    assert best["text"][slice(*best["focus"])] == "The ferry leaves Mallaig at six."
    assert [best["text"][slice(*mark)] for mark in best["marks"]] == ["ferry", "leaves"]
    assert any("Violet lanyard" in each["text"] for each in answer["excerpts"])


def test_no_passage_is_called_a_duplicate_of_what_did_not_fit(post):
    assert "duplicate" in post("explanation", input=ASKED)["fates"]
    assert "duplicate" not in post("explanation", input=ASKED, budget=20)["fates"]


@pytest.mark.parametrize(
    ("asked", "expected", "fates"),
    [
        ({}, "blue pots", {"kept", "in_prompt"}),
        ({"session_id": "house"}, "Mallaig", {"in_window"}),
        ({"budget": 20}, "blue pot", {"out_of_budget"}),
        ({"input": "Thanks!"}, "blue pot", {"not_searched"}),
        ({"project": "api"}, "ocelot", {"other_project"}),
        ({"project": "api"}, "ocelot zebra", set()),
        ({"filters": {"metadata": {"desk": "north"}}}, "ocelot", {"filtered"}),
        ({}, "lanyard", {"kept"}),
        ({"budget": 20}, "lanyard", {"out_of_budget"}),
        ({}, "number 52", {"not_chosen"}),
        ({"input": "Which locker is mine?"}, "locker", {"kept", "replaced"}),
        ({}, "heron", {"other_agent"}),
        ({}, "blue zebra", set()),
    ],
)
def test_what_has_the_expected_words_gets_its_true_fate(post, asked, expected, fates):
    found = post("tracing", request={"input": ASKED, **asked}, expected=expected)
    assert {each["fate"] for each in found["passages"] + found["memories"] if not each["excerpt"]["lacks"]} == fates


@pytest.mark.parametrize(
    ("query", "only", "absent", "matches"),
    [
        ("the blue zebra", {}, ["zebra"], 0),
        ("ferry ocelot", {}, [], 0),
        ("ocelot", {"session_id": "house"}, ["ocelot"], 0),
        ("ocelot", {"project": "api"}, ["ocelot"], 0),
        ("花生过敏", {}, [], 1),
        ("海鲜过敏", {}, ["海鲜"], 0),
        ("北京", {}, [], 1),
    ],
    ids=str,
)
def test_a_search_names_the_words_that_are_nowhere(post, query, only, absent, matches):
    found = post("findings", query=query, **only)
    assert (found["absent"], sum(not each["excerpt"]["lacks"] for each in found["passages"])) == (absent, matches)


def test_tracing_tells_no_more_of_a_shared_user_than_a_context_could(post, memory):
    memory.add("crew", "open", said("The hangar code is quetzal.", "My address is 9 Tapir Road.", "Forget my address."))
    memory.add("crew", "web", said("The vault code is narwhal."), project="web")
    for value in ("Marmot", "Gecko"):
        memory.memories.remember("crew", "mascot", value)
    memory.memories.remember("crew", "draft", "Ibex", agent_id="coder")
    memory.wait("crew")
    request = {"input": ASKED, "also_from": ["crew"], "project": "api", "agent_id": "coder"}
    found = post("tracing", request=request, expected="quetzal gecko tapir narwhal marmot ibex")
    assert found["absent"] == ["tapir", "narwhal", "marmot", "ibex"]
    assert [each["excerpt"]["text"] for each in found["memories"]] == ["mascot: Gecko"]
    theirs = {each["fate"] for each in found["passages"] if each["passage"]["user_id"] == "crew"}
    assert theirs and theirs.isdisjoint({"hidden", "other_project"})
