"""One caller's requests leave threads and memory for the others."""

import asyncio
import json
import threading

import httpx
import pytest

from longthread.server import limits
from longthread.server.app import create_app
from tests.looking import said

FLOOD = 45  # more than there are threads
ROUTES = {
    "context": lambda user, text: (f"/v1/users/{user}/context", {"input": text}),
    "proxy": lambda user, text: (
        "/v1/chat/completions",
        {"model": "m", "user": user, "messages": [{"role": "user", "content": text}]},
    ),
    "mcp": lambda user, text: ("/mcp", tool_call("search_history", query=text, user_id=user)),
}
ACCEPT = {"Accept": "application/json, text/event-stream"}


def tool_call(name, **arguments):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize("route", ROUTES)
def test_a_users_slow_requests_leave_threads_for_another(open_lt, serve, upstream, embedder, monkeypatch, route):
    lt, go_on, stuck, embed = open_lt(upstream_url=upstream.url), threading.Event(), set(), embedder.embed
    for user in ("ana", "ben"):
        lt.add(user, "s", [said("m1", "The kiln is hot.")])

    def slowly(texts, *, query=False):
        if query and "slow" in texts[0]:
            stuck.add(threading.get_ident())
            go_on.wait(60)
        return embed(texts, query=query)

    monkeypatch.setattr(embedder, "embed", slowly)

    async def use():
        async with httpx.AsyncClient(base_url=serve(lt), headers=ACCEPT, timeout=60) as http:

            def ask(user, text):
                path, body = ROUTES[route](user, text)
                return http.post(path, json=body)

            flood = asyncio.gather(*(ask("ana", f"Is kiln {n} slow?") for n in range(FLOOD)))
            try:
                async with asyncio.timeout(60):
                    while len(stuck) < lt.settings.concurrent_requests_per_user:
                        await asyncio.sleep(0.01)
                assert (await ask("ben", "Is the kiln hot?")).status_code == 200
                assert len(stuck) == lt.settings.concurrent_requests_per_user
            finally:
                go_on.set()
            assert {answer.status_code for answer in await flood} == {200}

    asyncio.run(use())


def test_a_get_with_a_body_is_answered_and_its_connection_closed(client):
    assert "connection" not in client.get("/healthz").headers
    for body in (b"x", iter([b"x"])):
        answer = client.request("GET", "/healthz", content=body)
        assert (answer.status_code, answer.headers["connection"]) == (200, "close")


@pytest.mark.parametrize(("method", "status"), [("GET", 200), ("POST", 401)])
def test_the_body_of_a_caller_without_a_key_is_never_read(lt, keys, method, status):
    keys.create()

    async def body():
        pytest.fail("the body was read")
        yield b""

    async def use():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(create_app(lt))) as http:
            return await http.request(method, "http://127.0.0.1/healthz", content=body())

    assert asyncio.run(use()).status_code == status


@pytest.mark.parametrize("path", ["sessions/s/messages", "imports?name=chat.json"])
def test_a_body_that_stops_coming_gives_up_its_turn(open_lt, monkeypatch, path):
    monkeypatch.setattr(limits, "_SILENT_SECONDS", 0.01)
    app = create_app(open_lt(concurrent_requests_per_user=1))

    async def body():
        yield b"{"
        await asyncio.Event().wait()

    async def use():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1") as http:
            binary = {"Content-Type": "application/octet-stream"}
            stalled = http.post(f"/v1/users/ana/{path}", content=body(), headers=binary)
            return await asyncio.gather(stalled, http.get("/v1/users/ana/status"))

    stalled, following = asyncio.run(use())
    assert (stalled.status_code, stalled.json()["error"]["field"], following.status_code) == (408, "body", 200)


def test_mcp_takes_a_body_up_to_the_stated_limit_and_names_it_beyond(open_client):
    client, body = open_client(max_body_bytes="6MB"), json.dumps(tool_call("recall", user_id="ana"))
    assert not client.post("/mcp", content=body + " " * 5_000_000, headers=ACCEPT).json()["result"]["isError"]
    refused = client.post("/mcp", content=body + " " * 6_000_000, headers=ACCEPT)
    assert refused.status_code == 413 and "LONGTHREAD_MAX_BODY_BYTES" in refused.text


@pytest.mark.parametrize("padding", [0, 300_000])
def test_a_mistake_is_named_alike_in_a_small_body_and_a_large_one(client, padding):
    about = {"id": "s", "title": None, "created_at": "2025-03-02", "last_message_at": None, "closed_at": None}
    snapshot = {"session": {**about, "messages": 1}, "messages": [{"role": "nobody"}]}
    for path, body, field in [
        ("sessions/s/messages", '{"messages": [{"role": "nobody"}]}', "messages[0].role"),
        ("sessions/s/messages", '{"messages": [', "body"),
        ("archive", json.dumps({"sessions": [snapshot]}), "sessions[0].messages[0].role"),
        ("archive", "[]", "body"),
    ]:
        answer = client.post(f"/v1/users/ana/{path}", content=body + " " * padding)
        assert (answer.status_code, answer.json()["error"]["field"]) == (422, field)
