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

TOOLS = {"search_history", "get_context", "get_message", "recall", "get_task_state"}
WRITING = {"remember", "forget", "forget_subject", "update_task_state"}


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


def test_keys_and_user_scope_hold(lt, serve):
    keys = Keys(lt._core.database)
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
