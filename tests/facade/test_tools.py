"""The tools as function definitions with a dispatcher, in the library and over HTTP."""

import asyncio
import json
from datetime import datetime

import httpx
import pytest

from longthread import ForbiddenError, InvalidInputError
from longthread.admin.keys import Keys
from longthread.client import AsyncClient, Client
from longthread.client.tools import DEFAULT_TOOLS, definitions
from tests.making import chatter, settle, user


def call(memory, name, arguments, **options):
    answer = memory.call_tool("ana", name, arguments, **options)
    return answer.content if answer.is_error else json.loads(answer.content)


def test_the_library_and_both_clients_give_the_same(lt, serve):
    lt.add("ana", "s", chatter(6))
    url, arguments = serve(lt), '{"query": "BAY", "limit": 4}'
    assert httpx.get(f"{url}/v1/tools").json() == {"tools": definitions()}
    assert httpx.get(f"{url}/v1/tools?names=recall").json() == {"tools": definitions(["recall"])}
    assert tuple(each["function"]["name"] for each in definitions()) == DEFAULT_TOOLS
    with pytest.raises(InvalidInputError, match="no tool 'grep'"):
        definitions(["grep"])

    async def awaited():
        async with AsyncClient(url) as client:
            return await client.call_tool("ana", "search_exact", arguments)

    with Client(url) as client:
        assert lt.call_tool("ana", "search_exact", arguments) == asyncio.run(awaited())
        first = call(client, "search_exact", arguments)
        rest = call(client, "search_exact", {"query": "BAY", "cursor": first["next_cursor"]})
        assert (first["total"], [each["message_id"] for each in rest["results"]]) == (6, ["c4", "c5"])
        near = call(client, "read_around", {"session_id": "s", "message_id": "c3", "before": 0, "after": 1})
        assert [each["message_id"] for each in near["messages"]] == ["c3", "c4"]
        assert [each["session_id"] for each in call(client, "get_timeline", "")["sessions"]] == ["s"]


def test_a_models_mistake_is_a_result_and_does_nothing(lt):
    lt.memories.remember("ana", "diet", "Vegan")
    assert call(lt, "remember", '{"key": ') == "arguments: must be a JSON object"
    assert call(lt, "remember", {"key": "k", "value": "v", "user_id": "bo"}).startswith("user_id: remember has no such")
    assert call(lt, "get_timeline", {"since": "last week"}).startswith("since: ")
    assert call(lt, "forget", {"key": "diet"}).startswith("name: there is no tool 'forget'")
    assert call(lt, "forget", {"key": "diet"}, offered=["forget"]) == {"forgotten": "diet"}


def test_a_model_cannot_leave_its_project(lt):
    lt.add("ana", "theirs", [user("The target is walrus.", id="m")], project="web")
    place = {"session_id": "theirs", "message_id": "m"}
    for name, arguments in [("get_message", place), ("read_around", place), ("get_timeline", {})]:
        assert "walrus" in str(call(lt, name, arguments, project="web"))
        assert "walrus" not in str(call(lt, name, arguments, project="api"))
    assert call(lt, "search_exact", {"query": "walrus"}, project="api")["total"] == 0
    assert "no such argument" in call(lt, "search_exact", {"query": "walrus", "project": "*"}, project="api")


def test_a_memory_is_corrected_by_its_words(lt):
    lt.add("ana", "s", [user("I live in Lisbon.")])
    lt.memories.remember("ana", "office", "The office is in Lisbon", pinned=True, ttl_seconds=600)
    settle(lt)
    assert "several memories" in call(lt, "correct_memory", {"wrong": "lisbon", "value": "x"})
    assert "no memory has" in call(lt, "correct_memory", {"wrong": "Oslo", "value": "x"})
    call(lt, "correct_memory", {"wrong": "live in lisbon", "value": "I live in Porto."})
    call(lt, "correct_memory", {"wrong": "office", "value": "The office is in Faro"})
    held = {each.value: (each.pinned, bool(each.expires_at)) for each in lt.memories.list("ana").items}
    assert held == {"I live in Porto.": (False, False), "The office is in Faro": (True, True)}


def test_days_are_read_and_shown_in_the_zone_of_now(lt):
    lt.add("ana", "s", [user("The ferry left.", created_at="2025-03-03T20:00:00Z")])
    asked = {"query": "ferry", "since": "2025-03-04", "until": "2025-03-04"}
    assert call(lt, "search_exact", asked)["total"] == 0
    (found,) = call(lt, "search_exact", asked, now=datetime.fromisoformat("2025-06-01T09:00+08:00"))["results"]
    assert found["created_at"] == "2025-03-04T04:00:00+08:00"


def test_a_key_runs_only_the_tools_that_it_may(lt, serve):
    keys, url = Keys.of(lt), serve(lt)
    reader, guest = (
        keys.create("default", read_only=True)[0],
        keys.create("default", user_id="bo", also_reads=["ana"])[0],
    )
    for key, allowed, refused in [(reader, "get_timeline", "remember"), (guest, "search_exact", "get_timeline")]:
        with Client(url, api_key=key) as client:
            client.call_tool("ana", allowed, {})
            with pytest.raises(ForbiddenError):
                client.call_tool("ana", refused, {})
