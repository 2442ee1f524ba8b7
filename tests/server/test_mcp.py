"""MCP, through the official SDK's client."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager

import httpx
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from longthread.admin.keys import Keys
from longthread.server.grants import Grant
from longthread.server.mcp_server import Caller, ToolServer
from tests.making import user

TOOLS = {"search_history", "get_context", "list_sessions", "list_projects", "get_message", "recall", "get_task_state"}
TOOLS |= {"search_exact", "get_timeline", "read_around"}
WRITING = {"correct_memory", "remember", "forget", "forget_subject", "update_task_state"}


@asynccontextmanager
async def connect(url, key=None, mode="auto"):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"} if key else {}, timeout=120) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client


async def call(client, tool, **arguments):
    """The answer, or the text of the error."""
    result = await client.call_tool(tool, arguments)
    return result.content[0].text if result.is_error else json.loads(result.content[0].text)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_every_tool(lt, serve, mode):
    log = "\ud800" + "a line of the log\n" * 2000
    said = {"id": "m1", "role": "user", "content": "备用钥匙在蓝色花盆下面。"}
    lt.add("安娜", "1", [said, {"id": "null", "role": "tool", "tool_call_id": "c", "content": log}])

    async def use():
        async with connect(f"{serve(lt)}/mcp?user=安娜", mode=mode) as client:
            tools = (await client.list_tools()).tools
            assert {tool.name for tool in tools} == TOOLS | WRITING
            assert {tool.name for tool in tools if tool.annotations.read_only_hint} == TOOLS
            assert all(each["description"] for tool in tools for each in tool.input_schema["properties"].values())

            found = (await call(client, "search_history", query="备用钥匙"))["results"][0]
            assert (found["text"], found["session_id"], found["message_id"]) == (said["content"], "1", "m1")
            context = await call(client, "get_context", input="备用钥匙在哪里？", budget=500)
            assert "蓝色花盆" in str(context["context"])
            assert context["tokens"] <= 500

            first = await call(client, "get_message", session_id="1", message_id="null")
            rest = await call(client, "get_message", session_id="1", message_id="null", offset=first["next_offset"])
            assert (first["text"] + rest["text"], rest["next_offset"]) == ("\ufffd" + log[1:], None)

            await call(client, "remember", key="a/b", value="[1]", pinned=True)
            assert lt.memories.recall("安娜", "a/b").pinned
            assert (await call(client, "recall", key="a/b"))["value"] == "[1]"
            assert "a/b" in [each["key"] for each in (await call(client, "recall"))["memories"]]
            assert await call(client, "forget", key="a/b") == {"forgotten": "a/b"}
            assert "there is no memory 'a/b'" in await call(client, "recall", key="a/b")

            await call(client, "update_task_state", session_id="t", goal="Ship", replace={"plan": ["Test", "Tag"]})
            await call(
                client, "update_task_state", session_id="t", remove={"plan": ["Test"]}, add={"completed": ["Test"]}
            )
            state = await call(client, "get_task_state", session_id="t")
            assert [state[name] for name in ("goal", "plan", "completed", "version")] == ["Ship", ["Tag"], ["Test"], 2]
            assert "at version 2" in await call(client, "update_task_state", session_id="t", goal="x", version=1)
            assert "another user" in await call(client, "recall", user_id="bo")

    asyncio.run(use())


@pytest.fixture
def ask(lt):
    """Makes one call as the user "ana", with no transport between."""
    server = ToolServer(lambda _: Caller(lt, Grant(), "ana"))

    async def use(tool, arguments):
        async with Client(server) as client:
            return await call(client, tool, **arguments)

    return lambda tool, **arguments: asyncio.run(use(tool, arguments))


def test_an_unknown_argument_is_named_and_nothing_is_done(lt, ask):
    assert ask("remember", key="k", value="v", ttl=60).startswith("ttl: remember has no such argument")
    assert ask("update_task_state", session_id="a", plan=["x", "y"]).startswith("plan: ")
    assert "It takes query, limit" in ask("search_history", query="boiler", start_date="2026-01-01")
    for tool in TOOLS | WRITING:
        assert ask(tool, call=1, other=None).startswith("call, other: ")
    assert ask("update_task_state", session_id="a", add={"todo": ["x"]}).startswith("add.todo")
    assert ask("search_history", query="boiler", limit="many").startswith("limit: Input should be a valid integer")
    assert lt.users().items == []


def test_null_is_as_if_absent(lt, ask):
    lt.add("ana", "a", [user("The boiler leaks.", id="m")])
    lt.state.update("ana", "a", goal="Mend it", plan=["Call"])
    needed = {"query": "boiler", "input": "boiler", "session_id": "a", "message_id": "m", "about": "boiler"}
    needed |= {"key": "k", "value": "v", "wrong": "k"}
    for tool in asyncio.run(ToolServer(None).list_tools()):
        arguments = dict.fromkeys(tool.input_schema["properties"])
        answer = ask(tool.name, **arguments | {name: needed[name] for name in tool.input_schema.get("required", ())})
        assert isinstance(answer, dict), answer
    assert ask("search_history", query="boiler", session_id=None, limit="")["results"][0]["message_id"] == "m"
    assert ask("remember", key="k", value=None) == "value: Field required"
    state = ask("update_task_state", session_id="a", replace={"plan": None, "facts": ["Old"]})
    assert (state["goal"], state["plan"], state["facts"]) == ("Mend it", ["Call"], ["Old"])


def test_a_bare_date_includes_its_day(lt, ask):
    times = ["03T23:59:59", "04T00:00:00", "04T23:59:59", "05T00:00:00"]
    lt.add("ana", "a", [user(f"The boiler at {each}", id=each, created_at=f"2025-03-{each}Z") for each in times])

    def found(**period):
        return sorted(each["message_id"] for each in ask("search_history", query="boiler", **period)["results"])

    assert found(since="2025-03-04", until="2025-03-04") == times[1:3]
    assert found(until="2025-03-04T00:00:00Z") == times[:1]
    assert "until: must be later" in ask("search_history", query="boiler", since="2025-03-05", until="2025-03-04")
    assert "until: must be a date such as" in ask("search_history", query="boiler", until="2025")


def test_sessions_are_listed_latest_first(lt, ask):
    assert ask("list_sessions") == {"sessions": [], "next_cursor": None}
    for name, said in {"b": "2025-02-01", "c": "2025-03-01", "a": "2025-01-01"}.items():
        lt.add("ana", name, [user("Hello", created_at=said)], title=name.upper())
    lt.add("bo", "theirs", [user("Hello")])
    first = ask("list_sessions", limit=2)
    rest = ask("list_sessions", limit=2, cursor=first["next_cursor"])
    assert [each["id"] + each["title"] for each in first["sessions"] + rest["sessions"]] == ["cC", "bB", "aA"]
    assert rest["next_cursor"] is None
    assert "cursor: must be" in ask("list_sessions", cursor="-1")


def test_a_connection_has_a_project_and_may_draw_on_another_user(lt, serve):
    for project, word in (("api", "walrus"), ("web", "ocelot")):
        lt.add("ana", project, [user(f"The deploy target is {word}.")], project=project, metadata={"by": word})
    lt.add("team", "wiki", [user("Every deploy target needs a heron.")])

    async def use():
        async with connect(f"{serve(lt)}/mcp?user=ana&project=api&also_from=team") as client:

            async def found(**more):
                answer = await call(client, "search_history", query="deploy target", **more)
                return {each["metadata"]["by"] for each in answer["results"]}

            assert [await found(), await found(project="web")] == [{"walrus"}, {"ocelot"}]
            assert await found(project="*") == {"walrus", "ocelot"}
            assert await found(project="*", metadata={"by": ["ocelot"]}) == {"ocelot"}
            context = str(await call(client, "get_context", input="What is the deploy target?"))
            assert [word for word in ("walrus", "ocelot", "heron") if word in context] == ["walrus", "heron"]
            assert [each["id"] for each in (await call(client, "list_projects"))["projects"]] == ["web", "api"]
            assert [each["id"] for each in (await call(client, "list_sessions"))["sessions"]] == ["api"]

            await call(client, "remember", key="runner", value="make", project="*")
            await call(client, "remember", key="runner", value="tox", metadata={"sure": True})
            assert (await call(client, "recall", key="runner"))["metadata"] == {"sure": True}
            await call(client, "forget", key="runner")
            assert (await call(client, "recall", key="runner"))["value"] == "make"
            assert await call(client, "forget", key="runner") == {"forgotten": "runner"}

    asyncio.run(use())


def test_keys_and_user_scope_hold(lt, serve):
    keys = Keys.of(lt)
    (anas, _), (reader, _) = keys.create("acme", user_id="ana"), keys.create("acme", read_only=True)
    lt.memories.remember("ana", "k", "of another tenant")
    url = f"{serve(lt)}/mcp"
    assert httpx.post(url, json={}, timeout=120).status_code == 401

    async def use():
        async with connect(url, anas) as own, connect(f"{url}?user=bo", anas) as other, connect(url, reader) as reading:
            assert "no memory" in await call(own, "recall", key="k")
            await call(own, "remember", key="k", value="mine")
            assert "key is for another user" in await call(own, "recall", user_id="bo")
            assert "key is for another user" in await call(other, "recall")
            assert "name the user" in await call(reading, "recall")
            assert (await call(reading, "recall", key="k", user_id="ana"))["value"] == "mine"
            needed = {"remember": {"key": "k", "value": "x"}, "forget": {"key": "k"}, "forget_subject": {"about": "x"}}
            for tool in WRITING:
                arguments = needed.get(tool, {"session_id": "t"})
                assert "may only read" in await call(reading, tool, user_id="ana", **arguments)

    asyncio.run(use())


@pytest.mark.model
def test_stdio_clients_share_one_data_folder(tmp_path):
    def start(*more):
        arguments = ["-m", "longthread", "mcp", "--user", "ana", "--data-dir", str(tmp_path / "data"), *more]
        return Client(StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ)))

    async def use():
        async with start() as second:
            async with start() as first:
                await call(first, "remember", key="diet", value="Allergic to peanuts")
                assert (await call(second, "recall", key="diet"))["value"] == "Allergic to peanuts"
            assert "peanuts" in str(await call(second, "get_context", input="Am I allergic to peanuts?"))

    asyncio.run(use())


def test_stdio_can_stand_in_front_of_a_server(lt, serve):
    lt.memories.remember("ana", "diet", "Vegan")
    arguments = ["-m", "longthread", "mcp", "--url", serve(lt), "--read-only"]

    async def use():
        async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:
            assert (await call(client, "recall", key="diet", user_id="ana"))["value"] == "Vegan"
            assert "may only read" in await call(client, "forget", key="diet", user_id="ana")

    asyncio.run(use())
